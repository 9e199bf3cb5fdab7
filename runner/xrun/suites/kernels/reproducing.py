"""The shell commands that build one kernel with the harness, and run one of its cases, without xrun."""

import posixpath
import re
from dataclasses import replace
from pathlib import PurePosixPath

from xrun.errors import XrunError
from xrun.machines.base import Command
from xrun.platforms.languages import CXX, C, Language
from xrun.suites.arrays.plan import ArrayPlan
from xrun.suites.arrays.reproducing import run_with_harness
from xrun.suites.cmake.reproducing import build_with_cmake, configure_with_cmake
from xrun.suites.kernels.glue import glue, includes
from xrun.suites.kernels.model import Kernel
from xrun.suites.kernels.programs import Commands, Group, build_programs, prepared
from xrun.suites.kernels.settings import KernelSuite
from xrun.suites.script import RUN, ReproScript, compiler


def write_kernel_script(script: ReproScript[KernelSuite], plan: ArrayPlan, kernel: Kernel, project: str) -> None:
    context, recipe = script.context, kernel.recipe
    with prepared(context, project) as (commands, root):
        language, units = _language_of_glue(commands, kernel, root), commands.units(recipe)
        caller, flags = f"caller{language.suffixes[0]}", commands.compile(recipe, "", ("-w", "-I."), language)
        if context.suite.cmake:
            script.roots[str(root.parent)] = "WORK"
            configure_with_cmake(script, project)
            if context.suite.link:
                build_with_cmake(script, context.suite.link)
            script.build.append('emulate_programs ""')
        else:
            builder, headers = context.setup.builder, context.session.unique("unit") + language.suffixes[0]
            builder.put(builder.work, {headers: includes(kernel).encode()})
            for unit in [(language, flags, str(builder.work / headers)), *units]:
                _take_files_read(script, commands, root, *unit)
        units = [(language, flags, f"../../{caller}"), *units, (C, commands.harness(), "../../harness.c")]
        for number, (each, flags, path) in enumerate(units):
            script.build.append(f"{compiler(each)} {script.words([*flags, '-c', path])} -o ../{number}.o")
        objects = " ".join(f"../{number}.o" for number in range(len(units)))
        linker = compiler(commands.linker(Group((kernel,), language)))
        script.build.append(f"{linker} {objects} {script.words(commands.link(recipe))} -o ../program")
    script.files[caller] = glue([kernel], as_reference=context.job.as_reference)
    run_with_harness(script, plan, RUN)


def _language_of_glue(commands: Commands, kernel: Kernel, root: PurePosixPath) -> Language:
    """As in the run: the description's language if it has one, else C, unless only C++ builds."""
    if kernel.recipe.language or CXX not in commands.context.setup.toolchain.commands:
        return kernel.recipe.language or C
    for language in (C, CXX):
        group = Group((replace(kernel, recipe=replace(kernel.recipe, language=language)),), language)
        if not isinstance(build_programs(commands, [group], root)[kernel.name], XrunError):
            return language
    return C


def _take_files_read(
    script: ReproScript, commands: Commands, root: PurePosixPath, language: Language, flags: tuple[str, ...], path: str
) -> None:
    """Take only the files that the compiler reads for `path`, since a bundle is for strangers."""
    context, tree = script.context, script.context.job.plan.tree
    argv = [*commands.compiler(language), *flags, "-MM", "-MG", "-MT", "x", path]
    env = {**context.setup.toolchain.env, **context.job.cell.env(context.suite)}
    done = context.setup.builder.run(Command(argv, root, env, context.suite.build_timeout))
    rule = done.stdout.text.replace("\\\n", " ") if done.ending.ok else ""
    for name in (*(word.replace("\\ ", " ") for word in re.findall(r"(?:\\ |\S)+", rule)[1:]), path):
        relative = PurePosixPath(posixpath.relpath(root / name, root))
        if relative.parts[0] != ".." and (tree.root / relative).is_file():
            script.files[f"source/{relative}"] = tree.root / relative
