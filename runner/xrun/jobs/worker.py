"""The code that runs on a Dask worker. It keeps one session per run, so that the run's jobs share tools and builds."""

import pickle
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from xrun.errors import XrunError
from xrun.jobs.execution import run_job
from xrun.jobs.shipment import identity, unpack
from xrun.session import Session

_IDLE_SECONDS = 300
"""After this long without a job, the worker assumes that the run was killed, and closes its session."""


@dataclass
class _Lease:
    """A run's session, the number of jobs that are using it, and the timer that will close it."""

    session: Session
    users: int = 0
    timer: threading.Timer | None = None


_leases: dict[str, _Lease] = {}
_lock = threading.Lock()


def work(sender: str, run: str, suite: str, shipment: bytes, pickled_job: bytes) -> bytes | str:
    """Run a job. Return its pickled result with the bytes of its outputs, or a message that says why it cannot run."""
    name = f"the worker on {socket.gethostname()}"
    if sender != identity():
        return f"{name} has {identity()}, and this run has {sender}. They must be the same."
    try:
        with _session_of(run) as session:
            plan = session.once_for(suite, unpack, session, shipment)
            result = run_job(session, replace(pickle.loads(pickled_job), plan=plan))
            outputs = [output for each in result.observations.values() for output in each.outputs]
            digests = {digest for output in outputs for digest in (output.digest, output.unwritten) if digest}
            return pickle.dumps((result, [session.spool.get(digest) for digest in digests]))
    except (XrunError, OSError) as error:
        return f"{name}: {error}"


def end(run: str) -> None:
    """Stop a run's remaining jobs. This must not block, since Dask calls it on the worker's event loop."""
    with _lock:
        if lease := _leases.get(run):
            lease.session.stop.set()
            _close_when_idle(run, lease)


@contextmanager
def _session_of(run: str) -> Iterator[Session]:
    from distributed import get_worker

    with _lock:
        if run not in _leases:
            _leases[run] = _Lease(Session(get_worker().state.nthreads).__enter__())
        lease = _leases[run]
        lease.users += 1
    try:
        yield lease.session
    finally:
        with _lock:
            lease.users -= 1
            _close_when_idle(run, lease)


def _close_when_idle(run: str, lease: _Lease) -> None:
    def close() -> None:
        with _lock:
            if lease.users or _leases.get(run) is not lease:
                return
            del _leases[run]
        lease.session.__exit__()

    if lease.timer:
        lease.timer.cancel()
    lease.timer = threading.Timer(0 if lease.session.stop.is_set() else _IDLE_SECONDS, close)
    lease.timer.daemon = True
    lease.timer.start()
