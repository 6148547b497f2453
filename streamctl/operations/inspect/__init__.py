"""Answers questions about stores, from a state directory or from a changelog. Nothing is changed."""
