"""Autotools suites: a project with a `configure` script, each of whose Automake tests is a case."""
