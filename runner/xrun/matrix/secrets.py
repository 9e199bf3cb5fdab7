"""Secrets in a matrix. A run folder and a bundle store `env` values, and must say so; `pass_env` avoids that."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from xrun.matrix.cells import Cell, Matrix, suite_in
from xrun.matrix.model import Flagged, Suite
from xrun.passed import Passed

# These are a secret's name even inside a longer word, as in PGPASSWORD.
_ANYWHERE = re.compile(r"PASSWORD|PASSWD|PASSPHRASE|SECRET|CREDENTIAL|(API|ACCESS|PRIVATE|LICEN[SC]E)_?KEY")
# These are one only at the end of the name or of its last word: GITHUB_TOKEN is one, and TOKEN_COUNT is not.
_AT_THE_END = re.compile(r"(TOKEN|(^|_)(KEY|PASS|PWD|PAT|AUTH|AUTHORIZATION|CREDS|COOKIE|DSN|JWT))(_?\d*|_B(ASE)?64)$")
_POINTS_TO_ONE = re.compile(r"_(FILE|PATH|DIR|LEN|LENGTH|SIZE|BITS)$")
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s@]+@")


def looks_secret(name: str, value: str) -> bool:
    name = name.upper()
    if not value:
        return False
    if _URL_WITH_PASSWORD.search(value):
        return True
    if name == "PWD" or _POINTS_TO_ONE.search(name):
        return False
    return bool(_ANYWHERE.search(name) or _AT_THE_END.search(name))


def secret_names_in(env: Mapping[str, str]) -> list[str]:
    return sorted(name for name, value in env.items() if looks_secret(name, value))


def _sections(cells: Iterable[Cell], suites: Iterable[Suite]) -> list[Flagged]:
    sections: list[Flagged] = [part for cell in cells for part in (cell.target, cell.profile)]
    for suite in suites:
        sections += [suite, *suite.overrides]
    return sections


def secret_names(matrix: Matrix) -> list[str]:
    """Among the `env` of all targets, profiles, suites and overrides, whether or not they are run."""
    sections = _sections(matrix.cells, matrix.suites.values())
    return sorted({name for section in sections for name in secret_names_in(section.env)})


def with_passed(cells: list[Cell], suites: Iterable[Suite]) -> list[Cell]:
    """Read the caller's environment once. The values go with each cell, to a cluster's workers too."""
    names = {name for section in _sections(cells, suites) for name in section.pass_env}
    values = {name: os.environ[name] for name in sorted(names) if name in os.environ}
    passed = {name: Passed(name, value, looks_secret(name, value)) for name, value in values.items()}
    return [replace(cell, passed=passed) for cell in cells]


def unset_names(cell: Cell, suite: Suite) -> set[str]:
    """Those under `pass_env` that the caller has not set, and for which no `env` has a default."""
    suite = suite_in(cell, suite)
    return {*cell.target.pass_env, *cell.profile.pass_env, *suite.pass_env} - cell.env(suite).keys()
