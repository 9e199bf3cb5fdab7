"""Writes the reports that every run folder has."""

from xrun.record.model import Results


def write_reports(results: Results) -> None:
    """Into `results.folder`."""
