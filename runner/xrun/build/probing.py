"""The probe is a small program that every cell runs first, to find out what the cell really is.

Without it, a wrong CPU model or a missing loader would look like a failing test.
"""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from xrun.build.flags import extra_flags, flags_of, static_flag
from xrun.build.steps import Step, building, install, succeeded
from xrun.cache import PACKAGE
from xrun.errors import Unavailable, Unbuilt
from xrun.machines.base import Command, Finished
from xrun.matrix.cells import Cell
from xrun.platforms.languages import C
from xrun.record.model import CellResult
from xrun.session import Session, once_per_session
from xrun.toolchains.cpu_models import model_advice, widest_sve
from xrun.toolchains.cpuinfo import cpuinfo
from xrun.toolchains.emulators import banner_of
from xrun.toolchains.setup import CellSetup
from xrun.toolchains.tools import have_same_cpu

_NO_TRAIT = re.compile(r"(ndebug|feature|end)$|raw_")


def facts_from_matrix(cell: Cell) -> CellResult:
    """What is known of a cell from the matrix alone."""
    return CellResult(
        name=cell.name,
        arch=cell.arch.name,
        backend=cell.backend,
        emulated=cell.emulated or bool(cell.target.software_driver),
        byte_order=cell.arch.byte_order,
        target=cell.target_name,
        profile=cell.profile_name,
        flags=[*cell.target.flags, *cell.profile.flags, *cell.extra_flags],
        cpu=cell.cpu,
        vulkan=cell.target.vulkan or "",
    )


@once_per_session
def without_qemu_warnings(session: Session, cell: Cell, setup: CellSetup) -> CellSetup:
    """The setup, with an option that keeps QEMU from warning about its CPU model at the start of every program.

    Filtering the output is not enough, because a test script may look at a program's stderr itself. Each option is
    tried on the probe, and is used only if it shortens the warnings and leaves the probe's results the same.
    """
    if not setup.launcher.qemu or not emulator_lines(session, cell, setup):
        return setup
    original, model = _run(session, cell, setup), setup.launcher.option("-cpu")
    # On x86, check=off turns the feature warnings off. On RISC-V, the messages go to QEMU's log, which -D redirects.
    for option in [*([("-cpu", f"{model},check=off")] if model else []), ("-D", "/dev/null")]:
        trial = replace(setup, launcher=setup.launcher.with_options(*option))
        if setup.build_launcher is setup.launcher:
            trial = replace(trial, build_launcher=trial.launcher)
        done = _run(session, cell, trial)
        if done.ending.ok and done.stdout.data == original.stdout.data and len(done.log) < len(original.log):
            return trial
    return setup


def emulator_lines(session: Session, cell: Cell, setup: CellSetup) -> tuple[str, ...]:
    """The lines that the emulator prints for this CPU, whatever program it runs.

    They are taken from the probe's stderr, to which the probe itself writes nothing.
    """
    lines = [] if setup.launcher.is_direct else _run(session, cell, setup).stderr.text.splitlines(keepends=True)
    return tuple(sorted({line for line in lines if line.strip()}, key=len, reverse=True))


def emulated_cpuinfo(session: Session, cell: Cell, setup: CellSetup) -> str:
    """What /proc/cpuinfo should hold in a cell that runs under QEMU. It is empty for any other cell."""
    if not setup.launcher.qemu and not cell.target.emulates_with_qemu:
        return ""
    printed = _run(session, cell, setup).stdout.text
    registers = {name: int(value) for name, value in re.findall(r"(?m)^raw_(\w+)=(\d+)", printed)}
    return cpuinfo(cell.arch, cell.cpu, registers, re.findall(r"(?m)^feature=(.*)", printed))


@once_per_session
def _run(session: Session, cell: Cell, setup: CellSetup) -> Finished:
    # Cells that differ only in how programs are started share one build.
    tools = (setup.builder, setup.runner, setup.toolchain.identity, setup.linkage)
    build_key = (tools, flags_of(cell, setup), extra_flags(cell), *cell.env().items())
    program = session.once_for(build_key, _build, session, cell, setup)
    env, timeout = {**setup.launcher.env, **cell.env()}, max(60, cell.target.timeout or 0)
    return setup.runner.run(Command(setup.launcher.argv(program), env=env, timeout=timeout))


