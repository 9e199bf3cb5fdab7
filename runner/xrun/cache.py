"""xrun's cache folder, and the means to share it between runs: digests, locks and whole-file writes."""

import hashlib
import os
import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from xrun.errors import Cancelled, Mistake, Unavailable

PACKAGE = Path(__file__).parent
FOLDERS = ("builds", "tools", "apt", "runs", "history", "sessions", "locks")
"""The only folders that xrun creates in the cache."""
TAG = "xrun-cache.txt"
"""The file that says that a folder is the cache, whatever else has been put into it since."""
_OWN_ENTRY = re.compile(r"(.+-)?[0-9a-f]{8,20}_*(\.partial)?")

DEFAULT_LIMIT = 10 << 30

_LOCK_TIMEOUT_SECONDS = 4 * 3600


def cache_root() -> Path:
    """The cache's folder. If `XRUN_CACHE` names one that has other things in it, the cache is a folder inside it."""
    if not (chosen := os.environ.get("XRUN_CACHE")):
        from platformdirs import user_cache_path

        return user_cache_path("xrun").resolve()
    root = Path(chosen).expanduser().resolve()
    try:
        names = set(os.listdir(root))
    except OSError:  # if it cannot be made either, that is reported when it is first used
        return root
    is_ours = not names or TAG in names or ("locks" in names and names <= set(FOLDERS))
    return root if is_ours else root / "xrun-cache"


def is_own_entry(name: str) -> bool:
    """Whether xrun made something in the cache's folders of builds, tools and sessions. Its names end in a digest."""
    return bool(_OWN_ENTRY.fullmatch(name))


def own_entries(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if is_own_entry(path.name)]


def cache_limit() -> int:
    """How many bytes of builds are kept between runs."""
    if not (chosen := os.environ.get("XRUN_CACHE_LIMIT")):
        return DEFAULT_LIMIT
    from pydantic import ByteSize, TypeAdapter, ValidationError

    try:
        return TypeAdapter(ByteSize).validate_python(chosen)
    except ValidationError:
        raise Mistake(f"XRUN_CACHE_LIMIT must be a size such as 500MB or 20GiB, not '{chosen}'") from None


def shipped(name: str) -> Path:
    """The `kernels` or `images` folder: inside the package in a wheel, and beside `runner` in a checkout."""
    packaged = PACKAGE / "_data" / name
    return packaged if packaged.is_dir() else PACKAGE.parents[1] / name


def digest(data: bytes | bytearray | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


def key(*parts: object) -> str:
    """Return a cache key for `parts`, which must be plain values with a stable `repr`."""
    return digest(repr(parts).encode(errors="backslashreplace"))


def file_digest(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def write_atomically(path: Path, data: bytes | str) -> None:
    """Write a file atomically, so that a reader sees either the old or the new content, even after a crash."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        partial.write_bytes(data.encode(errors="replace") if isinstance(data, str) else data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, stop: threading.Event | None = None) -> Iterator[None]:
    """Hold a lock against other threads and other runs. The system frees it if the holder is killed."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)
    for _ in range(_LOCK_TIMEOUT_SECONDS * 10):
        try:
            lock.acquire(timeout=0.1, poll_interval=0.01)
            break
        except Timeout:
            if stop is not None and stop.is_set():
                raise Cancelled("interrupted") from None
    else:
        raise Unavailable(f"another run has held {path} for {_LOCK_TIMEOUT_SECONDS // 3600} hours")
    try:
        yield
    finally:
        lock.release()


def is_held(path: Path) -> bool:
    from filelock import FileLock, Timeout

    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True


def owner_id(root: Path) -> str:
    """A random name for this cache, which labels its containers and its volume on an engine that others may share."""
    path = root / "locks" / "owner"
    with locked(root / "locks" / "owner.lock"):
        known = path.read_bytes() if path.is_file() else b""
        if len(known) == 12 and known.isalnum():
            return known.decode()
        write_atomically(path, made := secrets.token_hex(6))
        return made
