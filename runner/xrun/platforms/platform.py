"""A platform is an architecture, a system and a C library. The rest of xrun asks it whatever depends on those."""

import re
from dataclasses import dataclass
from pathlib import Path

from xrun.platforms.arch import Arch
from xrun.platforms.binaries import ELF, Elf


@dataclass(frozen=True, kw_only=True)
class System:
    name: str
    """As `uname` and CMake write it."""
    binaries: Elf
    own_folders: tuple[str, ...]
    """The folders of the distribution's programs, headers and libraries. A project may well lie elsewhere in /usr."""
    never_started: str
    """A pattern for what is printed when a program cannot be loaded."""


@dataclass(frozen=True, kw_only=True)
class Libc:
    name: str
    in_triple: str
    libraries: tuple[str, ...]
    """The names of its own shared libraries. The first one is the C library itself."""
    packages: tuple[str, ...] = ()
    """Debian's packages that have it, unless it comes with Debian's compilers."""
    recipe: Path | None = None
    """The script that makes those into a root for such a compiler; see `toolchains/sysroots.py`."""


LINUX = System(
    name="Linux",
    binaries=ELF,
    own_folders=(
        *("/usr/bin", "/usr/include", "/usr/libexec"),
        *(f"{top}/lib{bits}" for top in ("", "/usr") for bits in ("", "32", "x32", "64")),
    ),
    never_started=r"error while loading shared libraries|Exec format error|Invalid ELF image|Could not open '/lib"
    r"|version `GLIBC\w*_[\d.]+' not found|Error (loading shared library|relocating) ",
)
GLIBC = Libc(
    name="glibc",
    in_triple="gnu",
    libraries=(
        *("libc.so.6", "libm.so.6", "libmvec.so.1", "libpthread.so.0"),
        *("libdl.so.2", "librt.so.1", "libresolv.so.2", "libutil.so.1"),
    ),
)
MUSL = Libc(
    name="musl",
    in_triple="musl",
    libraries=("libc.so",),
    packages=("musl", "musl-dev"),
    recipe=Path(__file__).with_name("musl.sh"),
)
LIBCS = {libc.name: libc for libc in (GLIBC, MUSL)}
_ASSERTIONS = (
    r"(?:[^\s:]*: )?(?P<place>[^:\n]+:\d+): .{0,400}?: (?P<text>Assertion [`'].*' failed)",
    r"Assertion failed: (?P<text>.*) \((?P<place>[^:\n]+: .*: \d+)\)",
)
"""How glibc and musl word it. A target's own `compiler` may bring either."""


@dataclass(frozen=True)
class Platform:
    arch: Arch
    system: System = LINUX
    libc: Libc = GLIBC

    @property
    def triple(self) -> str:
        return self.arch.triplet.replace(GLIBC.in_triple, self.libc.in_triple)

    @property
    def binaries(self) -> Elf:
        return self.system.binaries

    @property
    def system_folders(self) -> tuple[str, ...]:
        """How the paths of the distribution's files start. A cross compiler has a folder named after its triple."""
        return tuple(f"{folder}/" for folder in (*self.system.own_folders, f"/usr/{self.arch.triplet}"))

    @property
    def is_debians(self) -> bool:
        """Whether Debian's compilers, sanitizers and packages suit it as they are."""
        return self.libc is GLIBC

    def is_system_path(self, path: str) -> bool:
        return path.startswith(self.system_folders)

    def never_started(self, printed: str) -> str:
        """The line which shows that a program never started, if any. Such a failure says nothing about its code."""
        found = re.search(rf"(?m)^.*({self.system.never_started}|xrun-cannot: ).*$", printed)
        return found[0].strip().removeprefix("xrun-cannot: ") if found else ""

    def failed_assertion(self, printed: str) -> str:
        found = next(filter(None, (re.search(f"(?m)^{pattern}", printed) for pattern in _ASSERTIONS)), None)
        return f"{found['place']}: {found['text']}" if found else ""


def is_glibc(found: str) -> bool:
    """Whether the probe has found glibc. Only its loader keeps a log, and only its `malloc` can fill new blocks."""
    return found.startswith(GLIBC.name)
