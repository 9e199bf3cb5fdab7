"""Reproduces one case of a stored run: by itself, under GDB, shrunk, or as a bundle for someone who has no xrun."""
