"""Sorts records by key in bounded memory."""
