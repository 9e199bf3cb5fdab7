"""A folder that reproduces one finding without xrun: sources, inputs, a script, and the text of a bug report."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from xrun.arch import host_arch
from xrun.errors import Mistake, XrunError
from xrun.machines.base import Command, Content, Ending, size_in_words
from xrun.machines.processes import FUNCTIONS, memory_watch
from xrun.matrix.cells import DEFAULT_MEMORY, Matrix
from xrun.matrix.secrets import secret_names, secret_names_in
from xrun.record.model import CellResult
from xrun.reports.tables import probes
from xrun.reports.wording import one_line, visible
from xrun.repro.private import private_files
from xrun.repro.reproduction import Reproduction
from xrun.repro.steps import CC, CXX, LIBRARIES, RUN, Steps
from xrun.repro.symptoms import symptoms
from xrun.toolchains.tools import compilers_for, qemu_cpu, qemu_names
from xrun.warning_kinds import WarningKind

SCRIPT = "reproduce.sh"
_PRIVATE_FACTS = ("host", "image", "tools", "backend")


def check_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Mistake(f"{folder} is not an empty folder, so it is left alone. Give --bundle a new one.")


def _block(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{visible(text)}\n{fence}"


def _templates() -> Environment:
    made = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    made.filters |= {"quote": shlex.quote, "line": one_line, "cell": lambda text: one_line(text).replace("|", "\\|")}
    made.globals["block"] = _block
    return made


def _defaults(steps: Steps) -> dict[str, str]:
    """The tools by their usual names, as shell words."""
    cell, text = steps.context.job.cell, "\n".join([*steps.build, steps.run])
    arch, target = cell.arch, cell.target
    cross = arch is not host_arch()
    compilers = compilers_for(target, arch, cross=cross)
    sysroot = [f"--sysroot={target.sysroot}"] if target.sysroot else []
    commands = ((CC, compilers.cc), (CXX, compilers.cxx))
    found = {name[1:]: shlex.quote(" ".join([*words, *sysroot])) for name, words in commands if name in text}
    folders = (
        [f"${LIBRARIES}/{each}/{arch.multiarch}" for each in ("usr/lib", "lib")]
        if steps.context.setup.libraries
        else []
    )
    if folders:
        found[LIBRARIES] = "''"
    if target.emulator and not target.emulates_with_qemu:
        return found | {RUN[1:]: shlex.quote(" ".join(target.emulator))}
    if not cross and not cell.emulated:
        return found | {RUN[1:]: f'"env LD_LIBRARY_PATH={":".join(folders)}"' if folders else "''"}
    static, plain = qemu_names(arch)
    found["QEMU"] = f"$(command -v {static} || echo {plain})"
    options = ["-cpu", qemu_cpu(cell.cpu or arch.cpu)]
    if cross:
        found["SYSROOT"] = shlex.quote(str(target.sysroot or f"/usr/{arch.triplet}"))
        options += ["-L", "$SYSROOT"]
    if folders := folders + ["/lib"] * cross:
        options += ["-E", f"LD_LIBRARY_PATH={':'.join(folders)}"]
    return found | {RUN[1:]: f'"$QEMU {" ".join(options)}"'}


def _actual(steps: Steps) -> dict[str, str]:
    """The tools that the run used on the machine that built."""
    setup = steps.context.setup
    launcher = setup.launcher if setup.runner is setup.builder else setup.build_launcher
    found = {CC[1:]: " ".join(setup.toolchain.cc), CXX[1:]: " ".join(setup.toolchain.cxx)}
    if setup.libraries:
        found[LIBRARIES] = str(setup.libraries.root)
    if launcher.prefix:
        found[RUN[1:]] = " ".join(launcher.prefix)
    return found


def exact_commands(steps: Steps, folder: Path) -> list[str]:
    """The steps with this run's own tools in them, to paste into a shell."""
    setup, actual = steps.context.setup, _actual(steps)
    env = {**setup.toolchain.env, **setup.launcher.env}
    lines = [f"cd {shlex.quote(str(folder))}"]
    lines += [f"export {shlex.join(f'{name}={value}' for name, value in env.items())}"] if env else []
    lines += [f"{LIBRARIES}={shlex.quote(actual[LIBRARIES])}"] if LIBRARIES in actual else []
    for line in filter(None, [*steps.build, steps.run]):
        for name in (CC, CXX, RUN):
            value = actual.get(name[1:], "")
            line = line.replace(f"{name} ", f"{value} " if value else "").replace(name, value)
        lines.append(line)
    return lines


