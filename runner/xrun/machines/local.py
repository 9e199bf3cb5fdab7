"""Runs commands as child processes of xrun, on the machine on which xrun itself runs."""

import fcntl
import os
import selectors
import shutil
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from xrun import environment
from xrun.cache import file_digest
from xrun.errors import Cancelled, Unavailable
from xrun.machines.base import REMOVE, Command, Content, Deadline, Ending, Link, Machine, Sink, plain_mode
from xrun.machines.commandlog import log_comment, shell_line
from xrun.machines.processes import MARK_VARIABLE, Marks, memory_watch, script
from xrun.machines.signals import kill_group, signal_reset, terminate
from xrun.machines.slots import Slots

_SCRIPT_ENVIRONMENT = {"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}", "LC_ALL": "C"}


def _start_helper(
    purpose: str, code: str, *arguments: object, mark: str = "", stdin: int = subprocess.DEVNULL
) -> subprocess.Popen[bytes]:
    """Start shell code that can call the functions of processes.sh. With a `mark`, it counts as part of a command."""
    log_comment(f"start a helper shell that {purpose}")
    argv = ["/bin/sh", "-c", script("processes.sh") + code, "sh", *map(str, arguments)]
    env, null = _SCRIPT_ENVIRONMENT | {MARK_VARIABLE: mark}, subprocess.DEVNULL
    return subprocess.Popen(argv, env=env, stdin=stdin, stdout=null, stderr=null, bufsize=0, start_new_session=True)


class _MemoryWatch:
    """Enforces a command's memory limit, by running `xrun_await_excess` of processes.sh alongside the command.

    The watcher is started only when the first check is due, so a short command does not pay for an extra process.
    """

    def __init__(self, limit: int | None, mark: str, pid: int) -> None:
        self._limit, self._mark, self._pid = limit, mark, pid
        self._began = time.monotonic()
        self._watcher: subprocess.Popen[bytes] | None = None

    def start_when_due(self) -> None:
        """Start the watcher if its first check is due before the next call, which comes within 0.05 s."""
        if not self._limit or self._watcher:
            return
        kibibytes, pause = memory_watch(self._limit)
        if time.monotonic() + 0.05 >= self._began + pause:
            arguments = (kibibytes, pause, self._mark, self._pid)
            self._watcher = _start_helper("watches memory use", 'xrun_await_excess "$@"', *arguments, mark=self._mark)

    @property
    def exceeded(self) -> bool:
        return self._watcher is not None and self._watcher.poll() == 0

    def close(self) -> None:
        if self._watcher:
            terminate(self._watcher)


