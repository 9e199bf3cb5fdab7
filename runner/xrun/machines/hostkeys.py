"""Checks a host's key against known_hosts, which is only ever read.

paramiko's own reader fails on `@revoked` and `@cert-authority` lines, and misses wildcards and second keys.
"""

import base64
import hashlib
import hmac
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from xrun.errors import Unavailable
from xrun.globs import matches
from xrun.machines.sshconfig import Hop


@dataclass(frozen=True)
class KnownHost:
    marker: str
    kind: str
    key: str
    file: Path
    line: int

    @property
    def shown(self) -> str:
        return _shown(self.kind, self.key)


def entries(hop: Hop) -> Iterator[KnownHost]:
    for file in hop.known_hosts:
        try:
            lines = file.read_text(errors="replace").splitlines()
        except OSError:
            continue
        for number, line in enumerate(lines, 1):
            words = line.split()
            marker = words.pop(0) if line.lstrip().startswith("@") else ""
            if len(words) >= 3 and not words[0].startswith("#") and _names_host(words[0], hop.key_name.lower()):
                yield KnownHost(marker, words[1], words[2], file, number)


def _names_host(hosts: str, name: str) -> bool:
    if hosts.startswith("|1|"):
        try:
            salt, hashed = map(base64.b64decode, hosts[3:].split("|"))
        except ValueError:
            return False
        return hmac.digest(salt, name.encode(), "sha1") == hashed
    patterns = hosts.lower().split(",")
    return matches(name, patterns) and not matches(name, [each[1:] for each in patterns if each.startswith("!")])


def revoked_message(hop: Hop, key: str, place: str) -> str:
    return f"the host key of {hop} ({key}) is revoked in {place}. The host needs a new key."


def verify(hop: Hop, kind: str, blob: bytes) -> None:
    """Check the host key that paramiko has received.

    `ssh` may not be installed, so an error suggests a line to add to known_hosts rather than a command to run.
    """
    key = base64.b64encode(blob).decode()
    shown, known = _shown(kind, key), list(entries(hop))
    for entry in known:
        if entry.marker == "@revoked" and entry.key == key:
            raise Unavailable(revoked_message(hop, shown, f"{entry.file}:{entry.line}"))
    plain = [entry for entry in known if not entry.marker]
    if not plain:  # like ssh, fall back to a line without a port, which then applies to every port
        plain = [entry for entry in entries(replace(hop, key_name=hop.host)) if not entry.marker and entry.key == key]
    if any(entry.key == key for entry in plain):
        return
    line = f"{hop.key_name} {kind} {key}"
    if plain:
        raise Unavailable(
            f"the host key of {hop} has changed: it is now {shown}, not the one in {plain[0].file}:{plain[0].line}. "
            f"If you know why, replace that line with: {line}"
        )
    if hop.setting("stricthostkeychecking") in ("no", "off", "false", "accept-new"):
        return
    unknown = f"the host key of {hop} ({shown}) is unknown"
    if any(entry.marker == "@cert-authority" for entry in known):
        unknown += ", and host certificates are checked only through OpenSSH's `ssh`"
    place = next((str(file) for file in hop.known_hosts if str(file) not in (os.devnull, ".")), "")
    raise Unavailable(
        f"{unknown}.{hop.beyond_paramiko} Check the fingerprint, and add this line to "
        f"{place or 'a file that the target names as `known_hosts`'}: {line}"
    )


def _shown(kind: str, key: str) -> str:
    """A key's kind and fingerprint, as ssh shows them."""
    with suppress(ValueError):
        return f"{kind} SHA256:{base64.b64encode(hashlib.sha256(base64.b64decode(key)).digest()).decode().rstrip('=')}"
    return kind
