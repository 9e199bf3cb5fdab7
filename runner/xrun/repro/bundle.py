"""A folder that reproduces one finding without xrun: sources, inputs, a script, and the text of a bug report."""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path, PurePosixPath

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from xrun.backends.base import on_this_machine
from xrun.errors import Mistake
from xrun.machines.base import Content, Ending, size_in_words
from xrun.machines.processes import FUNCTIONS, memory_watch
from xrun.matrix.cells import Matrix
from xrun.passed import Hider, Passed
from xrun.phrases import version_of
from xrun.platforms.arch import host_arch
from xrun.platforms.languages import LANGUAGES
from xrun.record.model import CellResult
from xrun.reports.tables import probes
from xrun.reports.wording import one_line, visible
from xrun.repro.private import private_files
from xrun.repro.reproduction import Reproduction
from xrun.repro.symptoms import phrases, symptoms
from xrun.suites.plan import MakesInputs
from xrun.suites.script import RUN, ReproScript, compiler
from xrun.toolchains.libraries import UNPACK, Libraries
from xrun.toolchains.setup import launcher_for
from xrun.toolchains.tools import PACKAGE_OF, compilers_for, qemu_names

SCRIPT = "reproduce.sh"
_PRIVATE_FACTS = ("host", "image", "tools", "backend")


def check_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Mistake(f"{folder} is not an empty folder, so it is left alone. Give --bundle a new one.")


def _code_block(text: str) -> str:
    """Put text in a Markdown code block, with a fence that is longer than any run of backticks in it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{visible(text)}\n{fence}"


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=StrictUndefined,
)
_TEMPLATES.filters |= {"quote": shlex.quote, "line": one_line, "cell": lambda text: one_line(text).replace("|", "\\|")}
_TEMPLATES.globals["block"] = _code_block


def _default_variables(script: ReproScript) -> dict[str, str]:
    """The variables that the script needs, with the tools under their usual names. The values are shell words."""
    cell, text = script.context.job.cell, "\n".join([*script.build, script.run])
    arch, target, cross = cell.arch, cell.target, cell.arch is not host_arch()
    sysroot = [f"--sysroot={target.sysroot}"] if target.sysroot else []
    wanted, toolchain = compilers_for(target, host_arch()), script.context.setup.toolchain
    commands = {compiler(language): (*words, *sysroot) for language, words in wanted.commands.items()}
    runtime = target.sysroot or f"/usr/{cell.platform.triple}"
    if not wanted.packages:  # the user's own compiler needs the options and the libraries that xrun has found for it
        for language, (_, *options) in toolchain.commands.items():
            commands[compiler(language)] = (wanted.commands[language][0], *options)
        runtime = target.sysroot or (toolchain.linking and toolchain.linking.root) or runtime
    if not cell.platform.is_debians:  # these are the usual names of compilers that come with that C library
        commands = {compiler(each): (f"{cell.platform.triple}-{each.drivers[0]}",) for each in LANGUAGES}
    found = {name[1:]: shlex.quote(" ".join(words)) for name, words in commands.items() if name in text}
    found |= {name: shlex.quote(each.usual) for name, each in script.settings.items()}
    if cell.is_vulkan:
        return found
    if libraries := script.context.setup.libraries and Libraries(PurePosixPath("$LIBRARIES"), arch):
        found["LIBRARIES"] = '"$PWD/packages"' if script.packages else "''"
    if cross:
        found["SYSROOT"] = shlex.quote(str(runtime))
    if target.emulator and not target.emulates_with_qemu:
        return found | {"RUN": shlex.quote(" ".join(target.emulator))}
    if cross or cell.emulated:
        found["QEMU"] = "$(command -v {} || echo {})".format(*qemu_names(arch))
        cell = on_this_machine(cell).with_target(emulator=(), cpu=cell.cpu or arch.cpu)
    own_folders = ("$COMPILER_LIBRARIES",) if toolchain.own_folders else ()
    found |= {"COMPILER_LIBRARIES": shlex.quote(":".join(toolchain.own_folders))} if own_folders else {}
    launcher = launcher_for(cell, "$QEMU", "$SYSROOT" if cross else "", libraries, {}, own_folders=own_folders)
    words = [*(f"env {name}={value}" for name, value in launcher.env.items()), *launcher.argv()]
    return found | {"RUN": f'"{" ".join(words)}"'}


def actual_variables(script: ReproScript) -> dict[str, str]:
    """The script's variables, with the tools that the run used on the build machine. Empty values are left out."""
    setup = script.context.setup
    launcher = setup.launcher if setup.runner is setup.builder else setup.build_launcher
    found = {compiler(language)[1:]: " ".join(words) for language, words in setup.toolchain.commands.items()}
    found |= {"RUN": " ".join(launcher.argv()), "SYSROOT": setup.toolchain.runtime}
    found["LIBRARIES"] = str(setup.libraries.root) if setup.libraries else ""
    found |= {name: each.actual for name, each in script.settings.items()}
    return {name: value for name, value in found.items() if value}


