"""A schema registry with Confluent's API."""
