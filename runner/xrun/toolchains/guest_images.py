"""What a target's guest starts from: QEMU's command line, and the saved memory of a guest that has just booted.

Booting takes seconds, and loading the saved memory a fraction of one. It is saved before the guest has any key or has
written to a disk, so every guest starts alike.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from xrun.cache import key
from xrun.errors import Unavailable
from xrun.machines.base import Command, Content
from xrun.machines.guestboot import Boot
from xrun.machines.guestqemu import QemuProcess, QemuRefused
from xrun.machines.sshconfig import Destination
from xrun.matrix.target_keys import Target
from xrun.platforms.arch import ARCHS
from xrun.platforms.guests import GuestKind
from xrun.session import Session
from xrun.toolchains.cpio import write_cpio
from xrun.toolchains.cpu_models import guest_cpu, model_advice, widest_sve
from xrun.toolchains.emulators import system_qemu
from xrun.toolchains.guest_files import guest_files
from xrun.toolchains.host import ssh_program
from xrun.toolchains.tools import first_line
from xrun.toolchains.trees import made_once

DEFAULT_MEMORY = 4 << 30
_DISKS = ("work", "inbox")
_DISK_SIZE = 32 << 30
"""A disk's file is sparse, and takes up only what the guest writes."""
_KERNEL_OPTIONS = (
    "quiet",
    # After a panic, the kernel waits a second for its last output to leave, and reboots. That ends QEMU.
    "panic=1",
    # With random addresses, QEMU would translate the C library again for every program, which doubles its start-up.
    "norandmaps",
    # These save time in the kernel, and change nothing that a program can see.
    "cryptomgr.notests",
    "mitigations=off",
    "init_on_alloc=0",
    "audit=0",
)
_SYSTEM_FILES: dict[str, Content] = {
    "init": Path(__file__).with_name("guest_init.sh").read_bytes(),
    "etc/passwd": b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
    "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
    "etc/hosts": b"127.0.0.1 localhost guest\n::1 localhost\n",
}
_SAVE = b'migrate_set_parameter max-bandwidth 10G\nmigrate "exec:cat >memory"\nquit\n'


def make_disks(folder: Path) -> None:
    for name in _DISKS:
        with (folder / name).open("wb") as disk:
            disk.truncate(_DISK_SIZE)


class GuestImage:
    def __init__(self, session: Session, target: Target, kind: GuestKind) -> None:
        """Fetch what is missing, and boot the guest once if its memory is not in the cache yet."""
        self._session, self._target, self._kind = session, target, kind
        self.files, self._ssh = guest_files(session, kind), ssh_program(session)
        self._qemu, self._env = system_qemu(target, kind).find(session, {})
        self.emulator = first_line(session.local, [self._qemu, "--version"], self._env)
        self._can_resume = tuple(map(int, re.findall(r"\d+", self.emulator)[:2])) >= kind.resumes_since
        files = (Path(self._qemu), self.files.kernel, *self.files.archives)
        stamps = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, files)]
        name = f"guest-memory-{kind.arch}-{key(self._machine_options(), stamps, _SYSTEM_FILES)[:8]}"
        with self._explaining_refusals():
            self._saved = made_once(session, session.cache / "tools" / name, self._boot_and_save)

    @contextmanager
    def _explaining_refusals(self) -> Iterator[None]:
        try:
            yield
        except QemuRefused as error:
            advice = model_advice(self._session.local, [self._qemu], self._env, self._target, str(error))
            raise Unavailable(advice or str(error)) from None

    def boot(self, folder: Path, login: Callable[[int], Destination]) -> Boot:
        """Start a guest whose disks are in `folder`, and log in."""
        with self._explaining_refusals():
            return Boot(self._session.local, partial(self._starting, folder), login, self._session.stop, self._ssh)

    def _starting(self, folder: Path, port: int) -> Command:
        options = ["-initrd", str(self._saved / "initrd")]
        options += ["-incoming", 'exec:cat "$XRUN_GUEST_MEMORY"'] if self._can_resume else []
        command = self._command(folder, f",hostfwd=tcp:127.0.0.1:{port}-:22", options)
        return replace(command, env={**command.env, "XRUN_GUEST_MEMORY": str(self._saved / "memory")})

    def _boot_and_save(self, folder: Path) -> None:
        session = self._session
        folder.mkdir(parents=True)
        with (folder / "initrd").open("wb") as initrd:
            for archive in self.files.archives:
                initrd.write(archive.read_bytes())
            write_cpio(initrd, _SYSTEM_FILES)
        if not self._can_resume:
            return
        make_disks(folder)
        for name in ("monitor.in", "monitor.out"):
            os.mkfifo(folder / name)
        command = self._command(folder, "", ["-initrd", "initrd", "-monitor", "pipe:monitor"])
        with session.listener.task(session.unique(f"{self._kind.arch} guest"), "booting for the first time"):
            qemu = QemuProcess(session.local, command, session.stop)
            try:
                qemu.await_line("xrun-guest-has-booted")
                # Opening it for reading too means that this cannot block.
                with (folder / "monitor.in").open("r+b", buffering=0) as monitor:
                    monitor.write(_SAVE)
                    qemu.end(120)
            finally:
                qemu.end()
        session.check()
        if not (qemu.ending and qemu.ending.ok and (folder / "memory").exists()):
            raise Unavailable(f"QEMU could not save the guest's memory in {folder.parent}: it {qemu.ending}")
        for name in (*_DISKS, "monitor.in", "monitor.out"):
            (folder / name).unlink()

    def _machine_options(self) -> list[str]:
        target, kind, arch = self._target, self._kind, ARCHS[self._kind.arch]
        memory = min(target.guest_memory or DEFAULT_MEMORY, kind.most_memory)
        options = [*kind.board, "-cpu", guest_cpu(arch, target.cpu or arch.cpu)]
        options += ["-smp", str(target.jobs or 1), "-m", f"{memory >> 20}M"]
        options += ["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio"]
        long_vectors = [f"xrun_sve_bytes={bits // 8}"] if (bits := widest_sve(target.cpu or "")) > 512 else []
        options += ["-append", " ".join([f"console={kind.console}", *_KERNEL_OPTIONS, *long_vectors])]
        options += ["-device", f"virtio-net-{kind.bus},netdev=net" + (",romfile=" if kind.bus == "pci" else "")]
        for name in _DISKS:
            options += ["-drive", f"if=none,id={name},file={name},format=raw,cache=unsafe"]
            options += ["-device", f"virtio-blk-{kind.bus},drive={name},serial={name}"]
        return options

    def _command(self, folder: Path, forwarding: str, more: list[str]) -> Command:
        argv = [self._qemu, *self._machine_options(), "-kernel", str(self.files.kernel), *more]
        # With restrict=on, the guest reaches neither this machine nor anything beyond it.
        argv += ["-netdev", f"user,id=net,restrict=on{forwarding}"]
        # An unpacked QEMU does not find its firmware and its modules by itself.
        prefix = Path(self._qemu).parent.parent
        argv += [word for name in ("qemu", "seabios") for word in ("-L", str(prefix / "share" / name))]
        modules = {"QEMU_MODULE_DIR": str(found)} if (found := next(prefix.glob("lib/*/qemu"), None)) else {}
        return Command(argv, PurePosixPath(folder), self._env | modules, slots=0)
