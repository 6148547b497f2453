"""The one writer of changelogs. `edit`, `rollback` and `republish` each make a plan for it."""
