"""Backends: where a cell is built and run. Each provides machines and tools, and knows nothing of suites."""
