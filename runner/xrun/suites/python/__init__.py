"""Pytest suites: a project's Python tests, run by the target's own Python."""
