"""Signs that a test did not run the cell's code in the cell's way. Each makes its case an error, with advice."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from xrun.build.workspace import REAL_SUFFIX, is_probe
from xrun.machines.base import Capture
from xrun.suites.binaries import Binary, binaries_in
from xrun.suites.endings import never_started
from xrun.suites.stage import Stage

_LOADED = re.compile(r"(?m)(?:calling init: |\bfile=)(.*/[^/\n]*?)(?: \[\d+\];.*)?$")
_READ_A_WRAPPER = re.compile(r"(?i)file format not recognized|not an ELF file|invalid ELF header")


@dataclass(frozen=True)
class Trail:
    """What the wrappers and the compiler wrote down while one test ran."""

    started: list[str]
    linked: list[str]

    @classmethod
    def read(cls, folder: Path) -> "Trail":
        path = folder / "started"
        lines = path.read_text(errors="surrogateescape").splitlines() if path.is_file() else []
        linked = [line.removeprefix("xrun-linked ") for line in lines if line.startswith("xrun-linked ")]
        return cls([line for line in lines if not line.startswith("xrun-linked ")], linked)


def watching(stage: Stage, folder: PurePosixPath) -> dict[str, str]:
    """The environment in which the host's loader lists what it loads, should that be a library of the target's."""
    return {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(folder / "loaded")} if stage.libraries else {}


def stray_program(stage: Stage, trail: Trail) -> str:
    for path in trail.started:
        if stage.kind_of(stage.there(stage.as_built(path))) is Binary.STRAY:
            return (
                f"the build made {stage.tidy(path)} with a compiler of its own choice, and so without this cell's "
                "flags. Let it use $CC and $CXX; in a nested CMake project, pass on CMAKE_TOOLCHAIN_FILE."
            )
    return ""


def program_made_by_test(stage: Stage, trail: Trail, since: PurePosixPath | None) -> str:
    made = [path for path in trail.linked if not is_probe(path)]
    if since:
        fresh = binaries_in(stage.bench.site.runner, stage.root, stage.workspace, "-newer", since)
        made += [str(stage.root / path) for path, kind in fresh.items() if kind.is_target_program]
    emulated = {PurePosixPath(path).name for path in trail.started}
    for path in made:
        if PurePosixPath(path).name not in emulated:
            return (
                f"the test made the program {stage.tidy(path).removeprefix('./')} as it ran, so xrun cannot ensure "
                "that it was emulated. Build it beforehand, or start it through $XRUN_EMULATOR."
            )
    return ""


def library_loaded_by_host(stage: Stage, folder: Path) -> str:
    for log in folder.glob("loaded.*") if stage.libraries else ():
        for path in _LOADED.findall(log.read_text(errors="replace")):
            name = PurePosixPath(path).name
            if name.partition(".so")[0] in stage.libraries and (path[0] != "/" or path.startswith(str(stage.root))):
                return (
                    f"a program of the host's loaded {name}, which so ran without the emulator. "
                    "Call it from a program built for the target, or from a kernel suite."
                )
    return ""


def thwarted(stage: Stage, printed: Capture, stderr: str, *, ended_well: bool, direct: bool) -> str:
    """What it tried cannot work under the emulator, so its ending says nothing of the code."""
    if stage.guarded and re.search(r"Text file busy|Exec format error", stderr):
        return (
            "the test tried to start a program for the target without the emulator, as through /proc/self/exe. "
            "Start it by the path that the build gave it, or through $XRUN_EMULATOR."
        )
    if stage.guarded and not ended_well and _READ_A_WRAPPER.search(printed.text):
        return (
            "the test seems to read a program as a file, but a script that starts the emulator stands in its place. "
            f"The program NAME itself lies beside it, as .NAME{REAL_SUFFIX}."
        )
    return "" if direct and ended_well else stage.tidy(never_started(stderr))
