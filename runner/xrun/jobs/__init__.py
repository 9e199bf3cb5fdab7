"""Runs a matrix: chooses the jobs, runs them here or on a cluster, and judges their outputs."""
