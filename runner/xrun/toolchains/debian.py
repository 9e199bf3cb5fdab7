"""The source of tools and libraries: Debian's packages, unpacked into the cache without root."""

import os
import re
import shutil
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from xrun.cache import key, write_atomically
from xrun.errors import Unavailable
from xrun.globs import matches
from xrun.machines.base import Capture, Command, Ending, Machine
from xrun.platforms.arch import host_arch
from xrun.platforms.releases import DEFAULT_RELEASE
from xrun.session import Session, once_per_session
from xrun.toolchains.libraries import UNPACK
from xrun.toolchains.trees import is_unpacked, made_once, use_own_libraries

_SECONDS_BETWEEN_TRIES = 86400


class NotOffered(Unavailable):
    """The source answers, and does not have the packages."""


def can_unpack() -> bool:
    return sys.platform == "linux" and host_arch() is not None


def has_own_sources() -> bool:
    """Whether this is a host of the Debian family. Others may have apt too, but no packages for it."""
    return os.path.exists("/etc/debian_version") and all(map(shutil.which, ("apt-get", "dpkg", "dpkg-deb")))


@dataclass(frozen=True)
class Download:
    """Packages that are unpacked together, into one tree."""

    packages: tuple[str, ...]
    arch: str = "host"
    """By default they are tools for this host. With one of Debian's architectures, they are libraries for a target."""
    release: str | None = None
    """Without one, they come from this machine's own sources, if it has any."""
    alone: bool = False
    """Whether the packages that they depend on are left out."""
    programs: tuple[str, ...] = ("*",)
    """Globs for the programs to keep. The others come from what they depend on, and a build must not find them."""
    title: str = ""
    """What messages call them, if not by their names."""
    is_list_of_files: bool = False
    """Whether to fetch no package, but the list of the files that a build may look for in all of them."""

    @property
    def source(self) -> str | None:
        """The release that they come from, or None for this machine's own sources."""
        return self.release or (None if has_own_sources() else DEFAULT_RELEASE)

    def __str__(self) -> str:
        what = (self.title or " ".join(self.packages)) + ("" if self.arch == "host" else f" for {self.arch}")
        return what + (f" from {self.source}" if self.source else "")

    def folder(self, session: Session) -> Path:
        # A release's tools hold the path of their own loader, so a cache that has moved must not use them.
        source = (self.source, session.cache) if self.source else Path("/etc/os-release").read_bytes()
        name = "-".join(filter(None, [self.packages[0].partition("=")[0], self.source]))
        digest = key(sorted(self.packages), self.arch, self.alone, self.programs, source)
        return session.cache / "tools" / f"{name}-{digest[:8]}"

    def is_cached(self, session: Session) -> bool:
        return is_unpacked(self.folder(session))

    def root(self, session: Session) -> Path:
        """Unpack the packages unless they are in the cache already, and return the root of their tree."""
        return session.once_for(self, made_once, session, self.folder(session), partial(self.fetch, session))

    def root_if_possible(self, session: Session) -> Path | None:
        """For packages that a run can do without.

        After a failure this does not try again for a day, which saves an offline machine from waiting in every run.
        """
        failed = session.cache / "tools" / f"not-fetched-{key(self, os.environ.get('XRUN_DEBIAN_MIRROR'))[:8]}"
        has_just_failed = failed.exists() and time.time() - failed.stat().st_mtime < _SECONDS_BETWEEN_TRIES
        try:
            return None if has_just_failed and not self.is_cached(session) else self.root(session)
        except Unavailable as error:
            write_atomically(failed, str(error))
            return None

    def fetch(self, session: Session, into: Path) -> None:
        mode = "alone" if self.alone else "tools" if self.arch == "host" else "libraries"
        mode = "contents" if self.is_list_of_files else mode
        needs_own_libraries = self.source and mode == "tools"
        task, stderr = f"fetching {self}", Capture(8192)

        def show(chunk: bytes) -> None:
            if lines := chunk.decode(errors="replace").strip().splitlines():
                words = lines[-1].split()
                is_download = words[0].startswith("Get:") and len(words) > 7
                session.listener.doing(task, f"downloading {words[-5]}" if is_download else lines[-1])

        argv = ["sh", str(UNPACK), mode, self.arch, str(session.cache / "apt" / self._lists), str(into), *self.packages]
        argv += ["patchelf"] if needs_own_libraries else []
        command = Command(argv, env=self._variables(session), timeout=3600, slots=0, inherits=True)
        with session.locked("apt", self._lists):
            session.listener.note(f"Fetching {self} into the cache. This happens once.")
            with session.listener.task(task, "reading package lists"):
                ending = session.local.stream(command, show, stderr)
        if not ending.ok:
            raise self._failure(stderr, ending)
        if needs_own_libraries:
            use_own_libraries(session, into, self.folder(session))
        for program in list(into.glob("usr/bin/*")):
            if not matches(program.name, self.programs):
                program.unlink()

    def require(self, session: Session, machine: Machine | None = None) -> dict[str, str]:
        """Raise `Unavailable` unless a machine's sources have the packages. Only the lists are downloaded.

        Returns the upstream version of each package that they would bring.
        """
        machine = machine or session.local
        lists = PurePosixPath(session.cache if machine.is_local else machine.work, "apt", self._lists)
        argv = ["sh", "-c", UNPACK.read_text(), "sh", "check", self.arch, str(lists), str(machine.work), *self.packages]
        env = self._variables(session) if machine.is_local else {}
        command = Command(argv, env=env, timeout=600, slots=0, inherits=True)
        with session.locked("apt", self._lists):
            done = session.once_for((self, machine), machine.run, command)
        if not done.ending.ok:
            raise self._failure(done.stderr, done.ending)
        return dict(re.findall(r"(?m)^Inst (\S+) \((?:\d+:)?(\d+(?:\.\d+)*)", done.stdout.text))

    @property
    def _lists(self) -> str:
        """The name of the folder in which apt keeps its package lists."""
        return f"{'contents' if self.is_list_of_files else self.arch}-{key(self.arch, self.source)[:8]}"

    def _variables(self, session: Session) -> dict[str, str]:
        """The variables that tell unpack.sh where packages come from, with which apt, and with which keys."""
        from xrun.toolchains.own_apt import keyring, variables_for_apt  # a run that fetches nothing need not load it

        if not can_unpack() or not (arch := host_arch()):
            raise Unavailable(f"xrun can fetch {self} only on Linux. Use `--backend docker`.")
        env = {"PATH": os.environ.get("PATH", os.defpath), "XRUN_RELEASE": self.source or ""}
        env |= {"XRUN_DEBIAN_KEYRING": str(keyring())} | ({} if has_own_sources() else variables_for_apt(session, arch))
        return env | {"PATH": f"{env['PATH']}:{os.path.dirname(sys.executable)}"}

    def _failure(self, stderr: Capture, ending: Ending) -> Unavailable:
        lines = stderr.text.strip().splitlines()
        errors = [line for line in lines if line.startswith(("E:", "W: Failed"))] or lines or [str(ending)]
        # apt goes on to try a name as a pattern, and says so twice more.
        errors = [line for line in errors if "any package by" not in line] or errors
        # Among a machine's own sources, it is common for one to be broken.
        has_lists = not self.source or not re.search("Failed to fetch|not signed|Release file", stderr.text)
        is_absent = has_lists and re.search(
            "Unable to locate|no installation candidate|Version .* not found", stderr.text
        )
        return (NotOffered if is_absent else Unavailable)(f"cannot fetch {self}: {' '.join(errors[-3:])[:600]}")


@once_per_session
def first_source(session: Session, packages: tuple[str, ...], releases: tuple[str | None, ...]) -> str | None:
    """The first of these sources that has the packages. The answer is kept, so that a later run needs no network."""
    downloads = [Download(packages, release=release) for release in releases]
    kept = session.cache / "tools" / f"source-{key([each.folder(session) for each in downloads])[:8]}"
    if kept.exists():
        return kept.read_text() or None
    for each in downloads:
        with suppress(NotOffered):
            each.require(session)
            write_atomically(kept, each.source or "")
            return each.source
    raise NotOffered(f"cannot fetch {' '.join(packages)}: no release of Debian has that")
