"""Where and how a cell is built and run: the machine that builds, the machine that runs, and the tools on each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from xrun.errors import Unavailable
from xrun.machines.base import Machine
from xrun.matrix.cells import Cell
from xrun.matrix.target_keys import Target
from xrun.platforms.arch import Arch, host_arch
from xrun.platforms.launcher import Launcher
from xrun.platforms.loader import Loader
from xrun.session import Session
from xrun.toolchains.cpu_models import qemu_cpu
from xrun.toolchains.emulators import qemu_on
from xrun.toolchains.libraries import Libraries
from xrun.toolchains.tools import Needs, Toolchain, compilers_for, toolchain_on


@dataclass(frozen=True, kw_only=True, eq=False)
class CellSetup:
    """What a backend provides for a cell. Suites work with this, and never learn which backend made it."""

    backend: str
    builder: Machine
    runner: Machine
    toolchain: Toolchain
    linkage: str
    launcher: Launcher
    build_launcher: Launcher
    """Starts the target's programs on the builder, for a build that runs them, such as to list its tests."""
    starter: str = ""
    """The library on the builder that sends each of the target's programs that a build starts to `build_launcher`."""
    libraries: Libraries | None = None
    image: str = ""
    image_digest: str = ""
    host: str = ""
    """The name of the runner, if it is another computer."""
    cpu: str | None = None
    """QEMU's model, or "" for none, if the backend has worked that out for a machine that is not this one."""
    emulator: str = ""
    """The version of the emulator that the runner as a whole runs under, if it is a guest."""
    traits: Mapping[str, str] = field(default_factory=dict)
    """What the backend knows about the runner that the probe does not, for `CellResult.traits`."""
    online: Callable[[], Machine] | None = None
    """If the builder has no network, this returns a similar machine that has one and shares the builder's store."""
    original: "CellSetup | None" = None
    """In a coverage build, the setup with the plain compiler, for xrun's own tools."""

    @property
    def lost(self) -> str:
        return self.builder.lost or self.runner.lost

    @property
    def advice_for_missing_tool(self) -> str:
        """What to do about a test that needs a tool which the runner lacks. Nothing can be installed in a guest."""
        return "Leave the test out on this target." if self.emulator else "Install it there, or leave the test out."


def linkage_for(target: Target, needs: Needs, *, elsewhere: bool = False) -> str:
    """Choose "static" or "dynamic", unless the target says which.

    The default is static where the target's shared libraries may be missing: on another computer (`elsewhere`), or
    under an emulator that is not QEMU. A suite that needs library packages is dynamic by default even there.
    """
    portable = elsewhere or (target.emulator and not target.emulates_with_qemu)
    return target.linkage or ("static" if portable and not needs.packages else "dynamic")


def launcher_for(
    cell: Cell,
    qemu: str,
    runtime: str,
    libraries: Libraries | None,
    env: Mapping[str, str],
    loader: Loader | None = None,
    own_folders: tuple[str, ...] = (),
    cpu: str | None = None,
) -> Launcher:
    """Work out how to start a cell's programs.

    `qemu` is the emulator to use unless the target names one, and `runtime` is the root of the target's C library.
    `loader` and `own_folders` are the toolchain's. `cpu` is QEMU's model if not the cell's, or "" for no QEMU.
    """
    cpu = cell.cpu if cpu is None else cpu
    folders = [*own_folders, *(libraries.folders if libraries else [])]
    if not cpu and not cell.target.emulates_with_qemu:
        if loader and cell.target.linkage != "static":
            # The folders stay out of the environment, where this machine's own programs would find them too.
            loader = replace(loader, folders=(cell.tool_env.get("LD_LIBRARY_PATH", ""), *folders, *loader.folders))
            return Launcher((*cell.target.emulator, *loader.command), env, name_option="--argv0")
        path = ":".join(filter(None, [*folders, env.get("LD_LIBRARY_PATH")]))
        return Launcher(cell.target.emulator, {**env, **({"LD_LIBRARY_PATH": path} if path else {})})
    prefix = [*(cell.target.emulator or [qemu]), *(["-cpu", qemu_cpu(cell.arch, cpu)] if cpu else [])]
    if runtime and "-L" not in prefix:
        # With -L, QEMU maps /lib to the runtime's. Putting /lib on the search path keeps the loader from using the
        # host's cache of libraries.
        prefix += ["-L", runtime]
        folders = [*folders, "/lib"]
    own = cell.tool_env.get("LD_LIBRARY_PATH") or ("" if runtime else env.get("LD_LIBRARY_PATH"))
    if folders:
        prefix += ["-E", f"LD_LIBRARY_PATH={':'.join(filter(None, [own, *folders]))}"]
    return Launcher(tuple(prefix), env, qemu=True, name_option="-0")


def setup_on(
    session: Session,
    machine: Machine,
    cell: Cell,
    arch: Arch | None,
    origin: str,
    libraries: Libraries | None,
    cpu: str,
) -> CellSetup:
    """The setup for a machine that both builds and runs, with the tools installed on it.

    `arch` is its architecture, and `cpu` is the model for QEMU there, or "" if programs run natively.
    """
    wanted = compilers_for(cell.target, arch)
    if not (toolchain := toolchain_on(session, machine, wanted, origin, cell)):
        raise Unavailable(f"{machine.name} has no compiler {wanted.name} with its C library")
    needs_qemu = cpu and not cell.target.emulator
    qemu = qemu_on(session, machine, cell.target, is_like_host=arch is host_arch()) if needs_qemu else ""
    toolchain = replace(toolchain, release=cell.target.tools_from)
    launcher = launcher_for(cell, qemu, toolchain.runtime, libraries, {}, cpu=cpu, own_folders=toolchain.own_folders)
    setup = single_machine_setup(cell, machine, toolchain, cell.target.linkage or "dynamic", launcher, libraries)
    return replace(setup, cpu=cpu)


def single_machine_setup(
    cell: Cell, machine: Machine, toolchain: Toolchain, linkage: str, launcher: Launcher, libraries: Libraries | None
) -> CellSetup:
    return CellSetup(
        backend=cell.backend,
        builder=machine,
        runner=machine,
        toolchain=toolchain,
        linkage=linkage,
        launcher=launcher,
        build_launcher=launcher,
        libraries=libraries,
    )
