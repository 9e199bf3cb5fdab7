"""Which tests a configured Meson project has."""

import json
import re
from pathlib import Path
from posixpath import join
from typing import Any

from xrun.build.workspace import BuildWorkspace
from xrun.errors import Unavailable, Unbuilt
from xrun.suites.base import JobContext
from xrun.suites.listed.ctest import Settings, Test, numbered
from xrun.suites.listed.ninja import Listing
from xrun.suites.meson.environment import OPERATIONS, variables_for
from xrun.suites.meson.rules import PROTOCOLS, MesonTest
from xrun.suites.project.steps import ask

_DEFAULT_TIMEOUT = 30
"""The limit that Meson gives a test for which the project chose none."""
_SETTINGS = Settings(version=(4, 4))


def targets_of(workspace: BuildWorkspace) -> list[dict[str, Any]]:
    text = workspace.setup.builder.read(workspace.root / "build/meson-info/intro-targets.json")
    targets: list[dict[str, Any]] = json.loads(text or b"[]")
    return targets


def list_tests(context: JobContext, workspace: BuildWorkspace) -> Listing:
    machine, name = context.setup.builder, context.session.unique("describe_tests") + ".py"
    machine.put(machine.work, {name: Path(__file__).with_name("describe_tests.py")})
    try:
        entries = json.loads(ask(context, workspace, ["meson", "runpython", str(machine.work / name)]))
    except (Unbuilt, ValueError) as error:
        raise Unavailable(f"cannot read the list of tests that this version of Meson has written: {error}") from None
    files = {target["id"]: target["filename"] for target in targets_of(workspace)}
    own = [["set", "MESON_TEST_ITERATION", "1", ""]]
    own += [] if context.setup.build_launcher.is_direct else [["set", "MESON_EXE_WRAPPER", str(workspace.emulator), ""]]
    tests = [_test(entry, [*entry["environment"], *own], files, workspace) for entry in entries]
    return Listing(_SETTINGS, numbered(tests))


def _test(
    entry: dict[str, Any], changes: list[list[str]], files: dict[str, list[str]], workspace: BuildWorkspace
) -> Test:
    fixed, preparation = variables_for(changes, entry["wrapper"])
    # A suite is called PROJECT:NAME, and answers to either part.
    labels = sorted({part for suite in entry["suites"] for part in (suite, *suite.split(":"))})
    properties = {
        "WORKING_DIRECTORY": entry["folder"] or str(workspace.root / "build"),
        "ENVIRONMENT_MODIFICATION": fixed,
        "LABELS": labels,
        "WILL_FAIL": entry["should_fail"],
        "RUN_SERIAL": not entry["is_parallel"],
        "COST": entry["priority"],
    }
    timeout = entry["timeout"] * entry["timeout_factor"]
    if entry["timeout"] > 0 and timeout > 0 and (entry["timeout"], timeout) != (_DEFAULT_TIMEOUT, _DEFAULT_TIMEOUT):
        properties["TIMEOUT"] = timeout
    excluded = [name for name in entry["excluded_suites"] if any(_names(name, suite) for suite in entry["suites"])]
    report = [f"--gtest_output=xml:{join(entry['folder'], entry['name'])}.xml"] if entry["protocol"] == "gtest" else []
    unknown = [f"the environment operation {change[0]}" for change in changes if change[0] not in OPERATIONS]
    unknown += [] if entry["protocol"] in PROTOCOLS else [f"the test protocol {entry['protocol']}"]
    # A variable may name a program that the test needs.
    needs = [*(path for target in entry["depends"] for path in files.get(target, ())), *(each[2] for each in changes)]
    return MesonTest(
        name=entry["name"],
        command=[*entry["wrapper"], *entry["command"], *report],
        properties=properties,
        settings=_SETTINGS,
        preparation=tuple(preparation),
        needs=tuple(needs),
        left_out=f"the project's default test setup excludes the suite {excluded[0]}" if excluded else "",
        meson_version=tuple(map(int, re.findall(r"\d+", entry["version"])[:2])),
        protocol=entry["protocol"],
        exit_status=entry["exit_status"],
        unknown=(*entry["unknown"], *unknown),
    )


def _names(given: str, suite: str) -> bool:
    """Whether a word names a suite. It may be PROJECT:NAME, :NAME, or one word that stands for either part."""
    (first, _, second), (project, _, name) = given.partition(":"), suite.partition(":")
    return (second == name and first in ("", project)) if second else first in (project, name)
