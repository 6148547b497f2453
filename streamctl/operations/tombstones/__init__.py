"""Lists the tombstones of topics, with the time at which each can be removed."""
