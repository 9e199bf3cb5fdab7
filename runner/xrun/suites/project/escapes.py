"""Signs that a test did not run the cell's code in the cell's way. Most make its case an error, with advice."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from xrun.build.workspace import REAL_SUFFIX, is_probe
from xrun.machines.base import Capture
from xrun.passed import revealed
from xrun.record.model import RaisedWarning
from xrun.suites.endings import never_started
from xrun.suites.exits import ProgramExit, read_exits
from xrun.suites.origins import Outsider
from xrun.suites.project.binaries import Binary, binaries_in, heads_in, kinds_of
from xrun.suites.project.built import BuiltProject, outsiders_in
from xrun.warning_kinds import WarningKind

_LOADED = re.compile(r"(?m)(?:calling init: |\bfile=)(.*/[^/\n]*?)(?: \[\d+\];.*)?$")
_INITIALISED = re.compile(r"(?m)calling init: (.+)$")
_PROGRAM = re.compile(r"(?m)initialize program: (.*)$")
_INTERPRETER = re.compile(
    r"(python|pypy|perl|ruby|node(js)?|deno|bun|lua(jit)?|R|julia|octave(-cli|-gui)?|tclsh|php|java|guile|mono|dotnet)"
    r"[-\d.]*[dt]?"
)
_READ_A_WRAPPER = re.compile(r"(?i)file format not recognized|not an ELF file|invalid ELF header")


@dataclass(frozen=True)
class Trail:
    """What the wrappers, the compiler and the loader wrote down while one test ran."""

    started: list[str]
    linked: list[str]
    exits: list[ProgramExit]
    host_log: str
    """The loader's, for the programs of the machine itself."""
    target_log: str

    @classmethod
    def read(cls, folder: Path) -> "Trail":
        path = folder / "started"
        lines = path.read_text(errors="surrogateescape").splitlines() if path.is_file() else []
        linked = [line.removeprefix("xrun-linked ") for line in lines if line.startswith("xrun-linked ")]
        started = [line for line in lines if not line.startswith("xrun-linked ")]
        exits = read_exits(folder / "endings")
        host_log, target_log = (
            "".join(log.read_text(errors="replace") for log in folder.glob(f"{name}.*")) for name in ("host", "target")
        )
        return cls(started + [each.program for each in exits], linked, exits, host_log, target_log)


def watching(project: BuiltProject, folder: PurePosixPath, env: Mapping[str, str], *, direct: bool) -> dict[str, str]:
    """What is added to a test's environment `env`, so that it leaves a trail in `folder`."""
    added: dict[str, str] = {}
    if project.libraries:
        added |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(folder / "target"), "XRUN_LOADED": str(folder / "target")}
    if direct or project.context.job.debugger:
        return added
    added["XRUN_ENDINGS"] = str(folder / "endings")
    if project.guarded:
        added |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(folder / "host")}
    elif project.watcher:
        given = {
            **(project.context.session.local.environment if project.context.setup.runner.is_local else {}),
            **revealed(env),
        }
        added |= {
            "XRUN_PROGRAMS": f"{project.root}/",
            "LD_PRELOAD": f"{given.get('LD_PRELOAD', '')} {project.watcher}".strip(),
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{given.get('ASAN_OPTIONS', '')}",
        }
    return added


def outsiders_tested(project: BuiltProject, trail: Trail, started: Iterable[str]) -> list[Outsider]:
    """The code of another compiler's making in the programs that a test `started`, and in the libraries they loaded."""
    paths = {os.path.normpath(project.there(project.as_built(path))) for path in started if path}
    names = {path.removeprefix(f"{project.root}/") for path in paths}
    outsiders, workspace = project.outsiders, project.workspace
    made_now = trail.linked or any(path.startswith(f"{project.root}/") and not project.kind_of(path) for path in paths)
    if made_now and project.root == workspace.root:
        heads = heads_in(project.context.setup.builder, project.root)
        outsiders = outsiders | outsiders_in(project.context, workspace, heads, kinds_of(heads, workspace))
    # A program that was started by a relative path, or through a link, is known by its last name.
    last_names = {PurePosixPath(name).name for name in names - project.binaries.keys() if not name.startswith("/")}
    loaded = _libraries_in(project, trail.target_log)
    return sorted(
        {
            each
            for path, found in outsiders.items()
            if path in names or (name := PurePosixPath(path).name) in last_names or _is_among(name, loaded)
            for each in found
        }
    )


