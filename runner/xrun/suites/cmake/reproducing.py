"""The shell commands that build a CMake project without xrun."""

from collections.abc import Sequence

from xrun.suites.cmake.project import configure_options
from xrun.suites.cmake.settings import BuiltWithCMake
from xrun.suites.project.reproducing import add_tree, install_tools
from xrun.suites.script import ReproScript


def configure_with_cmake(script: ReproScript[BuiltWithCMake], project: str, *, with_ninja: bool = False) -> None:
    """Unless Ninja is asked for, it uses Make, which more readers have."""
    add_tree(script)
    generator = "Ninja" if with_ninja else "Unix Makefiles"
    options = ["-G", generator, *configure_options(install_tools(script), script.context.suite)]
    if not with_ninja:
        script.programs = tuple("make" if name == "ninja" else name for name in script.programs)
    script.build.append(f"cmake {script.words(['-S', project, '-B', '../build', *options])}")


def build_with_cmake(script: ReproScript[BuiltWithCMake], targets: Sequence[str]) -> None:
    script.build.append(
        f"cmake --build ../build --parallel 2 {script.words(['--target', *targets] if targets else [])}".strip()
    )
