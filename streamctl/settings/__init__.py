"""Turns flags, variables and the user's files into validated settings."""
