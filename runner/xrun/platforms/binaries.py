"""The format of a system's programs, which on Linux is ELF: what a file is, what it loads, and what is in it."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from xrun.platforms.arch import Arch

_EXECUTABLE, _POSITION_INDEPENDENT = 2, 3
_LOADED = 2
"""The flag of a section that is in memory while the program runs."""


class Binary(Enum):
    PROGRAM = auto()
    """A program for the target."""
    STRAY = auto()
    """A program for the target that the cell's compiler did not link."""
    LIBRARY = auto()
    """A shared library for the target."""
    FOREIGN = auto()
    """A program for another architecture, such as a tool that the build made for itself."""

    @property
    def is_target_program(self) -> bool:
        return self in (Binary.PROGRAM, Binary.STRAY)


@dataclass(frozen=True)
class DynamicSection:
    loader: str
    soname: str
    """The name by which programs ask for a library."""
    needed: list[str]


class Elf:
    """A `head` is the first page of a file. pyelftools is imported late, since most runs never need it."""

    magic = b"\x7fELF"
    not_a_binary = re.compile(r"(?i)file format not recognized|not an ELF file|invalid ELF header")
    """What tools say of a file that they took for a program."""
    inspect_inputs = Path(__file__).with_name("inputs.sh")
    list_origins = """
        LC_ALL=C readelf -SsW -- "$1" 2>/dev/null | awk '
            /^File: / { part = substr($0, 7) }
            $4 == "FILE" { print part "\\t" $8 }
            /\\] \\.eh_frame / { print part "\\t.eh_frame" }'
    """
    """Lists each object's source files, and its unwind table. Compilers write one, and `strip` keeps it."""

    def is_binary(self, path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(self.magic)) == self.magic

    def is_library_name(self, name: str) -> bool:
        return bool(re.search(r"\.so(\.\d[^/]*)?$", name))

    def library_stem(self, path: str) -> str:
        """A shared library's file name without its suffix and version, such as `libz` for `libz.so.1`."""
        return os.path.basename(path).partition(".so")[0]

    def is_dynamic(self, head: bytes) -> bool:
        return bool(re.search(rb"/ld(64|-[\w.-]+)?\.so\.\d", head))

    def kind_of(self, name: str, head: bytes, arch: Arch) -> Binary | None:
        if not head.startswith(self.magic) or len(head) < 32:
            return None
        bits, little = head[4] * 32, head[5] == 1
        kind, machine = (int.from_bytes(head[at : at + 2], "little" if little else "big") for at in (16, 18))
        if kind not in (_EXECUTABLE, _POSITION_INDEPENDENT):
            return None
        has_entry = any(head[24 : 24 + bits // 8])
        is_library = kind == _POSITION_INDEPENDENT and (not has_entry or self.is_library_name(name))
        if (bits, little, machine) != (arch.bits, arch.byte_order == "little", arch.elf_machine):
            return None if is_library else Binary.FOREIGN
        return Binary.LIBRARY if is_library else Binary.PROGRAM

    def dynamic_section(self, path: Path) -> DynamicSection:
        from elftools.elf.elffile import ELFFile

        with path.open("rb") as file:
            elf = ELFFile(file)
            tags = [tag for part in elf.iter_segments("PT_DYNAMIC") for tag in part.iter_tags()]
            return DynamicSection(
                loader="".join(segment.get_interp_name() for segment in elf.iter_segments("PT_INTERP")),
                soname="".join(tag.soname for tag in tags if tag.entry.d_tag == "DT_SONAME"),
                needed=[tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"],
            )

    def needed_by(self, binaries: Iterable[Path], find: Callable[[str], Path | None]) -> dict[str, Path]:
        """The shared libraries that are loaded together with the binaries, by name. `find` may not know them all."""
        found: dict[str, Path] = {}
        waiting = list(binaries)
        while waiting:
            for name in self.dynamic_section(waiting.pop()).needed:
                if name not in found and (path := find(name)):
                    found[name] = path
                    waiting.append(path)
        return found

    def code_and_names(self, data: bytes) -> tuple[bytes, bytes]:
        """A file's code and data, without notes and debug information, and the names of its symbols."""
        from elftools.elf.elffile import ELFFile

        try:
            headers = [section.header for section in ELFFile(io.BytesIO(data)).iter_sections()]
        except self.errors():
            return data, data

        def joined(chosen: Iterable[dict[str, int]]) -> bytes:
            return b"".join(data[each["sh_offset"] : each["sh_offset"] + each["sh_size"]] for each in chosen) or data

        loaded = (each for each in headers if each["sh_flags"] & _LOADED)
        code = joined(each for each in loaded if each["sh_type"] not in ("SHT_NOTE", "SHT_NOBITS"))
        return code, joined(each for each in headers if each["sh_type"] == "SHT_STRTAB")

    def errors(self) -> tuple[type[Exception], ...]:
        """What is raised for a damaged file."""
        from elftools.common.exceptions import DWARFError, ELFError

        return DWARFError, ELFError, KeyError, AssertionError

    def debug_units(self, data: bytes) -> Iterator[Any]:
        """The top DWARF entry of each source file in a program."""
        from elftools.elf.elffile import ELFFile

        for unit in ELFFile(io.BytesIO(data)).get_dwarf_info(relocate_dwarf_sections=False).iter_CUs():
            yield unit.get_top_DIE()


ELF = Elf()
