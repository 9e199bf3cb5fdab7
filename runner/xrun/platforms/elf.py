"""What a program or a shared library says about how it is loaded."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class DynamicSection:
    loader: str
    soname: str
    """The name by which programs ask for a library."""
    needed: list[str]


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def dynamic_section(path: Path) -> DynamicSection:
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        elf = ELFFile(file)
        tags = [tag for part in elf.iter_segments("PT_DYNAMIC") for tag in part.iter_tags()]
        return DynamicSection(
            loader="".join(segment.get_interp_name() for segment in elf.iter_segments("PT_INTERP")),
            soname="".join(tag.soname for tag in tags if tag.entry.d_tag == "DT_SONAME"),
            needed=[tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"],
        )


def find_file(folders: list[str], name: str) -> Path | None:
    return next((Path(folder, name).resolve() for folder in folders if os.path.isfile(f"{folder}/{name}")), None)


def needed_by(binaries: list[Path], folders: list[str]) -> dict[str, Path]:
    """The shared libraries in these folders that are loaded together with the binaries, by the names they ask for."""
    found: dict[str, Path] = {}
    waiting = list(binaries)
    while waiting:
        for name in dynamic_section(waiting.pop()).needed:
            if name not in found and (path := find_file(folders, name)):
                found[name] = path
                waiting.append(path)
    return found
