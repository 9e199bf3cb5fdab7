"""Toolchains: a compiler and an emulator for a target, and the machines on which they work."""
