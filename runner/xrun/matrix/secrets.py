"""Which `env` values of a matrix look like secrets. A run folder and a bundle store them, and so must say so."""

import re
from collections.abc import Mapping

from xrun.matrix.cells import Matrix
from xrun.matrix.model import Flagged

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


def secret_names(matrix: Matrix) -> list[str]:
    """Among the `env` of all targets, profiles, suites and overrides, whether or not they are run."""
    sections: list[Flagged] = [part for cell in matrix.cells for part in (cell.target, cell.profile)]
    for suite in matrix.suites.values():
        sections += [suite, *suite.overrides]
    return sorted({name for section in sections for name in secret_names_in(section.env)})
