"""Packages for big-endian ppc64, for which the distribution has none.

It can borrow those of ppc64le as long as they are only headers, or test frameworks that come with their sources.
"""

import functools
import re
import shutil
from pathlib import Path

from xrun.errors import Unavailable
from xrun.machines.base import Command
from xrun.platforms.arch import ARCHS, Arch
from xrun.platforms.languages import CXX
from xrun.session import Session
from xrun.toolchains.debian import Download
from xrun.toolchains.tools import Toolchain
from xrun.toolchains.trees import made_once

_BORROWER, _LENDER = ARCHS["ppc64"], ARCHS["ppc64le"]
_SOURCES = {
    "gtest": '#include "src/gtest-all.cc"',
    "gtest_main": '#include "src/gtest_main.cc"',
    "gmock": '#include "src/gmock-all.cc"',
    "gmock_main": '#include "src/gmock_main.cc"',
    "Catch2WithMain": "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>",
}
"""The source text of each library that can be built again."""
_TEST_FRAMEWORK = re.compile(
    r"g(test|mock)(_main)?|Catch2\w*|cmocka|check(_pic)?|subunit|cppunit|cunit|criterion|benchmark(_main)?"
    r"|boost_(unit_test_framework|prg_exec_monitor|test_exec_monitor)"
)
_FOLDERS_OF_HEADERS = ("usr/include", "usr/src/googletest/googletest", "usr/src/googletest/googlemock")
_ARCHIVE = (
    'text=$1 object=$2 ar=$3 && shift 3 && echo "$text" | "$@" -o "$object.o" && "$ar" rcs "$object.a" "$object.o"'
)


def libraries_among(files: list[str]) -> set[str]:
    """The libraries that a build can link with -l, given the file names in a tree's library folders."""
    return {found[1] for name in files if (found := re.fullmatch(r"lib(.*)\.(a|so)", name))}


def is_test_framework(library: str) -> bool:
    return bool(_TEST_FRAMEWORK.fullmatch(library))


def packages_for(
    session: Session, packages: tuple[str, ...], arch: Arch, toolchain: Toolchain, release: str | None
) -> Path:
    """The root of a tree that has these packages for an architecture."""
    try:
        return Download(packages, arch.debian, release).root(session)
    except Unavailable:
        if arch is not _BORROWER or CXX not in toolchain.commands:
            raise
    lent = Download(packages, _LENDER.debian, release).root(session)
    folder = lent.with_name(f"{lent.name}-{arch.name}-{toolchain.identity[:8]}")
    return made_once(session, folder, functools.partial(_borrow, session, lent, toolchain))


def _borrow(session: Session, lent: Path, toolchain: Toolchain, partial: Path) -> None:
    libraries = libraries_among([path.name for path in lent.glob(f"usr/lib/{_LENDER.multiarch}/*")])
    libraries |= libraries_among([path.name for path in lent.glob("usr/lib/*")])
    if compiled := sorted(libraries - _SOURCES.keys()):
        raise Unavailable(f"the distribution has no packages for ppc64, and lib{compiled[0]} cannot be built for it")
    shutil.copytree(lent, partial, symlinks=True, ignore=shutil.ignore_patterns("base", "*.so.*", "*.a"))
    for path in list(partial.glob(f"usr/*/{_LENDER.multiarch}")):
        path.rename(path.with_name(_BORROWER.multiarch))
    for path in (*partial.glob("usr/**/*.cmake"), *partial.glob("usr/**/*.pc")):
        path.write_bytes(path.read_bytes().replace(_LENDER.multiarch.encode(), _BORROWER.multiarch.encode()))
    compiler = [*toolchain.commands[CXX], *(f"-I{lent / each}" for each in _FOLDERS_OF_HEADERS), "-fPIC", "-w", "-c"]

    def build(name: str) -> None:
        place = next(lent.glob(f"usr/lib/**/lib{name}.a")).relative_to(lent).with_suffix("")
        stem = partial / str(place).replace(_LENDER.multiarch, _BORROWER.multiarch)
        arguments = [_SOURCES[name], str(stem), f"{toolchain.prefix}ar", *compiler, "-xc++", "-"]
        done = session.local.run(Command(["sh", "-c", _ARCHIVE, "sh", *arguments], env=toolchain.env))
        if not done.ending.ok:
            raise Unavailable(f"lib{name} does not build for ppc64: {done.error_summary}")

    session.map(build, libraries)
