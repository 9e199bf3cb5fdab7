"""Keeps the results of finished experiments in the cache, so that the next call need not do them again."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from xrun.build.eviction import mark_used
from xrun.cache import digest, key, write_atomically
from xrun.experiments.rerunner import Rerun
from xrun.matrix.cells import Cell
from xrun.record.model import Status
from xrun.session import Session

T = TypeVar("T")

_MOST_BYTES = 16 << 20
_CHECKSUM_LENGTH = len(digest(b""))


@dataclass(frozen=True)
class Notebook:
    session: Session
    subject: str
    """A digest of all that its entries depend on, apart from their own keys: the run, the sources and the tools."""

    def kept(self, about: object, find_out: Callable[[], T], is_final: Callable[[T], bool] = lambda _: True) -> T:
        """Return what `find_out` gave in this call or an earlier one. `about` must have a stable `repr`."""
        path = self._folder / key(about)
        with suppress(OSError):
            data = path.read_bytes()
            if data[:_CHECKSUM_LENGTH].decode(errors="replace") == digest(data[_CHECKSUM_LENGTH:]):
                mark_used(self.session, self.session.local, PurePosixPath(self._folder))
                found: T = pickle.loads(data[_CHECKSUM_LENGTH:])
                return found
        found = find_out()
        data = pickle.dumps(found)
        # Whatever was under way when the time ran out has been cut short.
        if is_final(found) and len(data) <= _MOST_BYTES and not self.session.stop.is_set():
            mark_used(self.session, self.session.local, PurePosixPath(self._folder), grown=True)
            write_atomically(path, digest(data).encode() + data)
        return found

    def kept_rerun(self, about: object, cell: Cell, run: Callable[[], Rerun]) -> Rerun:
        """Like `kept`, for a rerun and its outputs. The cell is not stored, since it has the values of `pass_env`."""
        spool = self.session.spool

        def with_outputs() -> tuple[dict[str, Any], list[bytes]]:
            rerun = run()
            names = [name for output in rerun.outputs for name in (output.digest, output.unwritten) if name]
            values = {each.name: getattr(rerun, each.name) for each in fields(rerun) if each.name != "cell"}
            return values, [spool.get(name) for name in names]

        values, outputs = self.kept(
            (about, cell), with_outputs, lambda found: found[0]["result"].status != Status.ERROR
        )
        for data in outputs:
            spool.put(data)
        return Rerun(**values, cell=cell)

    @property
    def _folder(self) -> Path:
        return self.session.cache / "builds" / f"experiments-{self.subject[:16]}"
