"""The run record: what a run found, the folder that holds it, and what follows from it."""
