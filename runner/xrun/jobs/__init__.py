"""Running a matrix: choosing the jobs, running them here or on a cluster, and judging what they saw."""
