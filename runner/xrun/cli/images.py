"""`xrun images`: build, list and print the container images."""

from pathlib import Path

from xrun.backends import images
from xrun.backends.base import as_needed
from xrun.errors import Mistake, Unavailable
from xrun.jobs.selection import Selection
from xrun.matrix.cells import Cell
from xrun.platforms.releases import DEFAULT_RELEASE, RELEASES
from xrun.reports.progress import progress
from xrun.reports.terminal import Terminal
from xrun.session import Session
from xrun.suites.kinds import load_matrix, plan_class
from xrun.toolchains.tools import Needs


def _wanted(session: Session, path: Path, targets: tuple[str, ...]) -> list[tuple[Cell, Needs]]:
    """A cell for each combination of a target and what a suite needs on it. Each of them calls for an image."""
    matrix = load_matrix(path, "docker")
    wanted: dict[tuple[str, Needs], Cell] = {}
    for name, cells in Selection(targets=targets).cells_by_suite(matrix).items():
        plan = plan_class(matrix.suites[name]).load(session, name, matrix.suites[name], matrix.path.parent, 0)
        wanted |= {(cell.target_name, plan.needs(cell)): cell for cell in cells if images.runs_in_container(cell)}
    if not wanted:
        raise Mistake(f"no target of {path} can run in a container")
    return [(as_needed(session, cell, needs), needs) for (_, needs), cell in wanted.items()]


def build(path: Path, targets: tuple[str, ...]) -> None:
    with progress() as listener, Session(listener=listener) as session:
        built = {
            (cell.target_name, images.image_for(session, cell, needs).tag): None
            for cell, needs in _wanted(session, path, targets)
        }
    Terminal().table([["target", "image"], *map(list, built)])


def print_dockerfiles(path: Path, targets: tuple[str, ...]) -> None:
    users: dict[str, dict[str, None]] = {}
    with Session() as session:
        try:
            engine = images.engine_of(session)
        except Unavailable:
            engine = None
        for cell, needs in _wanted(session, path, targets):
            dockerfile = images.spec_for(cell, needs, images.base_name(cell, engine), engine).dockerfile()
            users.setdefault(dockerfile, {})[cell.target_name] = None
    print("\n".join(f"# For {', '.join(names)}\n{text}" for text, names in users.items()), end="")


def print_images() -> None:
    with Session() as session:
        found = images.engine_of(session).images()
    if not found:
        print("xrun has no images on this engine. `xrun images build` makes those of a matrix.")
        return
    rows = [
        [each.tag, each.digest.removeprefix("sha256:")[:12], f"{each.size / 1e6:,.0f} MB", each.purpose]
        for each in found
    ]
    Terminal().table([["image", "digest", "size", "contents"], *sorted(rows)])


def make_base(release: str, mirror: str | None) -> None:
    with progress() as listener, Session(listener=listener) as session:
        tag = images.bootstrap(session, release, mirror)
    key = f"release: {release}" if release in RELEASES else f"image: {tag}"
    advice = "It is now the default base." if release == DEFAULT_RELEASE else f"Use it with `{key}`."
    print(f"Made {tag}. {advice}")
