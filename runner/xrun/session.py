"""What the jobs of one run share: the cache, the `-j` budget, open machines, and the signal to stop."""

import os
import resource
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack
from functools import wraps
from itertools import count
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from xrun.cache import TAG, cache_limit, cache_root, key, locked
from xrun.errors import Cancelled, ConnectionLost, Unavailable
from xrun.events import Listener
from xrun.machines.local import LocalMachine
from xrun.machines.signals import handling_ignored_signals
from xrun.machines.slots import Slots
from xrun.spool import Spool

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _stop_signals() -> list[signal.Signals]:
    """The signals that interrupt a run. There are none outside the main thread, which alone can set handlers."""
    if threading.current_thread() is not threading.main_thread():
        return []
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM] if under_nohup else [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


class Session:
    def __init__(self, jobs: int | None = None, listener: Listener | None = None, *, keeps_builds: bool = True) -> None:
        self.jobs = jobs or core_count()
        self.listener = listener or Listener()
        self.stop = threading.Event()
        self.interrupted = False
        self.cache = cache_root()
        self.id = secrets.token_hex(6)
        self.folder = self.cache / "sessions" / self.id
        self._store = self.cache / "builds" if keeps_builds else self.folder / "work" / "builds"
        self.slots = Slots(self.jobs)
        self._results: dict[Hashable, Future[Any]] = {}
        self.cache_limit = cache_limit()
        self._closers: list[Callable[[], None]] = []
        self._last_tasks: list[Callable[[], None]] = []
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._serial = count()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                # `xrun clean` takes the same lock, so it never sees a session folder whose alive.lock is not yet held.
                with locked(self.cache / "locks" / "sessions.lock"):
                    stack.callback(self._remove_folder)
                    stack.enter_context(locked(self.folder / "alive.lock"))
                (self.folder / "began").touch()
                if not (self.cache / TAG).exists():
                    (self.cache / TAG).write_text("This folder is xrun's cache. Keep no files of your own in it.\n")
                self.spool = Spool(self.folder / "spool")
            except OSError as error:
                raise Unavailable(
                    f"cannot use the cache folder {self.cache}: {error.strerror}. Set XRUN_CACHE to another folder."
                ) from None
            stack.callback(self.spool.close)
            # Turn off core files. Child processes inherit the limit, and a crash under QEMU would otherwise leave two
            # core files, the program's and QEMU's.
            limits = resource.getrlimit(resource.RLIMIT_CORE)
            resource.setrlimit(resource.RLIMIT_CORE, (0, limits[1]))
            stack.callback(resource.setrlimit, resource.RLIMIT_CORE, limits)
            for number in _stop_signals():
                previous = signal.signal(number, self._interrupt)
                stack.callback(signal.signal, number, previous)
            stack.enter_context(handling_ignored_signals())
            self.local = LocalMachine(self.folder / "work", self._store, self.slots, self.stop)
            stack.callback(self.local.close)
            stack.callback(lambda: self.map(lambda close: close(), self._closers, len(self._closers)))
            stack.callback(lambda: [task() for task in self._last_tasks])
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _remove_folder(self) -> None:
        """Remove the session's folder, unless it has a note of a remote folder that `xrun clean` must still remove."""
        shutil.rmtree(self.folder / "work", ignore_errors=True)
        if not any(self.folder.glob("remote-*.json")):
            shutil.rmtree(self.folder, ignore_errors=True)

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True
        self.stop.set()

    def before_close(self, task: Callable[[], None]) -> None:
        """Run a task at the end of the session, while the machines are still open."""
        self._last_tasks.append(task)

    def at_close(self, close: Callable[[], None]) -> None:
        """Call `close` at the end of the session, after the `before_close` tasks. All such calls run in parallel."""
        self._closers.append(close)

    def check(self) -> None:
        """Raise `Cancelled` if the run has been told to stop."""
        if self.stop.is_set():
            raise Cancelled("interrupted")

    def check_interrupted(self) -> None:
        """Raise `Cancelled` only after a signal. Unlike `check`, this lets work go on after `--fail-fast`."""
        if self.interrupted:
            raise Cancelled("interrupted")

    def unique(self, stem: str) -> str:
        return f"{stem}-{next(self._serial)}"

    def locked(self, *what: object) -> AbstractContextManager[None]:
        """A lock against other threads and other runs. Callers that pass equal values get the same lock."""
        return locked(self.cache / "locks" / f"{key(*what)}.lock", self.stop)

    def once(self, make: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a function only once for these arguments, and give every thread its result or its error.

        The function is part of the key. So two callers cannot collide, and the result has the function's own type.
        """
        return self.once_for((args, *kwargs.items()), make, *args, **kwargs)

    def once_for(self, key: Hashable, make: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `once`, where only some of the arguments decide the result. Calls with an equal `key` share it.

        The call is made again if it ended in a lost connection, or gave a machine or a setup that is now `lost`.
        """
        assert "<" not in make.__qualname__, "a lambda or a nested function would be a new key on every call"
        with self._lock:
            future: Future[T] | None = self._results.get((make, key))
            if future is not None and future.done():
                error = future.exception()
                if isinstance(error, ConnectionLost) or (not error and getattr(future.result(), "lost", False)):
                    future = None
            must_call = future is None
            if future is None:
                future = self._results[make, key] = Future()
        if must_call:
            try:
                future.set_result(make(*args, **kwargs))
            except BaseException as failure:
                future.set_exception(failure)
        return future.result()

    def map(self, work: Callable[[T], U], items: Iterable[T], threads: int | None = None) -> list[U]:
        """Call `work` on each item in threads. Only the processes that they start count against the `-j` budget."""
        items = list(items)
        if len(items) <= 1:
            return [work(item) for item in items]
        with ThreadPoolExecutor(min(len(items), threads or self.jobs + 1)) as pool:
            futures = [pool.submit(work, item) for item in items]
            try:
                return [_ended(future).result() for future in futures]
            finally:
                # After an error, drop the work that has not started and wait for the rest.
                for future in [each for each in futures if not each.cancel()]:
                    _ended(future)


def _ended(future: Future[T]) -> Future[T]:
    """Wait until the future has a result or an error.

    The system may hand a signal to any thread, and Python then runs its handler only when the main thread next wakes.
    So one long wait could miss Ctrl-C.
    """
    while not future.done():
        wait([future], timeout=0.1)
    return future


def once_per_session(make: Callable[Concatenate[Session, P], T]) -> Callable[Concatenate[Session, P], T]:
    """Make every call of a function go through `Session.once`."""
    return wraps(make)(lambda session, /, *args, **kwargs: session.once(make, session, *args, **kwargs))
