"""Comparing an output with its reference."""
