"""`xrun clean`: removes xrun's own things, and never those of a run that is still going."""

import shutil
from pathlib import Path, PurePosixPath

from xrun.cache import is_held, locked, owner_id
from xrun.errors import Exit, Unavailable
from xrun.machines.engine import Engine
from xrun.machines.slots import Slots
from xrun.record import history
from xrun.reports.wording import plural
from xrun.session import Session


def clean_up(*, everything: bool, only_leftovers: bool) -> int:
    problems: list[str] = []
    # While this lock is held, no run can start.
    with Session() as session, locked(session.cache / "locks" / "sessions.lock"):
        others = [folder for folder in (session.cache / "sessions").iterdir() if folder != session.folder]
        alive = {folder.name for folder in others if is_held(folder / "alive.lock")}
        removed = {"remote folder": 0, "folder of a killed run": 0}
        for folder in (folder for folder in others if folder.name not in alive):
            removed["remote folder"] += _remove_remote(session, folder, problems, forget=everything)
            session.local.remove(PurePosixPath(folder / "work"))
            if not any(folder.glob("remote-*.json")):
                shutil.rmtree(folder, ignore_errors=True)
                removed["folder of a killed run"] += 1
        caches = not only_leftovers and not alive
        removed |= _clean_engine(session, alive, problems, volumes=caches, images=caches and everything)
        for name in ("builds", *(("tools", "apt") if everything else ())) if caches else ():
            removed[f"cache of {'package lists' if name == 'apt' else name}"] = int((session.cache / name).is_dir())
            session.local.remove(PurePosixPath(session.cache / name))
        if everything:
            removed["stored run"] = history.remove_prunable()
    said = [
        f"the {name}"
        if name.startswith("cache")
        else plural(count, name).replace("folder of a killed runs", "folders of killed runs")
        for name, count in removed.items()
        if count
    ]
    print(f"Removed {', '.join(said)}." if said else "There was nothing to remove.")
    if alive and not only_leftovers:
        print(f"The caches were left alone, since {plural(len(alive), 'run')} may be using them.")
    for problem in problems:
        print(f"Not removed: {problem}")
    return Exit.ERROR if problems else Exit.OK


def _remove_remote(session: Session, folder: Path, problems: list[str], *, forget: bool) -> int:
    removed = 0
    for note in folder.glob("remote-*.json"):
        from xrun.machines.ssh import SshMachine, read_note

        if (found := read_note(note)) is None:
            note.unlink(missing_ok=True)
            continue
        try:
            machine = SshMachine(found[0], Slots(1), session.stop, session.folder)
            session.at_close(machine.close)
            removed += machine.remove_leftovers([note])
        except Unavailable as error:
            then = "xrun will not try again." if forget else "If that host is gone for good, --all forgets it."
            problems.append(f"{found[1]} on {found[0].address}: {error}\n  {then}")
            if forget:
                note.unlink(missing_ok=True)
    return removed


def _clean_engine(
    session: Session, alive: set[str], problems: list[str], *, volumes: bool, images: bool
) -> dict[str, int]:
    try:
        engine = Engine(session.stop)
    except Unavailable:
        return {}
    removed, owner = {"container": 0, "volume": 0, "image": 0}, owner_id(session.cache)
    try:
        for container, run in engine.containers(owner).items():
            removed["container"] += run not in alive and engine.remove_container(container)
        removed["volume"] = engine.remove_volumes(owner) if volumes else 0
        for image in sorted(engine.images(), key=lambda image: "xrun-base:" in image.tag) if images else ():
            engine.remove_image(image.tag)
            removed["image"] += 1
    except Unavailable as error:
        problems.append(str(error))
    return removed
