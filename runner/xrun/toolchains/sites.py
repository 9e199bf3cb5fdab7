"""A cell's setup: the machine that builds, the machine that runs, and the tools on each."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from xrun.arch import find_arch, host_arch
from xrun.errors import ConnectionLost, Unavailable
from xrun.machines.base import Machine
from xrun.machines.slots import Slots
from xrun.machines.sshconfig import Destination
from xrun.matrix.cells import Cell
from xrun.matrix.model import Target
from xrun.session import Session
from xrun.toolchains import debian, host, images
from xrun.toolchains.libraries import Libraries, files_to_ship
from xrun.toolchains.tools import Needs, Toolchain, compilers_for, find_programs, inspect, qemu_cpu, qemu_names

if TYPE_CHECKING:
    from xrun.machines.ssh import SshMachine

DEFAULT_SSH_JOBS = 4


@dataclass(frozen=True)
class Launcher:
    """How a target's program is started on one machine."""

    prefix: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    qemu: bool = False
    """Whether QEMU's own options can be added to the prefix."""


@dataclass(frozen=True, kw_only=True, eq=False)
class CellSetup:
    backend: str
    builder: Machine
    runner: Machine
    toolchain: Toolchain
    linkage: str
    launcher: Launcher
    build_launcher: Launcher
    """For programs that a build runs, as when it lists its tests."""
    libraries: Libraries | None = None
    image: str = ""
    image_digest: str = ""
    online: Callable[[], Machine] | None = None
    """Gives a twin of the builder that has the network, where the builder has none."""

    @property
    def usable(self) -> bool:
        return not self.builder.lost and not self.runner.lost


def setup_for(session: Session, cell: Cell, needs: Needs) -> CellSetup:
    def make() -> CellSetup:
        return {"local": _local, "docker": _docker, "ssh": _ssh}[choose_backend(session, cell)](session, cell, needs)

    return session.once(("setup", repr(cell.target), repr(cell.docker), needs), make, lambda setup: setup.usable)


def choose_backend(session: Session, cell: Cell) -> str:
    """For `auto`: tools on PATH, else an engine that answers and can get the image, else unpacked tools."""
    if cell.backend != "auto":
        return cell.backend
    target = cell.target
    has_emulator = not cell.emulated or target.emulator or host.qemu_on_path(cell.arch)
    own_tools = target.emulator or target.sysroot or not host.wanted_by(target)[0].packages
    if own_tools or (has_emulator and host.on_path(session, target)):
        return "local"
    try:
        images.image_for(session, cell, Needs())
    except Unavailable:
        return "local"
    return "docker"


def _linkage(target: Target, needs: Needs) -> str:
    portable = target.ssh or (target.emulator and not target.emulates_with_qemu)
    return target.linkage or ("static" if portable and not needs.packages else "dynamic")


def _launcher(cell: Cell, qemu: str, runtime: str, libraries: Libraries | None, env: Mapping[str, str]) -> Launcher:
    folders = libraries.folders if libraries else []
    if not cell.cpu and not cell.target.emulates_with_qemu:
        path = ":".join(filter(None, [*folders, env.get("LD_LIBRARY_PATH")]))
        return Launcher(cell.target.emulator, {**env, **({"LD_LIBRARY_PATH": path} if path else {})})
    prefix = [*(cell.target.emulator or [qemu]), *(["-cpu", qemu_cpu(cell.cpu)] if cell.cpu else [])]
    if runtime and "-L" not in prefix:
        # QEMU maps /lib into the runtime. Naming it keeps the loader from the host's cache of libraries.
        prefix += ["-L", runtime]
        folders = [*folders, "/lib"]
    own = cell.target.env.get("LD_LIBRARY_PATH") or ("" if runtime else env.get("LD_LIBRARY_PATH"))
    if folders:
        prefix += ["-E", f"LD_LIBRARY_PATH={':'.join(filter(None, [own, *folders]))}"]
    return Launcher(tuple(prefix), env, qemu=True)


def _local(session: Session, cell: Cell, needs: Needs, *, runs: bool = True) -> CellSetup:
    toolchain = host.toolchain(session, cell.target, needs)
    env, qemu = host.with_needs(session, needs, toolchain.env), ""
    if runs and cell.emulated and not cell.target.emulator:
        qemu, env = host.qemu(session, cell.arch, env)
    libraries = None
    if needs.packages:
        libraries = Libraries(PurePosixPath(debian.unpacked(session, needs.packages, cell.arch.debian)), cell.arch)
    launcher = _launcher(cell, qemu, toolchain.runtime, libraries, env) if runs else Launcher()
    return CellSetup(
        backend="local",
        builder=session.local,
        runner=session.local,
        toolchain=replace(toolchain, env=env),
        linkage=_linkage(cell.target, needs),
        launcher=launcher,
        build_launcher=launcher,
        libraries=libraries,
    )


