"""GoogleTest, Catch2 and doctest: how to recognise their programs, list and pick sub-tests, and read the results."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal, cast
from xml.etree.ElementTree import Element, ParseError, XMLPullParser, fromstring

from xrun.globs import matches
from xrun.machines.base import Machine
from xrun.suites.project.totals import without_colour

REPORT = "@xrun-report@"
"""Stands in an argument for the path of the file that the framework is to write."""
DISABLED = "the project has disabled it"
NEVER_RAN = "the program reports it as passed, but never started it, as after a skip in its global set-up"
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_SECTIONS = ("Section", "SubCase")

Outcome = Literal["passed", "failed", "skipped", "unfinished"]


@dataclass(frozen=True, kw_only=True)
class SubResult:
    name: str
    """It is empty for a failure outside any sub-test."""
    outcome: Outcome
    message: str = ""
    seconds: float = 0.0
    sections: int = 0
    """How many different sections or subcases ran in it."""


class Framework(ABC):
    markers: tuple[str, ...]
    """A program has one of these texts in it, whether the framework is linked statically or dynamically."""
    listing_arguments: tuple[str, ...]
    report_arguments: tuple[str, ...]
    keeps_stdout = False
    """Whether the program prints what it always does, although it writes a report."""
    start_line = b""
    """What it prints as each sub-test starts, if anything."""
    status_if_all_skipped = 0
    """Its exit status when every sub-test has skipped itself."""

    @abstractmethod
    def listed(self, report: bytes, stdout: str) -> list[str]:
        """The names of the sub-tests, from a run with the `listing_arguments`."""

    @abstractmethod
    def select(self, names: Sequence[str]) -> list[str]:
        """The arguments that run these sub-tests. They may run some others too."""

    @abstractmethod
    def results(self, report: bytes, stdout: str) -> list[SubResult]:
        """The sub-tests that were started, in that order. The program may have died before its report was complete."""

    @abstractmethod
    def stays_whole(self, test: str, arguments: Sequence[str]) -> bool:
        """Whether the test's own arguments rule out sub-tests.

        They may pick a single one, as the framework's discovery does, or clash with the arguments that xrun adds.
        """

    def unmatched_filters(self, command: str, names: Collection[str]) -> list[str]:
        """The parts of the filter in a test's own command that match none of the listed sub-tests."""
        return []

    def divide(self, printed: str, report: bytes) -> tuple[dict[str, str], str]:
        """Divide what a program printed into what each sub-test did and the rest, without the framework's own lines."""
        return {}, printed


def is_cut_off(report: bytes) -> bool:
    try:
        fromstring(_as_xml(report))
    except ParseError:
        return bool(report)
    return False


def _as_xml(report: bytes) -> str:
    return _NOT_IN_XML.sub("?", report.decode(errors="replace"))


def _elements(report: bytes, tag: str) -> Iterator[Element]:
    """The elements with this tag. If the report is cut off, the last one has as much as was written."""
    parser: XMLPullParser[Element] = XMLPullParser(["start"])
    found: list[Element] = []
    with suppress(ParseError):
        parser.feed(_as_xml(report))
        found.extend(element for _, element in cast(Iterator[tuple[str, Element]], parser.read_events()))
    return (element for element in found if element.tag == tag)


def _seconds(text: str | None) -> float:
    return round(float(text), 3) if text and re.fullmatch(r"\d*\.?\d+(e-\d+)?|\d+\.", text) else 0.0


