"""`xrun init`: recognises a project, and writes a first matrix for it. It runs none of the project's code."""
