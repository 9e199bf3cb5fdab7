"""CTest's rules. xrun applies them itself, so that a host needs no CMake and no test starts behind its back."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import Any

from xrun.errors import Unavailable
from xrun.machines.base import Ending

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_MUST_EXIST = '[ -x "$1" ] || { echo "xrun-cannot: there is no program $1 to run" >&2; exit 125; }'
"""Else the shell's own failure would satisfy WILL_FAIL."""
_MODIFICATIONS = {
    "set": "export {name}={value}",
    "unset": "unset {name}",
    "reset": 'if [ -n "${{xrun_had_{name}}}" ]; then export {name}="$xrun_was_{name}"; else unset {name}; fi',
    "string_append": 'export {name}="${name}"{value}',
    "string_prepend": 'export {name}={value}"${name}"',
    "path_list_append": 'export {name}="${{{name}:+${name}:}}"{value}',
    "path_list_prepend": 'export {name}={value}"${{{name}:+:${name}}}"',
    "cmake_list_append": 'export {name}="${{{name}:+${name};}}"{value}',
    "cmake_list_prepend": 'export {name}={value}"${{{name}:+;${name}}}"',
}


@dataclass(frozen=True)
class Test:
    name: str
    command: list[str]
    properties: dict[str, Any]
    after: tuple[str, ...] = ()
    """The tests that must have ended before it starts."""

    def listed(self, name: str) -> list[str]:
        return list(self.properties.get(name, []))

    def finds(self, name: str, output: str) -> str | None:
        """The first of a property's regular expressions that the output matches."""
        given = self.properties.get(name, [])
        for pattern in given["regex"] if isinstance(given, dict) else given:
            # CMake's expressions have no counted repeats or classes like \d, and their dot matches a line break.
            literal = re.sub(r"\\(\w)|\\.|\[\^?\]?[^\]]*\]|([{}$])", _as_cmake_reads_it, pattern, flags=re.DOTALL)
            try:
                if re.search(literal, output, re.DOTALL):
                    return str(pattern)
            except re.error as error:
                raise Unavailable(f"cannot read {name} of the test {self.name}: {error}") from None
        return None

    @property
    def has_patterns(self) -> bool:
        return any(self.listed(f"{kind}_REGULAR_EXPRESSION") for kind in ("PASS", "FAIL", "SKIP"))

    def verdict(self, ending: Ending, output: str) -> tuple[str, str]:
        """passed, failed or skipped, and the reason if it is not just how the test ended."""
        if ending.code is None:
            return "failed", ""
        output = output.replace("\r\n", "\n")
        output += "\n" if output[-1:] not in "\n" else ""  # CTest reads by lines
        if ending.code == self.properties.get("SKIP_RETURN_CODE"):
            return "skipped", f"it exited with its SKIP_RETURN_CODE, {ending.code}"
        if pattern := self.finds("SKIP_REGULAR_EXPRESSION", output):
            return "skipped", f"it printed its SKIP_REGULAR_EXPRESSION, {pattern}"
        required, reason = self.listed("PASS_REGULAR_EXPRESSION"), ""
        if required and self.finds("PASS_REGULAR_EXPRESSION", output) is None:
            reason = f"it did not print its PASS_REGULAR_EXPRESSION, {' or '.join(required)}"
        if pattern := self.finds("FAIL_REGULAR_EXPRESSION", output):
            reason = f"it printed its FAIL_REGULAR_EXPRESSION, {pattern}"
        succeeded = not reason and (ending.ok or bool(required))
        if self.properties.get("WILL_FAIL"):
            return ("failed", "it succeeded, and has WILL_FAIL") if succeeded else ("passed", "")
        return ("passed", "") if succeeded else ("failed", reason)

    def environment(self, there: Callable[[str], str]) -> dict[str, str]:
        pairs = (there(each).partition("=") for each in self.listed("ENVIRONMENT"))
        return {name: value for name, equals, value in pairs if equals and _NAME.fullmatch(name)}

    def with_environment(self, argv: list[str], there: Callable[[str], str]) -> list[str]:
        """The command, behind what applies ENVIRONMENT_MODIFICATION and sets the names that a shell cannot."""
        odd = [there(each) for each in self.listed("ENVIRONMENT") if re.match(r"[^=]+=", each)]
        odd = [each for each in odd if not _NAME.fullmatch(each.partition("=")[0])]
        lines, names = [], set()
        for change in self.listed("ENVIRONMENT_MODIFICATION"):
            parts = re.fullmatch(rf"({_NAME.pattern})=(\w+):(.*)", there(change), re.DOTALL)
            if not parts or parts[2] not in _MODIFICATIONS:
                raise Unavailable(f"cannot apply the ENVIRONMENT_MODIFICATION '{change}' of the test {self.name}")
            names.add(parts[1])
            lines.append(_MODIFICATIONS[parts[2]].format(name=parts[1], value=shlex.quote(parts[3])))
        if not lines and not odd:
            return argv
        saved = [f'xrun_had_{name}=${{{name}+yes}} xrun_was_{name}="${name}"' for name in sorted(names)]
        setter = shlex.join(["env", *odd]) if odd else ""
        return ["sh", "-c", "\n".join([_MUST_EXIST, *saved, *lines, f'exec {setter} "$@"']), "sh", *argv]