class GoogleTest(Framework):
    markers = ("gtest_list_tests", "_ZN7testing4Test")
    listing_arguments = ("--gtest_list_tests", f"--gtest_output=xml:{REPORT}")
    report_arguments = (f"--gtest_output=xml:{REPORT}", "--gtest_color=no")
    keeps_stdout = True
    start_line = b"[ RUN      ] "

    _ONE_RUN = re.compile(r"(?s)\[ RUN      \] ([^\n]+)\n(.*?)(?:\[ +(OK|FAILED|SKIPPED) +\] \1(?:[ ,][^\n]*)?\n|\Z)")
    _OWN_LINE = re.compile(
        r"(?m)^(\[[-= A-Z]{10}\].*|Running main\(\) from .*|Note: (Google Test|Randomizing|This is test shard).*"
        r"| *(YOU HAVE )?\d+ (FAILED|DISABLED) TESTS?|)\n"
    )
    _OUTCOMES: dict[str | None, Outcome] = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}  # noqa: RUF012

    def listed(self, report: bytes, stdout: str) -> list[str]:
        # The report has the names exactly, whatever is in them. Versions before 1.8.1 only print them.
        if suites := list(_elements(report, "testsuite")):
            return [f"{suite.get('name')}.{case.get('name')}" for suite in suites for case in suite.iter("testcase")]
        names, suite = [], ""
        for line in (line.partition("  #")[0].rstrip() for line in stdout.splitlines()):
            if re.fullmatch(r"\S+\.", line):
                suite = line
            elif suite and re.fullmatch(r"  \S+", line):
                names.append(suite + line.strip())
        return names

    def select(self, names: Sequence[str]) -> list[str]:
        # A filter cannot escape its own signs, so the wildcard for one character stands in their place.
        return ["--gtest_filter=" + ":".join(re.sub(r"[-:*]", "?", name) for name in names)]

    def unmatched_filters(self, command: str, names: Collection[str]) -> list[str]:
        filters = re.findall(r"""--gtest_filter=["']?([^\s"'$-]*)(?![^\s"'-])""", command)[-1:]
        globs = [glob for each in filters for glob in each.split(":") if glob]
        return [glob for glob in globs if not any(matches(name, [glob]) for name in names)]

    def results(self, report: bytes, stdout: str) -> list[SubResult]:
        # GoogleTest writes its report only at the end, and under --gtest_repeat only for the last round. For a crash
        # and for earlier rounds, the lines that it printed have to do.
        reported, printed = list(map(self._result, _elements(report, "testcase"))), self._printed_results(stdout)
        passed = {each.name for each in reported if each.outcome == "passed"}
        return reported + [
            each for each in printed if not reported or (each.name in passed and each.outcome == "failed")
        ]

    def _printed_results(self, stdout: str) -> list[SubResult]:
        runs = self._ONE_RUN.findall(stdout)
        outcomes = ((name, text, self._OUTCOMES.get(word, "unfinished")) for name, text, word in runs)
        return [
            SubResult(name=name, outcome=outcome, message="" if outcome == "passed" else self._as_reported(text))
            for name, text, outcome in outcomes
        ]

    def _as_reported(self, printed: str) -> str:
        """Start as the report's message would, so that a failure reads the same whether or not a later test crashes."""
        return re.sub(r"(?ms)\A.*?^(\S+:\d+): Failure$", r"\1", printed)

    def _result(self, case: Element) -> SubResult:
        name = f"{case.get('classname')}.{case.get('name')}" if case.get("name") else ""
        outcome: Outcome = "passed"
        message = "\n".join(each.get("message", "") for each in case if each.tag in ("failure", "skipped"))
        if case.find("failure") is not None:
            outcome = "failed"
        elif case.get("status") == "notrun":
            outcome, message = "skipped", DISABLED
        elif case.get("result") == "skipped":
            outcome = "skipped"
        elif case.get("timestamp", "").startswith(("1970-01-01", "1969-12-31")):  # its clock was never started
            outcome, message = "skipped", NEVER_RAN
        return SubResult(name=name, outcome=outcome, message=message, seconds=_seconds(case.get("time")))

    def stays_whole(self, test: str, arguments: Sequence[str]) -> bool:
        return any(re.fullmatch(r"--gtest_(filter=[^*?:-]+|list_tests|repeat=0)", word) for word in arguments)

    def divide(self, printed: str, report: bytes) -> tuple[dict[str, str], str]:
        own = {name: text for name, text, _ in self._ONE_RUN.findall(printed)}
        return own, self._OWN_LINE.sub("", self._ONE_RUN.sub("", printed))


