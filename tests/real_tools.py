"""What the tests share that hold xrun against the real Meson, Automake and pytest."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import FIXTURES, unavailable

NATIVE = {"t": {"arch": "x86_64", "backend": "local"}}
CELL = "t/debug"


def seeds(count):
    """The first seed runs under `make test`, and the others under `make test-all`."""
    return [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, count))]


def installed(tool, version):
    """The folder of a further version of a tool."""
    if not (folder := Path(sys.prefix, tool, version)).is_dir():
        unavailable(f"needs {tool} {version}, which `make test` installs")
    return folder


def actor(*variables):
    """The source of a program that acts out its arguments, and notes them and these variables in $JOURNAL."""
    names = ", ".join(f'"{name}"' for name in variables)
    return f"#define VARIABLES {names}\n" + (FIXTURES / "ctest-agreement/actor.c").read_text()


def call(argv, folder, env, *, check=True):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(argv, cwd=folder, env=os.environ | env, text=True, errors="replace", timeout=600, **streams)
    assert not check or done.returncode == 0, done.stdout
    return done


def strict_matrix(**suites):
    return {"matrix.yaml": {"targets": NATIVE, "profiles": "debug", "strict": True, "suites": suites}}


def words_of(run):
    """What a run printed, without the line breaks that fit it to a terminal."""
    return " ".join(run.stdout.split())
