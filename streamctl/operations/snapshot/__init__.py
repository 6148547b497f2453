"""streamctl snapshot: create, list, check and prune."""
