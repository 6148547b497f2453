"""Record batches and a broker's log segment files."""
