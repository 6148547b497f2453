"""Rebuilds changelogs that have lost records, from the stores on disk."""
