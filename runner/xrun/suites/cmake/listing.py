"""Which tests a configured CMake project has, and which programs they need."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from xrun.build.workspace import BuildWorkspace
from xrun.errors import Unavailable
from xrun.suites.base import JobContext
from xrun.suites.cmake.ctest import Settings, Test
from xrun.suites.cmake.steps import run_step

_PROGRAMS_AND_TESTS = r"""
ninja -t targets all | grep _EXECUTABLE_LINKER
find . -name CTestTestfile.cmake -exec cat {} +
find . -name CTestTestfile.cmake -exec sed -n 's/^include("\(.*\)")$/\1/p' {} + |
    while read -r included; do cat "$included" 2>/dev/null || :; done
"""
_ADD_TEST = re.compile(
    r"""(?m)^\s*add_test\((?:\[(?P<bars>=*)\[(?P<bracketed>.*?)\](?P=bars)\]|"(?P<quoted>(?:\\.|[^"\\])*)"|(?P<bare>\S+))"""
    r"""\s+"?(?P<program>[^"\s)]*)"""
)
_ASSIGNED = "xrun-assigned-"
_DEFAULT_TIMEOUT = 1500
"""The time limit that include(CTest) writes if the project chooses none."""


def programs_of_tests(workspace: BuildWorkspace) -> list[str]:
    """Return the Ninja targets of the programs that the tests start.

    They must be built by name, because many projects keep them out of `all`, for a `check` target to build.
    """
    folder = workspace.root / "build"
    printed = workspace.setup.builder.run_script(_PROGRAMS_AND_TESTS, cwd=folder, env=workspace.setup.toolchain.env)
    programs = re.findall(r"(?m)^(.*): \w+?_EXECUTABLE_LINKER__(\S*)_[^_\s]*$", printed)
    paths = set(re.findall(re.escape(f"{folder}/") + r'([^"\n]*)"', printed))
    commands = {found["program"].removeprefix("./") for found in _ADD_TEST.finditer(printed)}
    # Until its program is built, the discovery of GoogleTest, Catch2 or doctest has a test called TARGET_NOT_BUILT.
    targets = {command.partition("_NOT_BUILT")[0] for command in commands if "_NOT_BUILT" in command}
    return [
        path
        for path, rule in programs
        if path in paths or PurePosixPath(path).name in commands or _target_of(rule) in targets
    ]


def _target_of(rule: str) -> str:
    """Recover a target's name from a Ninja rule's, in which a special character is a dot and two hex digits."""
    return re.sub(r"\.([0-9a-f]{2})", lambda found: chr(int(found[1], 16)), rule.removesuffix("_unscanned"))


def list_tests(context: JobContext, workspace: BuildWorkspace) -> tuple[Settings, list[Test]]:
    machine, build = context.setup.builder, workspace.root / "build"
    scratch = machine.work / context.session.unique("listing")
    machine.put(scratch, {"CTestTestfile.cmake": Path(__file__).with_name("listing.cmake")})
    script = Path(__file__).with_name("listing.sh").read_text()
    printed = run_step(context, workspace, machine, ["sh", "-c", script, "sh", str(scratch), str(build)], 1)
    try:
        listed, recorded, real_build, timeouts, conditional = printed.rsplit("\nxrun-section\n", 4)
        # A project's own scripts may print before the list.
        entries: list[dict[str, Any]] = json.loads(listed[listed.rindex('{\n  "') :])["tests"]
    except (ValueError, KeyError):
        raise Unavailable(f"CTest did not list the tests: {printed[:200]}") from None
    facts = defaultdict[str, list[str]](list)
    for name, _, digits in (line.partition(" ") for line in recorded.splitlines()):
        facts[name].append(os.fsdecode(bytes.fromhex(digits)))
    timeout = next(map(int, re.findall(r"TimeOut:\s*(\d+)", timeouts)), 0)
    properties = {each["name"] for entry in entries for each in entry.get("properties", [])}
    settings = Settings(
        version=tuple(map(int, facts["version"][0].split(".")[:2])),
        configuration=facts["configuration"][0],
        pre_test=tuple(facts["pre_test"]),
        post_test=tuple(facts["post_test"]),
        environment=tuple(_environment_changes(facts["environment_before"][0], facts["environment_after"][0])),
        timeout=0 if timeout == _DEFAULT_TIMEOUT else timeout,
        allocates_resources=any(facts["resources"]) or "GENERATED_RESOURCE_SPEC_FILE" in properties,
    )
    tests = [_test(entry, settings, set(facts["ignored"]), real_build, build) for entry in entries]
    return settings, _numbered([*tests, *_of_other_configurations(conditional, tests, settings)])


