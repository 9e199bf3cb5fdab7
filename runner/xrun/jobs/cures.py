"""Tells a failure of the set-up from a failure of the code, and finds the line of the matrix that cures it.

A case that lacks a package, a tool or a file gets the status `error`, since it says nothing about the code. A line is
offered only if it brings the very file that was missed.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from posixpath import basename, normpath

from xrun.backends.base import backend_of
from xrun.build.tree import files_of
from xrun.matrix.cells import suite_in
from xrun.matrix.writing import flow_text
from xrun.platforms.languages import LANGUAGES
from xrun.record.model import Status
from xrun.session import Session
from xrun.suites.base import Cure, Job, JobResult, Observation
from xrun.toolchains.contents import Contents, Offer
from xrun.toolchains.git import absent_submodules

Advice = tuple[str, Cure | None]
"""What to tell the user, and the change to the matrix if there is one."""

FAILED_DOWNLOAD = re.compile(
    r"(?i)failed to (clone|download)|download\b.*\b(failed|error|disabled)|resolve host|could not get http"
    r"|(Build|CMake) step for \S+ failed|unable to access 'http"
)
_QUOTED = r"""['"`]([^'"`\s]+)['"`]"""
_LACKS = {
    "program": (
        r"Could NOT find \S+ \(missing: (?:\w+ )*?(\w+?)_EXECUTABLE",
        r"([\w.+-]+): (?:command )?not found$",
        r"^make(?:\[\d+\])?: ([\w.+-]+): (?:No such file or directory|Command not found)",
        rf"ERROR: Program {_QUOTED} not found",
    ),
    "module": (rf"(?:No package|Package) {_QUOTED}(?:, required by \S+)? (?:was )?(?:not )?found",),
    "dependency": (
        rf"Could not find a package configuration file provided by {_QUOTED}",
        rf"CMake to find a package configuration file provided by {_QUOTED}",
        r"Could NOT find ([\w+-]+)",
        rf"ERROR: Dependency {_QUOTED} not found",
    ),
    "library": (rf"ERROR: .* library {_QUOTED} not found",),
    "header": (rf"ERROR: .* header {_QUOTED} not found",),
}
"""How build systems say that something is not installed, by the method of `Contents` that looks for it."""
_MAY_LACK = {
    "header": (r"fatal error: '?([\w./+-]+)(?:: No such file|' file not found)", r"configure: error: .*?([\w/]+\.h)\b"),
    "library": (r"(?:cannot|unable to) find (?:library )?-l([\w.+-]+)", r"configure: error: .* -l([\w.+-]+)"),
    "program": (r"configure: error: .*\(checking for ([\w.+-]+)\.\.\. no\)",),
    "dependency": (r"configure: error: .*\(checking for ([\w.+-]+)\.\.\. no\)",),
}
"""These are the set-up's fault only if a package has the file. Otherwise the code may be wrong for the target."""
_LACKS_IN_OWN_WORDS = re.compile(r"(?i)(\(message\)|^configure|ERROR: Problem).*(not found|not find|please install)")
_IS_OF_ANOTHER_VERSION = re.compile(r"(?i)unsuitable version|but version of|compatible with requested version")
_IS_MISSING = re.compile(r"(?i)no such file|(cannot|could ?not|failed to|unable to) (find|open|read)|not (an )?exist")
_HOST_COMPILERS = "|".join(re.escape(driver) for language in LANGUAGES for driver in language.drivers)
_PATH = re.compile(r"(?<![\w.+/-])[\w.+-]*(?:/[\w.+-]+)+")


def blame_set_up(session: Session, job: Job, job_result: JobResult) -> None:
    """Turn each finding that comes from the set-up into an error. An experiment's failures stay as they are."""
    if job.cell.extra_flags or session.stop.is_set():
        return
    for_builds: dict[str, Advice | None] = {}  # one failed step may stop thousands of cases
    for seen in job_result.observations.values():
        result = seen.result
        if result.status is Status.UNBUILT and result.message not in for_builds:
            for_builds[result.message] = _for_build(session, job, seen)
        if not result.status.is_finding:
            continue
        advice = for_builds[result.message] if result.status is Status.UNBUILT else _for_test(session, job, seen)
        if advice:
            sentence, seen.cure = advice
            result.status, result.message = Status.ERROR, f"{result.message.rstrip('.')}. {sentence}"


def _for_test(session: Session, job: Job, seen: Observation) -> Advice | None:
    """A test's command ends with status 127 if the shell cannot find a program, and make reports that status."""
    printed = seen.result.printed.strip()
    missing = re.search(r"([^\s:]+): (?:(?:command )?not found|No such file or directory)(\n.* Error 127)?$", printed)
    # A missing program that has a path is the project's own, and may have failed to compile.
    if not missing or "/" in missing[1] or not (missing[2] or seen.result.exit_code == 127) or ".so" in missing[1]:
        return _outside_source(session, job, seen)
    offer = Contents(session, job.cell.arch).program(missing[1]) if not job.cell.is_remote else None
    return _offered(job, offer) or (f"The test needs the program {missing[1]}.", None)


def _offered(job: Job, offer: Offer | None) -> Advice | None:
    if not offer or offer.package in (listed := getattr(suite_in(job.cell, job.plan.suite), offer.key)):
        return None
    return _with_line(str(offer), Cure(offer.key, [*listed, offer.package]))


def _for_build(session: Session, job: Job, seen: Observation) -> Advice | None:
    if advice := _submodule(session, job, seen) or _outside_source(session, job, seen):
        return advice
    suite, message = suite_in(job.cell, job.plan.suite), seen.result.message
    if FAILED_DOWNLOAD.search(message):
        if backend_of(job.cell).is_offline and not suite.network:
            return _with_line("The project downloads something, and containers have no network", Cure("network", True))
        return "The project could not download something. It may have an option to use a local copy.", None
    contents, lacking = Contents(session, job.cell.arch, job.cell.target.tools_from), list(_names_in(message, _LACKS))
    own_names = {basename(name).removesuffix(".in") for name in files_of(session, job.plan.tree)}
    doubtful = [(kind, name) for kind, name in _names_in(message, _MAY_LACK) if basename(name) not in own_names]
    # `packages` do not reach a compiler of the machine's own.
    if doubtful and re.search(rf"(?m)^({_HOST_COMPILERS}) .*{re.escape(message.partition(':')[0])}", seen.log):
        return (
            "The build compiles that file without the cell's compiler, so the machine itself needs the library.",
            None,
        )
    for kind, name in [] if _IS_OF_ANOTHER_VERSION.search(message) else [*lacking, *doubtful]:
        if advice := _offered(job, getattr(contents, kind)(name)):
            return advice
    if lacking or _LACKS_IN_OWN_WORDS.search(message):
        return "The build needs that, and xrun cannot tell which package would bring it.", None
    return None


def _names_in(message: str, patterns: dict[str, tuple[str, ...]]) -> Iterator[tuple[str, str]]:
    for kind, own_patterns in patterns.items():
        for name in (name for pattern in own_patterns for name in re.findall(pattern, message)):
            # CMake names a program after its variable, as in PKG_CONFIG_EXECUTABLE.
            yield kind, name.lower().replace("_", "-") if f"{name}_EXECUTABLE" in message else name


def _with_line(reason: str, cure: Cure) -> Advice:
    return f"{reason}, so give the suite `{cure.key}: {flow_text(cure.value)}`.", cure


def _submodule(session: Session, job: Job, seen: Observation) -> Advice | None:
    for path in absent_submodules(session, job.plan.tree.root):
        if re.search(rf"(?<![\w-]){re.escape(basename(path))}(?![\w-])", seen.result.message):
            return f"The submodule {path} is not checked out. Run `git submodule update --init --recursive`.", None
    return None


def _outside_source(session: Session, job: Job, seen: Observation) -> Advice | None:
    """Look for a path that the failed case names, and that leads from the project to a file above the copied tree."""
    root, taken = job.plan.tree.root, files_of(session, job.plan.tree)
    for line in "\n".join([seen.command, seen.result.message, seen.result.printed]).splitlines():
        for path in _PATH.findall(line):
            # CMake resolves a `..` before it prints a path, which then looks like one inside the project.
            levels = path.split("/").count("..") or bool(_IS_MISSING.search(line))
            name = re.sub(r"^(\.\./)+", "", normpath(path))
            if not levels or name.startswith(("/", ".")) or name in taken or os.path.exists(root / name):
                continue
            for folder in root.parents[:levels]:
                if _is_users_own(folder) and os.path.exists(folder / name):
                    reason = f"{folder / name} lies outside the suite's `source`"
                    line, cure = _with_line(reason, Cure("source", os.path.relpath(folder, job.cell.matrix_folder)))
                    if not job.plan.suite.starts_in_source:
                        return line, cure
                    return f"{line} Its commands then need `cd {root.relative_to(folder)}` first.", None
    return None


def _is_users_own(folder: Path) -> bool:
    """Whether a folder can be a part of a project. One such as /usr or the home folder cannot."""
    return len(folder.parts) > 2 and folder != Path.home()
