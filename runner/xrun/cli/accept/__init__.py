"""`xrun accept`: makes a matrix's `known` entries say what a run has seen, and no more."""
