"""The ssh backend: runs on another computer, and builds either here or there."""

import threading
from dataclasses import replace
from typing import TYPE_CHECKING

from xrun.backends.base import Backend, Cleaning
from xrun.backends.local import Local, missing_libraries
from xrun.backends.remote import built_here, send_packages
from xrun.errors import ConnectionLost, Unavailable
from xrun.machines.base import Machine
from xrun.machines.slots import Slots
from xrun.machines.sshconfig import Destination
from xrun.matrix.cells import Cell
from xrun.matrix.target_keys import Target
from xrun.platforms.arch import find_arch
from xrun.session import Session
from xrun.toolchains.borrowing import download_for
from xrun.toolchains.host import ssh_program
from xrun.toolchains.packaged import missing_files
from xrun.toolchains.setup import CellSetup, setup_on
from xrun.toolchains.tools import Needs, find_programs, qemu_names

if TYPE_CHECKING:
    from xrun.machines.ssh import SshMachine

DEFAULT_JOBS = 4


class Ssh(Backend):
    reconnects = True

    def set_up(self, session: Session, cell: Cell, needs: Needs) -> CellSetup:
        target, machine = cell.target, _host_of(session, cell.target)
        if machine.system != cell.platform.system.name:
            raise Unavailable(
                f"{machine.name} runs {machine.system}, and xrun builds {cell.platform.system.name} programs"
            )
        if find_arch(machine.uname) is not cell.arch and not target.emulator:
            raise Unavailable(
                f"{machine.name} is {machine.uname}, not {cell.arch.name}. "
                f"To emulate there, give the target `emulator: {qemu_names(cell.arch)[1]}`."
            )
        sent = send_packages(session, cell, needs, machine, has_runtime=False)
        if target.build == "remote":
            _require_programs(machine, needs)
            setup = setup_on(session, machine, cell, find_arch(machine.uname), "host", sent.libraries, cell.cpu)
        else:
            setup = built_here(session, cell, self.to_local(cell), needs, machine, sent)
        return replace(setup, host=machine.name)

    def to_local(self, cell: Cell) -> Cell:
        """The same cell on the local backend. Its `emulator` is dropped too, because that is a command on the host."""
        expect = cell.target.expect.model_copy(update={"page_size": None})
        return cell.with_target(backend="local", ssh=None, build=None, emulated=None, emulator=(), expect=expect)

    def check(self, session: Session, cell: Cell, needs: Needs) -> str:
        machine = _host_of(session, cell.target)
        if cell.target.build != "remote":
            return Local().check(session, cell, needs, runner=machine)
        _require_programs(machine, needs)
        if libraries := missing_libraries(session, cell, needs):
            download_for(session, cell, needs).require(session)
        libraries += tuple(each.package for each in missing_files(session, needs.files, cell, machine, machine))
        return f"the first run fetches {' and '.join(libraries)} for {cell.arch.name}" if libraries else ""

    def clean(self, session: Session, cleaning: Cleaning) -> None:
        """Remove the folders that killed runs left on hosts. A run keeps a note of each one in its session folder."""
        for note in [note for folder in cleaning.killed for note in folder.glob("remote-*.json")]:
            from xrun.machines.ssh import SshMachine, read_note

            if (found := read_note(note)) is None:
                note.unlink(missing_ok=True)
                continue
            try:
                machine = SshMachine(found[0], Slots(1), session.stop, session.folder, ssh_program(session))
                session.at_close(machine.close)
                cleaning.removed["remote folder"] += machine.remove_leftovers([note])
            except Unavailable as error:
                advice = "If that host is gone for good, --all forgets it."
                if cleaning.everything:
                    advice = "xrun will not try again."
                    note.unlink(missing_ok=True)
                cleaning.problems.append(f"{found[1]} on {found[0].address}: {error}\n  {advice}")


def _require_programs(machine: Machine, needs: Needs) -> None:
    if missing := set(needs.programs) - find_programs(machine, needs.programs).keys():
        raise Unavailable(f"`build: remote` needs {' and '.join(sorted(missing))} on {machine.name}")


def _host_of(session: Session, target: Target) -> "SshMachine":
    """Connect to a target's host. Targets on the same host share one connection."""
    assert target.ssh
    files = {name: str(path) for name in ("identity", "known_hosts", "ssh_config") if (path := getattr(target, name))}
    destination = Destination(address=target.ssh, jump=target.jump, workdir=target.workdir)
    destination = replace(destination, connect_timeout=target.connect_timeout or destination.connect_timeout, **files)
    return session.once_for(destination, _connect, session, destination, target.jobs or DEFAULT_JOBS)


def _connect(session: Session, destination: Destination, jobs: int) -> "SshMachine":
    from xrun.machines.ssh import SshMachine

    was_connected = session.once_for(("was connected", destination), threading.Event)
    try:
        machine = SshMachine(destination, Slots(jobs), session.stop, session.folder, ssh_program(session))
    except Unavailable as error:
        if was_connected.is_set() and not isinstance(error, ConnectionLost):
            raise Unavailable(f"lost the connection, and could not connect again: {error}") from None
        raise
    was_connected.set()
    session.at_close(machine.close)
    machine.remove_leftovers(list(session.folder.glob("remote-*.json")))
    return machine
