"""Checks a host's key against known_hosts, which is only ever read.

paramiko's own reader fails on `@revoked` and `@cert-authority` lines, and misses wildcards and second keys.
"""

import base64
import hashlib
import hmac
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from xrun.errors import Unavailable
from xrun.globs import matches
from xrun.machines.sshconfig import Hop


@dataclass(frozen=True)
class Entry:
    marker: str
    kind: str
    key: str
    file: Path
    line: int


def entries(hop: Hop) -> Iterator[Entry]:
    for file in hop.known_hosts:
        try:
            lines = file.read_text(errors="replace").splitlines()
        except OSError:
            continue
        for number, line in enumerate(lines, 1):
            words = line.split()
            marker = words.pop(0) if line.lstrip().startswith("@") else ""
            if len(words) >= 3 and not words[0].startswith("#") and _names_host(words[0], hop.key_name.lower()):
                yield Entry(marker, words[1], words[2], file, number)


def _names_host(hosts: str, name: str) -> bool:
    if hosts.startswith("|1|"):
        try:
            salt, hashed = map(base64.b64decode, hosts[3:].split("|"))
        except ValueError:
            return False
        return hmac.digest(salt, name.encode(), "sha1") == hashed
    patterns = hosts.lower().split(",")
    return matches(name, patterns) and not matches(name, [each[1:] for each in patterns if each.startswith("!")])


def verify(hop: Hop, kind: str, blob: bytes) -> None:
    key = base64.b64encode(blob).decode()
    shown = f"{kind} SHA256:{base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip('=')}"
    known = list(entries(hop))
    accept = shlex.join([*hop.login, "true"])
    for entry in known:
        if entry.marker == "@revoked" and entry.key == key:
            raise Unavailable(
                f"the host key of {hop} ({shown}) is revoked in {entry.file}:{entry.line}. "
                f"Give the host a new key (ssh-keygen -A there), and then accept it with: {accept}"
            )
    plain = [entry for entry in known if not entry.marker]
    if any(entry.key == key for entry in plain):
        return
    if plain:
        forget = shlex.join(["ssh-keygen", "-R", hop.key_name, "-f", str(plain[0].file)])
        raise Unavailable(
            f"the host key of {hop} has changed: it is now {shown}, not the one in {plain[0].file}:{plain[0].line}. "
            f"If you know why, mend it with: {forget} && {accept}"
        )
    if any(entry.marker == "@cert-authority" for entry in known):
        scan = shlex.join(["ssh-keyscan", "-p", str(hop.port), hop.host])
        raise Unavailable(
            f"the host key of {hop} ({shown}) is unknown, and xrun does not check host certificates. "
            f"Check the fingerprint, and list the key itself with: {scan} >> {shlex.quote(str(hop.known_hosts[0]))}"
        )
    raise Unavailable(
        f"the host key of {hop} ({shown}) is unknown. Check the fingerprint, and accept it with: {accept}"
    )
