"""Turns keys and values into what people read, and what they type into keys."""
