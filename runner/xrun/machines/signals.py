"""Programs start with the default handling of every signal and an empty signal mask, however xrun was started.

A program inherits the signals that its parent ignores or blocks. `xrun &` in a script ignores SIGINT and SIGQUIT,
and `nohup xrun` ignores SIGHUP.
"""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from xrun.errors import Unavailable

_RESET_BY_SUBPROCESS = {signal.SIGPIPE, signal.SIGXFSZ}


@contextmanager
def handling_ignored_signals() -> Iterator[None]:
    """If xrun was started with SIGHUP, SIGQUIT or SIGCHLD ignored, give that signal a handler that does nothing.

    The signal still has no effect on xrun. But child processes inherit an ignored signal, and not a handler.
    """
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGCHLD):
                if signal.getsignal(number) == signal.SIG_IGN:
                    signal.signal(number, lambda *_: None)
                    stack.callback(signal.signal, number, signal.SIG_IGN)
        yield


def signal_reset() -> Callable[[], None] | None:
    """A `preexec_fn` that restores the default signal handling and mask in a child process.

    Returns None if there is nothing to restore, because `subprocess` starts processes faster without one.
    """
    ignored = {each for each in signal.valid_signals() if signal.getsignal(each) == signal.SIG_IGN}
    if signal.SIGCHLD in ignored:
        # The kernel then keeps no exit status, and Python reports 0 for every program.
        raise Unavailable("this process ignores SIGCHLD, so xrun cannot learn how programs end. Restore its default.")
    if ignored <= _RESET_BY_SUBPROCESS and not signal.pthread_sigmask(signal.SIG_BLOCK, ()):
        return None

    def reset() -> None:
        for number in ignored:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    return reset


def kill_group(process: subprocess.Popen[bytes]) -> None:
    """Kill the process group that `process` leads.

    A server that has left the group survives this on purpose, since later commands may need it. It is killed when the
    machine is closed.
    """
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def terminate(process: subprocess.Popen[bytes]) -> None:
    """If the process is still running, kill its group and wait for it to exit."""
    if process.poll() is None:
        kill_group(process)
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
