"""Starts the guest of a `vm` target: puts its files together, and gives QEMU its command line."""

import shutil
from functools import partial
from pathlib import Path

from xrun.arch import ARCHS
from xrun.errors import Unavailable
from xrun.guest_kinds import GuestKind
from xrun.machines.base import Command, Content
from xrun.machines.guest import GuestMachine
from xrun.machines.guestboot import Boot, QemuRefused
from xrun.machines.guestkeys import GuestKeys
from xrun.machines.slots import Slots
from xrun.matrix.model import Target
from xrun.session import Session
from xrun.toolchains import guest_files, host
from xrun.toolchains.cpio import write_cpio
from xrun.toolchains.cpu_models import guest_cpu, model_advice
from xrun.toolchains.tools import first_line

DEFAULT_MEMORY = 4 << 30
DEFAULT_CONNECT_TIMEOUT = 20.0
_DISK_SIZE = 32 << 30
"""A disk's file is sparse, and takes up only what the guest writes."""
_DISKS = ("work", "inbox")
_KERNEL_OPTIONS = (
    "quiet",
    # After a panic, the kernel waits a second for its last output to leave, and reboots. That ends QEMU.
    "panic=1",
    # With random addresses, QEMU would translate the C library again for every program, which doubles its start-up.
    "norandmaps",
    # These save time in the kernel, and change nothing that a program can see.
    *("cryptomgr.notests", "mitigations=off", "init_on_alloc=0", "audit=0"),
)
_SYSTEM_FILES = {
    "etc/passwd": b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
    "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
    "etc/hosts": b"127.0.0.1 localhost guest\n::1 localhost\n",
}


class Guest:
    """A target's guest, which is booted as this is made."""

    def __init__(self, session: Session, target: Target, kind: GuestKind) -> None:
        self._session, self._target, self._kind = session, target, kind
        self._files = guest_files.guest_files(session, kind)
        self._qemu, self._env = host.qemu(session, host.system_qemu(target, kind), {})
        self.emulator = first_line(session.local, [self._qemu, "--version"], self._env)
        self._folder = Path(session.local.work, session.unique("guest"))
        self._folder.mkdir(mode=0o700)
        self._keys = GuestKeys(self._folder)
        self._is_new = True
        self._write_files()
        name, slots = f"the {kind.arch} guest", Slots(target.jobs or 1)
        self.machine = GuestMachine(name, self._boot, self._folder / "inbox", slots, session.stop)
        session.at_close(self.machine.close)

    @property
    def lost(self) -> str:
        return self.machine.lost

    def _write_files(self) -> None:
        own: dict[str, Content] = {"init": Path(guest_files.__file__).with_name("guest_init.sh").read_bytes()}
        with (self._folder / "initrd").open("wb") as initrd:
            for archive in self._files.archives:
                with archive.open("rb") as part:
                    shutil.copyfileobj(part, initrd)
            write_cpio(initrd, own | _SYSTEM_FILES | self._keys.files_for_guest())
        for name in _DISKS:
            with (self._folder / name).open("wb") as disk:
                disk.truncate(_DISK_SIZE)

    def _boot(self) -> Boot:
        session, arch = self._session, ARCHS[self._kind.arch]
        login = partial(self._keys.destination, timeout=self._target.connect_timeout or DEFAULT_CONNECT_TIMEOUT)
        try:
            with session.listener.task(session.unique(f"{arch.name} guest"), "booting"):
                boot = Boot(session.local, self._command, login, session.stop)
        except QemuRefused as error:
            advice = model_advice(session.local, [self._qemu], self._env, self._target)
            raise Unavailable(advice or str(error)) from None
        self._is_new = False
        return boot

    def _command(self, port: int) -> Command:
        target, kind, arch = self._target, self._kind, ARCHS[self._kind.arch]
        memory = min(target.guest_memory or DEFAULT_MEMORY, kind.most_memory)
        kernel_options = [f"console={kind.console}", *_KERNEL_OPTIONS, *(["xrun_format=yes"] if self._is_new else [])]
        no_boot_rom = ",romfile=" if kind.bus == "pci" else ""
        options = {
            "-cpu": guest_cpu(arch, target.cpu or arch.cpu),
            "-smp": str(target.jobs or 1),
            "-m": f"{memory >> 20}M",
            "-display": "none",
            "-serial": "stdio",
            "-kernel": str(self._files.kernel),
            "-initrd": "initrd",
            "-append": " ".join(kernel_options),
            # With restrict=on, the guest reaches neither this machine nor anything beyond it.
            "-netdev": f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22",
        }
        argv = [self._qemu, *kind.board, "-nodefaults", "-no-user-config", "-no-reboot"]
        argv += [word for option in options.items() for word in option]
        argv += ["-device", f"virtio-net-{kind.bus},netdev=net{no_boot_rom}"]
        for name in _DISKS:
            argv += ["-drive", f"if=none,id={name},file={name},format=raw,cache=unsafe"]
            argv += ["-device", f"virtio-blk-{kind.bus},drive={name},serial={name}"]
        # An unpacked QEMU does not find its firmware and its modules by itself.
        prefix = Path(self._qemu).parent.parent
        argv += [word for name in ("qemu", "seabios") for word in ("-L", str(prefix / "share" / name))]
        modules = {"QEMU_MODULE_DIR": str(found)} if (found := next(prefix.glob("lib/*/qemu"), None)) else {}
        return Command(argv, self._session.local.work / self._folder.name, self._env | modules, slots=0)
