"""Runs jobs on a Dask cluster. Dask chooses a worker for each job, and runs the job again if that worker dies."""

import logging
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, cast

from xrun.build.probing import facts_from_matrix
from xrun.errors import Mistake, Unavailable, XrunError
from xrun.jobs.execution import give_up
from xrun.jobs.shipment import identity, pack
from xrun.session import Session
from xrun.suites.base import Job, JobResult
from xrun.suites.plan import Plan

CONNECT_SECONDS = 15
NO_WORKER_SECONDS = 600
"""How long jobs wait while the cluster has no worker. On a batch system, the first worker can take a while to start."""
_MIN_QUEUED_JOBS = 16
"""xrun queues more jobs than the workers have threads, so that a cluster which scales with its load adds workers."""


def _on_worker() -> Callable[..., Any]:
    """Return a function that calls a function of `xrun.jobs.worker` by its name.

    It is nested because Dask sends a nested function as code, and not as a name to import. The job and the plan are
    sent as bytes. So the scheduler does not need to have xrun installed.
    """

    def call(name: str, *arguments: object) -> Any:
        from importlib import import_module

        return getattr(import_module("xrun.jobs.worker"), name)(*arguments)

    return call


class _Cluster:
    def __init__(self, session: Session, client: Any, address: str) -> None:
        self._session, self._client, self._address = session, client, address
        self._last_poll = self._last_had_workers = time.monotonic()

    def execute(self, job: Job) -> JobResult:
        """Run a job on a worker, and copy its outputs into this session's spool."""
        try:
            self._session.check()
            with self._session.listener.task(job.name, "on the cluster"):
                answer = self._submit(job)
            if isinstance(answer, str):
                raise Unavailable(answer)
        except XrunError as error:
            job_result = JobResult(facts_from_matrix(job.cell))
            give_up(job, job_result, error)
            return job_result
        job_result, outputs = pickle.loads(answer)
        for data in outputs:
            self._session.spool.put(data)
        return cast(JobResult, job_result)

    def _ship(self, plan: Plan) -> Any:
        """Send the suite as the result of a task, since scattered data would be lost with the worker that holds it."""
        return self._client.submit(bytes, pack(self._session, plan), key=f"xrun-suite-{self._session.id}-{plan.name}")

    def _submit(self, job: Job) -> bytes | str:
        """Submit a job and wait for it. Return the pickled result, or the worker's reason for not running it."""
        session = self._session
        pickled_job = pickle.dumps(replace(job, plan=cast(Plan, None)))  # `_ship` sends the plan once for all jobs
        try:
            arguments = ("work", identity(), session.id, job.plan.name, session.once(self._ship, job.plan), pickled_job)
            return self._await(self._client.submit(_on_worker(), *arguments, key=session.unique(f"xrun-{session.id}")))
        except XrunError:
            raise
        except ModuleNotFoundError as error:
            raise Unavailable(f"a worker cannot import {error.name}. Install xrun on every worker.") from None
        except Exception as error:  # Dask passes on whatever a worker or its connection raises
            if type(error).__name__ == "KilledWorker":
                raise Unavailable("several workers died while they ran this job, so Dask gave it up") from None
            if self._client.status != "running":
                raise Unavailable(f"lost the Dask scheduler at {self._address}") from None
            raise Unavailable(f"the cluster could not run it: {type(error).__name__}: {error}") from None

    def _await(self, task: Any) -> bytes | str:
        """Wait for a task's result, while checking for an interruption and for a cluster without workers.

        A thread fetches the result, because a timeout on `task.result` would also abort the transfer of a large one.
        """
        answer: Future[bytes | str] = Future()

        def fetch() -> None:
            try:
                answer.set_result(task.result())
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=fetch, daemon=True).start()
        while not wait([answer], 0.1).done:
            self._session.check()
            self._check_workers()
        return answer.result()

    def threads(self) -> int:
        return int(sum(self._client.nthreads(callback_timeout=CONNECT_SECONDS).values()))

    def _check_workers(self) -> None:
        now = time.monotonic()
        if now - self._last_poll > 5:
            self._last_poll = now
            if self.threads():
                self._last_had_workers = now
        if now - self._last_had_workers > NO_WORKER_SECONDS:
            raise Unavailable(f"the Dask cluster at {self._address} has had no worker for {NO_WORKER_SECONDS} s")


@contextmanager
def connected(session: Session, address: str) -> Iterator[tuple[Callable[[Job], JobResult], int]]:
    """Connect to a scheduler. Yield the function that runs a job there, and how many jobs to submit at a time."""
    try:
        import distributed
    except ImportError:
        raise Mistake("--scheduler needs Dask: install xrun with its `cluster` extra, as in '.[cluster]'") from None
    # Dask would log tracebacks. xrun receives the same errors as exceptions, and reports them itself.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            distributed.comm.get_address_host_port(address)
            with session.listener.task("connecting", address):
                client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False, name="xrun")
        except ValueError:
            raise Mistake(f"--scheduler takes an address such as tcp://host:8786, not '{address}'") from None
        except (OSError, RuntimeError, TypeError) as error:
            raise Unavailable(f"no Dask scheduler answers at {address}: {error}") from None
        try:
            cluster = _Cluster(session, client, address)
            if not (threads := cluster.threads()):
                session.listener.note(f"The cluster has no worker yet. xrun waits up to {NO_WORKER_SECONDS} s.")
            yield cluster.execute, max(_MIN_QUEUED_JOBS, 2 * threads)
        finally:
            with suppress(Exception):  # a worker that misses this message closes its session after an idle timeout
                if client.status == "running":
                    client.run(_on_worker(), "end", session.id, on_error="ignore", callback_timeout=1)
            with suppress(Exception):
                client.close(timeout=1)
