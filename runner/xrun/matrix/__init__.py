"""The matrix file: its YAML, its model, and the cells that follow from it."""
