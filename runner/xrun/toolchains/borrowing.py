"""A suite's `packages`, also for the platforms that the distribution has none for: ppc64, and other C libraries.

Such a platform can borrow those of its nearest relative, as long as they are only headers, or test frameworks that come
with their sources.
"""

import functools
import re
import shutil
from dataclasses import replace
from pathlib import Path

from xrun.errors import Unavailable
from xrun.machines.base import Command
from xrun.matrix.cells import Cell
from xrun.platforms.arch import ARCHS, Arch
from xrun.platforms.languages import CXX
from xrun.platforms.platform import Platform
from xrun.session import Session
from xrun.toolchains import host
from xrun.toolchains.debian import Download
from xrun.toolchains.tools import Needs, Toolchain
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


def download_for(session: Session, cell: Cell, needs: Needs) -> Download:
    """A suite's `packages`, from where the cell's compiler comes."""
    return Download(needs.packages, cell.arch.debian, host.tools_release(session, cell, needs))


def packages_for(session: Session, cell: Cell, needs: Needs) -> Path:
    """The root of a tree that has a suite's `packages` for a cell."""
    download = download_for(session, cell, needs)
    try:
        if cell.platform.is_debians:
            return download.root(session)
    except Unavailable:
        if cell.arch is not _BORROWER:
            raise
    lender, toolchain = _LENDER if cell.arch is _BORROWER else cell.arch, host.toolchain(session, cell, needs)
    lent = replace(download, arch=lender.debian).root(session)
    folder = lent.with_name(f"{lent.name}-{cell.arch.name}-{toolchain.identity[:8]}")
    return made_once(session, folder, functools.partial(_borrow, session, lent, lender, cell.platform, toolchain))


def _borrow(
    session: Session, lent: Path, lender: Arch, platform: Platform, toolchain: Toolchain, partial: Path
) -> None:
    libraries = libraries_among([path.name for path in lent.glob(f"usr/lib/{lender.multiarch}/*")])
    libraries |= libraries_among([path.name for path in lent.glob("usr/lib/*")])
    if compiled := sorted(libraries - (_SOURCES.keys() if CXX in toolchain.commands else set())):
        raise Unavailable(
            f"the distribution has no packages for {platform.triple}, and lib{compiled[0]} cannot be built for it"
        )
    shutil.copytree(lent, partial, symlinks=True, ignore=shutil.ignore_patterns("base", "*.so.*", "*.a"))
    for path in list(partial.glob(f"usr/*/{lender.multiarch}")):
        path.rename(path.with_name(platform.arch.multiarch))
    for path in (*partial.glob("usr/**/*.cmake"), *partial.glob("usr/**/*.pc")):
        path.write_bytes(path.read_bytes().replace(lender.multiarch.encode(), platform.arch.multiarch.encode()))
    options = [*(f"-I{lent / each}" for each in _FOLDERS_OF_HEADERS), "-fPIC", "-w", "-c"]

    def build(name: str) -> None:
        place = next(lent.glob(f"usr/lib/**/lib{name}.a")).relative_to(lent).with_suffix("")
        stem = partial / str(place).replace(lender.multiarch, platform.arch.multiarch)
        compiler = [*toolchain.commands[CXX], *options, "-xc++", "-"]
        arguments = [_SOURCES[name], str(stem), f"{toolchain.prefix}ar", *compiler]
        done = session.local.run(Command(["sh", "-c", _ARCHIVE, "sh", *arguments], env=toolchain.env))
        if not done.ending.ok:
            raise Unavailable(f"lib{name} does not build for {platform.triple}: {done.error_summary}")

    session.map(build, libraries)
