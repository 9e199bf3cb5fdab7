"""Which tests a configured CMake project has."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from xrun.build.workspace import BuildWorkspace
from xrun.errors import Unavailable
from xrun.suites.base import JobContext
from xrun.suites.listed.ctest import Settings, Test, numbered
from xrun.suites.listed.ninja import Listing
from xrun.suites.project.steps import ask

_ADD_TEST = re.compile(
    r"""(?m)^\s*add_test\((?:\[(?P<bars>=*)\[(?P<bracketed>.*?)\](?P=bars)\]|"(?P<quoted>(?:\\.|[^"\\])*)"|(?P<bare>\S+))"""
    r"""\s+"?(?P<program>[^"\s)]*)"""
)
_ASSIGNED = "xrun-assigned-"
_DEFAULT_TIMEOUT = 1500
"""The time limit that include(CTest) writes if the project chooses none."""


def list_tests(context: JobContext, workspace: BuildWorkspace) -> Listing:
    machine, build = context.setup.builder, workspace.root / "build"
    scratch = machine.work / context.session.unique("listing")
    machine.put(scratch, {"CTestTestfile.cmake": Path(__file__).with_name("listing.cmake")})
    script = Path(__file__).with_name("listing.sh").read_text()
    printed = ask(context, workspace, ["sh", "-c", script, "sh", str(scratch), str(build)])
    try:
        listed, recorded, real_build, timeouts, conditional, included = printed.rsplit("\nxrun-section\n", 5)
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
    tests += _of_other_configurations(conditional, tests, settings)
    scripts = included.split("\n")[:-1]
    return Listing(settings, numbered(tests), all("_NOT_BUILT" in script for script in scripts), tuple(scripts))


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
    marks = [label for label in properties.get("LABELS", []) if label.startswith(_ASSIGNED)]
    assigned = {os.fsdecode(bytes.fromhex(label.removeprefix(_ASSIGNED))) for label in marks}
    if marks:
        properties["LABELS"] = [label for label in properties["LABELS"] if label not in marks]
    command = command[2:] if command[1:2] == ["xrun-as-written"] else command
    # GoogleTest's discovery puts a parameter's bytes into the name. They differ with the byte order, and by chance.
    if "-byte object <" in name and (picked := [word for word in command if word.startswith("--gtest_filter=")]):
        name = picked[0].removeprefix("--gtest_filter=")
    # Until its program is built, the discovery of GoogleTest, Catch2 or doctest has a test called TARGET_NOT_BUILT.
    stands_for = name.partition("_NOT_BUILT")[0] if "_NOT_BUILT" in name and command == [name] else ""
    return Test(
        name=name,
        command=command,
        stands_for=stands_for,
        # CTest knows where a test was declared only if that was in the project's own CMake files.
        is_discovered="backtrace" not in entry,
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
        Test(name=name, command=[], properties={}, settings=settings, left_out=reason, is_for_other_builds=True)
        for name in sorted(names - {test.name for test in tests})
    ]