def _build(session: Session, cell: Cell, setup: CellSetup) -> PurePosixPath:
    flags, cc, extra = flags_of(cell, setup), setup.toolchain.cc, extra_flags(cell)
    with building(session, setup, ("probe", flags, extra), env=cell.env()) as build:
        source, writes = build.generated("probe", ".c", (PACKAGE / "toolchains" / "probe.c").read_bytes())
        try:
            # Drop -include and -imacros. They may name files among the suite's sources, which the probe cannot see.
            own = re.sub(r"\0-(include|imacros)\0[^\0]*", "", "\0" + "\0".join(flags[C])).split("\0")[1:]
            compiling = Step((*cc, *filter(None, own), *extra, "-std=gnu11", "-w", "-c", source), writes=writes)
            compiled = succeeded(build.make([compiling])[0])
            linking = Step((*cc, str(compiled.path), *flags.link, *extra, *static_flag(setup)), links=True)
            return install(session, setup, [succeeded(build.make([linking])[0])])[0]
        except Unbuilt as failure:
            raise Unavailable(f"the probe does not build with this cell's compiler and flags: {failure}") from None


@once_per_session
def probe(session: Session, cell: Cell, setup: CellSetup) -> CellResult:
    """Run the probe, and return what it found. The result's `error` is set if that contradicts the matrix."""
    launcher, machine, done = setup.launcher, setup.runner, _run(session, cell, setup)
    pairs = [line.partition("=")[::2] for line in done.stdout.text.splitlines()]
    seen, qemu = dict(pairs), cell.target.emulator or tuple(launcher.argv()[:1])
    if not done.ending.ok or "end" not in seen:
        advice = ""
        if launcher.qemu and cell.cpu and (unknown := model_advice(machine, qemu, launcher.env, cell.target, done.log)):
            raise Unavailable(unknown)
        if launcher.qemu and re.search(r"(?i)cpu|property|feature", done.stderr.text):
            advice = f" `{qemu[0]} -cpu help` lists the models."
        elif setup.toolchain.linking:
            triple = setup.toolchain.ask(setup.builder, "-dumpmachine")
            if triple and not have_same_cpu(triple, cell.platform.triple):
                advice = f" The target is {cell.arch.name}, and its `compiler` says that it builds for {triple}."
        reason = done.ending.unstarted or f"it {done.ending}" + (f": {done.error_summary}" if done.log.strip() else "")
        raise Unavailable(f"the probe did not run: {reason.rstrip('.')}.{advice}")
    emulator = setup.emulator or " ".join(cell.target.emulator)
    if launcher.qemu:
        emulator = banner_of(session, machine, qemu, launcher.env) or emulator
    warnings = list(dict.fromkeys(line for line in done.stderr.text.splitlines() if "warning" in line))
    lacking = [found[1] for line in warnings if (found := re.search(r"support requested feature: \S+\.(\S+)", line))]
    notes = [f"QEMU does not emulate these features of {cell.cpu}: {', '.join(lacking)}"] if lacking else warnings[:3]
    facts = replace(
        facts_from_matrix(cell),
        backend=setup.backend,
        byte_order=seen["byte_order"],
        assertions="ndebug" not in seen,
        optimised="optimised" in seen,
        fast_math="fast_math" in seen,
        word_size=int(seen["word_size"]),
        char_signed=seen["char_signed"] == "1",
        long_double=seen["long_double"],
        features=[value for name, value in pairs if name == "feature"],
        vector_bits=int(seen["vector_bits"]),
        compiler=setup.toolchain.version,
        libc=setup.toolchain.libc or seen["libc"],
        emulator=emulator,
        tools=setup.toolchain.origin,
        linkage=setup.linkage,
        image=setup.image,
        image_digest=setup.image_digest,
        host=setup.host,
        notes=notes,
    )
    if setup.cpu is not None and setup.cpu != cell.cpu:
        facts.cpu, facts.emulated = setup.cpu, bool(setup.cpu)
    facts.traits = {name: value for name, value in seen.items() if not (_NO_TRAIT.match(name) or hasattr(facts, name))}
    facts.traits |= {**setup.traits, **({"release": release} if (release := setup.toolchain.release) else {})}
    facts.error = "; ".join(_unmet_expectations(cell, facts, seen["arch"]))
    return facts


def _unmet_expectations(cell: Cell, facts: CellResult, arch: str) -> list[str]:
    expect = cell.target.expect
    if arch != cell.arch.name:
        return [f"the target is meant to be {cell.arch.name}, but its compiler builds for {arch}"]
    wanted = expect.model_dump(exclude={"features", "without", "paths"}, exclude_none=True)
    if (bits := widest_sve(cell.cpu)) and "sve-default" not in cell.cpu:
        wanted.setdefault("vector_bits", bits)
    problems = []
    for name, value in wanted.items():
        if str(found := facts.trait(name)) != str(value):
            problems.append(f"expected {name} {str(value).lower()}, but the probe found {str(found).lower()}")
            if name == "page_size" and not cell.is_remote:
                problems[-1] += ", which is this machine's. Only a target with `backend: vm` has its own"
    has = facts.features
    problems += [f"expected the feature {name}, which the CPU lacks" for name in expect.features if name not in has]
    problems += [f"expected a CPU without {name}, but it has it" for name in expect.without if name in has]
    return problems
