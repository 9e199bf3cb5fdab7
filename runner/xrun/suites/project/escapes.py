"""Detects tests that did not really run the cell's code on the cell's CPU. Most of these signs make a case an error."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from posixpath import basename

from xrun.build.tree import snapshot
from xrun.build.workspace import REAL_SUFFIX
from xrun.machines.base import Capture, Ending
from xrun.passed import revealed
from xrun.phrases import joined
from xrun.platforms import loader
from xrun.platforms.binaries import Binary
from xrun.platforms.platform import is_glibc
from xrun.record.model import RaisedWarning
from xrun.suites.exits import ProgramExit, read_exits
from xrun.suites.expected_failures import is_expected
from xrun.suites.origins import ExternalCode
from xrun.suites.project.binaries import binaries_in, heads_in, kinds_of, moved_heads_in
from xrun.suites.project.built import BuiltProject, external_code_in
from xrun.toolchains.tools import find_programs
from xrun.warning_kinds import WarningKind

_INTERPRETER = re.compile(
    r"(python|pypy|perl|ruby|node(js)?|deno|bun|lua(jit)?|R|julia|octave(-cli|-gui)?|tclsh|php|java|guile|mono|dotnet)"
    r"[-\d.]*[dt]?"
)
_CARGO_SCRIPT = re.compile(r"/build[-_]script[-_]build(-\w+)?$")
"""A crate's build.rs, which cargo compiles for this machine. It is a part of the build, and not of a test."""
# How dash, BusyBox, bash and env say that a command, or a script's interpreter, does not exist.
_NOT_FOUND = re.compile(
    r"(?m): (?:exec: )?([\w./+-]+): (?:(?:command )?not found$|bad interpreter)"
    r"|env: (?:can't execute )?\W?([\w.+-]+)\W?: No such file"
)


@dataclass(frozen=True)
class TestLogs:
    """What the wrapper scripts, the compiler and the dynamic loader logged while one test ran."""

    started: list[str]
    linked: list[str]
    exits: list[ProgramExit]
    mismatches: list[ProgramExit]
    """The calls of `diff`, `cmp` and the like that failed."""
    host_log: str
    """The dynamic loader's log for the machine's own programs. `target_log` is the same for the target's programs."""
    target_log: str

    @classmethod
    def read(cls, project: BuiltProject, folder: Path) -> "TestLogs":
        path = folder / "started"
        lines = path.read_text(errors="surrogateescape").splitlines() if path.is_file() else []
        linked = [line.removeprefix("xrun-linked ") for line in lines if line.startswith("xrun-linked ")]
        started = [line for line in lines if not line.startswith("xrun-linked ")]
        exits, mismatches = (
            read_exits(folder / name, partial(_is_expected, project)) for name in ("endings", "endings-of-checkers")
        )
        host_log, target_log = (
            "".join(log.read_text(errors="replace") for log in folder.glob(f"{name}.*")) for name in ("host", "target")
        )
        return cls(started + [each.program for each in exits], linked, exits, mismatches, host_log, target_log)


def _is_expected(project: BuiltProject, call: ProgramExit, caller: str) -> bool:
    program = call.tidied(project.tidy).program
    return is_expected(_script_of(project, caller), program, call.arguments, call.status or 0)


def _script_of(project: BuiltProject, command_line: str) -> str:
    """What a shell with this command line runs: the text after -c, or the project's files that it names."""
    shell, *words = command_line.split("\n")
    if not re.fullmatch(r"(a|ba|da|k|z)?sh", basename(shell)):
        return ""
    if any(re.fullmatch(r"-\w*c", word) for word in words[:3]):
        return "\n".join(words)
    script = basename(next((word for word in words if not word.startswith("-")), ""))
    files = snapshot(project.context.session, project.context.job.plan.tree)
    named = (file for name, file in files.items() if basename(name) == script and isinstance(file, Path))
    return "\n".join(file.read_text(errors="replace") for file in named)


