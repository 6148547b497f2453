"""Whether a store's keys lie in the tasks that get their records, which adding partitions changes."""
