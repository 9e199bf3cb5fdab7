"""Traces the values that a project computes in two cells, and finds where they part. It needs no theory of the bug."""
