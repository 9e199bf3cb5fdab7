"""Runs a build that cannot be updated in part, such as that of a wheel, under the rule in `freshness`."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from posixpath import normpath

from xrun.build.eviction import mark_used
from xrun.build.incremental import Traced
from xrun.build.journal import TRACE
from xrun.build.kept import KeptFolder
from xrun.build.tracing import circumstances, read_trace, tracer_on

_STEP = "build"


def run_as_one_step(
    folder: KeptFolder, build: Callable[[Traced], None], env: Mapping[str, str], *, only_if_read: re.Pattern[str]
) -> None:
    """Leave the folder as it is if nothing has changed that the build looked at, and otherwise build from scratch.

    The content of a path that `only_if_read` matches counts only if the build opened it.
    """
    session, machine, record = folder.session, folder.machine, folder.record
    now, tracer = circumstances(session, machine, env), tracer_on(session, machine) if session.cache_limit else None
    # A file that comes or goes can change what any wildcard matches.
    if tracer and _STEP in record.entries and folder.files.keys() == record.copies.keys():
        renewed = folder.restore()
        if _STEP in record.entries and not record.outdated([now]):
            if renewed:
                record.save()
            return
    folder.clear()
    folder.restore()
    mark_used(session, machine, folder.root, grown=True)
    began = record.survey.now()
    build(partial(tracer.around, log=folder.root / TRACE) if tracer else list)
    if tracer:
        activity = read_trace(machine, folder.root / TRACE).whole(str(folder.root / "source"))
        activity.failed |= not activity.found  # the trace was lost
        activity.written |= folder.paths(folder.strays())
        activity.found = {path for path in activity.found if path in activity.read or not only_if_read.search(path)}
        record.note({_STEP: activity}, now, began)
        step, inside = record.entries[_STEP], folder.path("")
        # What the build found of its own files only says how far it had got. Its sources are checked above.
        step.saw = [fact for fact in step.saw if not fact[0].startswith(inside) or _is_a_copy(folder, fact[0])]
        record.save()


def _is_a_copy(folder: KeptFolder, path: str) -> bool:
    return normpath(path).removeprefix(folder.path("")) in folder.files