def tracing_variables(
    project: BuiltProject, folder: PurePosixPath, env: Mapping[str, str], *, direct: bool
) -> dict[str, str]:
    """Return the variables to add to a test's environment `env`, so that it leaves its logs in `folder`."""
    added: dict[str, str] = {}
    if project.libraries:
        added |= loader.logging_to(folder / "target") | {"XRUN_LOADED": str(folder / "target")}
    if direct or project.context.job.debugger:
        return added
    added["XRUN_ENDINGS"] = str(folder / "endings")
    if project.is_emulated:
        added |= loader.logging_to(folder / "host")
    elif project.watcher:
        given = revealed(env)
        added |= {
            "XRUN_PROGRAMS": f"{project.root}/",
            **project.context.launcher.preloading(project.watcher, given),
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{given.get('ASAN_OPTIONS', '')}",
        }
    return added


def ran_own_code(project: BuiltProject, logs: TestLogs) -> bool:
    """On the cell's own CPU, any program may load the project's library, and a suite may do without a build."""
    if logs.started or project.is_emulated:
        return bool(logs.started)
    return not project.context.suite.builds or bool(_libraries_in(project, logs.target_log))


def external_code_tested(project: BuiltProject, logs: TestLogs, started: Iterable[str]) -> list[ExternalCode]:
    """Find the external code in the programs that a test `started`, and in the libraries that they loaded."""
    paths = {os.path.normpath(project.there(project.as_built(path))) for path in started if path}
    paths = {path for path in paths if not _CARGO_SCRIPT.search(path)}
    names = {path.removeprefix(f"{project.root}/") for path in paths}
    externals, workspace = project.externals, project.workspace
    made_now = logs.linked or any(path.startswith(f"{project.root}/") and not project.kind_of(path) for path in paths)
    if made_now and project.root == workspace.root:
        builder = project.context.setup.builder
        heads = heads_in(builder, project.root) | moved_heads_in(builder, project.root)
        externals = externals | external_code_in(project.context, workspace, heads, kinds_of(heads, workspace))
    # A program that was started by a relative path, or through a link, is recognised by its file name alone.
    last_names = {PurePosixPath(name).name for name in names - project.binaries.keys() if not name.startswith("/")}
    library_stem = project.platform.binaries.library_stem
    loaded = set(map(library_stem, _libraries_in(project, logs.target_log)))
    if not is_glibc(project.context.facts.libc):  # without a log, any of them may have been loaded
        loaded = project.libraries
    tested: set[ExternalCode] = set()
    for path, found in externals.items():
        if path in names or basename(path) in last_names or library_stem(path) in loaded:
            tested.update(found)
    return sorted(tested)


def _libraries_in(project: BuiltProject, log: str) -> list[str]:
    """Return the names of the libraries in a loader's log that came from the project's own folders."""
    paths = loader.libraries_in(log)
    return [PurePosixPath(path).name for path in paths if path[0] != "/" or path.startswith(str(project.root))]


def warnings_from(project: BuiltProject, logs: TestLogs) -> Iterator[RaisedWarning]:
    """The gaps of a test that ran an interpreter or a tool of the host's, or loaded the wrong copy of a library.

    What the host's programs compute or check says nothing about the target. That is a gap and not an error, because
    they may only be checking the output of the target's program.
    """
    paths = {path for path, _ in loader.programs_in(logs.host_log) if not _CARGO_SCRIPT.search(path)}
    own = {basename(path) for path in paths if path.startswith(("./", "../", f"{project.root}/source/"))}
    for name in sorted(set(map(basename, paths))):
        if _INTERPRETER.fullmatch(name) or name in own or name in project.names_of(Binary.FOREIGN):
            message = f"the test runs the host's {name}, and what that computes or checks is not tested on the target"
            remedy = "Do the checking in a program built with $CC, unless it only reads such a program's output."
            yield project.context.warning(
                WarningKind.HOST_INTERPRETER, message, remedy, [re.sub(r"(?<=\w)[-\d.]+$", "", name)]
            )
    for path in sorted(_other_copies(project, logs.target_log)):
        message = f"the test loads {path}, and not the library of that name that the build made"
        remedy = f"Link with -Wl,-rpath, and see that {loader.LIBRARY_PATH} does not lead to another copy."
        yield project.context.warning(WarningKind.OTHER_COPY, message, remedy, [basename(path)])


