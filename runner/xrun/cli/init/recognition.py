"""Chooses the build system that has a project's tests, and proposes a suite for it."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from xrun.build.tree import mentions, tree_around
from xrun.cli.init.cmake import CMake
from xrun.cli.init.configurers import Autotools, Meson, is_autotools
from xrun.cli.init.make import has_makefile, propose_make
from xrun.cli.init.proposal import NO_TESTS, Keys, Proposal
from xrun.cli.init.python import propose_python
from xrun.cli.init.reading import files_under, text_of
from xrun.cli.init.search import Explorer, checked
from xrun.cli.init.sources import LooseSources
from xrun.cli.init.trial import Trials
from xrun.platforms.languages import HEADER_SUFFIXES, SOURCE_SUFFIXES, language_of
from xrun.toolchains.git import git_output

_NAMED_LIKE_A_TEST = re.compile(r"(?i)test|check")
_MARKS_A_PROJECT = re.compile(
    r"Cargo\.toml|pyproject\.toml|setup\.py|SConstruct|wscript|BUILD(\.bazel)?|fpm\.toml|configure"
)
_NOT_THE_PROJECTS_OWN = re.compile(
    r"(?i)third.?party|vendor|extern(al)?|sub(projects|modules)|deps|examples?|bench\w*|docs?"
)


def propose(trials: Trials) -> Proposal | None:
    """The first proposal that has tests, or else the first of all. Returns None if the folder holds no project."""
    files, first = files_under(trials.top), None
    for proposal in filter(None, _proposals(trials, files)):
        if proposal.tests:
            return proposal
        first = first or proposal
    return first or _kernel_descriptions(trials.top, files) or _loose_sources(trials.top, files)


def _proposals(trials: Trials, files: list[Path]) -> Iterator[Proposal | None]:
    """Each is worked out only when it is asked for, since that runs the project's build files."""
    top, source = trials.top, _source(trials)
    tests = [path for path in files if _NAMED_LIKE_A_TEST.search(str(path.relative_to(top)))]
    tests = [path for path in tests if not any(map(_NOT_THE_PROJECTS_OWN.fullmatch, path.relative_to(top).parts))]
    # A Python package may have a Makefile or CMake files for its own build, and a C library may have bindings.
    is_python = sum(path.suffix == ".py" for path in tests) > sum(path.suffix in SOURCE_SUFFIXES for path in tests)
    if is_python:
        yield propose_python(trials, files)
    yield from _listing_tests(trials, top, files, source)
    if is_autotools(top):
        yield Explorer(Autotools(trials, {"autotools": "."} | source)).propose()
        yield _autotools_programs(trials, files, source)
    for folder in filter(has_makefile, [top] if is_autotools(top) else [top, top / "test", top / "tests"]):
        yield propose_make(trials, folder, files, source)
    if not is_python:
        yield propose_python(trials, files)
    # Some projects keep their build files, or their tests, in a project of their own further down.
    is_project = re.compile(r"(?im)^\s*project\s*\(").search
    inner = [path.relative_to(top) for path in files if path.name in ("CMakeLists.txt", "meson.build")]
    inner = [path for path in inner if not any(map(_NOT_THE_PROJECTS_OWN.fullmatch, path.parts))]
    folders = [top / path.parent for path in inner if 1 < len(path.parts) <= 3 and is_project(text_of(top / path))]
    for folder in sorted(dict.fromkeys(folders), key=lambda each: not _NAMED_LIKE_A_TEST.search(each.name))[:3]:
        yield from _listing_tests(trials, folder, files, source)


def _listing_tests(trials: Trials, folder: Path, files: list[Path], source: Keys) -> Iterator[Proposal]:
    place = str(folder.relative_to(trials.top))
    if (folder / "CMakeLists.txt").is_file():
        yield Explorer(CMake(trials, {"cmake": place} | source, files)).propose()
    if (folder / "meson.build").is_file():
        yield Explorer(Meson(trials, {"meson": place} | source)).propose()