def _as_cmake_reads_it(found: re.Match[str]) -> str:
    return found[1] or {"{": r"\{", "}": r"\}", "$": r"\Z"}.get(found[2], found[0])


def parse_tests(listed: list[dict[str, Any]]) -> list[Test]:
    """Two folders may each have a test of the same name; the later ones are numbered."""
    tests, seen = [], dict[str, int]()
    for entry in listed:
        count = seen[entry["name"]] = seen.get(entry["name"], 0) + 1
        properties = {each["name"]: each["value"] for each in entry.get("properties", [])}
        tests.append(Test(entry["name"] + (f" ({count})" if count > 1 else ""), entry.get("command", []), properties))
    return tests


def in_order(tests: list[Test], wanted: set[str]) -> list[Test]:
    """The wanted tests with their fixtures, each after what it depends on."""
    chosen = {test.name: test for test in tests if test.name in wanted}
    while True:
        fixtures = {name for test in chosen.values() for name in test.listed("FIXTURES_REQUIRED")}
        more = [
            t
            for t in tests
            if t.name not in chosen and fixtures & {*t.listed("FIXTURES_SETUP"), *t.listed("FIXTURES_CLEANUP")}
        ]
        if not more:
            break
        chosen |= {test.name: test for test in more}
    by_role: dict[tuple[str, str], list[str]] = {}
    for test in chosen.values():
        for role in ("SETUP", "REQUIRED"):
            for fixture in test.listed(f"FIXTURES_{role}"):
                by_role.setdefault((role, fixture), []).append(test.name)
    for test in list(chosen.values()):
        before = [("SETUP", fixture) for fixture in test.listed("FIXTURES_REQUIRED")]
        before += [(role, fixture) for fixture in test.listed("FIXTURES_CLEANUP") for role in ("SETUP", "REQUIRED")]
        names = [*test.listed("DEPENDS"), *(name for each in before for name in by_role.get(each, []))]
        chosen[test.name] = replace(test, after=tuple(name for name in names if name in chosen and name != test.name))
    sorter = TopologicalSorter({test.name: test.after for test in chosen.values()})
    try:
        sorter.prepare()
    except CycleError as error:
        raise Unavailable(f"the tests depend on each other in a circle: {' -> '.join(error.args[1])}") from None
    position, ordered, ready = {test.name: index for index, test in enumerate(tests)}, [], list[int]()
    while sorter.is_active():
        for name in sorter.get_ready():
            heappush(ready, position[name])
        ordered.append(chosen[tests[heappop(ready)].name])
        sorter.done(ordered[-1].name)
    return ordered
