"""Lists tombstones, and checks whether keys are gone."""