def for_strangers(steps: Steps, matrix: Matrix) -> Steps:
    """The same steps, less the files that seem to hold secrets."""
    context = steps.context
    sources = {name: content for name, content in steps.files.items() if name.startswith("source/")}
    private = private_files(sources, context.job.cell.passed.values())
    if secret_names(matrix):  # the script has what it needs of the matrix, which may hold other suites' secrets too
        own = (name for name, each in sources.items() if isinstance(each, Path) and each.name == matrix.path.name)
        private |= dict.fromkeys(own, "its `env` seems to hold a secret")
    env = {name: value for name, value in context.job.cell.env(context.suite).items() if name not in steps.passed}
    is_meant = WarningKind.STORED_SECRET in (*matrix.allow, *context.suite.allow)
    return replace(
        steps,
        files={name: content for name, content in steps.files.items() if name not in private},
        left_out={name.removeprefix("source/"): why for name, why in private.items()},
        secrets=[] if is_meant else secret_names_in(env),
    )


def write_bundle(found: Reproduction, steps: Steps, folder: Path, summary: str, inputs: Sequence[str]) -> None:
    context, result, cell = steps.context, found.result, found.cell
    cells: list[CellResult] = [found.seen.facts, *([found.reference.facts] if found.reference else [])]
    compilers = compilers_for(cell.target, cell.arch, cross=cell.arch is not host_arch())
    defaults, programs = _defaults(steps), context.job.plan.needs(cell).programs
    programs = tuple({"ninja": "make"}.get(name, name) if context.suite.cmake else name for name in programs)
    is_hungry = result.message.startswith(str(Ending(over_memory=context.memory_limit)))
    values = {
        "title": f"{result.suite}: {result.case} {result.status} on {cell.name}",
        "status": result.status.value,
        "message": result.message,
        "exit_code": result.exit_code,
        "limit": f"{cell.timeout(context.suite):g}",
        "memory_watch": memory_watch(context.memory_limit) if is_hungry else None,
        "memory_limit": size_in_words(context.memory_limit),
        "steps": steps,
        "defaults": defaults,
        "tools": [f'"${{{name}%% *}}"' for name in (CC[1:], "QEMU") if name in defaults] + list(programs),
        "symptoms": symptoms(found, ignores_text=bool(context.suite.ignore)),
        "exact": not any(each.tolerance or each.unwritten for each in result.outputs),
        "patterns": result.check == "unmatched",
        "summary": summary,
        "inputs": inputs,
        "cells": cells,
        "environment": {
            name: row for name, row in probes(cells).items() if not name.lower().startswith(_PRIVATE_FACTS)
        },
        "packages": [*compilers.packages, *["qemu-user"] * ("QEMU" in defaults), *sorted(set(programs) - {"ctest"})],
        "libraries": context.suite.packages,
        "debian": cell.arch.debian,
    }
    files: dict[str, Content] = dict(steps.files)
    if result.check and context.suite.check:
        files["patterns.check"] = context.suite.check
    if is_hungry:
        files[FUNCTIONS.name] = FUNCTIONS
    for name in (SCRIPT, "REPORT.md"):
        files[name] = _templates().get_template(f"{name}.j2").render(values).encode(errors="backslashreplace")
    context.session.local.put(PurePosixPath(folder.absolute()), files)
    (folder / "source").mkdir(exist_ok=True)


def doubt_about(steps: Steps, folder: Path) -> str:
    """Runs the script in a copy. Empty if it reproduces the finding."""
    context = steps.context
    setup, limit = context.setup, context.suite.build_timeout + context.job.cell.timeout(context.suite)
    copy = setup.builder.work / context.session.unique("bundle")
    files = {
        name: steps.files.get(name, folder / name)
        for name in (*steps.files, SCRIPT, "patterns.check", FUNCTIONS.name)
        if (folder / name).exists()
    }
    env = {**setup.toolchain.env, **setup.build_launcher.env, **_actual(steps), **steps.passed}
    env |= {"QEMU": "true"} if RUN[1:] in env else {}
    try:
        setup.builder.put(copy, files)
        setup.builder.put(copy / "source", {})
        memory = context.memory_limit + DEFAULT_MEMORY  # the script also compiles, and may hold the case to its limit
        done = setup.builder.run(Command(["sh", SCRIPT], copy, env, limit, memory=memory))
    except XrunError as error:
        return str(error)
    if done.ending.code is None:
        return f"it {done.ending}"
    return "" if done.ending.code == 1 else done.stdout.text.strip().rpartition("\n")[2] or done.complaint