def _other_copies(project: BuiltProject, log: str) -> set[str]:
    """Return the libraries that the project's programs loaded from elsewhere, although the build made its own."""
    if not log:
        return set()
    programs = project.names_of(Binary.PROGRAM, Binary.STRAY)
    found: set[str] = set()
    for program, libraries in loader.programs_in(project.as_built(log)):
        if PurePosixPath(program).name in programs:
            loaded = {path: project.platform.binaries.library_stem(path) for path in libraries}
            own = {name for path, name in loaded.items() if path[0] != "/" or _is_inside(path, project.workspace.root)}
            found |= {path for path, name in loaded.items() if name in project.libraries and name not in own}
    return found


def _is_inside(path: str, folder: PurePosixPath) -> bool:
    """Whether a path lies in a folder. Only the folder's name is compared, since the path may go through a link."""
    return folder.name in PurePosixPath(path).parts


def program_made_by_test(project: BuiltProject, logs: TestLogs, since: PurePosixPath) -> str:
    """Return an error message if a program that is newer than the file `since` may have run without the emulator.

    Those that the cell's compiler links are not among them, since a script takes their place at once.
    """
    fresh = binaries_in(project.context.setup.runner, project.root, project.workspace, "-newer", since)
    made = [str(project.root / path) for path, kind in fresh.items() if kind.is_target_program]
    emulated = {PurePosixPath(path).name for path in logs.started}
    for path in made:
        if PurePosixPath(path).name not in emulated:
            return (
                f"the test made the program {project.tidy(path).removeprefix('./')} as it ran, so xrun cannot ensure "
                "that it was emulated. Build it beforehand, or start it through $XRUN_EMULATOR."
            )
    return ""


def library_loaded_by_host(project: BuiltProject, logs: TestLogs) -> str:
    """Return an error message if a program of the host's loaded one of the project's libraries."""
    for name in _libraries_in(project, logs.host_log) if project.libraries else ():
        if project.platform.binaries.library_stem(name) in project.libraries:
            return (
                f"a program of the host's loaded {name}, which so ran without the emulator. "
                "Call it from a program built for the target, or from a kernel suite."
            )
    return ""


def missing_tool(project: BuiltProject, printed: str) -> str:
    """Return a message if a test looked in vain for a tool that the machine which built it does have.

    Such a test may fail through no fault of the code, or pass because the part that matters never ran.
    """
    context, setup = project.context, project.context.setup
    if setup.runner is setup.builder:
        return ""
    names = tuple(dict.fromkeys(first or second for first, second in _NOT_FOUND.findall(printed[-(1 << 16) :])))
    lacking = context.session.once(find_programs, setup.builder, names) if names else {}
    return f"the test runs {joined(lacking)}, which {setup.runner.name} lacks" if lacking else ""


def impossible_under_emulator(
    project: BuiltProject, printed: Capture, stderr: str, ending: Ending, *, direct: bool
) -> str:
    """Return an error message if a test tried something that cannot work under the emulator, or never started.

    How such a test ended says nothing about the code.
    """
    if project.is_emulated and re.search(r"Text file busy|Exec format error", stderr):
        return (
            "the test tried to start a program for the target without the emulator, as through /proc/self/exe. "
            "Start it by the path that the build gave it, or through $XRUN_EMULATOR."
        )
    if project.is_emulated and not ending.ok and project.platform.binaries.not_a_binary.search(printed.text):
        return (
            "the test seems to read a program as a file, but a script that starts the emulator stands in its place. "
            f"The program NAME itself lies beside it, as .NAME{REAL_SUFFIX}."
        )
    return "" if direct and ending.ok else project.tidy(project.platform.never_started(stderr))
