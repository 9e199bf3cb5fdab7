"""Which of Debian's packages has a header, a library or a program. The answer comes from Debian's list of files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from posixpath import basename

from xrun.platforms.arch import Arch
from xrun.session import Session, once_per_session
from xrun.toolchains.debian import Download, can_unpack

_PART_OF_A_TOOLCHAIN = re.compile(
    r"(libc6|libc0|linux-|lib(32|64|x32|n32)|lib(gcc|stdc\+\+)-|musl|dietlibc).*|.*-cross"
)
"""If one of these has a missing file, the code asks for something that the target does not have."""


@dataclass(frozen=True)
class Offer:
    package: str
    path: str
    """The file that was looked for, without the first slash."""

    @property
    def key(self) -> str:
        """The key of a suite that brings it."""
        return "build_packages" if self.path.startswith(("usr/bin/", "bin/")) else "packages"

    def __str__(self) -> str:
        return f"Debian's package {self.package} has {basename(self.path)}"


@dataclass(frozen=True)
class Contents:
    """The files of one architecture's packages. If their list cannot be fetched, nothing is on offer."""

    session: Session
    arch: Arch
    release: str | None = None

    def header(self, name: str) -> Offer | None:
        return self._first(name, rf"usr/include/({self.arch.multiarch}/)?{re.escape(name)}")

    def library(self, name: str) -> Offer | None:
        """BLAS and LAPACK lie in folders of their own, from which the package makes links."""
        return self._first(name, rf"usr/lib/({self.arch.multiarch}/(blas/|lapack/)?)?lib{re.escape(name)}\.(so|a)")

    def program(self, name: str) -> Offer | None:
        return self._first(name, rf"(usr/)?bin/{re.escape(name)}")

    def source_tree(self, name: str) -> Offer | None:
        return self._first(name, rf"usr/src/(?i:{re.escape(name)})/CMakeLists\.txt")

    def module(self, name: str) -> Offer | None:
        """The package with which pkg-config finds a name."""
        return self._first(name, rf"usr/[^ ]*/pkgconfig/{re.escape(name)}\.pc")

    def dependency(self, name: str) -> Offer | None:
        """The package for a name that a build system looks for in several ways, as CMake does for ZLIB."""
        plain = re.escape(name.lower())
        described = rf"usr/[^ ]*/(?i:{plain}-?config\.cmake|pkgconfig/(lib)?{plain}\d?\.pc)"
        stem = name.lower().removeprefix("lib")
        return self._first(name, described) or self.library(stem) or self.header(f"{stem}.h")

    def _first(self, name: str, pattern: str) -> Offer | None:
        """Of several packages, this takes the one whose name is most like the name that was looked for."""
        stem = re.split(r"[./]", name.lower())[0].removeprefix("lib")
        offers = [each for each in self._offers(pattern) if not _PART_OF_A_TOOLCHAIN.fullmatch(each.package)]
        return min(offers, key=lambda each: (stem not in each.package, len(each.package), each.package), default=None)

    def _offers(self, pattern: str) -> Iterator[Offer]:
        listed = _listed(self.session, self.arch, self.release)
        for found in re.finditer(rf"\n(?P<path>{pattern}) (?P<packages>\S+)", listed):
            yield from (Offer(basename(package), found["path"]) for package in found["packages"].split(","))


@once_per_session
def _listed(session: Session, arch: Arch, release: str | None) -> str:
    download = Download(("contents",), arch.debian, release, title="Debian's list of files", is_list_of_files=True)
    root = download.root_if_possible(session) if can_unpack() else None
    return "\n" + (root / "contents").read_text(errors="replace") if root else ""
