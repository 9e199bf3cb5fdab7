"""Runs jobs on a Dask cluster. Dask places them, and runs again those of a worker that dies."""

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

from xrun.build.probing import unprobed
from xrun.errors import Mistake, Unavailable, XrunError
from xrun.jobs.execution import give_up
from xrun.jobs.shipment import identity, pack
from xrun.session import Session
from xrun.suites.base import Job, JobResult
from xrun.suites.plan import Plan

CONNECT_SECONDS = 15
WORKERLESS_SECONDS = 600
"""How long jobs wait in a cluster that has no worker, as one on a batch system may not at first."""
_LEAST_WIDTH = 16
"""Jobs are queued beyond the workers' threads, so that a cluster which grows with its load has reason to."""


def _on_worker() -> Callable[..., Any]:
    """A nested function is sent as code, and all else as bytes, so the scheduler itself needs no xrun."""

    def call(name: str, *arguments: object) -> Any:
        from importlib import import_module

        return getattr(import_module("xrun.jobs.worker"), name)(*arguments)

    return call


class _Cluster:
    def __init__(self, session: Session, client: Any, address: str) -> None:
        self._session, self._client, self._address = session, client, address
        self._asked = self._staffed = time.monotonic()

    def execute(self, job: Job) -> JobResult:
        try:
            self._session.check()
            with self._session.listener.task(job.name, "on the cluster"):
                answer = self._answer(job)
            if isinstance(answer, str):
                raise Unavailable(answer)
        except XrunError as error:
            job_result = JobResult(unprobed(job.cell))
            give_up(job, job_result, error)
            return job_result
        returned: tuple[JobResult, list[bytes]] = pickle.loads(answer)
        for data in returned[1]:
            self._session.spool.put(data)
        return returned[0]

    def _ship(self, plan: Plan) -> Any:
        """Send the suite as the result of a task, since scattered data would be lost with the worker that holds it."""
        return self._client.submit(bytes, pack(self._session, plan), key=f"xrun-suite-{self._session.id}-{plan.name}")

    def _answer(self, job: Job) -> bytes | str:
        session = self._session
        order = pickle.dumps(replace(job, plan=cast(Plan, None)))  # the plan is sent only once for all its jobs
        try:
            arguments = ("work", identity(), session.id, job.plan.name, session.once(self._ship, job.plan), order)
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
        """In a thread, since a timeout on `result` would also cut short the transfer of a large one."""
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
        if now - self._asked > 5:
            self._asked = now
            if self.threads():
                self._staffed = now
        if now - self._staffed > WORKERLESS_SECONDS:
            raise Unavailable(f"the Dask cluster at {self._address} has had no worker for {WORKERLESS_SECONDS} s")


@contextmanager
def connected(session: Session, address: str) -> Iterator[tuple[Callable[[Job], JobResult], int]]:
    """Gives the function that runs a job, and how many jobs to have under way."""
    try:
        import distributed
    except ImportError:
        raise Mistake("--scheduler needs Dask: install xrun with its `cluster` extra, as in '.[cluster]'") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it would print tracebacks; errors come as values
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
                session.listener.note(f"The cluster has no worker yet. xrun waits up to {WORKERLESS_SECONDS} s.")
            yield cluster.execute, max(_LEAST_WIDTH, 2 * threads)
        finally:
            with suppress(Exception):  # a worker that does not hear this ends its session by itself, later
                if client.status == "running":
                    client.run(_on_worker(), "end", session.id, on_error="ignore", callback_timeout=1)
            with suppress(Exception):
                client.close(timeout=1)
