"""Lets Debian's packages find their data under /usr/share and /etc, although they are unpacked somewhere else."""

from pathlib import PurePosixPath

from xrun.build.steps import link_own
from xrun.cache import PACKAGE
from xrun.errors import Unavailable, Unbuilt
from xrun.platforms.loader import LIBRARY_FLAGS
from xrun.session import Session, once_per_session
from xrun.toolchains.setup import CellSetup

LIBRARY = "xrun-data.so"
SOURCE = PACKAGE / "toolchains/relocate.c"
FLAGS = (*LIBRARY_FLAGS, "-DONLY_DATA")


@once_per_session
def library_for(session: Session, setup: CellSetup) -> PurePosixPath:
    """Build the library for a target's Python to preload, and return its path on the machine that runs the tests."""
    try:
        return link_own(session, setup, "relocate", SOURCE.read_bytes(), *FLAGS)
    except Unbuilt as failure:
        raise Unavailable(f"the library that lets packages find their data does not build: {failure}") from None
