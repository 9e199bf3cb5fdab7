"""The headers for writing a plugin for a GCC on this machine."""

import os
import re

from xrun.errors import Unavailable
from xrun.matrix.cells import Cell
from xrun.platforms.arch import host_arch
from xrun.session import Session
from xrun.toolchains.debian import Download
from xrun.toolchains.tools import Toolchain, first_line

_INCLUDED = ("libgmp-dev", "libmpfr-dev", "libmpc-dev")
"""GCC's own headers include the headers of these."""


def header_folders(session: Session, cell: Cell, toolchain: Toolchain, builder: Toolchain) -> list[str]:
    """Find the headers beside the compiler, or else fetch the distribution's. `builder` will compile the plugin."""
    folders = [toolchain.ask(session.local, "-print-file-name=plugin") + "/include"]
    if not os.path.isabs(folders[0]) or not os.path.exists(f"{folders[0]}/gcc-plugin.h"):
        if not re.search("Debian|Ubuntu", toolchain.version):
            advice = "Install them (on Fedora: gcc-plugin-devel)."
            raise Unavailable(f"{toolchain.version} has no headers for plugins. {advice}")
        major = toolchain.ask(session.local, "-dumpversion").partition(".")[0]
        suffix = "" if cell.arch is host_arch() else f"-{cell.arch.triplet.replace('_', '-')}"
        root = Download((f"gcc-{major}-plugin-dev{suffix}",), release=toolchain.release, alone=True).root(session)
        folders = [str(header.parent) for header in root.glob("usr/lib/**/gcc-plugin.h")]
    if not first_line(session.local, [*builder.cc, "-E", "-include", "mpc.h", "-xc", os.devnull], builder.env):
        root = Download(_INCLUDED, release=toolchain.release, alone=True).root(session)
        folders += [str(header.parent) for name in ("gmp.h", "mpc.h") for header in root.glob(f"usr/include/**/{name}")]
    return folders
