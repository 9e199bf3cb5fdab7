"""Starts the guest of a `vm` target, with disks and keys of its own."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from xrun.machines import archive
from xrun.machines.guest import GuestMachine
from xrun.machines.guestboot import FILES_FOR_REQUESTS, Boot
from xrun.machines.guestkeys import GuestKeys
from xrun.machines.slots import Slots
from xrun.matrix.target_keys import Target
from xrun.platforms.guests import GuestKind
from xrun.session import Session
from xrun.toolchains.guest_images import GuestImage, make_disks
from xrun.toolchains.runtime import glibc_version, is_of_glibc

DEFAULT_CONNECT_TIMEOUT = 20.0


class Guest:
    def __init__(self, session: Session, target: Target, kind: GuestKind, runtime: Mapping[str, Path]) -> None:
        """Boot a guest. `runtime` has the libraries to install, which are those that its programs are linked with."""
        self._timeout = target.connect_timeout or DEFAULT_CONNECT_TIMEOUT
        self.image = GuestImage(session, target, kind)
        # The guest's own programs work with a newer C library than theirs, but not with an older one.
        if "libc.so.6" in runtime and glibc_version(runtime["libc.so.6"]) < self.image.files.glibc:
            runtime = {name: path for name, path in runtime.items() if not is_of_glibc(name)}
        self._libraries = {f"usr/lib/{name}": path for name, path in runtime.items()}
        self._folder = Path(session.local.work, session.unique("guest"))
        self._folder.mkdir(mode=0o700)
        make_disks(self._folder)
        self._keys = GuestKeys(self._folder)
        name, slots = f"the {kind.arch} guest", Slots(target.jobs or 1)
        self.machine = GuestMachine(name, self._boot, self._folder / "inbox", slots, session.stop)
        session.at_close(self.machine.close)

    @property
    def lost(self) -> str:
        return self.machine.lost

    def _boot(self) -> Boot:
        # guest_init.sh waits for this archive.
        with (self._folder / "inbox").open("r+b") as inbox:
            archive.pack({**FILES_FOR_REQUESTS, **self._keys.files_for_guest(), **self._libraries}, inbox)
        return self.image.boot(self._folder, partial(self._keys.destination, timeout=self._timeout))
