"""Builds and runs one job again, in a build of its own, to see what it compiles and what it runs."""

import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath

from xrun.backends.base import setup_for
from xrun.build.eviction import mark_used
from xrun.cache import key
from xrun.coverage.observations import Observations, read_units
from xrun.coverage.project import COMPILED_SUFFIXES, ProjectFile
from xrun.errors import Cancelled, Unavailable, XrunError
from xrun.jobs.execution import run_job
from xrun.machines.base import Command
from xrun.matrix.cells import suite_in
from xrun.phrases import version_of
from xrun.platforms.compilers import DEFAULT
from xrun.record.model import WHOLE_SUITE, Status
from xrun.session import Session
from xrun.suites.base import Hooks, Job, JobResult, Observation
from xrun.suites.plan import MakesInputs
from xrun.toolchains.setup import CellSetup

_SLOWDOWN = 10
"""By how much a case may exceed its usual time limit, since it is not optimised and counts its lines."""
_OLDEST_GCC = 11
"""The first version in which -dumpdir says where the notes and the counts go."""
_HERE = Path(__file__).parent


@dataclass(kw_only=True)
class MeasuredJob:
    job: Job
    seen: Observations = field(default_factory=Observations)
    setup: CellSetup | None = None
    uncounted: list[str] = field(default_factory=list)
    """The cases that ended without writing their counts."""
    problem: str = ""
    """Why some or all of the job could not be measured."""
    is_unbuilt: bool = False
    note: str = ""


def with_more_time(job: Job) -> Job:
    limit = job.cell.timeout(suite_in(job.cell, job.plan.suite))
    return replace(job, cell=job.cell.with_target(timeout=_SLOWDOWN * limit))


def measured(session: Session, files: Mapping[str, ProjectFile], job: Job) -> MeasuredJob:
    """Only GCC's programs can be counted on every target. So for Clang, GCC builds the suite once more for that."""
    own = _measured(session, files, job)
    if own.problem or not own.setup or own.setup.toolchain.family.counts_lines:
        return own
    with_gcc = _measured(session, files, replace(job, cell=job.cell.with_target(compiler=(DEFAULT.name,), cxx=())))
    own.seen.counts, own.seen.calls, own.uncounted = with_gcc.seen.counts, with_gcc.seen.calls, with_gcc.uncounted
    own.note = f"the lines that ran on {job.cell.target_name} were counted in a build with GCC"
    own.note += with_gcc.note and f". {with_gcc.note}"
    own.problem = with_gcc.problem and f"with GCC, which counts in place of Clang, {with_gcc.problem}"
    return own


def _measured(session: Session, files: Mapping[str, ProjectFile], job: Job) -> MeasuredJob:
    """Some projects link only when they are optimised, as with a C99 `inline` function that is defined nowhere else."""
    plain = _measured_at("-O0", session, files, job)
    if not plain.is_unbuilt or (optimised := _measured_at("", session, files, job)).is_unbuilt:
        return plain
    optimised.note = (
        f"{job.plan.name} does not build with -O0 in {job.cell.name}, so its optimised build was counted. "
        "Lines that the optimiser has folded away may be listed as unused"
    )
    return optimised


def _measured_at(level: str, session: Session, files: Mapping[str, ProjectFile], job: Job) -> MeasuredJob:
    result = MeasuredJob(job=job)
    try:
        setup = result.setup = setup_for(session, job.cell, job.plan.needs(job.cell))
        _check_compiler(setup)
        with _own_folder(session, job, setup, level) as folder:
            counts = setup.runner.work / session.unique("counts")
            job_result = _run(session, job, folder, counts)
            result.seen, complaint = _collect(session, setup, files, folder / "units", counts)
    except Cancelled:
        raise
    except XrunError as error:
        result.problem = str(error)
        return result
    observations = job_result.observations.values()
    result.uncounted = [each.result.case for each in observations if _lost_its_counts(job, each)]
    stopped = [each.result for each in observations if each.result.status in (Status.UNBUILT, Status.ERROR)]
    result.is_unbuilt = any(each.status is Status.UNBUILT for each in stopped)
    ended_well = sum(each.result.status is not Status.SKIPPED for each in observations) - len(result.uncounted)
    if stopped:
        subject = "the suite" if stopped[0].case == WHOLE_SUITE else stopped[0].case
        result.problem = f"{subject} is {stopped[0].status} in the coverage build: {stopped[0].message}"
    elif complaint:
        result.problem = f"gcov says: {complaint}"
    elif ended_well and not result.seen.live:
        result.problem = "its build compiled none of the project's files with the cell's compiler"
    elif ended_well and setup.toolchain.family.counts_lines and not result.seen.has_counts:
        result.problem = (
            "no program wrote its counts. It cannot if it ends through _exit, or its environment is cleared"
        )
    return result


