"""Command suites, for Make or anything else: one script builds, and each case is a command."""
