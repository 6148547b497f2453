"""Counts what a compacted log holds, and explains what keeps its garbage there."""
