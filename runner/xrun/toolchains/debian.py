"""The source of tools and libraries: Debian's packages, unpacked into the cache without root."""

import os
import shutil
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from xrun.cache import key
from xrun.errors import Unavailable
from xrun.machines.base import Capture, Command, Ending, Machine
from xrun.platforms.arch import host_arch
from xrun.session import Session
from xrun.toolchains.libraries import UNPACK
from xrun.toolchains.trees import is_unpacked, made_once

_KEYRING = "usr/share/keyrings/debian-archive-keyring.gpg"


def can_unpack() -> bool:
    return sys.platform == "linux" and all(map(shutil.which, ("apt-get", "dpkg", "dpkg-deb")))


@dataclass(frozen=True)
class Download:
    """Packages that are unpacked together, into one tree."""

    packages: tuple[str, ...]
    arch: str = "host"
    """By default they are tools for this host. With one of Debian's architectures, they are libraries for a target."""
    release: str | None = None
    """Without one, they come from this machine's own sources."""
    alone: bool = False
    """Whether the packages that they depend on are left out."""
    title: str = ""
    """What messages call them, if not by their names."""

    def __str__(self) -> str:
        what = (self.title or " ".join(self.packages)) + ("" if self.arch == "host" else f" for {self.arch}")
        return what + (f" from {self.release}" if self.release else "")

    def folder(self, session: Session) -> Path:
        # A release's tools hold the path of their own loader, so a cache that has moved must not use them.
        source = (self.release, session.cache) if self.release else Path("/etc/os-release").read_bytes()
        name = "-".join(filter(None, [self.packages[0].partition("=")[0], self.release]))
        return session.cache / "tools" / f"{name}-{key(sorted(self.packages), self.arch, self.alone, source)[:8]}"

    def is_cached(self, session: Session) -> bool:
        return is_unpacked(self.folder(session))

    def root(self, session: Session) -> Path:
        """Unpack the packages unless they are in the cache already, and return the root of their tree."""
        return session.once_for(self, made_once, session, self.folder(session), partial(self.fetch, session))

    def fetch(self, session: Session, into: Path) -> None:
        if not can_unpack():
            raise Unavailable(f"{self} can be fetched only on a Debian-family host. Use `--backend docker`.")
        mode = "alone" if self.alone else "tools" if self.arch == "host" else "libraries"
        needs_own_libraries = self.release and mode == "tools"
        task, stderr = f"fetching {self}", Capture(8192)

        def show(chunk: bytes) -> None:
            if lines := chunk.decode(errors="replace").strip().splitlines():
                words = lines[-1].split()
                is_download = words[0].startswith("Get:") and len(words) > 7
                session.listener.doing(task, f"downloading {words[-5]}" if is_download else lines[-1])

        argv = ["sh", str(UNPACK), mode, self.arch, str(session.cache / "apt" / self._lists), str(into), *self.packages]
        argv += ["patchelf"] if needs_own_libraries else []
        env = {"PATH": f"{os.environ.get('PATH', os.defpath)}:{os.path.dirname(sys.executable)}"}
        command = Command(argv, env=env | self._variables(session), timeout=3600, slots=0, inherits=True)
        with session.locked("apt", self._lists):
            session.listener.note(f"Fetching {self} into the cache. This happens once.")
            with session.listener.task(task, "reading package lists"):
                ending = session.local.stream(command, show, stderr)
        if not ending.ok:
            raise self._failure(stderr, ending)
        if needs_own_libraries:
            use_own_libraries(session, into, self.folder(session))

    def require(self, session: Session, machine: Machine | None = None) -> None:
        """Raise `Unavailable` unless a machine's sources have the packages. Only the lists are downloaded."""
        machine = machine or session.local
        lists = PurePosixPath(session.cache if machine.is_local else machine.work, "apt", self._lists)
        argv = ["sh", "-c", UNPACK.read_text(), "sh", "check", self.arch, str(lists), str(machine.work), *self.packages]
        command = Command(argv, env=self._variables(session), timeout=600, slots=0, inherits=True)
        with session.locked("apt", self._lists):
            done = session.once_for((self, machine), machine.run, command)
        if not done.ending.ok:
            raise self._failure(done.stderr, done.ending)

    @property
    def _lists(self) -> str:
        """The name of the folder in which apt keeps its package lists."""
        return f"{self.arch}-{key(self.arch, self.release)[:8]}"

    def _variables(self, session: Session) -> dict[str, str]:
        """The variables that tell unpack.sh where packages come from, and with which keys to check them.

        A host that lacks Debian's keys, as Ubuntu does, gets them from its own sources, which it has the keys for.
        """
        variables = {"XRUN_RELEASE": self.release or ""}
        if self.release and not os.environ.get("XRUN_DEBIAN_KEYRING") and not os.path.exists(f"/{_KEYRING}"):
            keys = Download(("debian-archive-keyring",), alone=True).root(session)
            variables["XRUN_DEBIAN_KEYRING"] = str(keys / _KEYRING)
        return variables

    def _failure(self, stderr: Capture, ending: Ending) -> Unavailable:
        lines = stderr.text.strip().splitlines()
        errors = [line for line in lines if line.startswith(("E:", "W: Failed"))] or lines or [str(ending)]
        # apt goes on to try a name as a pattern, and says so twice more.
        errors = [line for line in errors if "any package by" not in line] or errors
        return Unavailable(f"cannot fetch {self}: {' '.join(errors[-3:])[:600]}")


def use_own_libraries(session: Session, tree: Path, final_place: Path) -> None:
    if host := host_arch():
        argv = ["sh", str(UNPACK.with_name("own_libraries.sh")), str(tree), str(final_place), host.multiarch]
        if not (done := session.local.run(Command(argv, slots=0))).ending.ok:
            raise Unavailable(f"cannot make the programs in {final_place} work: {done.error_summary}")
