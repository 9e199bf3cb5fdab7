"""`--coverage`: which of the project's lines the cells compiled and ran, and which target would reach the others."""
