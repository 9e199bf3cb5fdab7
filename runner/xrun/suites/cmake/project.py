"""Configures and builds a CMake project for one cell, out of tree and incrementally."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from posixpath import join, normpath
from typing import Any

from xrun.build.flags import Flags
from xrun.build.steps import build_failure
from xrun.build.tree import mirror
from xrun.build.workspace import Workspace, has_assertions, padded
from xrun.cache import key
from xrun.errors import Mistake, Unavailable, Unbuilt, XrunError
from xrun.machines.base import Command, Content, Machine
from xrun.suites.base import Bench
from xrun.suites.stage import UNWRAP

CMAKE_PROGRAMS = ("cmake", "ctest", "ninja")
_LINK_PROBE = "xrun_link_probe"
_WIDEST_BUILD = 16
_CHECKSUMS = "find build -type f ! -path 'build/Testing/*' ! -name '.ninja_*' -exec cksum {} +"


@contextmanager
def built(bench: Bench, project: str, target: str = "all") -> Iterator[Workspace]:
    """Hold the project's workspace, with the build up to date."""
    site, cell, suite, machine = bench.site, bench.job.cell, bench.suite, bench.site.builder
    draft = Workspace(machine.store, site, cell, suite)
    settings = (site.toolchain.identity, draft.flags, site.linkage, site.build_launcher.prefix, cell.env(suite))
    name = key(
        bench.job.plan.tree, project, suite.options, suite.link, settings, cell.extra_flags, cell.extra_for is None
    )
    workspace = Workspace(padded(site, machine.store / f"cmake-{name[:16]}"), site, cell, suite)
    with bench.session.locked(site.backend == "docker", workspace.root):
        sound = _is_sound(machine, workspace.root)
        if not sound:
            machine.remove(workspace.root / "build", workspace.calls)
        _prepare(bench, workspace)
        try:
            if not sound:
                _configure(bench, workspace, project)
            bench.doing("building")
            width = min(machine.slots.total, _WIDEST_BUILD)
            _step(bench, workspace, machine, ["ninja", "-C", "build", "-j", str(width), target], width)
            _check_compilers(workspace)
            bench.notes += workspace.overridden()
            yield workspace
        finally:
            with suppress(XrunError):
                machine.chore(
                    f"[ ! -f build/build.ninja ] || {_CHECKSUMS} >seal.partial && mv seal.partial seal",
                    cwd=workspace.root,
                )


def _is_sound(machine: Machine, root: PurePosixPath) -> bool:
    """Whether the build folder is as the last run left it. Ninja trusts time stamps, and would not see damage."""
    seal = machine.read(root / "seal")
    if not seal:
        return False
    now = machine.chore(f"rm seal; {UNWRAP}; {_CHECKSUMS} || :", cwd=root)
    return set(os.fsdecode(seal).split("\n")) <= set(now.split("\n")) and " build/build.ninja\n" in now


def _prepare(bench: Bench, workspace: Workspace) -> None:
    machine, root, cell = bench.site.builder, workspace.root, bench.job.cell
    mirror(bench.session, bench.job.plan.tree, machine, workspace.source)
    files = workspace.tools()
    if bench.suite.link:
        files |= {
            "link.cmake": Path(__file__).with_name("link.cmake").read_bytes(),
            "link.c": b"__attribute__((weak)) int main(void) { return 0; }\n",
            "link.cpp": b"__attribute__((weak)) int main() { return 0; }\n",
            "build/.cmake/api/v1/query/codemodel-v2": b"",
        }
    if cell.extra_for is not None:  # Ninja cannot see which files the compiler gives an experiment's flags
        before = os.fsdecode(machine.read(root / "chosen") or b"").split("\n")
        machine.chore('touch -c -- "$@" .', *filter(None, set(before) ^ set(cell.extra_for)), cwd=workspace.source)
        files["chosen"] = os.fsencode("\n".join(cell.extra_for))
    changed: dict[str, Content] = {name: text for name, text in files.items() if machine.read(root / name) != text}
    machine.put(root, changed, touch=True)


def _configure(bench: Bench, workspace: Workspace, project: str) -> None:
    """The build type only tells the project whether assertions are on. Its flags are empty: the profile gives them."""
    site, suite, root = bench.site, bench.suite, workspace.root
    types = ("DEBUG", "RELEASE", "RELWITHDEBINFO", "MINSIZEREL")
    argv = [
        "cmake",
        "-S",
        normpath(workspace.source / project),
        "-B",
        str(root / "build"),
        "-G",
        "Ninja",
        "--no-warn-unused-cli",
    ]
    argv += [f"-DCMAKE_TOOLCHAIN_FILE={root / 'toolchain.cmake'}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    argv += [
        f"-DCMAKE_BUILD_TYPE={'Debug' if has_assertions(workspace.flags.c + bench.job.cell.extra_flags) else 'Release'}"
    ]
    argv += [f"-DCMAKE_{language}_FLAGS_{kind}=" for language in ("C", "CXX") for kind in types]
    argv += ["-DBUILD_SHARED_LIBS=OFF"] if site.linkage == "static" else []
    if suite.link:
        argv += [
            f"-DCMAKE_PROJECT_INCLUDE={root / 'link.cmake'}",
            f"-DXRUN_LINK={';'.join(suite.link)}",
            f"-DXRUN_FOLDER={root}",
        ]
    bench.doing("configuring")
    try:
        _step(
            bench,
            workspace,
            site.online() if suite.network and site.online else site.builder,
            [*argv, *suite.options],
            1,
        )
    except XrunError:
        with suppress(XrunError):
            site.builder.remove(root / "build")
        raise


