"""Kernel suites: C and C++ functions that are described in Python and called by a generated harness."""