def _toolchain_on(session: Session, machine: Machine, cell: Cell, *, cross: bool, origin: str) -> Toolchain:
    wanted, sysroot = compilers_for(cell.target, cell.arch, cross=cross), str(cell.target.sysroot or "")
    found = session.once(
        ("toolchain", machine, wanted, sysroot),
        lambda: inspect(machine, wanted, cross=cross, origin=origin, sysroot=sysroot),
    )
    if found is None:
        raise Unavailable(f"{machine.name} has no compiler {wanted.cc[0]} with its C library")
    return found


def _docker(session: Session, cell: Cell, needs: Needs) -> CellSetup:
    image = images.image_for(session, cell, needs)
    machine = images.container_of(session, image)
    toolchain = _toolchain_on(session, machine, cell, cross=cell.arch is not host_arch(), origin="image")
    qemu = next(iter(find_programs(machine, qemu_names(cell.arch)).values()), "") if cell.cpu else ""
    libraries = Libraries(PurePosixPath(images.LIBRARIES_ROOT), cell.arch) if needs.packages else None
    launcher = _launcher(cell, qemu, toolchain.runtime, libraries, {})
    return CellSetup(
        backend="docker",
        builder=machine,
        runner=machine,
        toolchain=replace(toolchain, identity=toolchain.identity + image.digest),
        linkage=_linkage(cell.target, needs),
        launcher=launcher,
        build_launcher=launcher,
        libraries=libraries,
        image=image.tag,
        image_digest=image.digest,
        online=lambda: images.container_of(session, image, images.build_network(cell, images.engine_of(session))),
    )


def destination_of(target: Target) -> Destination:
    assert target.ssh
    files = {name: str(path) for name in ("identity", "known_hosts", "ssh_config") if (path := getattr(target, name))}
    destination = Destination(address=target.ssh, jump=target.jump, workdir=target.workdir)
    return replace(destination, patience=target.connect_timeout or destination.patience, **files)


def host_of(session: Session, target: Target) -> "SshMachine":
    from xrun.machines.ssh import SshMachine

    destination = destination_of(target)
    connected = session.once(("connected", destination), threading.Event)

    def connect() -> SshMachine:
        try:
            machine = SshMachine(destination, Slots(target.jobs or DEFAULT_SSH_JOBS), session.stop, session.folder)
        except Unavailable as error:
            if connected.is_set() and not isinstance(error, ConnectionLost):
                raise Unavailable(f"lost the connection, and could not connect again: {error}") from None
            raise
        connected.set()
        session.at_close(machine.close)
        machine.remove_leftovers(list(session.folder.glob("remote-*.json")))
        return machine

    return session.once(("host", destination), connect, lambda machine: not machine.lost)


def _ssh(session: Session, cell: Cell, needs: Needs) -> CellSetup:
    target, machine = cell.target, host_of(session, cell.target)
    foreign = find_arch(machine.uname) is not cell.arch
    if machine.system != "Linux":
        raise Unavailable(f"{machine.name} runs {machine.system}, and xrun builds Linux programs")
    if foreign and not target.emulator:
        raise Unavailable(
            f"{machine.name} is {machine.uname}, not {cell.arch.name}. "
            f"To emulate there, give the target `emulator: {qemu_names(cell.arch)[1]}`."
        )
    remote_build, linkage = target.build == "remote", _linkage(target, needs)
    shipped, root = None, Path()
    if needs.packages and (remote_build or linkage == "dynamic"):
        root = debian.unpacked(session, needs.packages, cell.arch.debian)
        shipped = Libraries(machine.work / f"libraries-{root.name[-8:]}-{remote_build:d}", cell.arch)
        place = shipped.root
        session.once((machine, place), lambda: machine.put(place, files_to_ship(root, for_building=remote_build)))
    if remote_build:
        if lacking := set(needs.programs) - find_programs(machine, needs.programs).keys():
            raise Unavailable(f"`build: remote` needs {' and '.join(sorted(lacking))} on {machine.name}")
        toolchain = _toolchain_on(session, machine, cell, cross=foreign, origin="host")
        launcher = _launcher(cell, "", toolchain.runtime, shipped, {})
        return CellSetup(
            backend="ssh",
            builder=machine,
            runner=machine,
            toolchain=toolchain,
            linkage=target.linkage or "dynamic",
            launcher=launcher,
            build_launcher=launcher,
            libraries=shipped,
        )
    here = cell.with_target(ssh=None, emulator=(), backend="local")
    setup = _local(session, here, needs, runs=needs.runs_while_building)
    launcher = _launcher(cell, "", "", None, {})
    if shipped:
        launcher = Launcher(launcher.prefix + shipped.loader(root))
    return replace(setup, backend="ssh", runner=machine, linkage=linkage, launcher=launcher)
