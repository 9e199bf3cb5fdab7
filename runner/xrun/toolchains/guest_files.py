"""Makes what a guest boots from out of Debian's packages: a kernel, and archives of its modules and of programs.

The packages are large, so only these few files stay in the cache.
"""

import lzma
import re
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from xrun.cache import key
from xrun.errors import Unavailable
from xrun.machines.base import Content, Link
from xrun.platforms.arch import ARCHS
from xrun.platforms.binaries import ELF
from xrun.platforms.guests import GuestKind
from xrun.session import Session, once_per_session
from xrun.toolchains.cpio import write_cpio
from xrun.toolchains.debian import Download
from xrun.toolchains.libraries import find_file
from xrun.toolchains.runtime import glibc_version
from xrun.toolchains.trees import made_once

_TOOLS = ("bash", "coreutils", "dash", "diffutils", "findutils", "grep", "mawk", "sed", "tar")
"""The packages whose programs test scripts count on. BusyBox stands in for all other programs."""
PROGRAMS = (*_TOOLS, "busybox-static", "dropbear-bin", "e2fsprogs", "libc-bin", "util-linux")
_LEFT_OUT = re.compile(r"(apt|dpkg|perl|pam_|update-|deb-|debconf|start-stop)")
_OF_SYSTEM_FOLDERS = ("dropbear", "ldconfig", "mke2fs")
_MODULES = ("virtio_pci", "virtio_mmio", "virtio_net", "virtio_blk", "crc32c_generic", "ext4")
_FORMAT = 1
"""Raise this when the same packages give other files, so that caches are made again."""


@dataclass(frozen=True)
class GuestFiles:
    kernel: Path
    archives: tuple[Path, ...]
    glibc: int
    """The version of the C library that its programs need; see `glibc_version`."""


def folders_for(cache: Path, kind: GuestKind) -> tuple[Path, Path]:
    """The cache folders of a guest's kernel and of its programs."""
    kernel = key(kind.kernel, kind.kernel_from, _MODULES, _FORMAT)[:8]
    programs = key(kind.programs_from, PROGRAMS, _FORMAT)[:8]
    return cache / "tools" / f"guest-{kind.kernel}-{kernel}", cache / "tools" / f"guest-{kind.arch}-{programs}"


@once_per_session
def guest_files(session: Session, kind: GuestKind) -> GuestFiles:
    kernel, programs = folders_for(session.cache, kind)
    made_once(session, kernel, partial(_fetch_kernel, session, kind))
    made_once(session, programs, partial(_fetch_programs, session, kind))
    archives = (programs / "programs.cpio", kernel / "modules.cpio")
    return GuestFiles(kernel / "kernel", archives, int((programs / "glibc").read_text()))


def _fetch_kernel(session: Session, kind: GuestKind, folder: Path) -> None:
    # The named package is empty. This pattern of apt's finds the one with the kernel, and leaves out its installer.
    pattern = f"?and(?reverse-depends(?exact-name({kind.kernel})),?name(^linux-image-[0-9]),?not(?name(unsigned)))"
    tree, arch, failures = folder / "tree", ARCHS[kind.arch].debian, []
    for suite in kind.kernel_from:
        try:
            Download((pattern,), arch, suite, alone=True, title=kind.kernel).fetch(session, tree)
            break
        except Unavailable as error:
            failures.append(error)
    else:
        raise failures[0]
    if not (image := max(tree.glob("boot/vmlinu[xz]-*"), default=None)):
        raise Unavailable(f"the package that {kind.kernel} depends on has no kernel in /boot")
    shutil.copyfile(image, folder / "kernel")
    with (folder / "modules.cpio").open("wb") as file:
        write_cpio(file, _modules(tree, image.name.partition("-")[2]))
    shutil.rmtree(tree)


def _modules(tree: Path, version: str) -> dict[str, Content]:
    """The modules that the guest needs and the kernel does not have built in, numbered in the order of loading."""
    found = (path for path in tree.rglob("*.ko*") if version in path.parts)
    paths = {path.name.partition(".")[0].replace("-", "_"): path for path in found}
    loaded: dict[str, bytes] = {}

    def load(name: str) -> None:
        if name in paths and name not in loaded:
            data = paths[name].read_bytes()
            data = lzma.decompress(data) if paths[name].suffix == ".xz" else data
            for needed in b",".join(re.findall(rb"\0depends=([^\0]*)", data)).decode().split(","):
                load(needed.replace("-", "_"))
            loaded[name] = data

    for name in _MODULES:
        load(name)
    return {f"modules/{number:02}-{name}.ko": data for number, (name, data) in enumerate(loaded.items())}


def _fetch_programs(session: Session, kind: GuestKind, folder: Path) -> None:
    arch, tree = ARCHS[kind.arch], folder / "tree"
    Download(PROGRAMS, arch.debian, kind.programs_from, title="a guest's programs").fetch(session, tree)
    programs = [path for path in (*tree.glob("bin/*"), *tree.glob("usr/bin/*")) if not _LEFT_OUT.match(path.name)]
    programs += [path for name in _OF_SYSTEM_FOLDERS for path in tree.glob(f"**/sbin/{name}")]
    folders = [f"{root}/{lib}/{arch.multiarch}" for root in (tree, tree / "base") for lib in ("lib", "usr/lib")]
    # As on Debian, /bin and /lib are links into /usr. Every library lies in /usr/lib, where the loader looks too.
    files: dict[str, Content] = {name: Link("usr/bin") for name in ("bin", "sbin")}
    files |= {name: Link("usr/lib") for name in ("lib", "lib64")} | {"usr/sbin": Link("bin")}
    for path in filter(Path.is_file, programs):
        real = path.resolve()
        files[f"usr/bin/{path.name}"] = real if real.name == path.name else Link(real.name)
    binaries = [path for path in files.values() if isinstance(path, Path) and ELF.is_binary(path)]
    libraries = ELF.needed_by(binaries, partial(find_file, folders))
    files |= {f"usr/lib/{name}": library for name, library in libraries.items()}
    files |= {f"usr/lib/{path.name}": path for each in folders for path in Path(each).glob("ld*.so*")}
    for root, pattern in ((tree, "usr/lib/locale/C.utf8/**/*"), (tree / "base", "usr/lib/*/gconv/**/*")):
        files |= {str(path.relative_to(root)): path for path in root.glob(pattern) if path.is_file()}
    files |= {"usr/bin/sh": Link("dash"), "usr/bin/awk": Link("mawk")}
    with (folder / "programs.cpio").open("wb") as file:
        write_cpio(file, files)
    (folder / "glibc").write_text(str(glibc_version(libraries["libc.so.6"])))
    shutil.rmtree(tree)