def exact_commands(script: ReproScript, folder: Path) -> list[str]:
    """The script's commands with this run's own tools in them, to paste into a shell."""
    setup, actual = script.context.setup, actual_variables(script)
    env, commands = {**setup.toolchain.env, **setup.launcher.env}, list(filter(None, [*script.build, script.run]))
    env = {name: value for name, value in env.items() if not isinstance(value, Passed)}
    lines = [f"cd {shlex.quote(str(folder))}"]
    lines += [f"export {shlex.join(f'{name}={value}' for name, value in env.items())}"] if env else []
    folders = (name for name in ("LIBRARIES", "SYSROOT") if name in actual and f"${name}" in "".join(commands))
    lines += [f"{name}={shlex.quote(actual[name])}" for name in folders]
    lines += [f"{name}={shlex.quote(each.actual or each.usual)}" for name, each in script.settings.items()]
    for line in commands:
        for name in (*map(compiler, LANGUAGES), RUN):
            value = actual.get(name[1:], "")
            line = line.replace(f"{name} ", f"{value} " if value else "").replace(name, value)
        lines.append(line)
    return lines


def without_secrets(script: ReproScript, matrix: Matrix) -> ReproScript:
    """Return the script without the files that seem to hold secrets."""
    sources = {name: content for name, content in script.files.items() if name.startswith("source/")}
    private = private_files(sources, matrix.hidden_values)
    if matrix.text_to_store != matrix.text:
        own = (name for name, each in sources.items() if isinstance(each, Path) and each.name == matrix.path.name)
        private |= dict.fromkeys(own, "its `env` seems to hold a secret")
    return replace(
        script,
        files={name: content for name, content in script.files.items() if name not in private},
        left_out={name.removeprefix("source/"): why for name, why in private.items()},
    )


def write_bundle(found: Reproduction, script: ReproScript, folder: Path, summary: str, tested: str) -> None:
    context, plan, result, cell = script.context, script.context.job.plan, found.result, found.cell
    cells: list[CellResult] = [found.rerun.facts, *([found.reference.facts] if found.reference else [])]
    compilers = compilers_for(cell.target, host_arch())
    defaults, programs = _default_variables(script), script.programs
    emulator = ["qemu-user"] if "QEMU" in defaults else []
    is_over_memory = result.message.startswith(str(Ending(over_memory=context.memory_limit)))
    values = {
        "title": f"{result.suite}: {result.case} {result.status} on {cell.name}",
        "result": result,
        "phrases": phrases(found),
        "limit": f"{cell.timeout(context.suite):g}",
        "memory_watch": memory_watch(context.memory_limit) if is_over_memory else None,
        "memory_limit": size_in_words(context.memory_limit),
        "script": script,
        "defaults": defaults,
        "tools": [f'"${{{name}%% *}}"' for name in ("TARGET_CC", "QEMU") if name in defaults] + list(programs),
        "symptoms": symptoms(found, script),
        "exact": not any(each.tolerance or each.unwritten for each in result.outputs),
        "patterns": result.check == "unmatched",
        "summary": summary,
        "tested": tested,
        "inputs": plan.describe_inputs(result.case) if isinstance(plan, MakesInputs) else [],
        "cells": cells,
        "environment": {
            name: row for name, row in probes(cells).items() if not name.lower().startswith(_PRIVATE_FACTS)
        },
        "packages": [
            *compilers.packages,
            *cell.platform.libc.packages,
            *emulator,
            *sorted({*(PACKAGE_OF.get(name, name) for name in programs), *script.tool_packages}),
        ],
        "libraries": () if cell.is_vulkan else context.suite.packages,
        "debian": cell.arch.debian,
        "release": context.setup.toolchain.release or "",
        "compiler_version": version_of(cells[0].compiler) if context.setup.toolchain.release else "",
        "is_guest": cell.is_guest,
    }
    files: dict[str, Content] = dict(script.files)
    if script.packages:
        files[UNPACK.name] = UNPACK
    if is_over_memory:
        files[FUNCTIONS.name] = FUNCTIONS
    for name in (SCRIPT, "REPORT.md"):
        files[name] = _TEMPLATES.get_template(f"{name}.j2").render(values).encode(errors="backslashreplace")
    # A build may have copied a value into a test's arguments, or into any other text that the files are made from.
    hider = Hider(cell.hidden_values)
    texts = {name: os.fsdecode(each) for name, each in files.items() if isinstance(each, bytes) and b"\0" not in each}
    files |= {name: os.fsencode(hider.hidden(text)) for name, text in texts.items()}
    context.session.local.put(PurePosixPath(folder.absolute()), files)
    (folder / "source").mkdir(exist_ok=True)
