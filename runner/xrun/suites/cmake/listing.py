"""Which tests a configured CMake project has, and which programs they need."""

import json
import re
from pathlib import PurePosixPath
from typing import Any

from xrun.build.workspace import Workspace
from xrun.errors import Unavailable
from xrun.suites.base import Bench
from xrun.suites.cmake.steps import run_step

_PROGRAMS_AND_TESTS = (
    "ninja -t targets all | grep _EXECUTABLE_LINKER; echo; find . -name CTestTestfile.cmake -exec cat {} +"
)


def programs_of_tests(workspace: Workspace) -> list[str]:
    """Many projects keep them out of `all`, for a `check` target to build."""
    folder = workspace.root / "build"
    printed = workspace.site.builder.chore(_PROGRAMS_AND_TESTS, cwd=folder, env=workspace.site.toolchain.env)
    programs = re.findall(r"(?m)^(.*): \w+_EXECUTABLE_LINKER", printed)
    named = set(re.findall(re.escape(f"{folder}/") + r'([^"\n]*)"', printed))
    discovered = set(re.findall(r"/([^/\n]+?)(?:\[\d+\]_include|_include-\w+|-\w+_include)\.cmake", printed))
    return [path for path in programs if path in named or PurePosixPath(path).name in discovered]


def list_tests(bench: Bench, workspace: Workspace) -> list[dict[str, Any]]:
    script = "cd build && exec ctest --show-only=json-v1"
    printed = run_step(bench, workspace, bench.site.builder, ["sh", "-c", script], 1)
    try:
        tests: list[dict[str, Any]] = json.loads(printed[printed.index("{") :])["tests"]
    except (ValueError, KeyError):
        raise Unavailable(f"CTest did not list the tests: {printed[:200]}") from None
    return tests
