"""Debian's packages, unpacked into the cache without root."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from xrun.cache import key, write_atomically
from xrun.errors import Unavailable
from xrun.machines.base import Capture, Command, Ending, Machine
from xrun.platforms.arch import host_arch
from xrun.session import Session, once_per_session

SCRIPT = Path(__file__).with_name("unpack.sh")
_KEYRING = "usr/share/keyrings/debian-archive-keyring.gpg"
_MANIFEST = ".manifest.json"


def can_unpack() -> bool:
    return sys.platform == "linux" and all(map(shutil.which, ("apt-get", "dpkg", "dpkg-deb")))


def folder_for(
    cache: Path, packages: tuple[str, ...], arch: str = "host", *, alone: bool = False, release: str | None = None
) -> Path:
    """The cache folder into which these packages are unpacked."""
    packages += ("(alone)",) if alone else ()
    stem = packages[0].partition("=")[0]
    if release:
        # A release's tools hold the path of their own loader, so a cache that has moved must not use them.
        return cache / "tools" / f"{stem}-{release}-{key(sorted(packages), arch, release, cache)[:8]}"
    system = Path("/etc/os-release").read_bytes() if os.path.exists("/etc/os-release") else b""
    # "by priority" keeps apart any cached libraries whose alternatives were not chosen by Debian's priorities, because
    # those may link to another BLAS than Debian would choose.
    name = key(sorted(packages), arch, system, *([] if arch == "host" else ["by priority"]))
    return cache / "tools" / f"{stem}-{name[:8]}"


def is_unpacked(folder: Path) -> bool:
    """Whether the folder is complete, and every file is still as it was unpacked.

    The manifest is written last, so an interrupted unpacking is never mistaken for a finished one.
    """
    try:
        files = json.loads((folder / _MANIFEST).read_bytes())
        return bool(files) and all(_stamp(f"{folder}/{name}") == stamp for name, stamp in files.items())
    except (OSError, ValueError, AttributeError):
        return False


def _stamp(path: str) -> list[int]:
    stat = os.lstat(path)
    return [stat.st_size, 0 if os.path.islink(path) else int(stat.st_mtime)]


@once_per_session
def unpacked(
    session: Session, packages: tuple[str, ...], arch: str = "host", *, alone: bool = False, release: str | None = None
) -> Path:
    """Unpack packages unless they are in the cache already, and return the root of their tree.

    By default they are tools for this host. With a Debian architecture as `arch`, they are libraries for a target.
    With `alone`, the packages that they depend on are left out. Without a `release`, they come from this machine's
    own sources.
    """
    folder = folder_for(session.cache, packages, arch, alone=alone, release=release)
    mode = "alone" if alone else "tools" if arch == "host" else "libraries"
    needs_own_libraries = bool(release) and mode == "tools"

    def fill(partial: Path) -> None:
        what = _described(packages, arch, release)
        helpers = ("patchelf",) if needs_own_libraries else ()
        fetch(session, what, partial, packages + helpers, arch=arch, mode=mode, release=release)
        if needs_own_libraries and (host := host_arch()):
            argv = ["sh", str(SCRIPT.with_name("own_libraries.sh")), str(partial), str(folder), host.multiarch]
            if not (done := session.local.run(Command(argv, slots=0))).ending.ok:
                raise Unavailable(f"cannot make {what} work from the cache: {done.error_summary}")

    return made_once(session, folder, fill)


def made_once(session: Session, folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return a folder of the cache. Unless it is there and intact, `fill` first writes its files to another place."""
    if not is_unpacked(folder):
        with session.locked(folder):
            if not is_unpacked(folder):
                partial = folder.with_name(folder.name + ".partial")
                try:
                    shutil.rmtree(partial, ignore_errors=True)
                    fill(partial)
                    finish(partial, folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    return folder


def fetch(
    session: Session, what: str, into: Path, packages: tuple[str, ...], *, arch: str, mode: str, release: str | None
) -> None:
    """Download packages and unpack them, with one of the modes of unpack.sh. `what` names them in messages."""
    if not can_unpack():
        raise Unavailable(f"{what} can be fetched only on a Debian-family host. Use `--backend docker`.")
    task, stderr = f"fetching {what}", Capture(8192)

    def show(chunk: bytes) -> None:
        if lines := chunk.decode(errors="replace").strip().splitlines():
            words = lines[-1].split()
            is_download = words[0].startswith("Get:") and len(words) > 7
            session.listener.doing(task, f"downloading {words[-5]}" if is_download else lines[-1])

    state = _state_name(arch, release)
    argv = ["sh", str(SCRIPT), mode, arch, str(session.cache / "apt" / state), str(into), *packages]
    env = {"PATH": f"{os.environ.get('PATH', os.defpath)}:{os.path.dirname(sys.executable)}"}
    env |= _source_variables(session, release)
    with session.locked("apt", state):
        session.listener.note(f"Fetching {what} into the cache. This happens once.")
        with session.listener.task(task, "reading package lists"):
            ending = session.local.stream(Command(argv, env=env, timeout=3600, slots=0, inherits=True), show, stderr)
    if not ending.ok:
        raise _cannot_fetch(what, stderr, ending)


@once_per_session
def require_available(
    session: Session, machine: Machine, packages: tuple[str, ...], arch: str = "host", release: str | None = None
) -> None:
    """Raise `Unavailable` unless the machine's package sources have these packages. Only the lists are downloaded."""
    name = _state_name(arch, release)
    state = PurePosixPath(session.cache if machine.is_local else machine.work, "apt", name)
    argv = ["sh", "-c", SCRIPT.read_text(), "sh", "check", arch, str(state), str(machine.work), *packages]
    env = _source_variables(session, release)
    with session.locked("apt", name):
        done = machine.run(Command(argv, env=env, timeout=600, slots=0, inherits=True))
    if not done.ending.ok:
        raise _cannot_fetch(_described(packages, arch, release), done.stderr, done.ending)


def versions_in(machine: Machine, root: PurePosixPath) -> dict[str, str]:
    """The version of each package in an unpacked tree."""
    lines = (machine.read(root / ".versions") or b"").decode().splitlines()
    return {name: version for name, _, version in (line.partition("\t") for line in lines)}


def _state_name(arch: str, release: str | None) -> str:
    """The name of the folder in which apt keeps these package lists."""
    return f"{arch}-{key(arch, release)[:8]}"


def _described(packages: tuple[str, ...], arch: str, release: str | None) -> str:
    return " ".join(packages) + ("" if arch == "host" else f" for {arch}") + (f" from {release}" if release else "")


def _source_variables(session: Session, release: str | None) -> dict[str, str]:
    """The variables that tell unpack.sh where packages come from, and with which keys to check them.

    A host that lacks Debian's keys, as Ubuntu does, gets them from its own sources, which it does have the keys for.
    """
    variables = {"XRUN_RELEASE": release or ""}
    if release and not os.environ.get("XRUN_DEBIAN_KEYRING") and not os.path.exists(f"/{_KEYRING}"):
        variables["XRUN_DEBIAN_KEYRING"] = str(unpacked(session, ("debian-archive-keyring",), alone=True) / _KEYRING)
    return variables


def _cannot_fetch(what: str, stderr: Capture, ending: Ending) -> Unavailable:
    lines = stderr.text.strip().splitlines()
    errors = [line for line in lines if line.startswith(("E:", "W: Failed"))] or lines or [str(ending)]
    # apt goes on to try a name as a pattern, and says so twice more.
    errors = [line for line in errors if "any package by" not in line] or errors
    return Unavailable(f"cannot fetch {what}: {' '.join(errors[-3:])[:600]}")


def _is_listed(path: Path) -> bool:
    """Python checks its own byte code, and may write it again."""
    return path.name != _MANIFEST and path.parent.name != "__pycache__"


def finish(partial: Path, folder: Path) -> None:
    """Give a complete tree its manifest, and move it to its place."""
    paths = [Path(parent, name) for parent, _, names in os.walk(partial) for name in names]
    stamps = {str(path.relative_to(partial)): _stamp(str(path)) for path in paths if _is_listed(path)}
    write_atomically(partial / _MANIFEST, json.dumps(stamps))
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)
