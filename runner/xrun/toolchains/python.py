"""What Debian's Python for a target consists of, once its packages are unpacked."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from xrun.errors import Unavailable
from xrun.machines.base import Machine

PACKAGES = ("python3", "python3-pytest", "libstdc++6")
"""Wheels may count on the system's C++ library."""
HEADERS = "libpython3-dev"
MODULES = "usr/lib/python3/dist-packages"
"""Where the packages have their modules."""
_DESCRIBE = r"""
    cd "$1" && echo "python $(readlink usr/bin/python3)" || exit
    for path in "$2"/*-info; do
        for file in "$path" "$path/METADATA" "$path/PKG-INFO"; do
            [ ! -f "$file" ] || set -- "$@" "$file"
        done
    done
    shift 2
    awk '{ sub(/\r$/, "") } FNR == 1 { name = "" } /^Name: / && FNR < 9 { name = $2 }
        /^Version: / && name != "" { print "distribution", name, $2; name = "" }' "$@" </dev/null
    for path in usr/bin/*; do
        read -r line 2>/dev/null <"$path" && case $line in '#!'*python*) echo "script ${path##*/}" ;; esac
    done; :
"""


@dataclass(frozen=True)
class PackagedPython:
    version: str
    """Such as 3.11."""
    distributions: Mapping[str, str]
    """The version of each Python package, by the name under which pip knows it."""
    scripts: tuple[str, ...]
    """The programs in /usr/bin that are written in Python."""


def describe(machine: Machine, root: PurePosixPath) -> PackagedPython:
    version, distributions, scripts = "", dict[str, str](), []
    for line in machine.run_script(_DESCRIBE, root, MODULES).splitlines():
        match line.split():
            case ["python", program]:
                version = program.removeprefix("python")
            case ["distribution", name, number]:
                with suppress(InvalidVersion):  # pip would refuse to work beside it
                    distributions[canonicalize_name(name)] = str(Version(number))
            case ["script", name]:
                scripts.append(name)
    if not version:
        raise Unavailable(f"the packages in {root} have no python3")
    return PackagedPython(version, distributions, tuple(scripts))
