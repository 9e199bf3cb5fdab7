"""Builds a project's wheel for a cell, with the cell's compiler and profile, in a workspace that is kept."""

import json
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

from xrun.build.incremental import Traced
from xrun.build.one_step import run_as_one_step
from xrun.build.tree import snapshot
from xrun.build.wheels import Platform, Wheel, name_in
from xrun.build.workspace import BuildWorkspace
from xrun.cache import digest, write_atomically
from xrun.errors import Unavailable, Unbuilt
from xrun.machines.base import Link
from xrun.phrases import some_of
from xrun.platforms.languages import CXX
from xrun.suites.base import JobContext
from xrun.suites.origins import made_by_another_compiler, prebuilt_warnings
from xrun.suites.project.binaries import heads_in, kinds_of
from xrun.suites.project.built import external_code_in, without_stale_binaries
from xrun.suites.project.review import reviewed
from xrun.suites.project.scripts import run_script, script_environment
from xrun.suites.project.workspaces import kept_workspace
from xrun.suites.python.advice import blame_for_build
from xrun.suites.python.environment import VARIABLES, Environment, Files, python_script, script_for
from xrun.suites.python.installing import Installed, native_python, programs_in
from xrun.suites.python.layout import TEST_FILE
from xrun.suites.python.project import Project
from xrun.suites.python.settings import PytestSuite
from xrun.suites.python.tools import Tools, tools_for
from xrun.suites.sources import note_compiled
from xrun.toolchains.cpu_models import qemu_cpu
from xrun.toolchains.python import MODULES, PackagedPython
from xrun.toolchains.setup import launcher_for
from xrun.warning_kinds import WarningKind

_CMAKE_TOOLCHAIN = """
include("${CMAKE_CURRENT_LIST_DIR}/toolchain.cmake")
# The backend has put its own folders into the cache, which the variables of that file would hide.
list(APPEND CMAKE_PREFIX_PATH $CACHE{CMAKE_PREFIX_PATH})
foreach(name tools target-tools wheels)
  get_filename_component(folder "${CMAKE_CURRENT_LIST_DIR}/${name}" REALPATH)
  list(APPEND CMAKE_PREFIX_PATH "${folder}")
  if(CMAKE_FIND_ROOT_PATH)
    list(APPEND CMAKE_FIND_ROOT_PATH "${folder}")
  endif()
endforeach()
"""
_NATIVE_FOLDERS = ("tools", "native-tools", "target-tools", "wheels", "borrowed")
"""The native tools see the target's packages last, since Cython looks there for the .pxd files of NumPy."""
_MAKE_CHECKOUT = """(cd "$XRUN_SOURCE"/{folder} && export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
export GIT_AUTHOR_DATE="@0 +0000" GIT_COMMITTER_DATE="@0 +0000"
git -c init.defaultBranch=main init -q && git config gc.auto 0 && git config user.name xrun && git config user.email ""
git -c core.ignoreStat=true add --force . && git commit -qm Sources && git tag -am Sources -- {tag}
touch -t 203701010000 .git/index)"""
"""Builds ask git for their version and their files. The copy gets a repository of its own, with one tagged commit.

The build would depend on every file that git reads again. core.ignoreStat and the index's late date prevent that; see
https://git-scm.com/docs/racy-git.
"""
_NOT_COMPILED = """while [ $# != 0 ]; do
    if [ -e "$1" ] && [ ! -e "$2" ] && [ -d "${2%/*}" ]; then echo "$1"; fi
    shift 2
done"""
"""Takes pairs of a source and its object. A build removes both after a trial, and may remove its whole build folder."""


def build_script(workspace: BuildWorkspace) -> str:
    cxx = workspace.compiler(CXX).name
    return "\n".join(
        [
            f'export LDSHARED="$CC -shared" LDCXXSHARED="{cxx} -shared" PYTHONDONTWRITEBYTECODE=1',
            'export CMAKE_TOOLCHAIN_FILE="${XRUN_SOURCE%/*}/python.cmake" CMAKE_BUILD_PARALLEL_LEVEL="$XRUN_JOBS"',
            'export TMPDIR="${XRUN_SOURCE%/*}/tmp"; mkdir -p "$TMPDIR"',
            "python3 -m xrun_inside.backend",
        ]
    )


def checkout_script(project: Project) -> str:
    words = {"folder": shlex.quote(project.repository), "tag": shlex.quote(project.tag)}
    return _MAKE_CHECKOUT.format(**words) if project.repository else ""