def _libraries_in(project: BuiltProject, log: str) -> list[str]:
    """The names of those that were loaded from the project's own folders."""
    paths = dict.fromkeys(_LOADED.findall(log))
    return [PurePosixPath(path).name for path in paths if path[0] != "/" or path.startswith(str(project.root))]


def _is_among(library: str, loaded: list[str]) -> bool:
    return any(name.partition(".so")[0] == library.partition(".so")[0] for name in loaded)


def host_interpreters(project: BuiltProject, trail: Trail) -> list[RaisedWarning]:
    """What they compute or check says nothing of the target, though it may be only a check of its output."""
    own = {PurePosixPath(path).name for path, kind in project.binaries.items() if kind is Binary.FOREIGN}
    names = {PurePosixPath(path).name for path in _PROGRAM.findall(trail.host_log)}
    return [
        RaisedWarning(
            kind=WarningKind.HOST_INTERPRETER,
            message=f"the test runs the host's {name}, and what that computes or checks is not tested on the target",
            remedy="Do the checking in a program built with $CC, unless it only reads such a program's output.",
            suite=project.context.job.plan.name,
        )
        for name in sorted(names)
        if _INTERPRETER.fullmatch(name) or name in own
    ]


def other_copies(project: BuiltProject, trail: Trail) -> list[RaisedWarning]:
    """The libraries that one of the project's programs took from elsewhere, though the build made one of that name."""
    if not trail.target_log:
        return []
    programs = {PurePosixPath(path).name for path, kind in project.binaries.items() if kind.is_target_program}
    *starts, _ = _PROGRAM.split(project.as_built(trail.target_log))
    found: set[str] = set()
    for loading, program in zip(starts[::2], starts[1::2], strict=True):
        if PurePosixPath(program).name in programs:
            loaded = {path: PurePosixPath(path).name.partition(".so")[0] for path in _INITIALISED.findall(loading)}
            own = {name for path, name in loaded.items() if path[0] != "/" or _lies_in(path, project.workspace.root)}
            found |= {path for path, name in loaded.items() if name in project.libraries and name not in own}
    return [
        RaisedWarning(
            kind=WarningKind.OTHER_COPY,
            message=f"the test loads {path}, and not the library of that name that the build made",
            remedy="Link with -Wl,-rpath, and see that LD_LIBRARY_PATH does not lead to another copy.",
            suite=project.context.job.plan.name,
        )
        for path in sorted(found)
    ]


def _lies_in(path: str, folder: PurePosixPath) -> bool:
    """A link may lie on the way to the folder, so its own name has to do."""
    return folder.name in PurePosixPath(path).parts


def program_made_by_test(project: BuiltProject, trail: Trail, since: PurePosixPath | None) -> str:
    made = [path for path in trail.linked if not is_probe(path)]
    if since:
        fresh = binaries_in(project.context.setup.runner, project.root, project.workspace, "-newer", since)
        made += [str(project.root / path) for path, kind in fresh.items() if kind.is_target_program]
    emulated = {PurePosixPath(path).name for path in trail.started}
    for path in made:
        if PurePosixPath(path).name not in emulated:
            return (
                f"the test made the program {project.tidy(path).removeprefix('./')} as it ran, so xrun cannot ensure "
                "that it was emulated. Build it beforehand, or start it through $XRUN_EMULATOR."
            )
    return ""


def library_loaded_by_host(project: BuiltProject, trail: Trail) -> str:
    for name in _libraries_in(project, trail.host_log) if project.libraries else ():
        if name.partition(".so")[0] in project.libraries:
            return (
                f"a program of the host's loaded {name}, which so ran without the emulator. "
                "CompilerCall it from a program built for the target, or from a kernel suite."
            )
    return ""


def impossible_under_emulator(
    project: BuiltProject, printed: Capture, stderr: str, *, ended_well: bool, direct: bool
) -> str:
    """What it tried cannot work under the emulator, so its ending says nothing of the code."""
    if project.guarded and re.search(r"Text file busy|Exec format error", stderr):
        return (
            "the test tried to start a program for the target without the emulator, as through /proc/self/exe. "
            "Start it by the path that the build gave it, or through $XRUN_EMULATOR."
        )
    if project.guarded and not ended_well and _READ_A_WRAPPER.search(printed.text):
        return (
            "the test seems to read a program as a file, but a script that starts the emulator stands in its place. "
            f"The program NAME itself lies beside it, as .NAME{REAL_SUFFIX}."
        )
    return "" if direct and ended_well else project.tidy(never_started(stderr))
