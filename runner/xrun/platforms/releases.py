"""The Debian releases from which a target can take its compilers, its QEMU and its packages."""

RELEASES = {"bookworm": "12", "trixie": "13", "forky": "14", "sid": "unstable"}
"""Each release's name, from the oldest to the newest, and the other way to write it."""

HOST = "host"
"""Stands for this machine's own tools, whatever distribution they come from."""


def is_older(release: str | None, other: str) -> bool:
    names = list(RELEASES)
    return release in names[: names.index(other)]
