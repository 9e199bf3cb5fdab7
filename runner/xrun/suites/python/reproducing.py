"""The shell commands that set up the target's Python and run one test without xrun."""

import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from urllib.request import url2pathname

from xrun.compare.types import TYPES
from xrun.errors import Unbuilt
from xrun.machines.base import Link
from xrun.platforms.languages import C
from xrun.platforms.loader import LIBRARY_PATH
from xrun.record.model import Element, OutputResult
from xrun.suites.project.reproducing import WORK, add_patterns, add_tree, install_tools
from xrun.suites.python import data_files
from xrun.suites.python.building import build_script, checkout_script
from xrun.suites.python.environment import VARIABLES, Files
from xrun.suites.python.folder import environment_for, own_files, sanitizer_libraries, without
from xrun.suites.python.installing import Installed
from xrun.suites.python.packages import Packages
from xrun.suites.python.settings import PytestSuite
from xrun.suites.script import ReproScript, compiler, flat_index
from xrun.toolchains.libraries import Libraries

_NATIVE = "@NATIVE_PYTHON@"


def write_pytest_script(script: ReproScript[PytestSuite], packages: Packages, one_test: list[str]) -> None:
    """The build and the test share one virtual environment, in $WORK. The build's tools are removed in between."""
    context = script.context
    with suppress(Unbuilt):
        packages.prepare()
    script.packages = context.job.plan.needs(context.job.cell).packages
    add_tree(script)
    add_patterns(script)
    script.build.append("HOST_PYTHON=$(command -v python3)")
    script.roots[_NATIVE] = "HOST_PYTHON"
    build = packages.build
    script.context = build.context if build else context
    workspace = install_tools(script)
    script.context = context
    script.export({name: value for name, value in VARIABLES.items() if name not in context.job.cell.env(context.suite)})
    launcher, debian = workspace.setup.build_launcher, PurePosixPath("@LIBRARIES@")
    if build:
        tools = build.tools()
        folders = build.folders(tools)
        _fetch(script, folders)
        _add(script, "for-build", build.files(workspace, tools, {}, _NATIVE))
        script.build.append('(export XRUN_SOURCE="$WORK/source" XRUN_JOBS=2')
        script.build += [checkout_script(build.project), f"{build_script(workspace)})"]
        script.build.append(f"rm -rf {script.words(f'{WORK}/{name}' for name in (*folders, 'request.json'))}")
        wheel = f'{_pip(packages.platform.options)} --target "$WORK/built" "$WORK"/dist/*.whl'
        script.build.append(wheel)
    _fetch(script, {"wheels": packages.wheels} if packages.wheels else {})
    environment = environment_for(packages, PurePosixPath(WORK))
    if environment.cpuinfo:
        path = ":".join(["$WORK/lib", *Libraries(PurePosixPath("$LIBRARIES"), context.job.cell.arch).folders, "/lib"])
        script.build.append(f'case $RUN in *qemu*) RUN="$RUN -L $WORK/qemu -E {LIBRARY_PATH}={path}" ;; esac')
    sysroot = workspace.setup.toolchain.runtime
    added, left_out = own_files(packages)
    files = replace(environment, launcher=launcher, debian=debian, folders={}, sysroot=sysroot).files()
    _add(script, "for-test", files | {name: each for name, each in added.items() if name not in script.files})
    for name in sanitizer_libraries(packages):
        script.build.append(f'ln -s "$({compiler(C)} -print-file-name={name})" "$WORK/lib/{name}"')
    if context.suite.packages:
        script.files[data_files.SOURCE.name] = data_files.SOURCE
        source, library = f'"$WORK/../{data_files.SOURCE.name}"', f'"$WORK/lib/{data_files.LIBRARY}"'
        script.build.append(f"{compiler(C)} {source} {shlex.join(data_files.FLAGS)} -o {library}")
    if left_out and build:
        script.build.append(f"rm -rf {script.words(f'{WORK}/{place}' for place in left_out)}")
    elif left_out:
        script.files = without(script.files, left_out)
    script.build += [
        'export XRUN_OUT="$WORK/out"; mkdir "$XRUN_OUT"',
        f'cd "$WORK/source"/{shlex.quote(context.job.plan.tree.base)}',
    ]
    script.run = f'"$WORK/bin/python3" {shlex.join(one_test)}'
    script.print_bits = _print_bits if context.suite.compare == "arrays" else None


def _pip(options: list[str]) -> str:
    return f'env -u {LIBRARY_PATH} "$HOST_PYTHON" -m pip install --quiet --no-deps {shlex.join(options)}'


def _fetch(script: ReproScript, folders: dict[str, Installed]) -> None:
    """A wheel that is a file on this machine goes into the bundle. The others are fetched, in the same versions."""
    for name, installed in folders.items():
        words = []
        for wheel in installed.wheels:
            if wheel.url.startswith("file:"):
                script.files[f"wheels/{wheel.file}"] = Path(url2pathname(urlsplit(wheel.url).path))
                words.append(f'"$WORK/../wheels"/{shlex.quote(wheel.file)}')
            else:
                words.append(shlex.quote(wheel.requirement))
        script.build.append(f'{_pip(installed.platform.options)} --target "$WORK/{name}" {" ".join(words)}')


def _add(script: ReproScript, folder: str, files: Files) -> None:
    """Put files into a folder of the bundle, and add the commands that copy them into $WORK."""
    script.files |= {f"{folder}/{name}": each for name, each in files.items() if isinstance(each, bytes)}
    script.build += [f'cp -R "$WORK/../{folder}/." "$WORK" && chmod +x "$WORK"/bin/*', *script.fillings]
    for name, link in files.items():
        if isinstance(link, Link):
            path = PurePosixPath(WORK, name)
            script.build.append(
                f"mkdir -p {script.words([path.parent])} && ln -sfn {script.words([link.target, path])}"
            )


def _print_bits(output: OutputResult, element: Element) -> str:
    """The files hold little-endian numbers, so the bytes of each one are printed in reverse."""
    kind, file = TYPES[output.dtype], f'"$WORK/out"/{shlex.quote(output.name.replace("/", "_"))}'
    parts = ("".join(f"${part * kind.unit + at}" for at in range(kind.unit, 0, -1)) for part in range(kind.parts))
    start = flat_index(element.index, output.shape) * kind.size
    return f"od -An -tx1 -j{start} -N{kind.size} {file} | awk '{{ print {', '.join(parts)} }}'"
