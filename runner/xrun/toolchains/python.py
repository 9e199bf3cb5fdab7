"""Debian's Python for a target: which release has it and its packages, and what it consists of once unpacked."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from xrun.errors import Unavailable
from xrun.machines.base import Machine
from xrun.matrix.cells import Cell
from xrun.platforms.arch import Arch
from xrun.platforms.releases import CURRENT_RELEASE, RELEASES, is_older
from xrun.session import Session
from xrun.toolchains.debian import Download, NotOffered, first_source

PACKAGES = ("python3", "python3-pytest", "libstdc++6")
"""Wheels may count on the system's C++ library."""
FOR_BUILDING = ("libpython3-dev", "libpython3-stdlib")
MODULES = "usr/lib/python3/dist-packages"
"""Where the packages have their modules."""
_MODULES = {"scikit-learn": "sklearn", "scikit-image": "skimage", "pillow": "pil", "pywavelets": "pywt"}
"""The common distributions whose module cannot be told from their name."""
_DESCRIBE = r"""
    cd "$1" && echo "python $(readlink usr/bin/python3)" || exit
    ls "$2" | sed 's/^/file /'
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
    files: tuple[str, ...]
    """The names in the folder `MODULES`."""

    def files_of(self, distribution: str, modules: Collection[str]) -> list[str]:
        """Those of `files` that are a distribution's metadata, or one of its top-level `modules`."""
        metadata = (name for name in self.files if canonicalize_name(re.split(r"-|\.egg", name)[0]) == distribution)
        return sorted({*metadata, *(name for name in self.files if name.partition(".")[0] in modules)})


def describe(machine: Machine, root: PurePosixPath) -> PackagedPython:
    version, distributions, scripts, files = "", dict[str, str](), [], []
    for line in machine.run_script(_DESCRIBE, root, MODULES).splitlines():
        match line.split():
            case ["python", program]:
                version = program.removeprefix("python")
            case ["distribution", name, number]:
                with suppress(InvalidVersion):  # pip would refuse to work beside it
                    distributions[canonicalize_name(name)] = str(Version(number))
            case ["script", name]:
                scripts.append(name)
            case ["file", name]:
                files.append(name)
    if not version:
        raise Unavailable(f"the packages in {root} have no python3")
    return PackagedPython(version, distributions, tuple(scripts), tuple(files))


def with_python(session: Session, cell: Cell, version: str, *, in_image: bool) -> Cell:
    """Give a cell the first release that has this version of Python, unless its target says where tools come from."""
    target = cell.target
    if not version or target.release or target.image or target.build == "remote":
        return cell
    try:
        release = first_source(session, (f"python3={version}.*",), (*([] if in_image else [None]), *RELEASES))
    except NotOffered:
        raise Unavailable(f"no release of Debian has Python {version}. Name another under `python`.") from None
    return cell.with_target(release=release, qemu_release=target.qemu_from)


def python_among(session: Session, versions: str) -> str:
    """The first version of Python that a source has and that a specifier such as ">=3.12" allows, or else ""."""
    for release in (None, *RELEASES):
        found = _minor(Download(("python3",), release=release).require(session)["python3"])
        if SpecifierSet(versions).contains(f"{found}.99"):
            return found
    return ""


def _minor(version: str) -> str:
    return ".".join(version.split(".")[:2])


def modules_of(name: str) -> list[str]:
    """What a distribution's module may be called, as a canonical name. Debian names its packages after those."""
    return list(dict.fromkeys([_MODULES.get(name, name), re.sub(r"^py(thon-)?|-py(thon)?$", "", name)]))


def in_debian(session: Session, arch: Arch, release: str | None, requirement: str) -> tuple[str, str] | None:
    """The package that meets a requirement in this release or else the current one, and that release's Python."""
    wanted = Requirement(requirement)
    newer = [CURRENT_RELEASE] if not release or is_older(release, CURRENT_RELEASE) else []
    for source in (release, *newer):
        for package in (f"python3-{module}" for module in modules_of(canonicalize_name(wanted.name))):
            with suppress(NotOffered, KeyError):
                versions = Download((package, "python3"), arch.debian, source).require(session)
                if wanted.specifier.contains(versions[package]):
                    return package, _minor(versions["python3"])
    return None
