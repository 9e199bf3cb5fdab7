"""Which of a project's tests a suite picks, and which of those a job still has to run."""

import re
from collections.abc import Iterator

from xrun.errors import Unavailable
from xrun.record.model import RaisedWarning
from xrun.record.unmatched import unmatched_glob
from xrun.suites.base import JobContext
from xrun.suites.listed.ctest import Test
from xrun.suites.listed.settings import ListedSuite


def picked(suite: ListedSuite, tests: list[Test]) -> list[str]:
    """The names of the tests that the suite's `tests` and `labels` pick."""

    def has_label(test: Test) -> bool:
        return any(re.search(pattern, label) for pattern in suite.wanted_labels for label in test.listed("LABELS"))

    named = (test for test in tests if re.search(suite.tests or "", test.name))
    return [test.name for test in named if not suite.wanted_labels or has_label(test)]


def pending(context: JobContext[ListedSuite], tests: list[Test]) -> set[str]:
    return set(context.pending_tests(picked(context.suite, tests)))


def nothing_picked(suite: ListedSuite, tests: list[Test]) -> Unavailable:
    keys = [f"`tests: {suite.tests}`"] if suite.tests else []
    labels = ""
    if suite.wanted_labels:
        keys.append(f"`labels: {', '.join(suite.wanted_labels)}`")
        labels = ", ".join(sorted({label for test in tests for label in test.listed("LABELS")})[:20])
        labels = f". Their labels are: {labels}" if labels else ". They have no labels"
    return Unavailable(f"{' with '.join(keys)} matches none of the project's {len(tests)} tests{labels}")


def unmatched_choices(context: JobContext[ListedSuite], tests: list[Test]) -> Iterator[RaisedWarning]:
    """The gaps for each of the suite's `labels`, and each alternative in them or in `tests`, that picks nothing."""
    suite = context.suite
    if context.job.only is not None or context.job.globs:  # programs that list further tests may not have been built
        return
    labels = sorted({label for test in tests for label in test.listed("LABELS")})
    chosen = (("labels", suite.wanted_labels, labels), ("tests", [suite.tests or ""], [test.name for test in tests]))
    for key, patterns, names in chosen:
        for pattern in (each for whole in patterns if whole for each in _alternatives(whole)):
            if not any(re.search(pattern, name) for name in names):
                message = f"'{pattern}' under `{key}` matches no test"
                yield unmatched_glob(message, pattern, names, context.job.plan.name)


def _alternatives(pattern: str) -> list[str]:
    """Split `a|b` and `^x(a|b)$`. Any pattern that is harder to take apart stays whole."""
    plain = r"[^][()|\\]*"
    if found := re.fullmatch(rf"({plain})\(((?!\?){plain}(?:\|{plain})+)\)((?![*+?{{]){plain})", pattern):
        return [found[1] + each + found[3] for each in found[2].split("|")]
    return pattern.split("|") if re.fullmatch(rf"{plain}(\|{plain})+", pattern) else [pattern]


def is_whole_suite(context: JobContext[ListedSuite]) -> bool:
    """Whether the user has neither picked tests nor said what to build."""
    job, suite = context.job, context.suite
    return job.only is None and not (job.globs or suite.tests or suite.wanted_labels or suite.build_targets)


def names_exact_tests(context: JobContext[ListedSuite], tests: list[Test]) -> bool:
    """Whether the selection can only mean tests among these, so that it does not matter which others there are."""
    job, known = context.job, {test.name for test in tests if not test.stands_for}
    literal = re.fullmatch(r"\^((?:[\w -]|\\\W)+)\$", context.suite.tests or "")
    if literal and re.sub(r"\\(.)", r"\1", literal[1]) in known:
        return True

    def is_known(name: str) -> bool:
        return name in known or any(name[: slash.start()] in known for slash in re.finditer("/", name))

    return any(names and all(map(is_known, names)) for names in (job.only, job.globs))
