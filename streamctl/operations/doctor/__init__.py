"""Predicts what the next start, or a deployment, does to an application's state."""
