"""`xrun doctor`: what each target lacks, and how to get it. It downloads nothing and builds no image."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from xrun.arch import ARCHS
from xrun.build.probing import probe
from xrun.errors import Exit, Unavailable
from xrun.matrix.cells import Cell, Matrix
from xrun.matrix.load import load_matrix
from xrun.reports.terminal import Terminal
from xrun.session import Session
from xrun.toolchains import debian, host, images
from xrun.toolchains.sites import host_of, setup_for
from xrun.toolchains.tools import Needs, qemu_names

_STYLES = {"ready": "green", "to fetch": "yellow", "lacking": "red"}


def examine(path: Path | None, backend: str) -> int:
    terminal = Terminal()
    if path is None and Path("matrix.yaml").is_file():
        path = Path("matrix.yaml")
    everything = None if path else f"targets: [{', '.join(ARCHS)}]"
    matrix = load_matrix(path or Path(tempfile.gettempdir(), "matrix.yaml"), backend, everything)
    cells = list({cell.target_name: cell for cell in reversed(matrix.cells)}.values())[::-1]
    with Session() as session:
        findings = session.map(lambda cell: _examine_target(session, cell), cells)
        session.check()
        rows = [(cell.target_name, *finding) for cell, finding in zip(cells, findings, strict=True)]
        rows += _examine_tools(matrix)
        terminal.line(f"Cache: {session.cache}")
    width = max(len(name) for name, _, _ in rows)
    for name, state, text in rows:
        terminal.line(f"{name.ljust(width)}  {terminal.paint(state, _STYLES[state])}")
        terminal.prose(text, 4)
    return Exit.ERROR if any(state == "lacking" for _, state, _ in rows) else Exit.OK


def _examine_target(session: Session, cell: Cell) -> tuple[str, str]:
    try:
        if cell.target.ssh:
            host_of(session, cell.target)
        if cell.backend == "docker":
            if pending := _image_to_build(session, cell):
                return "to fetch", pending
        elif cell.target.build != "remote":
            if lacking := _lacking_here(session, cell):
                return _advice(session, cell, lacking)
            cell = cell if cell.target.ssh else cell.with_target(backend="local")
        facts = probe(session, cell, setup_for(session, cell, Needs()))
    except Unavailable as error:
        return "lacking", str(error)
    if facts.error:
        return "lacking", facts.error
    runs = f"{facts.emulator.partition(' (')[0]}, cpu {facts.cpu}" if facts.cpu else facts.emulator or "runs natively"
    return "ready", "; ".join(filter(None, [facts.compiler, runs, facts.host or facts.image, *facts.notes]))


def _image_to_build(session: Session, cell: Cell) -> str:
    engine = images.engine_of(session)
    name = images.base_name(cell, engine)
    if (base := engine.image(name)) is None:
        return f"the first run pulls {name} and builds an image on it. With no registry: xrun images bootstrap"
    if engine.image(images.spec_for(cell, Needs(), name).tag(base)) is None:
        return f"the first run builds an image on {name}, unless that has the tools. To do it now: xrun images build"
    return ""


def _lacking_here(session: Session, cell: Cell) -> dict[str, tuple[str, ...]]:
    """The programs that are neither on PATH nor unpacked, with their packages."""
    wanted, lacking = host.wanted_by(cell.target)[0], {}
    if not host.on_path(session, cell.target):
        lacking[wanted.cc[0]] = wanted.packages
    if cell.emulated and not cell.target.emulator and not host.qemu_on_path(cell.arch):
        lacking[qemu_names(cell.arch)[1]] = host.QEMU_PACKAGES
    return {
        name: of
        for name, of in lacking.items()
        if not of or not debian.is_unpacked(debian.folder_for(session.cache, of))
    }


def _advice(session: Session, cell: Cell, lacking: dict[str, tuple[str, ...]]) -> tuple[str, str]:
    if not all(lacking.values()):
        return "lacking", f"{next(name for name, of in lacking.items() if not of)} was not found"
    said = f"lacks {' and '.join(lacking)}."
    packages = " ".join(package for of in lacking.values() for package in of)
    if cell.backend == "auto":
        try:
            images.engine_of(session)
            return "to fetch", f"{said} A run will use the container engine. To do without it, install: {packages}"
        except Unavailable:
            pass
    if debian.can_unpack():
        return (
            "to fetch",
            f"{said} The first run unpacks that into the cache, without root. Or: sudo apt-get install {packages}",
        )
    return (
        "lacking",
        f"{said} Install that (on Debian and Ubuntu: {packages}), or start Docker and use `--backend docker`.",
    )


def _examine_tools(matrix: Matrix) -> Iterator[tuple[str, str, str]]:
    wanted = {"gdb-multiarch": ("gdb-multiarch", "for backtraces")}
    if any(suite.cmake for suite in matrix.suites.values()) and any(cell.backend != "docker" for cell in matrix.cells):
        wanted |= {"cmake": ("cmake", "for CMake suites"), "ninja": ("ninja-build", "for CMake suites")}
    for name, (package, use) in wanted.items():
        if not shutil.which(name):
            optional = debian.can_unpack() or name == "gdb-multiarch"
            how = "It is unpacked into the cache when it is needed" if debian.can_unpack() else f"Install {package}"
            yield name, "to fetch" if optional else "lacking", f"not on PATH, and is needed {use}. {how}."
