"""The shell commands that build a command suite and run one of its cases without xrun."""

import re
import shlex

from xrun.build.flags import static_flag
from xrun.build.workspace import BuildWorkspace
from xrun.platforms.languages import LANGUAGES, C
from xrun.suites.command.settings import CommandSuite
from xrun.suites.project.reproducing import add_patterns, add_tree, install_tools
from xrun.suites.script import RUN, ReproScript, compiler

_ONLY_COMPILER_CALLS = re.compile(r"(\s*\$\{?C(C\}? .*\$\{?CFLAGS|XX\}? .*\$\{?CXXFLAGS)[^\n;&|]*(&&|;)?)*\s*")
_FOLDERS = 'export XRUN_SOURCE="$PWD" XRUN_JOBS=2 XRUN_OUT="$WORK/out"; mkdir "$XRUN_OUT"'


def write_command_script(script: ReproScript[CommandSuite]) -> None:
    """A simple suite gets its commands as they are, which is easier to read. Any other gets the compiler wrappers."""
    context, setup = script.context, script.context.setup
    scripts = [each.strip() for each in (context.suite.configure, context.suite.build) if each.strip()]
    build, run = "\n".join(scripts), _command(script)
    add_tree(script)
    add_patterns(script)
    workspace = BuildWorkspace(setup.builder.work, setup, context.job.cell, context.suite)
    flags = {each.flags_variable: workspace.flags[each] for each in LANGUAGES}
    flags["LDFLAGS"] = workspace.flags.link + static_flag(setup)
    starts_what_it_built = re.fullmatch(r"\./[^;&|\n`(]*", run) and f"source/{run.split()[0][2:]}" not in script.files
    if starts_what_it_built and _needs_no_wrapper(build, flags):
        env = workspace.names() | {name: " ".join(value) for name, value in flags.items()}
        script.export({name: value for name, value in env.items() if name in build + run and name != "XRUN_EMULATOR"})
        used = (each for each in LANGUAGES if each.compiler_variable in build)
        script.build += [f'export {each.compiler_variable}="{compiler(each)}"' for each in used]
        script.build += [_FOLDERS, *build.splitlines()]
        script.run = f"{RUN} {run}"
        return
    install_tools(script)
    script.build += [_FOLDERS, *(f"sh -ec {shlex.quote(each)}" for each in scripts), f'emulate_programs "{RUN}"']
    if not context.launcher.is_direct:
        script.build.append("export XRUN_WRAPS_PROGRAMS=yes")
    script.run = f"sh -ec {shlex.quote(run)}"


def _command(script: ReproScript[CommandSuite]) -> str:
    """The case's command. For a sub-test it ends with the arguments that picked it, which xrun gave to the shell."""
    commands = script.context.suite.run
    if script.case in commands:
        return commands[script.case].strip()
    test = max((name for name in commands if script.case.startswith(f"{name}/")), key=len)
    selection = [word for command in script.started[-1:] for word in command.argv[len(["sh", "-ec", "SCRIPT", "sh"]) :]]
    return f"{commands[test].strip()} {shlex.join(selection)}"


def _needs_no_wrapper(build: str, flags: dict[str, tuple[str, ...]]) -> bool:
    """Whether the build passes all the cell's flags on by itself, and has none of its own that would undo them."""
    if not _ONLY_COMPILER_CALLS.fullmatch(build) or re.search(r" -(O|DNDEBUG)|XRUN_EMULATOR", build):
        return False
    need_no_quotes = all(shlex.quote(flag) == flag for each in flags.values() for flag in each)
    return need_no_quotes and ("LDFLAGS" in build or flags["LDFLAGS"] == flags[C.flags_variable])
