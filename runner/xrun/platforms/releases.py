"""The Debian releases from which a target can take its compilers, its QEMU and its packages."""

import re

RELEASES = {"bookworm": "12", "trixie": "13", "forky": "14", "sid": "unstable"}
"""Each release's name, from the oldest to the newest, and the other way to write it."""

DEFAULT_RELEASE = "bookworm"
"""Where compilers and packages come from on a host that has no Debian packages of its own, and in containers."""
CURRENT_RELEASE = "trixie"
"""Where QEMU comes from by default. QEMU 7.2 gets s390x's `mdebr` wrong, and cannot resume every guest."""
CURRENT_QEMU = 10
"""The major version of the QEMU in that release."""

HOST = "host"
"""Stands for this machine's own tools, whatever distribution they come from."""
ANY_CURRENT = "current"
"""Stands for a QEMU that is at least `CURRENT_QEMU`, wherever it comes from."""


def is_old_qemu(banner: str) -> bool:
    """`banner` is what a QEMU prints for --version."""
    found = re.search(r"version (\d+)\.", banner)
    return not found or int(found[1]) < CURRENT_QEMU


def is_older(release: str | None, other: str) -> bool:
    names = list(RELEASES)
    return release in names[: names.index(other)]
