"""Finds the values that a matrix needs and that must not be stored, and takes them out of the matrix's text."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import partial

import yaml

from xrun.environment import FOR_DOWNLOADS, KEPT
from xrun.errors import Mistake
from xrun.globs import matches
from xrun.matrix.model import MatrixFile
from xrun.matrix.sections import Flagged
from xrun.matrix.writing import flow_text
from xrun.passed import Hider, Passed, passwords_in
from xrun.phrases import joined
from xrun.warning_kinds import WarningKind

# These words suggest a secret wherever they appear in a name, as in PGPASSWORD.
_ANYWHERE = re.compile(
    r"PASSWORD|PASSWD|PASSPHRASE|SSHPASS|SECRET|CREDENTIAL|WEBHOOK|(API|ACCESS|PRIVATE|LICEN[SC]E)_?KEY"
)
# These words suggest a secret only at the end of a name: GITHUB_TOKEN is a secret, and TOKEN_COUNT is not.
_AT_THE_END = re.compile(r"(TOKEN|(^|_)(KEY|PASS|PWD|PAT|AUTH|AUTHORIZATION|CREDS|COOKIE|DSN|JWT))(_?\d*|_B(ASE)?64)$")
_ABOUT_A_SECRET = re.compile(r"_(FILE|PATH|DIR|LEN|LENGTH|SIZE|BITS)$")
"""A name such as PASSWORD_FILE or SECRET_LENGTH says something about a secret, but does not hold one."""
KEY_OR_TOKEN = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----|PuTTY-User-Key-File|AGE-SECRET-KEY-1"
    rb"|\b(AKIA[0-9A-Z]{16}|gh[pousr]_[0-9A-Za-z]{36}|github_pat_\w{40}|glpat-[\w-]{20}|xox[abp]-\d+-[\w-]{10}"
    rb"|pypi-AgE[\w-]{40}|[rs]k_live_\w{10}|sk-[\w-]{32}|hf_[A-Za-z]{30}|npm_\w{36}|AIza[\w-]{35}|eyJ[\w-]{10,}\.eyJ)"
    rb"|hooks\.slack\.com/services/\w|/api/webhooks/\d"
)
"""Keys and tokens that their own form gives away, whatever they are called."""
_SWITCH = re.compile(r"(?i).{0,2}|true|false|yes|off|none")
"""With such a value, a variable like USE_AUTH turns something on or off."""
_NOT_BY_GLOB = re.compile(r"XRUN_\w*|(OLD)?PWD|SHLVL|_|.*\W.*")
"""The variables that belong to xrun or to the caller's shell itself, and the names that a shell cannot set."""
_COMMENTED_OUT = re.compile(r"""(#[ \t-]*(?:env: *[{[])?([A-Z_][A-Z_\d]*)(?:: +|=))([^\r\n]+)""")
"""A variable in a comment, as in `# API_TOKEN: abc`."""
WITHHELD = re.compile(r"<withheld (\w+)>")


def looks_secret(name: str, value: str) -> bool:
    name = name.upper()
    if _SWITCH.fullmatch(value):
        return False
    if passwords_in(value) or KEY_OR_TOKEN.search(os.fsencode(value)):
        return True
    if name == "PWD" or _ABOUT_A_SECRET.search(name):
        return False
    return bool(_ANYWHERE.search(name) or _AT_THE_END.search(name))


def _sections(spec: MatrixFile) -> list[Flagged]:
    suites = (part for suite in spec.suites.values() for part in (suite, *suite.overrides))
    return [*spec.targets.values(), *spec.profiles.values(), *suites]


def callers_values(spec: MatrixFile, text: str) -> dict[str, Passed]:
    """The caller's values of the `pass_env` variables, and of any proxy that has a password.

    The environment is read only here. The values then travel with the cells, so a cluster's workers get them too.
    """
    globs = {glob for section in _sections(spec) for glob in section.pass_env}
    return {
        name: Passed(name, value, looks_secret(name, value), in_matrix=value.strip() in text)
        for name, value in sorted(os.environ.items())
        if is_passed(name, globs) or (name in FOR_DOWNLOADS and passwords_in(value))
    }


