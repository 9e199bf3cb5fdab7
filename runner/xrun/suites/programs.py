"""What is in a built program, as far as experiments need to know: whether it has changed, and what it calls."""

import io
import os
from dataclasses import dataclass
from pathlib import PurePosixPath

from xrun.cache import digest
from xrun.machines.base import Machine

_FACILITIES = {
    "openmp": (b"GOMP_",),
    "other openmp": (b"GOMP_task", b"GOMP_parallel_loop_runtime", b"GOMP_doacross", b"omp_set_lock", b"__kmpc_"),
    "threads": (b"GOMP_", b"__kmpc_", b"pthread_create", b"thrd_create", b"_M_start_thread", b"libtbb"),
    "std::hash": (b"_ZSt11_Hash_bytes",),
    "fesetround": (b"fesetround",),
}
"""Parts of the names of symbols and libraries, by the facility that they belong to."""
_LOADED = 2
"""The flag of an ELF section that is in memory while the program runs."""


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


def described(machine: Machine, path: PurePosixPath, folder: PurePosixPath) -> Program:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    data = machine.read(path) or b""
    try:
        headers = [section.header for section in ELFFile(io.BytesIO(data)).iter_sections()]
    except ELFError:
        headers = []

    def joined(chosen: list[dict[str, int]]) -> bytes:
        return b"".join(data[each["sh_offset"] : each["sh_offset"] + each["sh_size"]] for each in chosen) or data

    loaded = [
        each for each in headers if each["sh_flags"] & _LOADED and each["sh_type"] not in ("SHT_NOTE", "SHT_NOBITS")
    ]
    names = joined([each for each in headers if each["sh_type"] == "SHT_STRTAB"])
    facilities = (name for name, parts in _FACILITIES.items() if any(part in names for part in parts))
    return Program(digest(joined(loaded).replace(os.fsencode(folder), b"")), frozenset(facilities))