def for_building(context: JobContext[PytestSuite], python: PackagedPython, project: Project) -> JobContext[PytestSuite]:
    """The job as the build sees it.

    The target's Python runs on the most capable CPU at hand, as on a packager's build machine. So cells that differ
    only in their CPU model test the very same wheel.
    """
    setup, cell, suite = context.setup, context.job.cell, context.suite
    assert setup.libraries
    launcher = setup.build_launcher
    if launcher.qemu and not setup.toolchain.runtime and not cell.target.emulator:
        launcher = launcher_for(cell.with_target(cpu=None), "", "", setup.libraries, setup.toolchain.env)
    elif launcher.qemu and cell.cpu:
        launcher = launcher.with_cpu(qemu_cpu(cell.arch, cell.arch.cpu_models[-1]))
    env = VARIABLES | ({"SETUPTOOLS_SCM_PRETEND_VERSION": project.version} if project.version else {})
    # Without the first of these, maturin would download a Rust of its own. PyO3 cannot ask a foreign Python.
    env |= {
        "MATURIN_NO_INSTALL_RUST": "1",
        **({"PYO3_CROSS_PYTHON_VERSION": python.version} if setup.toolchain.prefix else {}),
    }
    flags = [f"-I{setup.libraries.root}/usr/include/python{python.version}"]
    changes = {
        "env": env | cell.env(suite),
        "cflags": (*flags, *suite.cflags),
        "cxxflags": (*flags, *suite.cxxflags),
        "ldflags": (*suite.ldflags, *setup.toolchain.family.shared_sanitizers),
    }
    setup = replace(setup, build_launcher=launcher, linkage="dynamic")
    return replace(context, setup=setup, suite=suite.model_copy(update=changes))


