"""Turns a test's ENVIRONMENT and ENVIRONMENT_MODIFICATION into shell code for the machine that runs it."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

from xrun.suites.listed.ctest import InvalidTest, Test

_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_INHERITED = "\0"
"""A placeholder for the value that a variable has on that machine, which is not known here."""
_OPERATIONS: dict[str, Callable[[str, str], str | None]] = {
    "set": lambda old, new: new,
    "unset": lambda old, new: None,
    "string_append": lambda old, new: old + new,
    "string_prepend": lambda old, new: new + old,
    "path_list_append": lambda old, new: f"{old}:{new}" if old else new,
    "path_list_prepend": lambda old, new: f"{new}:{old}" if old else new,
    "cmake_list_append": lambda old, new: f"{old};{new}" if old else new,
    "cmake_list_prepend": lambda old, new: f"{new};{old}" if old else new,
}


@dataclass
class Environment:
    lines: list[str] = field(default_factory=list)
    """Shell commands that unset variables, or that build on the values which they have on that machine."""
    nonstandard: dict[str, str] = field(default_factory=dict)
    """Variables with names such as `a.b`, which a shell can neither set nor pass on."""
    fixed: dict[str, str] = field(default_factory=dict)
    """The other variables whose values are known here. `lines` leaves them out."""


def environment_of(test: Test, there: Callable[[str], str]) -> Environment:
    """Work out a test's environment. `there` turns the builder's paths into those of the machine that runs the test."""
    result, if_empty = Environment(), _values(test, "")
    for name, value in _values(test, _INHERITED).items():
        plain = if_empty[name]
        if not _SHELL_NAME.fullmatch(name):
            if name and plain is not None:
                result.nonstandard[name] = there(plain)
        elif value is None or plain is None:
            result.lines.append(f"unset {name}")
        elif _INHERITED in value:
            word = f'"${name}"'.join(shlex.quote(part) for part in there(value).split(_INHERITED))
            other = shlex.quote(there(plain))
            result.lines.append(f'if [ -n "${name}" ]; then export {name}={word}; else export {name}={other}; fi')
        else:
            result.fixed[name] = there(value)
    result.lines += map(there, test.preparation)
    return result


def _values(test: Test, inherited: str) -> dict[str, str | None]:
    """Return the variables that the test changes, supposing that each starts as `inherited`. None means unset."""
    given = _modified({}, list(test.settings.environment), inherited, test)
    for entry in test.listed("ENVIRONMENT"):
        name, equals, value = entry.partition("=")
        given[name] = value if equals else None
    return _modified(given, test.listed("ENVIRONMENT_MODIFICATION"), inherited, test)


def _modified(given: dict[str, str | None], changes: list[str], inherited: str, test: Test) -> dict[str, str | None]:
    changed: dict[str, str | None] = {}
    for change in changes:
        parts = re.fullmatch(r"([^=]*)=([^:]*):(.*)", change, re.DOTALL)
        if not parts or parts[2] not in (*_OPERATIONS, "reset"):
            raise InvalidTest(f"its ENVIRONMENT_MODIFICATION '{change}' is not NAME=OPERATION:VALUE")
        name, operation, value = parts.groups()
        if operation == "reset":
            changed.pop(name, None)
            continue
        first = given.get(name, inherited)
        old = changed.get(name, first)
        # Before CMake 4.4, appending to a variable undid an earlier `unset`.
        if old is None and test.settings.version < (4, 4):
            old = first
        changed[name] = _OPERATIONS[operation](old or "", value)
    return given | changed
