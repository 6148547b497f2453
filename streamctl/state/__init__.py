"""A state directory: its layout, its lock, its RocksDB databases, and how it is changed safely."""