@dataclass(kw_only=True)
class ProjectBuild:
    context: JobContext[PytestSuite]
    """The result of `for_building`."""
    python: PackagedPython
    platform: Platform
    project: Project
    wheels: Installed | None
    asked: tuple[str, ...] = ()
    """What the backend has asked for, beyond the requirements in pyproject.toml."""

    @property
    def requirements(self) -> tuple[str, ...]:
        stated = self.context.suite.build_requires
        replaced = set(map(name_in, stated))
        return (
            *(each for each in (*self.project.build_requires, *self.asked) if name_in(each) not in replaced),
            *stated,
        )

    def tools(self) -> Tools:
        return tools_for(self.context, self.platform, self.requirements, self.python, self.wheels)

    def folders(self, tools: Tools) -> dict[str, Installed]:
        return {**tools.folders, **({"wheels": self.wheels} if self.wheels and not self.project.is_isolated else {})}

    def run(self) -> Wheel:
        """If the backend asks for more requirements, a second workspace has them, and both are kept."""
        while True:
            if wheel := self._attempt(self.tools()):
                return wheel

    def _attempt(self, tools: Tools) -> Wheel | None:
        context, builder = self.context, self.context.setup.builder
        folders = {name: each.on(context.session, builder) for name, each in self.folders(tools).items()}
        files = without_stale_binaries(snapshot(context.session, context.job.plan.tree), context)
        settings = (self.project, context.suite.config_settings, self.requirements)
        with kept_workspace(context, "python", settings, files) as (workspace, folder):
            native = native_python(context.session, builder, self.python.version)
            folder.add(self.files(workspace, tools, folders, native))
            build = partial(self._build, workspace, tools)
            with reviewed(context, workspace, lambda: not builder.read(workspace.root / "more.json")):
                # Backends list the tests for an sdist. Editing one should not cost a build, unless the wheel has it.
                run_as_one_step(folder, build, script_environment(workspace), only_if_read=TEST_FILE)
            if more := builder.read(workspace.root / "more.json"):
                self.asked = tuple(json.loads(more))
                return None
            note_compiled(context, workspace.source, folder.record.entries.values())
            context.notes += tools.notes
            self._check(workspace)
            return self._take_wheel(workspace)

    def _build(self, workspace: BuildWorkspace, tools: Tools, traced: Traced) -> None:
        # This step is not traced, or the build would depend on every file that git has read.
        run_script(self.context, workspace, "preparing", checkout_script(self.project))
        try:
            run_script(self.context, workspace, "building", build_script(workspace), traced)
        except Unbuilt as failure:
            raise blame_for_build(self.context, self.platform, tools, failure) from None

    def files(
        self, workspace: BuildWorkspace, tools: Tools, folders: Mapping[str, PurePosixPath], native: str
    ) -> Files:
        """What the workspace needs beside its compiler wrappers. Without `native`, the tools are emulated."""
        root, setup, version = workspace.root, workspace.setup, self.python.version
        assert setup.libraries
        native = "" if setup.build_launcher.is_direct else native
        # A program such as numpy-config describes the package that it comes with, so that has to be the target's.
        programs = programs_in({name: each for name, each in self.folders(tools).items() if name != "native-tools"})
        programs |= {name: each for name, each in programs_in(tools.folders).items() if not name.endswith("-config")}
        files = Environment(
            root=root,
            python=self.python,
            arch=workspace.cell.arch,
            launcher=setup.build_launcher,
            debian=setup.libraries.root,
            folders=folders,
            programs=programs,
        ).files()
        for name, (path, is_script) in programs.items():
            if path.startswith(("tools/", "native-tools/")):
                python = root / ("native/bin/python3" if native else "bin/python3")
                files[f"bin/{name}"] = python_script(python, root / path) if is_script else script_for(root / path)
        borrowed = tools.borrowed if self.project.is_isolated else self.python.files
        files |= {f"borrowed/{name}": Link(f"../debian/{MODULES}/{name}") for name in borrowed}
        if native:
            paths = "".join(f"../../../../{name}\n" for name in _NATIVE_FOLDERS)
            files[f"native/lib/python{version}/site-packages/xrun.pth"] = paths.encode()
            files["native/bin/python3"], files["native/pyvenv.cfg"] = Link(native), files["pyvenv.cfg"]
        # Backends strip what they build, which would cost backtraces their lines.
        files |= {f"bin/{prefix}strip": script_for("true") for prefix in ("", setup.toolchain.prefix)}
        files["python.cmake"] = _CMAKE_TOOLCHAIN.encode()
        files["python.ini"] = os.fsencode(f"[binaries]\npython = {str(root / 'bin/python3')!r}\n")
        files["request.json"] = json.dumps(self._request(workspace)).encode()
        return files

    def _request(self, workspace: BuildWorkspace) -> dict[str, object]:
        settings = {
            name: workspace.with_packages_folder(each) for name, each in self.context.suite.config_settings.items()
        }
        if any(name_in(each) == "meson-python" for each in self.requirements) or "mesonpy" in self.project.backend:
            kind = "native" if workspace.setup.build_launcher.is_direct else "cross"
            files = [f"--{kind}-file=$XRUN_ROOT/{name}.ini" for name in (f"meson-{kind}", "python")]
            settings["setup-args"] = [*files, *settings.get("setup-args", ())]
        return {
            "project": self.project.path,
            "backend": self.project.backend,
            "backend_path": self.project.backend_path,
            "settings": {name: values[0] if len(values) == 1 else values for name, values in settings.items()},
            "provided": self.requirements,
            "may_ask": not self.asked,
        }

    def _check(self, workspace: BuildWorkspace) -> None:
        """Make sure that the wheel's code is for the target, and that the cell's compiler made it."""
        context, builder = self.context, self.context.setup.builder
        heads = {f"unpacked/{name}": head for name, head in heads_in(builder, workspace.root / "unpacked").items()}
        binaries = kinds_of(heads, workspace)
        if foreign := [
            name
            for name, head in heads.items()
            if head.startswith(workspace.cell.platform.binaries.magic) and name not in binaries
        ]:
            names = some_of(name.removeprefix("unpacked/") for name in foreign)
            raise Unavailable(f"the wheel has {names}, which is not for {workspace.cell.arch.name}. Build it with $CC.")
        externals = [each for found in external_code_in(context, workspace, heads, binaries).values() for each in found]
        if error := made_by_another_compiler(externals):
            raise Unavailable(error)
        context.raised += prebuilt_warnings(context, externals)
        context.note_programs(builder, {name: workspace.root / name for name in binaries}, workspace.root)
        pairs = [
            (source, call.output)
            for call in workspace.calls()
            for source in call.sources
            if call.output.startswith(f"{workspace.source}/") and source.startswith(f"{workspace.source}/")
        ]
        if lacking := builder.run_script(_NOT_COMPILED, *(path for pair in pairs[:1000] for path in pair)).splitlines():
            names = some_of(map(workspace.tidy, dict.fromkeys(lacking)))
            message = f"{names} did not compile, and the wheel was made without it"
            remedy = "See the build log. The tests may run a fallback."
            context.warn(WarningKind.UNBUILT_TARGET, message, remedy, map(workspace.tidy, lacking))

    def _take_wheel(self, workspace: BuildWorkspace) -> Wheel:
        """Copy the wheel to this machine, so that the workspace is free for another cell while the tests run."""
        session, builder = self.context.session, self.context.setup.builder
        file = builder.run_script("ls *.whl", cwd=workspace.root / "dist").strip()
        data = builder.read(workspace.root / "dist" / file) or b""
        write_atomically(path := Path(session.local.work, session.unique("wheel"), file), data)
        name, version, *_ = file.split("-")
        return Wheel(name_in(name), version, path.as_uri(), digest(data))
