"""Configures a CMake project for one cell."""

import json
import re
import shlex
from posixpath import normpath

from xrun.build.incremental import Traced
from xrun.build.workspace import BuildWorkspace, has_assertions
from xrun.errors import Mistake, Unavailable, Unbuilt
from xrun.platforms.languages import LANGUAGES, SOURCE_SUFFIXES, C, language_of
from xrun.suites.base import JobContext
from xrun.suites.cmake.settings import BuiltWithCMake
from xrun.suites.project.steps import BuildStep, run_step

CMAKE_PROGRAMS = ("cmake", "ctest", "ninja")
SIZE_COMMAND = "file(SIZE"


def configure(
    context: JobContext[BuiltWithCMake], workspace: BuildWorkspace, project: str, options: list[str], traced: Traced
) -> None:
    argv = ["cmake", "-S", normpath(workspace.source / project), "-B", str(workspace.root / "build"), "-G", "Ninja"]
    argv += ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *options, *configure_options(workspace, context.suite)]
    try:
        step = BuildStep(argv=argv, doing="configuring", env=workspace.nested_environment(), may_download=True)
        run_step(context, workspace, step, traced)
    except Unbuilt as failure:
        suite = f"suite '{context.job.plan.name}'"
        if missing := re.search(r"xrun-no-target:(\S+)", failure.log):
            raise Mistake(f"{suite}: `link` names '{missing[1]}', which is not a target of the CMake project") from None
        if found := re.search(r"(?s)(No such preset|Could not read presets|Cannot use \w+ preset).*", failure.log):
            raise Mistake(f"{suite}: `preset`: {' '.join(found[0].split())[:400]}") from None
        raise


def configure_options(workspace: BuildWorkspace, suite: BuiltWithCMake) -> list[str]:
    """The options that make CMake build for a cell, in a run and in a bundle.

    The build type only tells the project whether assertions are on. Its flags are empty, since the profile gives them.
    """
    build_type = "Debug" if has_assertions(workspace.flags[C] + workspace.cell.extra_flags) else "Release"
    types = ("DEBUG", "RELEASE", "RELWITHDEBINFO", "MINSIZEREL")
    options = [f"--preset={suite.preset}"] if suite.preset else []
    options += ["--no-warn-unused-cli", f"-DCMAKE_TOOLCHAIN_FILE={workspace.root / 'toolchain.cmake'}"]
    # A build that installs something, as an external project does, must not write to the machine's own folders.
    options += [f"-DCMAKE_BUILD_TYPE={build_type}", f"-DCMAKE_INSTALL_PREFIX={workspace.root / 'installed'}"]
    options += [f"-DCMAKE_{language.cmake}_FLAGS_{kind}=" for language in LANGUAGES for kind in types]
    if workspace.setup.linkage == "static":
        options.append("-DBUILD_SHARED_LIBS=OFF")
    return [*options, *workspace.with_packages_folder(suite.options)]


def check_compilers(workspace: BuildWorkspace) -> None:
    """Raise `Unavailable` if the project compiles a file without xrun's compiler wrappers."""
    for entry in json.loads(workspace.setup.builder.read(workspace.root / "build/compile_commands.json") or b"[]"):
        if entry["file"].endswith(SOURCE_SUFFIXES) and "/bin/xrun-" not in entry["command"]:
            raise Unavailable(
                f"the project compiles {workspace.tidy(entry['file'])} with {shlex.split(entry['command'])[0]}, "
                "and not with the target's compiler and the profile's flags. "
                f"Let the toolchain file set CMAKE_{language_of(entry['file']).cmake}_COMPILER."
            )
