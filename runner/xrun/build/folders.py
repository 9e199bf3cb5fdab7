"""Lists and moves many files on a machine, without a process for each where that can be avoided."""

import os
from collections.abc import Mapping
from pathlib import PurePosixPath

from xrun.machines.base import Machine

_LIST = r"""cd "$1" 2>/dev/null || exit 0; find . -type d -exec printf '%s/\0' {} + -o -print0; :"""
_MOVE_PAIRS = """while [ $# != 0 ]; do
    [ -d "${2%/*}" ] || mkdir -p "${2%/*}"
    mv -f "$1" "$2" || exit
    shift 2
done"""


def list_tree(machine: Machine, root: PurePosixPath) -> dict[str, bool]:
    """Map the relative path of everything under `root` to whether it is a folder. Links are not followed."""
    paths = (path.removeprefix("./") for path in machine.run_script(_LIST, root).split("\0"))
    return {path.removesuffix("/"): path.endswith("/") for path in paths if path}


def parents_of(path: str) -> list[str]:
    """The folders that contain a path, starting with the nearest: "a/b/c" gives "a/b" and "a"."""
    parents = []
    while path := path.rpartition("/")[0]:
        parents.append(path)
    return parents


def move(machine: Machine, root: PurePosixPath, names: Mapping[str, str]) -> None:
    """Rename files under `root`, creating folders as needed. `names` maps each old relative path to the new one."""
    if machine.is_local:
        for old, new in names.items():
            os.makedirs((root / new).parent, exist_ok=True)
            os.replace(root / old, root / new)
        return
    machine.run_in_batches(_MOVE_PAIRS, [f"./{name}" for pair in names.items() for name in pair], cwd=root)
