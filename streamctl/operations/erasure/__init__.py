"""Answers whether keys are gone from topics and local state."""
