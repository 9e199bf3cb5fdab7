"""Finds secrets in a matrix.

A run folder and a bundle store the values of `env`, so xrun must warn about those that look like secrets. The values of
`pass_env` are never stored.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from xrun.matrix.cells import Cell, Matrix, suite_in
from xrun.matrix.model import Suite
from xrun.matrix.sections import Flagged
from xrun.passed import Passed

# These words suggest a secret wherever they appear in a name, as in PGPASSWORD.
_ANYWHERE = re.compile(r"PASSWORD|PASSWD|PASSPHRASE|SECRET|CREDENTIAL|(API|ACCESS|PRIVATE|LICEN[SC]E)_?KEY")
# These words suggest a secret only at the end of a name: GITHUB_TOKEN is a secret, and TOKEN_COUNT is not.
_AT_THE_END = re.compile(r"(TOKEN|(^|_)(KEY|PASS|PWD|PAT|AUTH|AUTHORIZATION|CREDS|COOKIE|DSN|JWT))(_?\d*|_B(ASE)?64)$")
_ABOUT_A_SECRET = re.compile(r"_(FILE|PATH|DIR|LEN|LENGTH|SIZE|BITS)$")
"""A name such as PASSWORD_FILE or SECRET_LENGTH says something about a secret, but does not hold one."""
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s@]+@")


def looks_secret(name: str, value: str) -> bool:
    name = name.upper()
    if not value:
        return False
    if _URL_WITH_PASSWORD.search(value):
        return True
    if name == "PWD" or _ABOUT_A_SECRET.search(name):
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
    """The `env` variables that look like secrets, in all targets, profiles, suites and overrides, run or not."""
    sections = _sections(matrix.cells, matrix.suites.values())
    return sorted({name for section in sections for name in secret_names_in(section.env)})


def with_passed(cells: list[Cell], suites: Iterable[Suite]) -> list[Cell]:
    """Give each cell the caller's values of the `pass_env` variables.

    The environment is read only here. The values then travel with the cell, so a cluster's workers get them too.
    """
    names = {name for section in _sections(cells, suites) for name in section.pass_env}
    values = {name: os.environ[name] for name in sorted(names) if name in os.environ}
    passed = {name: Passed(name, value, looks_secret(name, value)) for name, value in values.items()}
    return [replace(cell, passed=passed) for cell in cells]


def unset_names(cell: Cell, suite: Suite) -> set[str]:
    """The `pass_env` variables that the caller has not set, and for which no `env` has a default."""
    suite = suite_in(cell, suite)
    return {*cell.target.pass_env, *cell.profile.pass_env, *suite.pass_env} - cell.env(suite).keys()
