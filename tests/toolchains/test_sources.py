"""Where unpack.sh takes packages from. apt is real, and talks to a small signed archive through a proxy on loopback."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import threading
from email.utils import formatdate
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support import need
from xrun.toolchains.libraries import UNPACK

ARCHIVES = {
    "azure.archive.ubuntu.com/ubuntu": ("noble", ["amd64", "i386"]),
    "archive.ubuntu.com/ubuntu": ("noble", ["amd64", "i386"]),
    "ports.ubuntu.com/ubuntu-ports": ("noble", ["arm64", "s390x"]),
    "deb.debian.org/debian": ("trixie", ["arm64"]),
}
MIRRORS = """\
http://azure.archive.ubuntu.com/ubuntu/\tpriority:1
http://archive.ubuntu.com/ubuntu/\tpriority:2
"""
DEB822 = """\
## Ubuntu distribution repository
Types: deb
URIs: {uri}
Suites: noble
Components: main universe
{more}Signed-By: {{keyring}}
"""
MIRROR_LIST, PORTS = "mirror+file:{etc}/apt-mirrors.txt", "http://ports.ubuntu.com/ubuntu-ports/"
FORMS = {
    "deb822 with a mirror list": {"sources.list.d/ubuntu.sources": DEB822.format(uri=MIRROR_LIST, more="")},
    "lines with a mirror list": {
        "sources.list": f"deb {MIRROR_LIST} noble main\n# deb-src\ndeb {MIRROR_LIST} noble universe",
        "trusted.gpg.d/ubuntu.gpg": None,
    },
    "deb822 for one architecture": {
        "sources.list.d/ubuntu.sources": DEB822.format(
            uri="http://archive.ubuntu.com/ubuntu", more="Architectures: amd64\n"
        )
    },
    "ports added by hand": {
        "sources.list.d/ubuntu.sources": DEB822.format(uri=MIRROR_LIST, more="Architectures: amd64\n"),
        "sources.list.d/ports.list": f"deb [arch=arm64 signed-by={{keyring}}] {PORTS} noble main universe\n",
    },
    "an Arm runner": {"sources.list.d/ubuntu.sources": DEB822.format(uri=PORTS, more="")},
}


def run(*argv, **options):
    return subprocess.run(list(map(str, argv)), capture_output=True, check=True, timeout=60, **options).stdout


def write_archive(folder, suite, archs, gpg):
    """An archive whose one package, in `universe` or Debian's `main`, says where it came from."""
    listed = []
    for component in ("main", "universe"):
        for arch in archs:
            control = f"Package: libtoy\nVersion: 1.0\nArchitecture: {arch}\nMaintainer: none\nDescription: toy\n"
            tree, deb = folder / f"tree-{component}-{arch}", f"libtoy_1.0_{arch}.deb"
            (tree / "DEBIAN").mkdir(parents=True)
            (tree / "DEBIAN/control").write_text(control)
            (tree / "origin").write_text(f"{folder.parent.name} {arch}")
            run("dpkg-deb", "--build", tree, folder / deb)
            data = (folder / deb).read_bytes()
            entry = f"{control}Filename: {deb}\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
            index = entry.encode() if (component == "universe") == (suite == "noble") else b""
            (path := folder / f"dists/{suite}/{component}/binary-{arch}/Packages").parent.mkdir(parents=True)
            path.write_bytes(index)
            listed.append(f" {hashlib.sha256(index).hexdigest()} {len(index)} {component}/binary-{arch}/Packages\n")
        if suite != "noble":
            break
    head = f"Suite: {suite}\nDate: {formatdate(0, usegmt=True)}\nArchitectures: amd64 i386 arm64 s390x\nSHA256:\n"
    (folder / f"dists/{suite}/InRelease").write_bytes(run(*gpg, "--clearsign", input="".join([head, *listed]).encode()))


class Proxy(SimpleHTTPRequestHandler):
    def translate_path(self, path):
        return super().translate_path(path.removeprefix("http:/"))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    """Yields the proxy's address, and the keyring that the archives are signed with."""
    need("apt-get", "gpg")
    folder = tmp_path_factory.mktemp("archives")
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # the path of its agent's socket must be short
        gpg = ["gpg", "--homedir", home, "--batch"]
        try:
            run(*gpg, "--passphrase", "", "--quick-generate-key", "archive@example.invalid", "ed25519")
            (folder / "ubuntu-archive-keyring.gpg").write_bytes(run(*gpg, "--export"))
            for name, (suite, archs) in ARCHIVES.items():
                write_archive(folder / name, suite, archs, gpg)
        finally:
            run("gpgconf", "--homedir", home, "--kill", "gpg-agent")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Proxy, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", folder / "ubuntu-archive-keyring.gpg"
        server.shutdown()


@pytest.fixture
def unpack(archives, tmp_path):
    """Unpacks the package on a host whose /etc/apt has these files. Returns its origin, or else apt's errors."""
    (proxy, keyring), etc = archives, tmp_path / "etc"

    def unpacked(files, arch, settings="", **variables):
        for name, text in {"apt-mirrors.txt": MIRRORS, **files}.items():
            (etc / name).parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                shutil.copy(keyring, etc / name)
            else:
                (etc / name).write_text(text.format(etc=etc, keyring=keyring))
        (etc / "config").write_text(f'Dir::Etc "{etc}"; Acquire::http::Proxy "{proxy}"; {settings}\n')
        env = {"PATH": os.environ["PATH"], "APT_CONFIG": str(etc / "config"), **variables}
        argv = ["sh", UNPACK, "libraries", arch, tmp_path / "apt state", tmp_path / "root", "libtoy"]
        done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=120)
        return done.stderr if done.returncode else Path(tmp_path, "root/origin").read_text()

    return unpacked


@pytest.mark.parametrize("form", FORMS)
def test_ubuntus_foreign_packages_come_from_its_ports(unpack, form):
    assert unpack(FORMS[form], "s390x") == "ports.ubuntu.com s390x"


@pytest.mark.parametrize(
    ("form", "arch", "origin"),
    [
        ("deb822 with a mirror list", "i386", "azure.archive.ubuntu.com i386"),
        ("ports added by hand", "arm64", "ports.ubuntu.com arm64"),
        ("an Arm runner", "i386", "archive.ubuntu.com i386"),
    ],
)
def test_each_architecture_comes_from_the_archive_that_has_it(unpack, form, arch, origin):
    assert unpack(FORMS[form], arch) == origin


def test_a_release_comes_from_debian_whatever_the_hosts_sources_are(unpack, archives):
    variables = {"XRUN_RELEASE": "trixie", "XRUN_DEBIAN_KEYRING": str(archives[1])}
    pinned = 'APT::Default-Release "noble";'
    assert unpack(FORMS["an Arm runner"], "arm64", pinned, **variables) == "deb.debian.org arm64"


def test_a_release_with_another_signature_is_refused_even_if_the_host_trusts_it(unpack):
    careless = 'APT::Get::AllowUnauthenticated "true"; Acquire::AllowInsecureRepositories "true";'
    assert "is not signed" in unpack(FORMS["lines with a mirror list"], "arm64", careless, XRUN_RELEASE="trixie")
