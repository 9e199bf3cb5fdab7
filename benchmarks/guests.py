"""What a guest adds to a run, once its tools are in the cache."""

from collections.abc import Iterator
from pathlib import Path

from measuring import Figure, write, xrun
from waiting import against


def guests(folder: Path) -> Iterator[Figure]:
    for arch, page_size in (("s390x", 4096), ("ppc64le", 65536), ("aarch64", 16384)):
        plain, guest = (
            write(folder / name, {"matrix.yaml": {"targets": {"x86_64": None, arch: target}, "profiles": "release"}})
            for name, target in (("plain", None), ("guest", {"backend": "vm", "page_size": page_size}))
        )
        added = [xrun(guest) - xrun(plain) for _ in range(6)][1:]  # the first pair fills the cache
        yield against(f"time that a guest adds to the bundled suite: {arch}, {page_size >> 10}K pages", added, 10)
