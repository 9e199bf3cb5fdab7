"""JUnit, Markdown and the terminal, each made from the run folder alone."""

import re
import shutil
from collections import Counter

import junitparser
import pytest

from support import FIXTURES

pytestmark = pytest.mark.xdist_group("reports")
REPORTS = ("report.html", "junit.xml", "summary.md")


def test_junit_has_the_counts_of_the_results(colourful):
    def outcome(case):
        if case.get("known") or case["status"] == "skipped":
            return "Skipped"
        return {"error": "Error", "identical": "", "close": "", "reference": ""}.get(case["status"], "Failure")

    due = Counter(map(outcome, colourful.results["cases"]))
    xml = junitparser.JUnitXml.fromfile(str(colourful.folder / "junit.xml"))
    cases = [case for suite in xml for case in suite]
    assert Counter("".join(type(each).__name__ for each in case.result) for case in cases) == due and len(due) == 4
    assert (xml.tests, xml.failures, xml.errors, xml.skipped) == (
        due.total(),
        due["Failure"],
        due["Error"],
        due["Skipped"],
    )
    assert f"rows[{colourful.markup}]" in {case.name for case in cases}


def test_control_codes_reach_no_report(colourful):
    for text in (colourful.stdout, colourful.stderr, *((colourful.folder / name).read_text() for name in REPORTS)):
        assert not re.search("[\x00-\x08\x0b-\x1f]", text)
    assert "error \\x1b[2J \\x01 \\xff <script>" in colourful.stdout


def test_markdown_holds_foreign_text_only_as_code(colourful):
    text = (colourful.folder / "summary.md").read_text()
    prose = re.sub(r"(?ms)^(`{3,})text\n.*?^\1$", "", text)
    assert "<script>" in text and not re.search("<script|@someone", prose)
    assert prose.startswith("## xrun: Failed: 4 findings") and "| `s390x/debug` (emulated) |" in prose


def test_the_reports_are_made_again_from_a_moved_folder(colourful, project):
    shutil.copytree(colourful.folder, project.out, ignore=shutil.ignore_patterns(*REPORTS))
    assert project.xrun("report", project.out).code == 0
    assert all((project.out / name).read_bytes() == (colourful.folder / name).read_bytes() for name in REPORTS)


def test_a_filtered_run_says_so_in_every_report(project):
    run = project.copy(FIXTURES / "commands").matrix("host", ["debug", "release"], t={"build": "make", "run": "./tool"})
    run = run.run("-p", "release")
    for text in (run.stdout, *((run.folder / name).read_text() for name in REPORTS)):
        assert "This run is filtered" in text and "-p release" in text
