"""Fits the state to the partition counts that the inputs have now."""
