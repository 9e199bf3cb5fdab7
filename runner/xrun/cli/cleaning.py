"""`xrun clean`: removes what xrun has created, except for anything that a run in progress is using."""

from contextlib import suppress
from pathlib import PurePosixPath

from xrun.backends.base import CLASSES, Cleaning, backend_named
from xrun.cache import is_held, locked, own_entries
from xrun.errors import Exit
from xrun.phrases import plural
from xrun.record import history
from xrun.session import Session


def clean_up(*, everything: bool, only_leftovers: bool) -> int:
    # While this lock is held, no run can start.
    with Session() as session, locked(session.cache / "locks" / "sessions.lock"):
        others = [folder for folder in own_entries(session.cache / "sessions") if folder != session.folder]
        alive = {folder.name for folder in others if is_held(folder / "alive.lock")}
        killed = [folder for folder in others if folder.name not in alive]
        cleaning = Cleaning(alive=alive, killed=killed, caches=not only_leftovers and not alive, everything=everything)
        # The local backend comes last. It removes the session folders, which tell the others what there is to clean.
        for name in reversed(CLASSES):
            backend_named(name).clean(session, cleaning)
        removed = [plural(count, name) for name, count in cleaning.removed.items() if count]
        for name in ("builds", "tools", "apt") if everything else ("builds",):
            if cleaning.caches and (entries := own_entries(session.cache / name)):
                session.local.remove(*map(PurePosixPath, entries))
                with suppress(OSError):
                    (session.cache / name).rmdir()
                removed.append(f"the cache of {'package lists' if name == 'apt' else name}")
        if everything and (count := history.remove_prunable()):
            removed.append(plural(count, "stored run"))
    print(f"Removed {', '.join(removed)}." if removed else "There was nothing to remove.")
    if alive and not only_leftovers:
        print(f"The caches were left alone, since {plural(len(alive), 'run')} may be using them.")
    for problem in cleaning.problems:
        print(f"Not removed: {problem}")
    return Exit.ERROR if cleaning.problems else Exit.OK
