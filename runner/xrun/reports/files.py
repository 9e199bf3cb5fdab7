"""Writes the reports that every run folder has."""

from xrun.cache import write_whole
from xrun.record.model import Results
from xrun.reports.html import html_report
from xrun.reports.junit import junit_report
from xrun.reports.markdown import markdown_report


def write_reports(results: Results) -> None:
    """Into `results.folder`."""
    assert results.folder, "only a run that has a folder can have reports"
    for name, make in (("junit.xml", junit_report), ("summary.md", markdown_report), ("report.html", html_report)):
        write_whole(results.folder / name, make(results))