def _step(bench: Bench, workspace: Workspace, machine: Machine, argv: list[str], slots: int) -> str:
    command = Command(argv, workspace.root, workspace.environment(), bench.suite.build_timeout, slots)
    done = machine.run(command, limit=1 << 26)
    if done.ending.ok:
        return done.stdout.text
    log = workspace.tidy(done.log[-1_000_000:])
    if missing := re.search(r"xrun-no-target:(\S+)", log):
        raise Mistake(
            f"suite '{bench.job.plan.name}': `link` names '{missing[1]}', which is not a target of the CMake project"
        )
    failure = build_failure(Command(argv, timeout=command.timeout), done, machine.name, log)
    if not isinstance(failure, Unbuilt):
        raise failure
    message = str(failure)
    if said := re.search(r"CMake Error.*\n((?:  .*\n|\n(?=  ))*)", log):
        message = " ".join(said[0].split())[:400]
    if "attempted static link of dynamic object" in log:
        message += ". The project builds a shared library: give the target `linkage: dynamic`."
    elif bench.site.online and not bench.suite.network and re.search(r"(?i)download|clone|resolve host", log) and said:
        message += " Containers have no network, unless the suite has `network: true`."
    raise Unbuilt(message, workspace.tidy(failure.log))


def compile_commands(workspace: Workspace) -> list[dict[str, str]]:
    listed: list[dict[str, str]] = json.loads(
        workspace.site.builder.read(workspace.root / "build/compile_commands.json") or b"[]"
    )
    return listed


def _check_compilers(workspace: Workspace) -> None:
    for entry in compile_commands(workspace):
        if entry["file"].endswith((".c", ".cc", ".cpp", ".cxx")) and "/bin/xrun-" not in entry["command"]:
            raise Unavailable(
                f"the project compiles {workspace.tidy(entry['file'])} with {shlex.split(entry['command'])[0]}, "
                "and not with the target's compiler and the profile's flags. Let the toolchain file set CMAKE_C_COMPILER."
            )


def list_tests(bench: Bench, workspace: Workspace) -> list[dict[str, Any]]:
    script = "cd build && exec ctest --show-only=json-v1"
    printed = _step(bench, workspace, bench.site.builder, ["sh", "-c", script], 1)
    try:
        tests: list[dict[str, Any]] = json.loads(printed[printed.index("{") :])["tests"]
    except (ValueError, KeyError):
        raise Unavailable(f"CTest did not list the tests: {printed[:200]}") from None
    return tests


@contextmanager
def linkable(bench: Bench, project: str) -> Iterator[tuple[Flags, PurePosixPath]]:
    """Build the targets in `link`. Gives the flags that their users inherit, and the root of the sources."""
    with built(bench, project, _LINK_PROBE) as workspace:
        folder = workspace.root / "build"
        script = f'cat "$(ls -t .cmake/api/v1/reply/target-{_LINK_PROBE}-*.json | head -n 1)"'
        target = json.loads(bench.site.builder.chore(script, cwd=folder))
        languages = {}
        for group in target["compileGroups"]:
            words = [
                word for part in group.get("compileCommandFragments", []) for word in shlex.split(part["fragment"])
            ]
            words += [f"-D{each['define']}" for each in group.get("defines", [])]
            languages[group["language"]] = (*words, *(f"-I{each['path']}" for each in group.get("includes", [])))
        linking = [
            word
            for part in target["link"]["commandFragments"]
            if part["role"] != "flags" or "-pthread" in part["fragment"] or "-fopenmp" in part["fragment"]
            for word in shlex.split(part["fragment"])
        ]
        link = tuple(word if word.startswith("-") else join(folder, word) for word in linking)
        shared = [word for word in link if re.search(r"\.so(\.\d+)*$", word) and word.startswith(str(folder))]
        if shared and bench.site.runner is not bench.site.builder:
            raise Unavailable(
                f"{PurePosixPath(shared[0]).name} is a shared library, which stays on this machine. Use `build: remote`."
            )
        inherited = tuple(word for word in next(iter(languages.values())) if word.startswith(("-D", "-I")))
        yield (
            Flags(
                languages.get("C", inherited),
                languages.get("CXX", inherited),
                (*link, *["-lstdc++"] * ("CXX" in languages)),
            ),
            workspace.source,
        )