def _source(trials: Trials) -> Keys:
    """If the project is a folder of a repository, and its files name something above it, the suite needs that too."""
    session, top = trials.session, trials.top.resolve()
    depth = (git_output(session, top, "rev-parse", "--show-cdup") or "").count("../")
    for levels in range(depth, 0, -1):
        above = top.parents[levels - 1]
        names = [re.escape(os.fsencode(path.name)) for path in above.iterdir() if not top.is_relative_to(path)]
        pattern = rb"""(\.\.["'/, ]+){%d}(%s)\b""" % (levels, b"|".join(names))
        if names and mentions(session, tree_around(top, ()), pattern, r"(?i)^(?!.*\.(md|rst)$)"):
            return {"source": "/".join([".."] * levels)}
    return {}


def _commands(programs: Iterable[str]) -> dict[str, str]:
    return {name: shlex.quote(f"./{name}") for name in programs}


def _autotools_programs(trials: Trials, files: list[Path], source: Keys) -> Proposal | None:
    """A command suite for an Autotools project that builds test programs, but does not list them in TESTS."""
    top, programs, has_check_programs = trials.top, [], False
    for path in (path for path in files if path.name == "Makefile.am"):
        text = re.sub(r"(?m)#.*", "", text_of(path).replace("\\\n", " "))
        for kind, words in re.findall(r"(?m)^(noinst|check)_PROGRAMS\s*\+?=(.*)", text):
            names = [name for name in words.split() if kind == "check" or _NAMED_LIKE_A_TEST.search(name)]
            programs += [str(path.parent.relative_to(top) / name) for name in names if "$" not in name]
            has_check_programs |= kind == "check"
    if not programs or source:
        return None
    tools = ["autoconf", "automake", "libtool", "pkg-config"] if (top / "configure.ac").is_file() else []
    keys: Keys = {
        **({"build_packages": tools} if tools else {}),
        "configure": f"{'autoreconf -fi && ' if tools else ''}./configure",
        "build": f"make -j$XRUN_JOBS{' all check' if has_check_programs else ''}",
        "incremental": True,
        "run": _commands(programs),
    }
    summary = "This is an Autotools project without TESTS. What its test programs print will be compared."
    guess = "these programs are its tests, and need no arguments or input. Correct or remove any that do."
    return checked(trials, Proposal(summary=summary, keys=keys, guesses=[guess], tests=len(programs)))


def _kernel_descriptions(top: Path, files: list[Path]) -> Proposal | None:
    found = (
        path.parent for path in files if path.suffix == ".py" and re.search(r"(?m)^from xrun import", text_of(path))
    )
    if not (folders := list(found)):
        return None
    folder = Path(os.path.commonpath(folders)).relative_to(top)
    return Proposal(summary="This folder has kernel descriptions.", name="mine", keys={"kernels": str(folder)})


def _loose_sources(top: Path, files: list[Path]) -> Proposal | None:
    """A command suite for sources without a build system that xrun knows."""
    sources = [path.relative_to(top) for path in files if path.suffix in SOURCE_SUFFIXES]
    if not sources and not any(
        path.suffix in HEADER_SUFFIXES or _MARKS_A_PROJECT.fullmatch(path.name) for path in files
    ):
        return None
    has_main = re.compile(r"(?im)\bmain\s*\([^;{)]*\)\s*\{|^\s*program\s+\w+").search
    mains = [path for path in sources if has_main(text_of(top / path))]
    tests = [path for path in mains if _NAMED_LIKE_A_TEST.search(str(path))] or mains
    loose = LooseSources(
        top, [path.relative_to(top) for path in files], [path for path in sources if path not in mains]
    )
    build = []
    for path in tests:
        language = language_of(str(path))
        words = shlex.join([*loose.arguments(path), "-o", str(path.with_suffix("")), "-lm"])
        build.append(f"${language.compiler_variable} {words}")
    guess = "each file with a `main` is a test, and needs all the other sources."
    if not tests:
        build, guess = ["$CC PROGRAM.c -o PROGRAM"], f"{NO_TESTS} Put their commands under `build` and `run`."
    return Proposal(
        summary="This project has no build system that xrun knows. To call its functions directly, see --header.",
        keys={"build": build, "run": _commands([str(path.with_suffix("")) for path in tests] or ["PROGRAM"])},
        tests=len(tests),
        guesses=[guess],
    )
