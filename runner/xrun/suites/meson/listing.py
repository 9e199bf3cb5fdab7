"""Which tests a configured Meson project has."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from xrun.build.workspace import BuildWorkspace
from xrun.errors import Unavailable, Unbuilt
from xrun.suites.base import JobContext
from xrun.suites.listed.ctest import Settings, Test, numbered
from xrun.suites.listed.ninja import Listing
from xrun.suites.meson.rules import MesonTest
from xrun.suites.project.steps import ask

_DEFAULT_TIMEOUT = 30
"""The limit that Meson gives a test for which the project chose none."""
_ENVIRONMENT = ("MESON_TEST_ITERATION=set:1", "MALLOC_PERTURB_=set:165")
"""Meson sets these too. It draws the second at random, but all cells must get the same."""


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
    wrapper = [f"MESON_EXE_WRAPPER=set:{workspace.emulator}"] if context.setup.build_launcher.prefix else []
    settings = Settings(version=(4, 4), environment=(*_ENVIRONMENT, *wrapper))
    return Listing(settings, numbered([_test(entry, settings, files, workspace) for entry in entries]))


def _test(entry: dict[str, Any], settings: Settings, files: dict[str, list[str]], workspace: BuildWorkspace) -> Test:
    # A suite is called PROJECT:NAME, and answers to either part.
    labels = sorted({part for suite in entry["suites"] for part in (suite, *suite.split(":"))})
    properties = {
        "WORKING_DIRECTORY": entry["folder"] or str(workspace.root / "build"),
        "ENVIRONMENT_MODIFICATION": list(_modifications(entry["environment"])),
        "LABELS": labels,
        "WILL_FAIL": entry["should_fail"],
        "RUN_SERIAL": not entry["is_parallel"],
        "COST": entry["priority"],
    }
    if entry["timeout"] > 0 and entry["timeout"] != _DEFAULT_TIMEOUT and entry["timeout_factor"] > 0:
        properties["TIMEOUT"] = entry["timeout"] * entry["timeout_factor"]
    excluded = [name for name in entry["excluded_suites"] if name.removeprefix(":") in labels]
    return MesonTest(
        name=entry["name"],
        command=entry["command"],
        properties=properties,
        settings=settings,
        needs=tuple(path for target in entry["depends"] for path in files.get(target, ())),
        left_out=f"the project's default test setup excludes the suite {excluded[0]}" if excluded else "",
        protocol=entry["protocol"],
        exit_status=entry["exit_status"],
    )


def _modifications(changes: list[list[str]]) -> Iterator[str]:
    for operation, name, value, separator in changes:
        if operation in ("set", "unset"):
            yield f"{name}={operation}:{value}"
        elif separator in (":", ";"):
            yield f"{name}={'path' if separator == ':' else 'cmake'}_list_{operation}:{value}"
        else:
            yield f"{name}=string_{operation}:{separator + value if operation == 'append' else value + separator}"
