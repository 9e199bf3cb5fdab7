"""The walk in docs/first-bug.md works as typed, and prints what the page shows."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, Project, need
from xrun.jobs.left_out import _OF_COMMON_TOOLS

PAGE = (ROOT / "docs/first-bug.md").read_text()


def files_on_the_page():
    """A block of C or CMake is a file, and the comment in its first line gives the name."""
    return {name: text for text, name in re.findall(r"(?s)```(?:c|cmake)\n((?://|#) (\S+)\n.*?)```", PAGE)}


def commands_on_the_page():
    """Each command, with the output that is shown under it."""
    sessions = "".join(re.findall(r"(?s)```console\n(.*?)```", PAGE))
    return [step.split("\n", 1) for step in re.split(r"(?m)^\$ ", sessions)[1:]]


def without_times(text):
    return re.sub(r"\d+\.\d s\b", "TIME", text)


def as_pattern(shown):
    """A line of `...` stands for any lines. All the others must be printed as they are, but for times."""
    lines = without_times(shown).splitlines(keepends=True)
    return "".join(r"(?:.*\n)*" if line == "...\n" else re.escape(line) for line in lines)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the page shows an x86_64 host")
def test_the_walk_works_as_typed(tmp_path):
    need("cmake", "aarch64-linux-gnu-gcc", "s390x-linux-gnu-gcc")
    project = Project(tmp_path / "dot").write(files_on_the_page())
    # The page shows no note about variables such as OMP_NUM_THREADS, which whoever runs the tests may have set.
    env = {name: value for name, value in os.environ.items() if not _OF_COMMON_TOOLS.fullmatch(name)}
    env |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    statuses = []
    for command, shown in commands_on_the_page():
        done = subprocess.run(command, shell=True, cwd=project.folder, env=env, text=True, timeout=900, **streams)
        assert re.fullmatch(as_pattern(shown), without_times(done.stdout)), f"$ {command}\n{done.stdout}"
        statuses.append(done.returncode)
    # Only the first run of the matrix fails.
    assert statuses == [0, 1, 0, 0, 0, 0, 0]
