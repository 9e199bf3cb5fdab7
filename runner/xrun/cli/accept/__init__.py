"""`xrun accept`: adds the narrowest `known` entries for a run's findings to its matrix file."""
