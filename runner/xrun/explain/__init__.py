"""Finds causes by experiment: change one thing, run the case again, and see whether the finding goes away."""
