"""Lets the next run keep the finished steps of a build that was interrupted or killed.

Before the long part of a build starts, a journal is written beside its trace. A build that ends removes both. If they
are still there when the next run begins, that run reads the trace and records the steps in its place.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass

from xrun.build.activity import Activity, TraceReader
from xrun.build.folders import parents_of
from xrun.build.kept import KeptFolder
from xrun.build.tracing import read_trace

TRACE = "trace.log"
_JOURNAL = "journal.json"
_NEWER_LINKS = 'journal=$1; shift; find "$@" -maxdepth 0 -type l -cnewer "$journal" -print0 2>/dev/null; :'


@dataclass(frozen=True)
class Journal:
    began: float
    circumstances: str


def begin(folder: KeptFolder, journal: Journal) -> None:
    folder.machine.put(folder.root, {_JOURNAL: json.dumps(asdict(journal)).encode()})


def finish(folder: KeptFolder) -> TraceReader:
    """Return the trace of the build that has just ended, and remove it and the journal."""
    trace = read_trace(folder.machine, folder.root / TRACE)
    folder.machine.remove(folder.root / _JOURNAL)
    return trace


def interrupted(folder: KeptFolder) -> tuple[Journal, TraceReader] | None:
    """The journal and the trace of a build that did not end. Call `check_links` next, which removes the journal."""
    with suppress(ValueError, TypeError):
        if text := folder.machine.read(folder.root / _JOURNAL):
            return Journal(**json.loads(text)), read_trace(folder.machine, folder.root / TRACE)
    return None


def check_links(folder: KeptFolder, activities: Iterable[Activity]) -> None:
    """Fail the steps that went through a link to a folder, if that link has changed since their build began.

    The time stamps of the files behind the link would not show that, and much time may have passed.
    """
    outside = [(each, {path for path in each.found if not path.startswith(folder.path(""))}) for each in activities]
    parents = sorted({parent for path in set().union(*(paths for _, paths in outside)) for parent in parents_of(path)})
    found = folder.machine.run_in_batches(_NEWER_LINKS, parents, folder.root / _JOURNAL)
    changed = [f"{link}/" for link in found.split("\0") if link]
    for activity, paths in outside if changed else ():
        activity.failed |= any(path.startswith(tuple(changed)) for path in paths)
    folder.machine.remove(folder.root / _JOURNAL)
