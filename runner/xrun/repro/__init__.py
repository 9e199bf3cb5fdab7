"""One case of a stored run, again: by itself, under GDB, made smaller, or packed for someone who has no xrun."""