def _check_compiler(setup: CellSetup) -> None:
    toolchain = setup.toolchain
    major = version_of(toolchain.version).partition(".")[0]
    if not toolchain.stamps or (toolchain.family.counts_lines and not (major.isdigit() and int(major) >= _OLDEST_GCC)):
        raise Unavailable(f"it takes Clang, or GCC {_OLDEST_GCC} or later, and the compiler is {toolchain.version}")


def _lost_its_counts(job: Job, observation: Observation) -> bool:
    """A program writes its counts as it exits. It does not if a signal or a sanitizer ends it."""
    status = observation.result.status
    was_killed = any(each.status is None or each.status > 128 for each in observation.exits)
    return was_killed or status in (Status.CRASHED, Status.TIMEOUT) or (status.is_finding and bool(job.cell.sanitizers))


@contextmanager
def _own_folder(session: Session, job: Job, setup: CellSetup, level: str) -> Iterator[PurePosixPath]:
    """Yield a folder on the builder with the script that stands in front of the compiler.

    Its path is the same in every run, so that coverage builds do not pile up in the cache. The script is different
    each time, so that every step is outdated and leaves its records again.
    """
    machine = setup.builder
    folder = machine.store / f"coverage-{key(job.plan.tree, job.name, setup.toolchain.identity)[:16]}"
    settings = {"folder": folder, "level": level, "counts_lines": "yes" if setup.toolchain.family.counts_lines else ""}
    settings["system_folders"] = "|".join(job.cell.platform.system_folders)
    lines = [f"# for the run {session.id}", *(f"{name}={shlex.quote(str(value))}" for name, value in settings.items())]
    script = (_HERE / "compiler.sh").read_text().replace("@SOURCES@", " | ".join(f"*{s}" for s in COMPILED_SUFFIXES))
    with session.locked(not machine.is_local, folder):
        mark_used(session, machine, folder)
        machine.run_script('rm -rf "$1" && mkdir -p "$1/units"', folder)
        machine.put(folder, {"compiler.sh": "\n".join([*lines, script]).encode(), "lines.awk": _HERE / "lines.awk"})
        try:
            yield folder
        finally:
            with suppress(XrunError):
                machine.remove(folder)


def _with_script(folder: PurePosixPath, setup: CellSetup) -> CellSetup:
    toolchain, script = setup.toolchain, ("sh", str(folder / "compiler.sh"))
    commands = {language: (*script, str(len(command)), *command) for language, command in toolchain.commands.items()}
    toolchain = replace(toolchain, commands=commands, identity=key(toolchain.identity, folder))
    return replace(setup, toolchain=toolchain, original=setup)


def _run(session: Session, job: Job, folder: PurePosixPath, counts: PurePosixPath) -> JobResult:
    """Run the job, with the programs writing their counts into `counts` on the runner.

    Only the cases get the variables for that, so what a program does during the build is not counted.
    """
    env = {"GCOV_PREFIX": str(counts), "GCOV_PREFIX_STRIP": str(len(folder.parts))}
    job = replace(job, cell=replace(job.cell, extra_env=tuple(env.items()), shares_build=False))
    hooks = Hooks(change_setup=partial(_with_script, folder))
    job_result = run_job(session, job, hooks)
    session.check()
    # A crash also loses the counts of the cases that ran before it in the same process. They run again without it.
    lost = {name for name, each in job_result.observations.items() if _lost_its_counts(job, each)}
    others = frozenset(job_result.observations.keys() - lost)
    if lost and others and (isinstance(job.plan, MakesInputs) or job.plan.has_sub_tests):
        job_result.observations |= run_job(session, replace(job, only=others), hooks).observations
    return job_result


def _collect(
    session: Session, setup: CellSetup, files: Mapping[str, ProjectFile], units: PurePosixPath, counts: PurePosixPath
) -> tuple[Observations, str]:
    """Put the counts beside the compiler's notes, and run gcov. Return what was seen, and any complaint of gcov's."""
    builder, here, complaint = setup.builder, Path(session.local.work, session.unique("coverage")), ""
    try:
        if setup.toolchain.family.counts_lines:
            setup.runner.run_script('mkdir -p "$1"', counts)
            setup.runner.get(counts, here / "counts")
            setup.runner.remove(counts)
            builder.run_script('find "$1" -name "*.gcda" -exec rm {} +', units)
            written = {str(path.relative_to(here / "counts")): path for path in here.glob("counts/*/*.gcda")}
            builder.put(units, dict(written))
            argv = ["sh", "-c", (_HERE / "gcov.sh").read_text(), "sh", *setup.toolchain.cc]
            done = builder.run(Command(argv, units, setup.toolchain.env))
            complaint = done.error_summary if done.stderr.data or not done.ending.ok else ""
        builder.get(units, here / "units")
        return read_units(here / "units", files), complaint
    finally:
        shutil.rmtree(here, ignore_errors=True)
