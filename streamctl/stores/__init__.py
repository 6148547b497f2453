"""One store of one task on disk: what it holds, whether it can be trusted, and how it is built."""
