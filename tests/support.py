"""What the tests share: a project folder in which xrun runs as a user would run it."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

import xrun
from xrun.platforms.arch import ARCHS, host_arch
from xrun.reports import wording

ROOT = Path(__file__).parent.parent
FIXTURES = Path(__file__).parent / "fixtures"
CURRENT_QEMU = Path(sys.prefix, "qemu/trixie/usr/bin")
"""`make test` unpacks it."""
XRUN = [sys.executable, "-m", "xrun"]

CROSS_TOOLS_AND_SERVERS = {
    *(f"{arch.triplet}-{tool}" for arch in ARCHS.values() if arch is not host_arch() for tool in ("gcc", "g++")),
    *(f"qemu-{arch.qemu}{suffix}" for arch in ARCHS.values() for suffix in ("", "-static")),
    *("gdb-multiarch", "dockerd", "sshd", "dropbear", "chromium"),
}

excluded_programs = set()
"""The programs that this test run must not use. `--fast` fills it; see conftest.py."""


def command_suite(source="main.c", **keys):
    return {"build": f"$CC $CFLAGS {source} -o program $LDFLAGS -lm", "run": "./program", **keys}


def unavailable(reason):
    """Skip a test whose real component is missing. In CI the test fails instead, since a skip would go unnoticed.

    `make test-fast` installs no tools, so it skips in CI too. `make test` installs them and runs the same tests.
    """
    if os.environ.get("CI") == "true" and not excluded_programs:
        pytest.fail(reason)
    pytest.skip(reason)


def skip_if_excluded(*programs):
    if excluded_programs.intersection(programs):
        pytest.skip("needs a cross tool or a server, which `make test-fast` does not use")


def need(*programs):
    """Declare the programs that a test uses. `make test-fast` skips the test if one is a cross tool or a server."""
    skip_if_excluded(*programs)
    if lacking := [name for name in programs if not shutil.which(name)]:
        unavailable(f"needs {', '.join(lacking)} on PATH")


def path_without(folder, *words):
    """A PATH that has the system's programs, except those with one of these words in their name."""
    (tools := folder / "bin").mkdir()
    for path in (*CURRENT_QEMU.glob("*"), *Path("/usr/bin").iterdir()):
        if not any(word in path.name for word in words) and not (tools / path.name).is_symlink():
            (tools / path.name).symlink_to(path)
    return str(tools)


def busybox_path(folder, without=()):
    """A PATH that has only BusyBox's programs."""
    need("busybox")
    for name in set(subprocess.check_output(["busybox", "--list"], text=True, timeout=30).split()) - set(without):
        (folder / name).symlink_to(shutil.which("busybox"))
    return str(folder)


@contextmanager
def small_disk(folder):
    """Mounts a tmpfs on the folder, and yields a function that sets its size."""

    def mount(*options):
        return subprocess.run(["mount", *options, folder], capture_output=True, timeout=30).returncode == 0

    folder.mkdir(exist_ok=True)
    if not mount("-t", "tmpfs", "tmpfs"):
        unavailable("needs the right to mount a tmpfs")
    try:
        yield lambda size: mount("-o", f"remount,size={size}")
    finally:
        subprocess.run(["umount", "--lazy", folder], timeout=30)


def wait_until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "gave up waiting"
        time.sleep(0.05)
    return value


@dataclass
class Run:
    """A finished `xrun` command and, if it wrote one, its run folder."""

    code: int
    stdout: str
    stderr: str
    folder: Path

    def __repr__(self):
        return f"exit {self.code}\n{self.stdout}\n{self.stderr}"

    @property
    def results(self):
        return json.loads((self.folder / "results.json").read_text())

    @property
    def remarks(self):
        """The lines about gaps and warnings, as the reports show them."""
        results = xrun.load(self.folder)
        return [*wording.gaps(results), *results.warnings]

    def case(self, cell, case, suite=None):
        (found,) = (
            each
            for each in self.results["cases"]
            if (each["cell"], each["case"]) == (cell, case) and suite in (None, each["suite"])
        )
        return found

    def statuses(self, cell):
        return {each["case"]: each["status"] for each in self.results["cases"] if each["cell"] == cell}

    def build_log(self, cell):
        """The logs of all the suites' builds in a cell."""
        return "".join((self.folder / name).read_text() for name in self.cell(cell).get("build_logs", {}).values())

    def compiled(self, cell):
        """The stems of the source files that Ninja compiled for a cell."""
        return sorted(re.findall(r"(?:Building|Compiling) \S+ object \S*?(\w+)\.\w+\.o\b", self.build_log(cell)))

    def cell(self, name):
        (found,) = (each for each in self.results["cells"] if each["name"] == name)
        return found

    @property
    def digests(self):
        """Each case's status and the digests of its outputs."""
        return {
            (each["cell"], each["suite"], each["case"]): (each["status"], [o.get("digest") for o in each["outputs"]])
            for each in self.results["cases"]
        }

    def red_cells(self, suite=None):
        passing = ("identical", "close", "reference", "skipped")
        cases = self.results["cases"]
        return {each["cell"] for each in cases if each["status"] not in passing and suite in (None, each["suite"])}


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.out = folder.parent / "run"
        self.env = {}
        folder.mkdir(parents=True, exist_ok=True)

    def write(self, files):
        """Text is dedented; anything else is written as JSON, which is YAML too."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = textwrap.dedent(content).lstrip("\n") if isinstance(content, str) else json.dumps(content, indent=1)
            path.write_text(text)
            if text.startswith("#!"):
                path.chmod(0o755)
        return self

    def matrix(self, targets, profiles="debug", **suites):
        return self.write({"matrix.yaml": {"targets": targets, "profiles": profiles, "suites": suites or "bundled"}})

    def copy(self, source):
        shutil.copytree(source, self.folder, dirs_exist_ok=True)
        return self

    def start(self, *arguments):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [*XRUN, *map(str, arguments)]
        return subprocess.Popen(argv, cwd=self.folder, env=os.environ | self.env, text=True, **streams)

    def finish(self, process, out=None, timeout=900):
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            process.kill()
        assert "Traceback" not in stderr, stderr
        return Run(process.returncode, stdout, stderr, out or self.out)

    def xrun(self, *arguments):
        return self.finish(self.start(*arguments))

    def run(self, *options, matrix="matrix.yaml", out=None):
        out = out or self.out
        return self.finish(self.start(matrix, "--out", out, *options), out)
