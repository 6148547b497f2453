"""Starts an application over: its inputs from the beginning, with no internal topics and no local state."""