class LocalMachine(Machine):
    name = "this machine"
    is_local = True

    def __init__(self, work: Path, store: Path, slots: Slots, stop: threading.Event) -> None:
        super().__init__(slots, stop)
        work.mkdir(parents=True, exist_ok=True)
        self.work, self.store = PurePosixPath(work), PurePosixPath(store)
        # The cache may lie inside the user's repository. A build that calls git must not find that one, and change it.
        ceiling = os.path.commonpath([work, store])  # git looks at it, so it must be the same in every run
        self.environment = environment.on_this_machine() | {"GIT_CEILING_DIRECTORIES": ceiling}
        # If another xrun started this one, its mark stays on our commands, so that it can find and kill them too.
        self._marks, self._outer_marks = Marks(), os.environ.get(MARK_VARIABLE, "")
        self._reset_signals = signal_reset()
        self._digests: dict[tuple[str, int, int, int], str] = {}
        self._reaper = _start_helper("cleans up", script("reaper.sh"), self._marks.for_all, stdin=subprocess.PIPE)

    def _pasteable(self, command: Command) -> str:
        kept = [name for name in environment.KEPT if name in os.environ]
        start = "" if command.inherits else environment.clearing_command(kept)
        return f"({shell_line(command.argv, command.cwd or self.work, command.env, start)} </dev/null)"

    def _execute(self, command: Command, stdout: Sink, stderr: Sink, deadline: Deadline) -> Ending:
        mark, inherited = self._marks.for_command(), os.environ if command.inherits else self.environment
        try:
            process = subprocess.Popen(
                command.argv,
                cwd=command.cwd or self.work,
                env={**inherited, **command.env, MARK_VARIABLE: self._outer_marks + mark},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
                preexec_fn=self._reset_signals,
            )
        except OSError as error:
            return Ending(unstarted=f"cannot start {error.filename or command.argv[0]}: {error.strerror}")
        self._tell_reaper(f"+{process.pid}\n")
        with process, closing(_MemoryWatch(command.memory, mark, process.pid)) as memory:
            try:
                in_time = self._forward_output(process, stdout, stderr, deadline, memory)
            finally:
                if process.poll() is None:
                    _kill_all(mark, process.pid)
                kill_group(process)
                self._tell_reaper(f"-{process.pid}\n")
            if command.memory and memory.exceeded:
                _kill_all(mark, process.pid)
                return Ending(over_memory=command.memory)
        if not in_time:
            return Ending(timed_out=True)
        return Ending(signal=-process.returncode) if process.returncode < 0 else Ending(code=process.returncode)

    def _forward_output(
        self, process: subprocess.Popen[bytes], stdout: Sink, stderr: Sink, deadline: Deadline, memory: _MemoryWatch
    ) -> bool:
        """Forward the output until the process exits. Returns False if the deadline or memory limit came first."""
        assert process.stdout and process.stderr
        with selectors.PollSelector() as pipes:
            pipes.register(process.stdout, selectors.EVENT_READ, stdout)
            pipes.register(process.stderr, selectors.EVENT_READ, stderr)
            pause, exited = 0.0001, False
            while pipes.get_map() or process.poll() is None:
                if self._stop.is_set():
                    raise Cancelled("interrupted")
                if deadline.passed or memory.exceeded:
                    return exited
                memory.start_when_due()
                if not pipes.get_map():
                    _await_exit(process, pause := min(pause * 2, 0.05))
                    continue
                ready = pipes.select(0.05)
                for pipe, _ in ready:
                    if chunk := os.read(pipe.fd, 1 << 18):
                        pipe.data(chunk)
                    else:
                        pipes.unregister(pipe.fileobj)
                if exited and not ready:  # the command is over, but one of its descendants holds the pipes open
                    break
                if not exited and (exited := process.poll() is not None):
                    kill_group(process)
        return True

    def _tell_reaper(self, line: str) -> None:
        with suppress(OSError, ValueError):
            assert self._reaper.stdin
            self._reaper.stdin.write(line.encode())

    def put(self, folder: PurePosixPath, files: Mapping[str, Content], *, touch: bool = False) -> None:
        log_comment(f"put {len(files)} file(s) into {folder}")
        self.put_without_logging(folder, files, touch=touch)

    def put_without_logging(self, folder: PurePosixPath, files: Mapping[str, Content], *, touch: bool = False) -> None:
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                _write(Path(folder, name), content, touch)
        except OSError as error:
            raise Unavailable(f"cannot copy {error.filename or folder}: {error.strerror}") from None

    def get(self, folder: PurePosixPath, into: Path) -> None:
        def unsafe(parent: str, names: list[str]) -> list[str]:
            paths = (Path(parent, name) for name in names)
            return [path.name for path in paths if path.is_symlink() or not (path.is_file() or path.is_dir())]

        try:
            shutil.copytree(folder, into, ignore=unsafe, dirs_exist_ok=True)
        except OSError as error:
            raise Unavailable(f"cannot copy {folder}: {error}") from None

    def read(self, path: PurePosixPath) -> bytes | None:
        try:
            return Path(path).read_bytes()
        except OSError:
            return None

    def fingerprints(self, paths: Iterable[str], since: float | None = None) -> dict[str, str]:
        found = {}
        for path in paths:
            with suppress(OSError):
                stat = os.stat(path)
                version = (path, stat.st_size, stat.st_ctime_ns, stat.st_ino)
                if since is None or stat.st_ctime <= since:
                    found[path] = self._digests.get(version) or file_digest(path)
                    # Timestamps are coarse, so a file that has only just changed could change again and keep the same
                    # one. Its checksum is therefore not cached.
                    if time.time() - stat.st_ctime > 0.05:
                        self._digests[version] = found[path]
        return found

    def remove(self, *paths: PurePosixPath) -> None:
        for path in paths:
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                os.unlink(path)
            if os.path.lexists(path):
                self.run_script(REMOVE, path)

    def close(self) -> None:
        assert self._reaper.stdin
        self._reaper.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._reaper.wait(5)


def _await_exit(process: subprocess.Popen[bytes], pause: float) -> None:
    """Wait briefly for the process to exit.

    With a pidfd this returns as soon as the process exits. On a system that has none, it sleeps for `pause` seconds.
    """
    try:
        descriptor = os.pidfd_open(process.pid)
    except (AttributeError, OSError):
        time.sleep(pause)
        return
    with selectors.PollSelector() as exits:
        exits.register(descriptor, selectors.EVENT_READ)
        exits.select(0.05)
    os.close(descriptor)


def _write(path: Path, content: Content, touch: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path) and content.is_dir():
        path.mkdir(exist_ok=True)
        return
    path.unlink(missing_ok=True)
    if isinstance(content, Link):
        path.symlink_to(content.target)
    elif isinstance(content, bytes) and content.startswith(b"#!"):
        with _writing_a_program(path) as program:
            program.write(content)
        path.chmod(0o755)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        stat = content.stat()
        if stat.st_mode & 0o111:
            with content.open("rb") as original, _writing_a_program(path) as program:
                shutil.copyfileobj(original, program)
        else:
            shutil.copyfile(content, path)
        path.chmod(plain_mode(stat.st_mode))
        if not touch:
            os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


@contextmanager
def _writing_a_program(path: Path) -> Iterator[BinaryIO]:
    """Open a file for writing, and afterwards wait until it can be run.

    A child that another thread starts in the meantime inherits the open file, and keeps it until it runs its own
    program. Until then, running the file fails with "Text file busy". The child inherits the lock with the file, so the
    lock shows when it has let go.
    """
    with path.open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file
    give_up = time.monotonic() + 10
    with path.open("rb") as file:
        while time.monotonic() < give_up:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return
            time.sleep(0.001)


def _kill_all(mark: str, pid: int) -> None:
    """Kill a command and all that it started, whichever group or session they are in."""
    with suppress(OSError):
        helper = _start_helper(f"kills process {pid} and all that it started", 'xrun_kill "$@"', mark, pid)
        with suppress(subprocess.TimeoutExpired):
            helper.wait(10)
        terminate(helper)
