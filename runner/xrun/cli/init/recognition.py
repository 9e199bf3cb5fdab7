"""Chooses the build system that has a project's tests, and proposes a suite for it."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from xrun.cli.init.options import Reading, read_cmake, read_meson
from xrun.cli.init.python import PythonProject, read_python
from xrun.cli.init.reading import files_under, text_of
from xrun.cli.init.sources import LooseSources
from xrun.matrix.writing import flow_text
from xrun.phrases import some_of
from xrun.platforms.languages import FORTRAN, HEADER_SUFFIXES, SOURCE_SUFFIXES, language_of

_NAMED_LIKE_A_TEST = re.compile(r"(?i)test|check")
_MARKS_A_PROJECT = re.compile(
    r"Cargo\.toml|pyproject\.toml|setup\.py|SConstruct|wscript|BUILD(\.bazel)?|fpm\.toml|configure"
)
_TIMEOUT = "timeout: 600              # seconds for one case, since emulation is slow"
_NO_TESTS = "xrun found no tests in this project."


@dataclass(kw_only=True)
class Proposal:
    summary: str
    keys: list[str]
    """The suite's lines of YAML."""
    name: str = "project"
    guesses: list[str] = field(default_factory=list)
    system: str = ""
    tests: int = 0
    """In how many places the project declares tests."""
    enables_tests: bool = True
    """False for a CMake project in which CTest will probably not find the tests that it declares."""


def propose(top: Path) -> Proposal | None:
    """Returns None if the folder holds no project."""
    files = files_under(top)
    found = list(_with_test_lists(top, top, files))
    python = read_python(top, files)
    found += [_python(python)] if python.is_installable else []
    make = _make(top, files)
    # A Python project's Makefile only calls its other tools.
    make = None if python.is_installable and python.tests else make
    if not any(each.tests for each in found) and not (make and make.tests):
        # Some projects keep their build files, or their tests, in a project of their own further down.
        is_project = re.compile(r"(?im)^\s*project\s*\(").search
        inner = (path for path in files if path.name in ("CMakeLists.txt", "meson.build") and path.parent != top)
        folders = [path.parent for path in inner if len(path.relative_to(top).parts) <= 3 and is_project(text_of(path))]
        below = [each for folder in dict.fromkeys(folders) for each in _with_test_lists(top, folder, files)]
        for each in below:
            each.guesses.append("the project to test is in a subfolder, as the top folder has none with tests.")
        found += [each for each in below if each.tests or not (found or make)]
    disabled = [each for each in found if not each.enables_tests]
    if any(each.tests and each.enables_tests for each in found) or (make and make.tests):
        found = [each for each in found if each.enables_tests]
    best = max(found, key=lambda each: each.tests, default=None)
    if best is None or not best.tests:
        best = (make if make and make.tests else None) or _autotools_programs(top, files) or best or make
    if best is None and python.tests and not any(path.suffix in SOURCE_SUFFIXES for path in files):
        best = _python(python)
    if best is None:
        return _kernel_descriptions(top, files) or _loose_sources(top, files)
    best.keys.append(_TIMEOUT)
    if disabled and (best in disabled or best.system != "CMake"):
        best.guesses.append("CTest will find no tests, since the CMake files never call enable_testing().")
    if others := sorted({each.system for each in found if each.tests} - {best.system}):
        best.guesses.append(
            f"{best.system} has the most tests. The project also declares some for {' and '.join(others)}."
        )
    return best


def _with_test_lists(top: Path, folder: Path, files: list[Path]) -> Iterator[Proposal]:
    place = flow_text(str(folder.relative_to(top)))
    if (folder / "CMakeLists.txt").is_file():
        yield _with_options("CMake", f"cmake: {place}", read_cmake(folder), ("OFF", "ON"))
    if (folder / "meson.build").is_file():
        yield _with_options("Meson", f"meson: {place}", read_meson(folder), ("false", "true"))
    if folder == top and _is_autotools(top):
        yield _autotools(top, files)


