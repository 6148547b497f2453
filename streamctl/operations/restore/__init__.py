"""Builds an application's state directory from its changelogs, or brings it up to date."""
