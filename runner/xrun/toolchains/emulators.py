"""Finds the QEMU that a target asks for. By default that is a current one, since an old one computes wrong results."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from xrun.errors import Unavailable
from xrun.machines.base import Machine
from xrun.matrix.target_keys import Target
from xrun.phrases import version_of
from xrun.platforms.guests import GuestKind
from xrun.platforms.releases import ANY_CURRENT, CURRENT_RELEASE, HOST, is_old_qemu, is_older
from xrun.session import Session, once_per_session
from xrun.toolchains.debian import Download
from xrun.toolchains.host import with_tools
from xrun.toolchains.tools import find_programs, first_line, qemu_names


@dataclass(frozen=True)
class Qemu:
    """One of QEMU's programs, as a target asks for it."""

    names: tuple[str, ...]
    """What it may be called. The last name is the one in Debian's package."""
    package: str
    wanted: str
    """See `Target.qemu_from`."""

    @property
    def download(self) -> Download:
        release = {HOST: None, ANY_CURRENT: CURRENT_RELEASE}.get(self.wanted, self.wanted)
        is_static = self.package == "qemu-user" and bool(release) and not is_older(release, CURRENT_RELEASE)
        return Download((self.package,), release=release, alone=is_static)

    @property
    def on_path(self) -> list[str]:
        return list(filter(None, map(shutil.which, self.names))) if self.wanted in (HOST, ANY_CURRENT) else []

    def installed(self, session: Session) -> str:
        """The path of one on PATH that is what the target asks for, or ""."""
        fitting = (path for path in self.on_path if self.wanted == HOST or not _is_old(session, session.local, path))
        return next(fitting, "")

    def find(self, session: Session, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """Its path, and `env` extended by what it needs to run."""
        if found := self.installed(session):
            return found, dict(env)
        if self.wanted == ANY_CURRENT and not self.download.root_if_possible(session):
            try:
                path, env = Qemu(self.names, self.package, HOST).find(session, env)
            except Unavailable:
                path = str(self.download.root(session) / "usr/bin" / self.names[-1])
            _note_if_old(session, session.local, path, env)
            return path, dict(env)
        root = self.download.root(session)
        return str(root / "usr/bin" / self.names[-1]), dict(env) if self.download.source else with_tools(env, root)


def user_mode_qemu(target: Target) -> Qemu:
    return Qemu(qemu_names(target.platform.arch), "qemu-user", target.qemu_from)


def system_qemu(target: Target, kind: GuestKind) -> Qemu:
    return Qemu((f"qemu-system-{kind.qemu}",), kind.qemu_package, target.qemu_from)


def qemu_on(session: Session, machine: Machine, target: Target, *, is_like_host: bool) -> str:
    """The QEMU of another machine. If that is old, and the machine has this one's architecture, it is sent another."""
    wanted = user_mode_qemu(target)
    path = next(iter(find_programs(machine, wanted.names).values()), "")
    if wanted.wanted != ANY_CURRENT or not path or not _is_old(session, machine, path):
        return path
    if is_like_host and (root := wanted.download.root_if_possible(session)):
        return _sent(session, machine, root / "usr/bin" / wanted.names[-1])
    _note_if_old(session, machine, path, {})
    return path


@once_per_session
def _sent(session: Session, machine: Machine, program: Path) -> str:
    """It goes to the same path in every run, since a kept build holds that path."""
    machine.put(machine.work, {program.name: program})
    return str(machine.work / program.name)


def banner_of(session: Session, machine: Machine, qemu: tuple[str, ...], env: Mapping[str, str]) -> str:
    return session.once_for((machine, qemu), first_line, machine, [*qemu, "--version"], env)


def _is_old(session: Session, machine: Machine, path: str) -> bool:
    return is_old_qemu(banner_of(session, machine, (path,), {}))


def _note_if_old(session: Session, machine: Machine, path: str, env: Mapping[str, str]) -> None:
    if is_old_qemu(banner := banner_of(session, machine, (path,), env)):
        note = f"No current QEMU could be had. This run uses {version_of(banner)}, which may compute wrong results."
        session.once(session.listener.note, note)