def _failure_texts(case: Element) -> str:
    """Describe what failed in a test case of Catch2 or doctest, whose reports are much alike."""
    lines, context = [], []
    for each in case.iter():
        place = f"{each.get('filename')}:{each.get('line')}: " if each.get("filename") else ""
        if each.tag == "Expression" and each.get("success") == "false" and not each.get("type", "").startswith("WARN"):
            original, expanded = (each.findtext(tag, "").strip() for tag in ("Original", "Expanded"))
            lines.append(f"{place}{each.get('type')}({original})" + (f" with {expanded}" if expanded else ""))
        elif each.tag in ("Exception", "Failure", "FatalErrorCondition", "Skip") or "ERROR" in each.get("type", ""):
            lines.append(place + " ".join("".join(each.itertext()).split()))
        elif each.tag == "Info":
            context.append(" ".join("".join(each.itertext()).split()))
        elif each.tag in _SECTIONS and each.find(".//Expression[@success='false']") is not None:
            context.append(f"in {each.get('name')}")
        context += _sections_before_failures(each)
    return "\n".join([*lines, *context] if lines else [])


def _sections_before_failures(parent: Element) -> Iterator[str]:
    """A check often comes after the sections that set up its values. It belongs to the one that has just run."""
    last: list[str] = []
    for each in parent:
        if each.tag in _SECTIONS:
            last = [section.get("name", "") for section in each.iter(each.tag)]
        elif last and each.tag == "Expression" and each.get("success") == "false":
            yield f"after {', '.join(last)}"


def _sub_result(case: Element, outcome: Outcome, seconds: float) -> SubResult:
    """One that has passed has a message only if the project lets it fail."""
    name, sections = case.get("name", ""), {each.get("name") for each in case.iter() if each.tag in _SECTIONS}
    return SubResult(name=name, outcome=outcome, message=_failure_texts(case), seconds=seconds, sections=len(sections))


def _is_in_name(test: str, selected: str) -> bool:
    return bool(selected) and re.sub(r"\\(.)", r"\1", selected) in test


class Catch2(Framework):
    """Version 3."""

    markers: tuple[str, ...] = ("--list-listeners", "_ZN5Catch")
    listing_arguments: tuple[str, ...] = ("--list-tests", "--reporter", "xml", "--out", f"{REPORT}")
    report_arguments = ("--reporter", "xml", "--out", f"{REPORT}", "--durations", "yes")
    status_if_all_skipped = 4

    def listed(self, report: bytes, stdout: str) -> list[str]:
        return [name for case in _elements(report, "TestCase") if (name := case.findtext("Name", "").strip())]

    def select(self, names: Sequence[str]) -> list[str]:
        return [",".join(re.sub(r'^(?=exclude:|[-/@])|(?=[][\\,"~])', r"\\", name) for name in names)]

    def results(self, report: bytes, stdout: str) -> list[SubResult]:
        return list(map(self._result, _elements(report, "TestCase")))

    def _result(self, case: Element) -> SubResult:
        overall = case.find("OverallResult")
        outcome: Outcome = "unfinished"
        if overall is not None and case.find(".//FatalErrorCondition") is None:
            outcome = "failed" if overall.get("success") != "true" else "passed"
            outcome = "skipped" if outcome == "passed" and overall.get("skips", "0") != "0" else outcome
        seconds = _seconds(overall.get("durationInSeconds") if overall is not None else None)
        return _sub_result(case, outcome, seconds)

    def stays_whole(self, test: str, arguments: Sequence[str]) -> bool:
        # Catch2 refuses an option that is given twice, and a further filter narrows only what follows the last comma.
        clashes = r"(-[rod]|--(reporter|out|durations))([=:].*)?|.*(?<!\\),.*"
        return any(_is_in_name(test, word) for word in arguments[:1]) or any(
            re.fullmatch(clashes, word) for word in arguments
        )

    def divide(self, printed: str, report: bytes) -> tuple[dict[str, str], str]:
        """Catch2 puts what goes to std::cout into the report, but not what printf prints."""
        cases = _elements(report, "TestCase")
        return {case.get("name", ""): case.findtext("OverallResult/StdOut", "").strip() for case in cases}, printed


