"""The SSH keys of one guest. They are made for it alone, so no other user can log in through its port."""

import struct
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from xrun.machines.base import Content
from xrun.machines.sshconfig import Destination


class GuestKeys:
    def __init__(self, folder: Path) -> None:
        """Write the client's files into `folder`, which only the user may read."""
        self._folder, self._host, self._user = folder, Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
        (folder / "key").write_bytes(self._user.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()))
        (folder / "key").chmod(0o600)
        (folder / "known_hosts").write_bytes(b"guest " + _public_line(self._host))
        # This file takes the place of the user's own, whose proxies and agents must not apply to a guest.
        settings = ("HostKeyAlias guest", "IdentitiesOnly yes", "IdentityAgent none", "KexAlgorithms curve25519-sha256")
        (folder / "ssh_config").write_text("".join(f"{line}\n" for line in ("Host *", *settings)))

    def files_for_guest(self) -> dict[str, Content]:
        # Dropbear's file has the key's type, and then its private and public halves, each string after its length.
        fields = (b"ssh-ed25519", self._host.private_bytes_raw() + self._host.public_key().public_bytes_raw())
        host_key = b"".join(struct.pack(">I", len(field)) + field for field in fields)
        return {"etc/host-key": host_key, "root/.ssh/authorized_keys": _public_line(self._user)}

    def destination(self, port: int, timeout: float) -> Destination:
        return Destination(
            address=f"root@127.0.0.1:{port}",
            identity=str(self._folder / "key"),
            known_hosts=str(self._folder / "known_hosts"),
            ssh_config=str(self._folder / "ssh_config"),
            workdir="/run",
            connect_timeout=timeout,
        )


def _public_line(key: Ed25519PrivateKey) -> bytes:
    return key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n"