def is_passed(name: str, pass_env: Collection[str]) -> bool:
    """A glob leaves out what every machine has a value of its own for, such as PATH."""
    return name in pass_env or (matches(name, pass_env) and name not in KEPT and not _NOT_BY_GLOB.fullmatch(name))


def secrets_under_env(spec: MatrixFile) -> dict[tuple[str, str], Passed]:
    """The `env` values that look like secrets, by name and value. `allow: [stored-secret]` says that they are none."""
    if WarningKind.STORED_SECRET in spec.allow:
        return {}
    allowing = (suite for suite in spec.suites.values() if WarningKind.STORED_SECRET in suite.allow)
    allowed = {item for suite in allowing for part in (suite, *suite.overrides) for item in part.env.items()}
    items = (item for section in _sections(spec) for item in section.env.items() if item not in allowed)
    return {item: Passed(*item, secret=True, in_matrix=True) for item in items if looks_secret(*item)}


def _labelled(secrets: Iterable[Passed]) -> list[Passed]:
    """The secrets that a matrix spells out. A second value of one variable gets a name of its own."""
    counts, found = Counter[str](), []
    for each in dict.fromkeys(each for each in secrets if each.secret and each.in_matrix):
        counts[each.name] += 1
        label = each.name if counts[each.name] == 1 else f"{each.name}__{counts[each.name]}"
        found.append(Passed(label, each.value, secret=True))
    return found


def without_secrets(text: str, secrets: Iterable[Passed]) -> str:
    """The text of a matrix, with `<withheld NAME>` in place of each secret."""
    labelled = _labelled(secrets)
    if not labelled and _without_commented_secrets(text) == text:
        return text
    hider = Hider(labelled, "<withheld {}>")
    # A whole value goes even if it is too short to be searched for, as a PIN is.
    whole = {each.value: f"<withheld {each.name}>" for each in labelled}

    def hidden(scalar: str) -> str:
        name, _, value = scalar.partition("=")
        return whole.get(scalar) or (f"{name}={whole[value]}" if value in whole else hider.hidden(scalar))

    return _with_scalars_changed(text, hidden, lambda rest: hider.hidden(_without_commented_secrets(rest)))


def _without_commented_secrets(text: str) -> str:
    return _COMMENTED_OUT.sub(lambda found: f"{found[1]}..." if looks_secret(found[2], found[3]) else found[0], text)


def with_secrets(text: str, secrets: Iterable[Passed]) -> str:
    """Undo `without_secrets`. A value that is not among `secrets` is taken from the environment."""
    values = {**os.environ, **{each.name: each.value for each in _labelled(secrets)}}
    if lacking := sorted(set(WITHHELD.findall(text)) - values.keys()):
        raise Mistake(f"the run did not store {joined(lacking)}, and the matrix file no longer has that. Set it here.")
    return _with_scalars_changed(text, partial(WITHHELD.sub, lambda found: values[found[1]]), str)


def _with_scalars_changed(text: str, change: Callable[[str], str], change_the_rest: Callable[[str], str]) -> str:
    """A secret may be written with escapes or over several lines, so it is sought in what YAML makes of the text."""
    text, pieces, done = re.sub(r"(?m)[ \t]*\t[ \t]*$", "", text), [], 0
    for token in yaml.scan(text, yaml.SafeLoader):
        if isinstance(token, yaml.ScalarToken) and token.start_mark and token.end_mark:
            start, end = token.start_mark.index, token.end_mark.index
            written = text[start:end]
            if (new := change(token.value)) != token.value:
                written = flow_text(new, as_json=True) + "\n" * written.endswith("\n")
            pieces += [change_the_rest(text[done:start]), written]
            done = end
    return "".join([*pieces, change_the_rest(text[done:])])
