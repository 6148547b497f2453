"""Carries state over to the names of a new topology."""
