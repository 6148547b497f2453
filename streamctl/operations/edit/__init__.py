"""Puts, deletes or reverts keys of one store, by appending to its changelog."""
