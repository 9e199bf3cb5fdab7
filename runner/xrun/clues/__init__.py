"""Suspected causes: patterns in a finding that cost nothing to look for, and prove nothing."""
