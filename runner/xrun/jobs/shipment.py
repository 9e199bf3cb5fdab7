"""Packs a suite with its sources and inputs into bytes, for a worker that shares no file system with the run."""

import os
import pickle
import platform
import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath

from xrun import __version__
from xrun.build.eviction import mark_used
from xrun.build.tree import Tree, contents_of, snapshot
from xrun.cache import PACKAGE, file_digest, key
from xrun.machines.base import Link, plain_mode
from xrun.session import Session
from xrun.suites.plan import MakesInputs, Plan


@dataclass(frozen=True)
class _File:
    data: bytes
    mode: int
    time: int


@dataclass(frozen=True)
class _Shipment:
    plan: Plan
    name: str
    """A digest of the sources' contents and modes."""
    files: dict[str, _File | Link]
    inputs: bytes


@cache
def identity() -> str:
    """Describe this xrun's code and the machine's architecture.

    A worker must have the same identity as the run, so that it gives the same results and `native` means the same
    architecture on both.
    """
    code = sorted(
        path for kind in ("py", "c", "h", "sh", "cmake", "awk", "comp") for path in PACKAGE.rglob(f"*.{kind}")
    )
    digests = [file_digest(path) for path in code if path.relative_to(PACKAGE).parts[0] != "_data"]
    return f"xrun {__version__} (build {key(digests)[:8]}) on {platform.machine()}"


def _read(path: Path) -> _File:
    stat = path.stat()
    return _File(path.read_bytes(), plain_mode(stat.st_mode), stat.st_mtime_ns)


def pack(session: Session, plan: Plan) -> bytes:
    listed = snapshot(session, plan.tree).items()
    files = {
        name: _read(each) if isinstance(each, Path) else each for name, each in listed if not isinstance(each, bytes)
    }
    modes = [each.mode for each in files.values() if isinstance(each, _File)]
    name = key(list(contents_of(session, plan.tree).items()), modes)
    inputs = plan.inputs_file.read_bytes() if isinstance(plan, MakesInputs) else b""
    return pickle.dumps(_Shipment(plan, name, files, inputs))


def unpack(session: Session, packed: bytes) -> Plan:
    """Write the shipped sources into the cache, and return the plan with its tree there.

    The folder is named after its content, so that a later run of the same sources can reuse the builds.
    """
    shipment: _Shipment = pickle.loads(packed)
    root = session.cache / "builds" / f"shipped-{shipment.name}"
    mark_used(session, session.local, PurePosixPath(root), grown=True)
    with session.locked(root):
        if not _is_intact(root, shipment.files):
            shutil.rmtree(root, ignore_errors=True)
            _write(root, shipment.files)
    plan = replace(shipment.plan, tree=Tree(root, globs=("*",), base=shipment.plan.tree.base))
    if not isinstance(plan, MakesInputs):
        return plan
    (inputs_file := Path(session.local.work, session.unique("inputs"))).write_bytes(shipment.inputs)
    return replace(plan, inputs_file=inputs_file)


def _is_intact(root: Path, files: dict[str, _File | Link]) -> bool:
    try:
        return root.is_dir() and all(
            os.readlink(root / name) == each.target
            if isinstance(each, Link)
            else (root / name).read_bytes() == each.data
            for name, each in files.items()
        )
    except OSError:
        return False


def _write(root: Path, files: dict[str, _File | Link]) -> None:
    root.mkdir(parents=True)
    for name, each in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(each, Link):
            path.symlink_to(each.target)
        else:
            path.write_bytes(each.data)
            path.chmod(each.mode)
            os.utime(path, ns=(each.time, each.time))
