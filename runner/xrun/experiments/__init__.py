"""Runs cases of a stored run again, as they were or with one thing changed. `explain` and `repro` are built on this."""
