"""The shell commands that build a CMake project and run one of its tests without xrun."""

import re
from pathlib import PurePosixPath

from xrun.suites.cmake.project import cross_options
from xrun.suites.cmake.settings import BuiltWithCMake
from xrun.suites.project.reproducing import add_tree, install_tools
from xrun.suites.script import RUN, ReproScript


def build_with_cmake(script: ReproScript[BuiltWithCMake], project: str, targets: tuple[str, ...] = ()) -> None:
    """It uses CMake's default generator, since more readers have Make than Ninja."""
    add_tree(script)
    options = [*cross_options(install_tools(script)), *script.context.suite.options]
    script.programs = tuple("make" if name == "ninja" else name for name in script.programs)
    script.build += [
        f"cmake {script.words(['-S', project, '-B', '../build', *options])}",
        f"cmake --build ../build --parallel 2 {script.words(['--target', *targets] if targets else [])}".strip(),
    ]


def run_test_again(script: ReproScript) -> None:
    """Add the test's own command, and before it those of its fixtures."""
    script.build += [f'emulate_programs "{RUN}"', 'export XRUN_OUT="$WORK/out"; mkdir "$XRUN_OUT"']
    lines = []
    for command in script.started:
        script.roots[str(PurePosixPath(command.env["XRUN_EMULATOR"]).parents[1])] = "WORK"
        argv = ["cmake" if re.search(r"/(xrun-)?cmake$", word) else word for word in command.argv]
        lines.append(f"(cd {script.words([command.cwd])} && {script.words(argv)})")
    script.build += lines[:-1]
    script.run = "".join(lines[-1:])
