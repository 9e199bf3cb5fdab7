"""What is in a built program, as far as experiments need to know: whether it has changed, and what it calls."""

import os
from dataclasses import dataclass
from pathlib import PurePosixPath

from xrun.cache import digest
from xrun.machines.base import Machine
from xrun.platforms.platform import Platform

_FACILITIES = {
    "openmp": (b"GOMP_",),
    "other openmp": (b"GOMP_task", b"GOMP_parallel_loop_runtime", b"GOMP_doacross", b"omp_set_lock", b"__kmpc_"),
    "threads": (b"GOMP_", b"__kmpc_", b"pthread_create", b"thrd_create", b"_M_start_thread", b"libtbb"),
    "std::hash": (b"_ZSt11_Hash_bytes",),
    "fesetround": (b"fesetround",),
}
"""Parts of the names of symbols and libraries, by the facility that they belong to."""


@dataclass(frozen=True)
class Program:
    digest: str
    """A digest of its code and data. Debug information, the build ID and the build's folder do not count."""
    facilities: frozenset[str]


@dataclass(frozen=True)
class ShaderProgram(Program):
    subgroup_places: tuple[str, ...]
    """Each FILE:LINE at which it uses its subgroup. A place that is not known is empty."""
    compiler_faults: tuple[tuple[str, str], ...]
    """The place and a description of each thing in it that its compiler is known to get wrong."""


def described(machine: Machine, platform: Platform, path: PurePosixPath, folder: PurePosixPath) -> Program:
    code, names = platform.binaries.code_and_names(machine.read(path) or b"")
    facilities = (name for name, parts in _FACILITIES.items() if any(part in names for part in parts))
    return Program(digest(code.replace(os.fsencode(folder), b"")), frozenset(facilities))
