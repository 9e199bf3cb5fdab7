"""Small objects that an experiment links into the program."""

from pathlib import PurePosixPath

from xrun.build.steps import Step, building, succeeded
from xrun.explain.inquiry import Inquiry
from xrun.matrix.cells import Cell


def compiled(q: Inquiry, cell: Cell, name: str, text: bytes) -> PurePosixPath:
    site = q.site(cell)
    abi = tuple(flag for flag in cell.target.flags + cell.profile.flags if flag.startswith("-m"))
    with building(q.lab.session, site, (name, abi)) as build:
        source, writes = build.generated(name, ".c", text)
        step = Step((*site.toolchain.cc, *abi, "-O1", "-fPIC", "-fno-builtin", "-w", "-c", source), writes=writes)
        return succeeded(build.make([step])[0]).path