def _environment_changes(before: str, after: str) -> Iterator[str]:
    """Express the difference between two outputs of `env -0` as ENVIRONMENT_MODIFICATION entries.

    If a value has only grown, as PATH does, it is extended in the same way on the machine that runs the tests.
    """
    old, new = (dict(each.partition("=")[::2] for each in text.split("\0") if each) for text in (before, after))
    for name in sorted((old.keys() | new.keys()) - {"PWD"}):
        if name not in new:
            yield f"{name}=unset:"
        elif old.get(name) == new[name]:
            continue
        elif old.get(name) and old[name] in new[name]:
            start, _, end = new[name].partition(old[name])
            yield f"{name}=string_prepend:{start}"
            yield f"{name}=string_append:{end}"
        else:
            yield f"{name}=set:{new[name]}"


def _test(entry: dict[str, Any], settings: Settings, ignored: set[str], real_build: str, build: PurePosixPath) -> Test:
    name, command = entry["name"], entry.get("command", [])
    if name in ignored:
        reason = "the project's CTEST_CUSTOM_TESTS_IGNORE names it"
        return Test(name=name, command=[], properties={}, settings=settings, left_out=reason)
    properties = {each["name"]: each["value"] for each in entry.get("properties", [])}
    if (folder := PurePosixPath(properties.get("WORKING_DIRECTORY", ""))).is_relative_to(real_build):
        properties["WORKING_DIRECTORY"] = str(build / folder.relative_to(real_build))
    labels = (label for label in properties.get("LABELS", []) if label.startswith(_ASSIGNED))
    assigned = {os.fsdecode(bytes.fromhex(label.removeprefix(_ASSIGNED))) for label in labels}
    return Test(
        name=name,
        command=command[2:] if command[1:2] == ["xrun-as-written"] else command,
        properties=properties,
        settings=settings,
        assigned=tuple(sorted((assigned | properties.keys()) - {""})),
        left_out="the project has disabled it" if properties.get("DISABLED") else "",
    )


def _of_other_configurations(conditional: str, tests: list[Test], settings: Settings) -> list[Test]:
    """Return the tests whose CONFIGURATIONS exclude this build's, as skipped tests.

    CTest does not list them. They are cases all the same, since another profile may run them.
    """
    found = _ADD_TEST.finditer(conditional)
    names = {each["bracketed"] or each["bare"] or re.sub(r"\\(.)", r"\1", each["quoted"] or "") for each in found}
    reason = f"its CONFIGURATIONS do not include {settings.configuration or 'a build without a type'}"
    return [
        Test(name=name, command=[], properties={}, settings=settings, left_out=reason)
        for name in sorted(names - {test.name for test in tests})
    ]


def _numbered(tests: list[Test]) -> list[Test]:
    """Make the tests' names unique, since two folders may each have a test of the same name.

    Each later test of a name gets a number, which is chosen so that the result is no other test's name.
    """
    taken, counts, result = {test.name for test in tests}, Counter[str](), []
    for test in tests:
        counts[test.name] += 1
        while counts[test.name] > 1 and f"{test.name} ({counts[test.name]})" in taken:
            counts[test.name] += 1
        result.append(replace(test, name=f"{test.name} ({counts[test.name]})") if counts[test.name] > 1 else test)
    return result