class OldCatch2(Catch2):
    """Version 2, and Catch before it."""

    markers = ("--list-test-names-only",)
    listing_arguments = ("--list-test-names-only",)
    status_if_all_skipped = 0

    def listed(self, report: bytes, stdout: str) -> list[str]:
        return [re.sub(r'^"(#.*)"$', r"\1", line.strip()) for line in stdout.splitlines() if line.strip()]


class Doctest(Framework):
    markers = ("list-test-cases", "_ZN7doctest")
    report_arguments = ("--dt-reporters=xml", f"--dt-out={REPORT}", "--dt-duration=true")
    listing_arguments = ("--dt-list-test-cases", *report_arguments)

    def listed(self, report: bytes, stdout: str) -> list[str]:
        return [case.get("name", "") for case in _elements(report, "TestCase")]

    def select(self, names: Sequence[str]) -> list[str]:
        # Older versions cannot escape a comma, so the wildcard for one character stands in its place.
        return ["--dt-test-case=" + ",".join(re.sub(r"[,\\]", "?", name) for name in names)]

    def results(self, report: bytes, stdout: str) -> list[SubResult]:
        return [self._result(case) for case in _elements(report, "TestCase") if case.get("skipped") != "true"]

    def _result(self, case: Element) -> SubResult:
        overall = case.find("OverallResultsAsserts")
        outcome: Outcome = "unfinished"
        message = _failure_texts(case)
        if overall is not None and case.find(".//Exception[@crash='true']") is None:
            # Before version 2.4.7 there is no verdict. The program's exit status still shows any failure.
            is_excused = "true" in (case.get("may_fail"), case.get("should_fail")) or overall.get("expected_failures")
            succeeded = overall.get("test_case_success", "true" if is_excused or not message else "false")
            outcome = "passed" if succeeded == "true" else "failed"
        seconds = _seconds(overall.get("duration") if overall is not None else None)
        return _sub_result(case, outcome, seconds)

    def stays_whole(self, test: str, arguments: Sequence[str]) -> bool:
        # A further filter would add to the test's own, and would shift its range.
        return any(re.match(r"--?(dt-)?(tc|test-case|f|first|l|last)=", word) for word in arguments)


_FRAMEWORKS = (GoogleTest(), OldCatch2(), Catch2(), Doctest())
"""A program counts as one of the first framework that it has a marker of."""
_WITH_MARKERS = 'markers=$1; shift; LC_ALL=C grep -lF -e "$markers" -- "$@"; [ $? -le 1 ]'


_PRINTED_TOTALS = re.compile(
    r"(?m)^(?:\[={10}\] (\d+) tests? from .* ran\.|\[doctest\] test cases: *(\d+) \||No tests ran$"
    r"|All tests passed \(.* in (\d+) test cases?\)|test cases: *(\d+) \|)"
)


def runs_in(reports: Sequence[bytes], printed: str) -> list[list[SubResult]]:
    """What ran in each framework's program that a test started, where the test was not split into its sub-tests.

    GoogleTest writes `reports` if a variable asks for them. Otherwise the printed totals say whether anything ran.
    """
    # A program that only lists its sub-tests writes a report too, which has no totals.
    if complete := [report for report in reports if b" failures=" in report]:
        return [GoogleTest().results(report, "") for report in complete]
    totals = ["".join(found) for found in _PRINTED_TOTALS.findall(without_colour(printed))] or [""] * len(reports)
    return [[SubResult(name="", outcome="passed")] if int(total or 0) else [] for total in totals]


def frameworks_of(machine: Machine, root: PurePosixPath, programs: list[str]) -> dict[str, Framework]:
    found: dict[str, Framework] = {}
    for framework in _FRAMEWORKS:
        others = [name for name in programs if name not in found]
        printed = machine.run_in_batches(_WITH_MARKERS, others, "\n".join(framework.markers), cwd=root)
        found |= dict.fromkeys(printed.splitlines(), framework)
    return found
