"""Predicts what Streams will do when it next starts on a state directory."""
