"""Gets apt itself from Debian's archive, for a host that has none.

The packages are a fixed list from a stable release, so nothing needs resolving here. Each is checked against the
package index, that against the release file, and that against Debian's keys.
"""

import hashlib
import io
import lzma
import os
import re
import ssl
from functools import partial
from http.client import HTTPException
from pathlib import Path
from urllib.request import getproxies, urlopen

from xrun.cache import key
from xrun.errors import Unavailable
from xrun.platforms.arch import Arch
from xrun.platforms.releases import CURRENT_RELEASE
from xrun.session import Session, once_per_session
from xrun.toolchains.trees import made_once, use_own_libraries

_PACKAGES = (
    *("apt", "libapt-pkg7.0", "libseccomp2", "libssl3t64", "libsystemd0", "libcap2", "libudev1", "libxxhash0"),
    *("dpkg", "libmd0", "libselinux1", "libpcre2-8-0", "tar", "libacl1"),
    *("gpgv", "libgcrypt20", "libgpg-error0", "patchelf"),
    *("libc6", "libgcc-s1", "libstdc++6", "libbz2-1.0", "liblz4-1", "liblzma5", "libzstd1", "zlib1g"),
)
_SETTINGS = {
    "Dir::Etc": "etc/apt",
    "Dir::Bin::Methods": "usr/lib/apt/methods",
    "Dir::Bin::dpkg": "usr/bin/dpkg",
    "APT::Key::GPGVCommand": "usr/bin/gpgv",
    **{f"Dir::dpkg::{name}": f"usr/share/dpkg/{name}" for name in ("cputable", "tupletable")},
}
"""The files that apt would look for under /, by the setting that names each."""
_LARGEST_RELEASE_FILE = 10 << 20


def keyring() -> Path:
    """xrun comes with the archive keys of Debian 12 and 13, from https://ftp-master.debian.org/keys.html."""
    return Path(os.environ.get("XRUN_DEBIAN_KEYRING") or Path(__file__).with_name("debian-keys.gpg")).absolute()


@once_per_session
def variables_for_apt(session: Session, arch: Arch) -> dict[str, str]:
    """Unpack apt unless it is in the cache, and return the variables with which unpack.sh uses it."""
    root = session.cache / "tools" / f"apt-{key(_PACKAGES, _SETTINGS, arch.name, session.cache)[:8]}"
    made_once(session, root, partial(_unpack, session, arch, root))
    env = {"PATH": f"{root}/usr/bin:{os.environ.get('PATH', os.defpath)}", "APT_CONFIG": str(root / "apt.conf")}
    # apt reads only the lower-case names, and would look for certificates where Debian has them.
    env |= {f"{scheme}_proxy": address for scheme, address in getproxies().items()}
    paths = ssl.get_default_verify_paths()
    return env | {"SSL_CERT_FILE": paths.cafile or "", "SSL_CERT_DIR": paths.capath or ""}


def _unpack(session: Session, arch: Arch, final_place: Path, tree: Path) -> None:
    from debian.deb822 import Packages, Release
    from debian.debfile import DebFile

    session.listener.note("Fetching apt into the cache, since this machine has none. This happens once.")
    with session.listener.task("fetching apt", "reading package lists"):
        folder, name = f"dists/{CURRENT_RELEASE}", f"main/binary-{arch.debian}/Packages.xz"
        release = Release(_signed(session, f"{folder}/InRelease"))
        listed = next((each for each in release.get("SHA256", ()) if each["name"] == name), None)
        if release.get("Codename") != CURRENT_RELEASE or not listed:
            raise Unavailable(
                f"cannot fetch apt: {_address(folder)} has no packages of {CURRENT_RELEASE} for {arch.name}"
            )
        index = lzma.decompress(_checked(session, f"{folder}/{name}", listed["size"], listed["sha256"]))

        def download(package: str) -> bytes:
            if not (found := re.search(rb"\nPackage: %s\n.*?\n\n" % re.escape(package.encode()), index, re.DOTALL)):
                raise Unavailable(f"cannot fetch apt: {_address(folder)} lacks {package}")
            entry = Packages(found[0])
            return _checked(session, entry["Filename"], entry["Size"], entry["SHA256"])

        for data in session.map(download, _PACKAGES):
            with DebFile(fileobj=io.BytesIO(data)).data.tgz() as files:
                files.extraction_filter = lambda member, _: member  # they are Debian's own
                files.extractall(tree)
    use_own_libraries(session, tree, final_place)
    (tree / "apt.conf").write_text("".join(f'{name} "{final_place / path}";\n' for name, path in _SETTINGS.items()))


def _address(path: str) -> str:
    return f"{(os.environ.get('XRUN_DEBIAN_MIRROR') or 'http://deb.debian.org/debian').rstrip('/')}/{path}"


def _get(session: Session, path: str, most: int) -> bytes:
    data = bytearray()
    try:
        with urlopen(_address(path), timeout=30) as response:
            while len(data) <= most and (chunk := response.read(1 << 16)):
                session.check()
                data += chunk
    except (OSError, ValueError, HTTPException) as error:
        raise Unavailable(
            f"cannot fetch apt: {path} could not be had from Debian's archive ({getattr(error, 'reason', error)}). "
            "XRUN_DEBIAN_MIRROR names another mirror, and http_proxy a proxy."
        ) from None
    return bytes(data)


def _checked(session: Session, path: str, size: str, checksum: str) -> bytes:
    if hashlib.sha256(data := _get(session, path, int(size))).hexdigest() != checksum:
        raise Unavailable(f"cannot fetch apt: {path} does not have the checksum that Debian signed")
    return data


def _signed(session: Session, path: str) -> bytes:
    """The text of a file that Debian has signed. Whatever stands outside the signed part is dropped."""
    from pysequoia import Cert, verify

    data = _get(session, path, _LARGEST_RELEASE_FILE)
    try:
        keys = Cert.split_file(str(keyring()))
        return verify(data, lambda _: keys).bytes or b""
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise Unavailable(f"cannot fetch apt: {path} is not signed with a key in {keyring()} ({cause})") from None
