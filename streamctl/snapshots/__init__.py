"""A repository of snapshots: its format, and the only code that talks to object storage."""
