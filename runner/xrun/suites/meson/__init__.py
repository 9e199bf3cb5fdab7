"""Meson suites: a Meson project, each of whose tests is a case."""
