"""Builds a store from its changelog: changelog, fold, format, database."""
