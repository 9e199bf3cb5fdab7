"""Machines: places that can `put`, `run` and `get`, and know nothing of suites."""
