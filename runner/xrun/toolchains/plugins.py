"""The headers for writing a plugin for a GCC on this machine."""

import os
import re

from xrun.errors import Unavailable
from xrun.matrix.cells import Cell
from xrun.platforms.arch import host_arch
from xrun.session import Session
from xrun.toolchains.debian import Download
from xrun.toolchains.tools import Toolchain


def header_folders(session: Session, cell: Cell, toolchain: Toolchain) -> list[str]:
    """Find the headers beside the compiler, or else fetch the distribution's."""
    own = toolchain.ask(session.local, "-print-file-name=plugin") + "/include"
    if os.path.isabs(own) and os.path.exists(f"{own}/gcc-plugin.h"):
        return [own]
    if not re.search("Debian|Ubuntu", toolchain.version):
        raise Unavailable(
            f"{toolchain.version} has no headers for plugins. Install them (on Fedora: gcc-plugin-devel)."
        )
    major = toolchain.ask(session.local, "-dumpversion").partition(".")[0]
    suffix = "" if cell.arch is host_arch() else f"-{cell.arch.triplet.replace('_', '-')}"
    packages = (f"gcc-{major}-plugin-dev{suffix}", "libgmp-dev")
    root = Download(packages, release=cell.target.tools_from, alone=True).root(session)
    return [
        str(header.parent) for header in (*root.glob("usr/lib/**/gcc-plugin.h"), *root.glob("usr/include/**/gmp.h"))
    ]
