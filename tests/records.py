"""Run records that are written by hand, for the tests of what is concluded from a record and how it is shown."""

from xrun.record.model import CaseResult, CellResult, KnownResult, OutputResult, Results, Status, SuiteResult, Verdict
from xrun.record.verdict import conclude

REASON = "accepted"


def case(cell, suite, name, state):
    """`state` is a status, `passed` (by its own verdict), `known`, `checked` (by a pattern) or `stand-in`."""
    special = {
        "passed": {"status": Status.IDENTICAL},
        "known": {"status": Status.DIFFERS, "known": REASON},
        "checked": {"status": Status.REFERENCE, "check": "matched"},
        "stand-in": {"status": Status.IDENTICAL, "called_reference": True},
    }
    fields = special.get(state) or {"status": Status(state), "outputs": [OutputResult(name="y", against="a/x")]}
    return CaseResult(cell=cell, suite=suite, case=name, kernel=name.partition("[")[0] if "[" in name else "", **fields)


def cases_of(table):
    """The table has a row for each `suite/case`, with its state in the cells a/x, b/x and so on. `-` leaves it out."""
    return [
        case(f"{target}/x", *row.split("/"), state)
        for row, states in table.items()
        for target, state in zip("abcdef", states.split(), strict=False)
        if state != "-"
    ]


def entry(cell=("*",), suite=("*",), case=("*",), reason=REASON):
    return KnownResult(reason=reason, cell=list(cell), suite=list(suite), case=list(case), status=[Status.DIFFERS])


def unconcluded(cases, **fields):
    cells = sorted({each.cell for each in cases})
    suites = {each.suite: sorted({other.cell for other in cases if other.suite == each.suite}) for each in cases}
    defaults = {
        "version": 1,
        "verdict": Verdict.ERROR,
        "complete": True,
        "seed": 0,
        "selection": {},
        "cells": [
            CellResult(name=name, arch="x86_64", backend="local", emulated=False, byte_order="little") for name in cells
        ],
        "suites": [SuiteResult(name=name, kind="command", jobs=jobs) for name, jobs in suites.items()],
        "reference": "a/x",
        "matrix_cells": cells,
        "matrix_suites": list(suites),
        "xrun": "0.1.0",
    }
    return Results(cases=cases, **defaults | fields)


def record(table, **fields):
    results = unconcluded(cases_of(table), **fields)
    conclude(results)
    return results
