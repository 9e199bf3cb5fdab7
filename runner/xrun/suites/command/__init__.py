"""Command suites, for Make, Meson or anything else: one script builds, and each case is a command."""
