"""Debian's packages, unpacked into the cache without root."""

import json
import os
import shutil
import sys
from pathlib import Path, PurePosixPath

from xrun.cache import key, write_atomically
from xrun.errors import Unavailable
from xrun.machines.base import Capture, Command, Ending, Machine
from xrun.session import Session, once_per_session

SCRIPT = Path(__file__).with_name("unpack.sh")
_MANIFEST = ".manifest.json"


def can_unpack() -> bool:
    return sys.platform == "linux" and all(map(shutil.which, ("apt-get", "dpkg", "dpkg-deb")))


def folder_for(cache: Path, packages: tuple[str, ...], arch: str = "host", *, alone: bool = False) -> Path:
    """The cache folder into which these packages are unpacked."""
    packages += ("(alone)",) if alone else ()
    release = Path("/etc/os-release").read_bytes() if os.path.exists("/etc/os-release") else b""
    # "by priority" keeps apart any cached libraries whose alternatives were not chosen by Debian's priorities, because
    # those may link to another BLAS than Debian would choose.
    name = key(sorted(packages), arch, release, *([] if arch == "host" else ["by priority"]))
    return cache / "tools" / f"{packages[0].partition('=')[0]}-{name[:8]}"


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
def unpacked(session: Session, packages: tuple[str, ...], arch: str = "host", *, alone: bool = False) -> Path:
    """Unpack packages unless they are in the cache already, and return the root of their tree.

    By default they are tools for this host. With a Debian architecture as `arch`, they are libraries for a target.
    With `alone`, the packages that they depend on are left out.
    """
    folder = folder_for(session.cache, packages, arch, alone=alone)
    mode = "alone" if alone else "tools" if arch == "host" else "libraries"
    if not is_unpacked(folder):
        with session.locked("apt", arch):
            if not is_unpacked(folder):
                _unpack(session, packages, arch, mode, folder)
    return folder


@once_per_session
def require_available(session: Session, machine: Machine, packages: tuple[str, ...], arch: str = "host") -> None:
    """Raise `Unavailable` unless the machine's package sources have these packages. Only the lists are downloaded."""
    state = PurePosixPath(session.cache if machine.is_local else machine.work, "apt", arch)
    argv = ["sh", "-c", SCRIPT.read_text(), "sh", "check", arch, str(state), str(machine.work), *packages]
    with session.locked("apt", arch):
        done = machine.run(Command(argv, timeout=600, slots=0))
    if not done.ending.ok:
        raise _cannot_fetch(" ".join(packages) + ("" if arch == "host" else f" for {arch}"), done.stderr, done.ending)


def _cannot_fetch(what: str, stderr: Capture, ending: Ending) -> Unavailable:
    lines = stderr.text.strip().splitlines()
    errors = [line for line in lines if line.startswith(("E:", "W: Failed"))] or lines or [str(ending)]
    # apt goes on to try a name as a pattern, and says so twice more.
    errors = [line for line in errors if "any package by" not in line] or errors
    return Unavailable(f"cannot fetch {what}: {' '.join(errors[-3:])[:600]}")


def _unpack(session: Session, packages: tuple[str, ...], arch: str, mode: str, folder: Path) -> None:
    what = " ".join(packages) + ("" if arch == "host" else f" for {arch}")
    if not can_unpack():
        raise Unavailable(f"{what} can be fetched only on a Debian-family host. Use `--backend docker`.")
    session.listener.note(f"Fetching {what} into the cache. This happens once.")
    partial = folder.with_name(folder.name + ".partial")
    task, stderr = f"fetching {what}", Capture(8192)

    def show(chunk: bytes) -> None:
        if lines := chunk.decode(errors="replace").strip().splitlines():
            words = lines[-1].split()
            is_download = words[0].startswith("Get:") and len(words) > 7
            session.listener.doing(task, f"downloading {words[-5]}" if is_download else lines[-1])

    argv = ["sh", str(SCRIPT), mode, arch, str(session.cache / "apt" / arch), str(partial), *packages]
    try:
        shutil.rmtree(partial, ignore_errors=True)
        with session.listener.task(task, "reading package lists"):
            env = {"PATH": f"{os.environ.get('PATH', os.defpath)}:{os.path.dirname(sys.executable)}"}
            ending = session.local.stream(Command(argv, env=env, timeout=3600, slots=0), show, stderr)
        if not ending.ok:
            raise _cannot_fetch(what, stderr, ending)
        finish(partial, folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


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
