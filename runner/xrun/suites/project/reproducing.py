"""Gives a script of `xrun repro` the cross build of a run: the same compiler wrappers and toolchain files.

`BuildWorkspace` writes them with placeholders for the folders and the tools, and tools.sh fills those in.
"""

import shlex
from dataclasses import replace
from pathlib import Path, PurePosixPath

from xrun.build.starter import STARTER_FLAGS
from xrun.build.tree import files_of
from xrun.build.workspace import BuildWorkspace
from xrun.platforms.compilers import DEFAULT, UNKNOWN
from xrun.platforms.launcher import Launcher
from xrun.platforms.loader import STARTER, STARTER_NAME
from xrun.suites.project.built import without_stale_binaries
from xrun.suites.project.settings import PrintingSuite
from xrun.suites.project.workspaces import rust_for
from xrun.suites.script import RUN, ReproScript, compiler
from xrun.toolchains.rust import Rust
from xrun.toolchains.setup import launcher_for

WORK = "{WORK}"
"""The braces make `shlex` put it in quotes, so that the real path may have spaces."""


def add_tree(script: ReproScript) -> None:
    context = script.context
    files = files_of(context.session, context.job.plan.tree)
    files = without_stale_binaries(files, context) if context.suite.builds else files
    script.files |= {f"source/{name}": content for name, content in files.items()}


def add_patterns(script: ReproScript[PrintingSuite]) -> None:
    suite = script.context.suite
    script.ignores_text = bool(suite.ignore)
    if suite.check:
        script.files["patterns.check"] = suite.check


def install_tools(script: ReproScript) -> BuildWorkspace:
    """Add the commands that set up a cross build in $WORK. The workspace that this returns has the placeholders."""
    context, setup, real = script.context, script.context.setup, script.context.setup.toolchain
    commands = {language: (f"@{language.compiler_variable}@",) for language in real.commands}
    # The user may name another compiler, so the wrapper gets no options that only the default one knows.
    family, runtime = UNKNOWN if real.family is DEFAULT else real.family, "@SYSROOT@" if real.runtime else ""
    libraries = setup.libraries and replace(setup.libraries, root=PurePosixPath("@LIBRARIES@"))
    is_native = context.launcher.is_direct and not real.prefix
    launcher = launcher_for(context.job.cell, "", "", libraries, {}) if is_native else Launcher(("@RUN@",))
    toolchain = replace(real, commands=commands, family=family, runtime=runtime, env={})
    starter = f"{WORK}/{STARTER_NAME}" if setup.starter and not is_native else ""
    portable = replace(setup, toolchain=toolchain, build_launcher=launcher, libraries=libraries, starter=starter)
    rust = rust_for(context) and Rust("", "{CARGO}", "{RUSTC}")
    workspace = BuildWorkspace(PurePosixPath(WORK), portable, context.job.cell, context.suite, rust=rust)
    script.files |= {f"tools/{name}": content for name, content in workspace.tools().items()}
    script.files["tools/magic"] = context.job.cell.platform.binaries.magic
    script.files["tools.sh"] = Path(__file__).with_name("tools.sh")
    values = {words[0]: compiler(language) for language, words in commands.items()} | {WORK: "$WORK", "@RUN@": RUN}
    values |= {"@SYSROOT@": "$SYSROOT"} if runtime else {}
    values |= {"@LIBRARIES@": "$LIBRARIES/"} if setup.libraries else {}
    if rust:
        script.build.append("OWN_CARGO=$(command -v cargo) OWN_RUSTC=$(command -v rustc) || :")
        values |= {rust.cargo: "$OWN_CARGO", rust.rustc: "$OWN_RUSTC"}
    script.fillings = [f'fill_in {name} "{value}"' for name, value in values.items()]
    script.build += ['. "$WORK/../tools.sh"', *script.fillings]
    if starter:
        script.files[f"tools/{STARTER.name}"] = STARTER
        script.build.append(f'cc "$WORK/{STARTER.name}" {shlex.join(STARTER_FLAGS)} -o "$WORK/{STARTER_NAME}"')
    script.roots |= {WORK: "WORK", "@SYSROOT@": "SYSROOT", "@LIBRARIES@": "LIBRARIES"}
    script.export(workspace.compiler_environment() | workspace.environment())
    return workspace
