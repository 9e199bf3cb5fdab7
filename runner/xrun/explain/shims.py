"""Small objects that an experiment links into the program."""

from pathlib import PurePosixPath

from xrun.build.steps import compile_own, succeeded
from xrun.explain.inquiry import Inquiry
from xrun.matrix.cells import Cell


def compiled(q: Inquiry, cell: Cell, name: str, text: bytes) -> PurePosixPath:
    abi = tuple(flag for flag in cell.target.flags + cell.profile.flags if flag.startswith("-m"))
    flags = (*abi, "-O1", "-fPIC", "-fno-builtin", "-w")
    return succeeded(compile_own(q.session, q.setup(cell), name, text, flags)).path
