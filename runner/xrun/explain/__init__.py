"""Causes by experiment: change one thing, run the case again, and see whether the difference goes."""
