"""Worker processes, and the cores and memory that they share."""
