"""Counts what a compacted log holds, and explains why its garbage has not been removed."""
