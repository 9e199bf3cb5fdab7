"""Keeps a machine's store of builds within its size limit, by removing the folders that were used longest ago."""

import os
import time
from contextlib import suppress
from pathlib import Path, PurePosixPath

from xrun.cache import is_held, is_own_entry, key, locked
from xrun.errors import XrunError
from xrun.machines.base import Machine
from xrun.session import Session, once_per_session

_USAGE = f"usage-{key('usage')[:8]}"
"""The folder in the store that holds a usage file for each build folder.

The file's modification time is the time of the last use, and its text is the size in KiB, if that is known.
"""
_SCRIPT = Path(__file__).with_name("usage.sh").read_text()


@once_per_session
def mark_used(session: Session, machine: Machine, folder: PurePosixPath, *, grown: bool = False) -> None:
    """Record that this run uses `folder`, which lies directly in the machine's store.

    Pass `grown` if the folder's size may have changed, so that it is measured again. Eviction is scheduled for the end
    of the session.
    """
    # A store inside the work folder is removed when the run ends, so it needs no eviction.
    if machine.store.is_relative_to(machine.work):
        return
    note = machine.store / _USAGE / folder.name
    if machine.is_local:
        os.makedirs(note.parent, exist_ok=True)
        with open(note, "w" if grown else "a"):
            os.utime(note)
    else:
        machine.run_script('mkdir -p "${1%/*}" && ' + (': >"$1"' if grown else 'touch "$1"'), note)
    session.once_for(("evict", machine), session.before_close, lambda: _evict(session, machine))


def _evict(session: Session, machine: Machine) -> None:
    """Remove the least recently used folders until the store is within its limit.

    This run is over, so its own builds may be removed too. Folders that another run may be using are kept.
    """
    with suppress(XrunError, OSError):  # the next run tries again
        if sum(size for _, size, _ in _folders(machine)) <= session.cache_limit:
            return
        # While this lock is held, no run can start.
        with locked(session.cache / "locks" / "sessions.lock"):
            oldest_run = _seconds_of_oldest_run(session)
            folders = _folders(machine)
            excess = sum(size for _, size, _ in folders) - session.cache_limit
            for age, size, name in sorted(folders, reverse=True):
                if excess > 0 and age > oldest_run:
                    machine.remove(machine.store / name, machine.store / _USAGE / name)
                    excess -= size


def _seconds_of_oldest_run(session: Session) -> float:
    """How long the oldest other run has been going, plus a margin for coarse clocks, or -1 if there is no other run."""
    others = [folder for folder in session.cache.glob("sessions/*") if folder != session.folder]
    beginnings = [folder / "began" for folder in others if is_held(folder / "alive.lock")]
    return max((time.time() - (path.stat().st_mtime if path.exists() else 0) + 2 for path in beginnings), default=-1)


def _folders(machine: Machine) -> list[tuple[float, int, str]]:
    """List the folders in the store, each as the seconds since its last use, its size in bytes and its name."""
    now, *lines = machine.run_script(_SCRIPT, machine.store, _USAGE).splitlines()
    sizes, times = dict[str, int](), dict[str, int]()
    for line in lines:
        kind, value, name = line.split(" ", 2)
        if value.isdigit() and is_own_entry(name):
            (sizes if kind == "size" else times)[name] = int(value)
    return [(int(now) - times[name], size * 1024, name) for name, size in sizes.items() if name in times]
