"""Copies an application's changelogs and commits to a new application id."""
