"""The Debian releases from which a target can take its compilers, its QEMU and its packages."""

RELEASES = {"bookworm": "12", "trixie": "13", "forky": "14", "sid": "unstable"}
"""Each release's name, and the other way to write it."""

HOST = "host"
"""Stands for this machine's own tools, whatever distribution they come from."""
