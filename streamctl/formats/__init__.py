"""The bytes of each kind of store. Nothing here opens a file. kinds.py lists them."""
