"""A list of what a build left, so that the next run starts from just that.

Ninja would not notice a damaged output, and a file that an earlier run's test wrote could make a broken test pass.
"""

import os
from pathlib import PurePosixPath

from xrun.build.workspace import REAL_SUFFIX
from xrun.machines.base import Machine
from xrun.suites.stage import unwrap

_LIST = "find build source -type d -exec printf '||%s\\n' {} + -o -exec stat -c '%s|%y|%n' {} +"


def seal(machine: Machine, root: PurePosixPath) -> None:
    machine.chore(f"{_LIST} >seal.partial && mv seal.partial seal", cwd=root)


def unseal(machine: Machine, root: PurePosixPath) -> bool:
    """Remove what has come since the build. False if the build's own files have changed, or it never ended."""
    sealed = _parse(os.fsdecode(machine.read(root / "seal") or b""))
    if "build/build.ninja" not in sealed:
        return False
    listing = f"rm -f seal; {_LIST} || :"
    now = _parse(machine.chore(listing, cwd=root))
    if wrapped := [path for path in now if path.endswith(REAL_SUFFIX)]:  # the last run was cut short
        unwrap(machine, root, wrapped)
        now = _parse(machine.chore(listing, cwd=root))
    machine.remove(*(root / path for path in now if path not in sealed and path.rpartition("/")[0] in sealed))
    built = (path for path in sealed if path.startswith("build/") and not path.startswith("build/.ninja_"))
    return all(now.get(path) == sealed[path] for path in built)


def _parse(listing: str) -> dict[str, list[str]]:
    rows = (line.split("|", 2) for line in listing.split("\n"))
    return {row[2]: row[:2] for row in rows if len(row) == 3}
