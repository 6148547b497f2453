"""Returns all stores and the input offsets together to a snapshot or a backup."""