def _with_options(system: str, first_key: str, reading: Reading, values: tuple[str, str]) -> Proposal:
    chosen, others = reading.test_options()
    options = [
        f"-D{name}={(('disabled', 'enabled') if name in reading.features else values)[value]}"
        for name, value in sorted(chosen)
    ]
    keys, guesses = [first_key, *([f"options: {flow_text(options)}"] if options else [])], []
    if not reading.tests:
        guesses.append(f"{_NO_TESTS} If an option turns them on, add it under `options`.")
    elif others or not all(_NAMED_LIKE_A_TEST.search(name) for name, _ in chosen):
        wanted = f"{' '.join(options)} gives" if options else "no option is needed for"
        rest = f" More depend on {some_of(others)}." if others else ""
        guesses.append(f"{wanted} the project's ordinary tests.{rest}")
    if packages := reading.packages(chosen):
        keys.append(f"packages: {flow_text(packages)}")
        guesses.append(f"the test framework that the project looks for is Debian's {' and '.join(packages)}.")
    summary = f"This is a {system} project. Each of its tests will be a case."
    enables_tests = reading.enables_tests or not reading.tests
    return Proposal(
        summary=summary, keys=keys, guesses=guesses, system=system, tests=reading.tests, enables_tests=enables_tests
    )


def _python(project: PythonProject) -> Proposal:
    places = project.places or ["tests"]
    keys = [f"pytest: {flow_text(places[0]) if len(places) == 1 and ' ' not in places[0] else flow_text(places)}"]
    keys += ["install: ."] if project.is_installable else []
    guesses = [] if project.tests else [f"{_NO_TESTS} Name their folder under `pytest`."]
    if project.packages:
        keys.append(f"packages: {flow_text(project.packages)}")
        guesses.append("Debian's versions of these packages will do. Unlike wheels, they exist for s390x.")
    if project.wheels:
        keys.append(f"wheels: {flow_text(project.wheels)}")
        guesses.append("the tests need these wheels, and no others.")
    summary = "This is a Python project. Each of its tests will be a case."
    return Proposal(summary=summary, keys=keys, guesses=guesses, system="Python", tests=project.tests)


def _is_autotools(top: Path) -> bool:
    return (top / "configure.ac").is_file() or "Generated by GNU Autoconf" in text_of(top / "configure")[:1000]


def _makefile_text(path: Path) -> str:
    return re.sub(r"(?m)#.*", "", text_of(path).replace("\\\n", " "))


def _autotools(top: Path, files: list[Path]) -> Proposal:
    texts = [_makefile_text(path) for path in files if path.suffix == ".am"]
    tests = sum(len(words.split()) for text in texts for words in re.findall(r"(?m)^TESTS\s*\+?=(.*)", text))
    tests += sum(bool(re.search(r"(?m)^check-local\s*:", text)) for text in texts)
    tests += not texts and bool(re.search(r"(?m)^(check|test)\s*:", _makefile_text(top / "Makefile.in")))
    switch = r"(?i)AC_ARG_ENABLE\(\s*\[?((?:unit[-_]?)?test(?:s|ing|suite)?)\b[]\s,]"
    options = [f"--enable-{name}" for name in re.findall(switch, text_of(top / "configure.ac"))[:1]]
    return Proposal(
        summary="This is an Autotools project. Each of its tests will be a case.",
        keys=["autotools: .", *([f"options: {flow_text(options)}"] if options else [])],
        guesses=[] if tests else [f"{_NO_TESTS} To run its programs instead, write a command suite."],
        system="Autotools",
        tests=tests,
    )


def _commands(programs: Iterable[str]) -> list[str]:
    return ["run:", *(f"  {flow_text(name)}: {flow_text(shlex.quote(f'./{name}'))}" for name in programs)]


def _autotools_programs(top: Path, files: list[Path]) -> Proposal | None:
    """A command suite for an Autotools project that builds test programs, but does not list them in TESTS."""
    programs, has_check_programs = [], False
    for path in (path for path in files if path.name == "Makefile.am" and _is_autotools(top)):
        for kind, words in re.findall(r"(?m)^(noinst|check)_PROGRAMS\s*\+?=(.*)", _makefile_text(path)):
            names = [
                name
                for name in words.split()
                if "$" not in name and (kind == "check" or _NAMED_LIKE_A_TEST.search(name))
            ]
            programs += [str(path.parent.relative_to(top) / name) for name in names]
            has_check_programs |= kind == "check"
    if not programs:
        return None
    tools = ["autoconf", "automake", "libtool", "pkg-config"] if (top / "configure.ac").is_file() else []
    return Proposal(
        summary="This is an Autotools project without TESTS. What its test programs print will be compared.",
        keys=[
            *([f"build_packages: {flow_text(tools)}"] if tools else []),
            f"configure: {'autoreconf -fi && ' if tools else ''}./configure --host=$XRUN_TRIPLET",
            f"build: make -j$XRUN_JOBS{' all check' if has_check_programs else ''}",
            "incremental: true",
            *_commands(programs),
        ],
        guesses=["these programs are its tests, and need no arguments or input. Correct or remove any that do."],
        system="Autotools",
    )


