"""Names the caller's variables that one would expect to matter, and that builds and tests do not get."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from xrun.build.tree import files_of
from xrun.environment import KEPT
from xrun.matrix.cells import Matrix, suite_in
from xrun.phrases import joined
from xrun.platforms.loader import LIBRARY_PATH, PRELOAD
from xrun.session import Session
from xrun.suites.base import Job
from xrun.suites.plan import Plan

_OF_COMMON_TOOLS = re.compile(
    rf"CC|CXX|FC|(C|CXX|CPP|F|FC|LD)FLAGS|LIBS|CPATH|LIBRARY_PATH|C(PLUS)?_INCLUDE_PATH|{LIBRARY_PATH}|{PRELOAD}"
    r"|(PKG_CONFIG|CMAKE|CTEST|GTEST|OMP|GOMP|OPENBLAS|MKL|NPY|VK|MALLOC)_\w+|\w+_NUM_THREADS|[A-Z]+SAN_OPTIONS"
    r"|GLIBC_TUNABLES|QEMU_CPU|PYTHONPATH|PYTEST_(ADDOPTS|PLUGINS)|NIX_(CFLAGS_COMPILE|LDFLAGS)"
)
_OF_THE_SESSION = re.compile(r"XRUN_\w+|LANG\w*|LC_\w+|TZ|(COLOR)?TERM\w*|COLUMNS|LINES|SHELL|(OLD)?PWD|NO_COLOR|_")
"""Many projects read these, and nobody sets them for a test."""
_READ_BY_CODE = re.compile(rb"""(?:getenv\(\s*|environ(?:\.get\(|\[)\s*)["'](\w+)["']|ENV\{(\w+)\}""")
_CODE_FILE = re.compile(r"(?i)\.([ch](c|h|pp|xx)?|py|cmake)$|CMakeLists\.txt$")
_MOST_SEARCHED = 1 << 20


def note_on_variables(session: Session, matrix: Matrix, jobs: list[Job]) -> Iterator[str]:
    given = {name for job in jobs for name in job.cell.env(suite_in(job.cell, job.plan.suite))}
    others = {name for name, value in os.environ.items() if value and not _OF_THE_SESSION.fullmatch(name)}
    named = {*re.findall(r"\$\{?(\w+)", matrix.text), *_read_by(session, {job.plan for job in jobs})}
    if names := sorted(name for name in others - given - {*KEPT} if name in named or _OF_COMMON_TOOLS.fullmatch(name)):
        flags = ", or put flags under `flags`" if any(name.endswith("FLAGS") for name in names) else ""
        yield (
            f"builds and tests did not get {joined(names, 8)} from your environment. "
            f"To pass a variable on, name it under `pass_env`{flags}."
        )


def _read_by(session: Session, plans: Collection[Plan]) -> Iterator[str]:
    """The variables that the projects' own code reads by name."""
    for tree in {plan.tree for plan in plans}:
        for name, content in files_of(session, tree).items():
            with suppress(OSError):
                if isinstance(content, Path) and _CODE_FILE.search(name) and content.stat().st_size < _MOST_SEARCHED:
                    data = content.read_bytes()
                    if b"getenv" in data or b"environ" in data or b"ENV{" in data:  # far quicker than the pattern
                        yield from (b"".join(each).decode() for each in _READ_BY_CODE.findall(data))
