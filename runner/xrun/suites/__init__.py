"""The kinds of suite. Each builds for a cell and runs its cases, and knows nothing of containers or SSH."""