def _make(top: Path, files: list[Path]) -> Proposal | None:
    path = next((top / name for name in ("GNUmakefile", "makefile", "Makefile") if (top / name).is_file()), None)
    if path is None or _is_autotools(top) or "CMAKE generated file" in text_of(path)[:100]:
        return None
    # A line such as `check: CFLAGS += -g` sets a variable, and is no rule.
    found = re.findall(r"(?m)^([^\s:=.][^:=\n]*?)\s*::?(?![:=]|[\w \t.-]*[:+?!]*=)(.*)$", _makefile_text(path))
    rules = {name: needs.partition(";")[0].split() for names, needs in reversed(found) for name in names.split()}
    default = next((name for names, _ in found for name in names.split() if "%" not in name), "")
    target = next((name for name in ("check", "test", "tests") if name in rules), "")
    has_fortran = any(each.suffix in FORTRAN.suffixes for each in files)
    compilers = "CC=$CC CXX=$CXX" + (" FC=$FC" if has_fortran else "")
    build = f"make -j$XRUN_JOBS {compilers}"
    if target and (default == target or target in rules.get(default, ())):
        # A plain `make` would run the tests too. What is left out here is built when they run.
        programs = [name for name in rules[target] if "$" not in name and not _runs_a_program(path, name)]
        build = f"{build} {' '.join(programs)}" if programs else '":"'
    keys = [f"build: {build}", "incremental: true"]
    if target:
        keys += [f"run: {{{target}: make {target} {compilers}}}", "compare: status"]
        guess = (
            f"`make {target}` runs the tests, and fails if one does. For a case each, list their commands under `run`."
        )
    else:
        programs = [name for name in rules if _NAMED_LIKE_A_TEST.search(name) and re.fullmatch(r"[\w/-]+", name)]
        keys[0] = " ".join([keys[0], *([default, *programs] if programs else [])])
        keys += _commands(programs or ["PROGRAM"])
        guess = "the Makefile has no rule `check` or `test`. Put the commands that run the tests under `run`."
    return Proposal(summary="This is a Make project.", keys=keys, guesses=[guess], system="Make", tests=bool(target))


def _runs_a_program(makefile: Path, target: str) -> bool:
    recipe = re.search(rf"(?m)^{re.escape(target)}\s*:.*\n((?:\t.*\n?)*)", _makefile_text(makefile))
    return bool(recipe and re.search(r"(?m)(^\t[@-]*|[;&|)] +)\./|\$[({]MAKE", recipe[1]))


def _kernel_descriptions(top: Path, files: list[Path]) -> Proposal | None:
    found = (
        path.parent for path in files if path.suffix == ".py" and re.search(r"(?m)^from xrun import", text_of(path))
    )
    if not (folders := list(found)):
        return None
    folder = Path(os.path.commonpath(folders)).relative_to(top)
    return Proposal(
        summary="This folder has kernel descriptions.", name="mine", keys=[f"kernels: {flow_text(str(folder))}"]
    )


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
    keys = ["build:"]
    for path in tests:
        language = language_of(str(path))
        words = shlex.join([*loose.arguments(path), "-o", str(path.with_suffix("")), "-lm"])
        keys.append(f"  - {flow_text(f'${language.compiler_variable} {words}')}")
    guess = "each file with a `main` is a test, and needs all the other sources."
    if not tests:
        keys, guess = ["build: $CC PROGRAM.c -o PROGRAM"], f"{_NO_TESTS} Put their commands under `build` and `run`."
    return Proposal(
        summary="This project has no build system that xrun knows. To call its functions directly, see --header.",
        keys=[*keys, *_commands([str(path.with_suffix("")) for path in tests] or ["PROGRAM"])],
        guesses=[guess],
    )
