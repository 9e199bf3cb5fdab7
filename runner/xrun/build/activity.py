"""Reads strace's log of a build: which paths its processes looked at, and which they wrote."""

import codecs
import os
import re
from collections import defaultdict, deque
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from posixpath import join

_STRING = r'"((?:[^"\\]|\\.)*)"'
_FOLDER = r"(?:AT_FDCWD|\d+)<((?:[^>\\]|\\.)*)>"
_PATH = re.compile(rf"(?:{_FOLDER}(?:\(deleted\))?, )?{_STRING}")
_CALL = re.compile(r"(\w+)\((.*)\) += (-?\d+)(?:<.*| (E[A-Z0-9]+) .*)?")
_NEVER_RETURNED = re.compile(r".*\) += \?( .*)?|--- .* ---")
_PAUSED = b" <unfinished ...>"
_RESUMED = re.compile(rb" *<\.\.\. \S+ resumed>")
"""strace splits a call over two lines when another process makes a call before the first one has returned."""
_SHELL_COMMAND = re.compile(rf'"/bin/sh", \["/bin/sh", "-c", {_STRING}\]')
_CHANGES_A_PATH = re.compile(r"unlink|rmdir|mkdir|mknod|creat|truncate|[fl]?ch(mod|own)|f?utime|l?(set|remove)xattr")
_OPENS_TO_WRITE = re.compile(r"\bO_(WRONLY|RDWR|CREAT)\b")
_ADDRESS = re.compile(rb"(?<=[ (])0x[0-9a-f]+(?=[,) ])")
"""Matches memory addresses. With those removed, most lines repeat an earlier one and need not be parsed again."""
_NOT_FILES = re.compile(r"/(proc|sys|dev)(/|$)")


class _Event(Enum):
    FOUND = auto()
    MISSED = auto()
    READ = auto()
    LISTED = auto()
    WROTE = auto()
    APPENDED = auto()
    CHANGED_FOLDER = auto()
    FORKED = auto()
    RAN_SHELL_COMMAND = auto()
    USED_NETWORK = auto()
    NOT_UNDERSTOOD = auto()


_Events = tuple[tuple[_Event, str], ...]


@dataclass
class Activity:
    """The file accesses of a command and all its child processes. Paths are absolute, and links are not resolved."""

    found: set[str] = field(default_factory=set)
    """The paths that it looked for and that existed."""
    missed: set[str] = field(default_factory=set)
    """The paths that it looked for and that did not exist."""
    read: set[str] = field(default_factory=set)
    """The part of `found` that it opened."""
    found_by_children: set[str] = field(default_factory=set)
    """The part of `found` that a process other than the first one looked at."""
    listed: set[str] = field(default_factory=set)
    """The folders whose entries it listed."""
    written: set[str] = field(default_factory=set)
    """The paths that it created, changed or removed."""
    appended: set[str] = field(default_factory=set)
    """The part of `written` that it opened in append mode, as one does with a log."""
    used_network: bool = False
    failed: bool = False
    """Whether the command failed, or its trace is incomplete."""
    sizes_matter: bool = True
    """Whether its first process may have used the size of a file that it did not open.

    It is False if that process is known to check only the type of such a file.
    """


@dataclass
class _Process:
    events: list[tuple[_Event, str]] = field(default_factory=list)
    succeeded: bool = False
    paused_call: bytes = b""


class TraceReader:
    """Parses an strace log chunk by chunk, because the log of a large build does not fit into memory."""

    def __init__(self) -> None:
        self._unfinished_line = b""
        self._parsed: dict[bytes, _Events] = {}
        self._running: dict[bytes, _Process] = {}
        self._by_id: dict[str, deque[_Process]] = defaultdict(deque)
        """The processes that had each id, in order. In a long build, the system uses an id more than once."""
        self._first_id = ""

    def __call__(self, chunk: bytes) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + chunk).split(b"\n")
        for line in lines:
            process_id, _, call = line.partition(b" ")
            if (process := self._running.get(process_id)) is None:
                process = self._running[process_id] = _Process()
                self._by_id[process_id.decode()].append(process)
                self._first_id = self._first_id or process_id.decode()
            if call.endswith(_PAUSED):
                process.paused_call = call.removesuffix(_PAUSED)
                continue
            if process.paused_call and (resumed := _RESUMED.match(call)):
                call, process.paused_call = process.paused_call + call[resumed.end() :], b""
            # A call with an empty path only asks about a file that is already open.
            if b'>, "", ' in call:
                continue
            start, quote, end = call.rpartition(b'"')
            call = start + quote + _ADDRESS.sub(b"", end)
            if (events := self._parsed.get(call)) is None:
                if call.lstrip().startswith(b"+++"):
                    self._running.pop(process_id).succeeded = b"exited with 0" in call
                    continue
                events = self._parsed[call] = _events_of(call.decode().strip())
            process.events += events

    def whole(self, cwd: str) -> Activity:
        """The activity of all the traced processes together. `cwd` is the folder in which the first one started."""
        return self._walk(cwd, None)

    def by_command(self, cwd: str) -> tuple[Activity, dict[str, Activity]]:
        """What a build tool did itself, and what each of the shell commands that it ran did."""
        commands: dict[str, Activity] = {}
        return self._walk(cwd, commands), commands

    def _walk(self, cwd: str, commands: dict[str, Activity] | None) -> Activity:
        """Replay the events from the first process down through its children, and return the top-level activity.

        If `commands` is given, each shell command that a child runs gets an activity of its own in there.
        """
        top = Activity()
        absolute = cache(_absolute)
        waiting = deque([(self._first_id, cwd, top)])
        while waiting:
            process_id, cwd, activity = waiting.popleft()
            if not self._by_id[process_id]:
                continue
            process = self._by_id[process_id].popleft()
            for event, text in process.events:
                if event is _Event.FORKED:
                    waiting.append((text, cwd, activity))
                elif event is _Event.USED_NETWORK:
                    activity.used_network = True
                elif event is _Event.NOT_UNDERSTOOD:
                    activity.failed = True
                elif event is _Event.RAN_SHELL_COMMAND:
                    if commands is not None and activity is top and process_id != self._first_id:
                        activity = commands.setdefault(text, Activity())
                        activity.failed |= not process.succeeded
                else:
                    path = absolute(cwd, text)
                    if event is _Event.CHANGED_FOLDER:
                        cwd = path or cwd
                    if path:
                        _add(activity, event, path)
                    if event is _Event.FOUND and process_id != self._first_id:
                        activity.found_by_children.add(path)
        # A process whose parent is not known may belong to any of the commands.
        top.failed |= any(self._by_id.values())
        for activity in commands.values() if commands else ():
            activity.failed |= top.failed
        return top


def _absolute(cwd: str, text: str) -> str:
    """Make a path absolute, or return "" for one under /proc, /sys or /dev, which is not a real file.

    `..` is not collapsed, because the part before it may be a symbolic link.
    """
    path = re.sub(r"/(\.?/)+", "/", join(cwd, text, "")).removesuffix("/") or "/"
    return "" if _NOT_FILES.match(path) else path


def _add(activity: Activity, event: _Event, path: str) -> None:
    if event in (_Event.WROTE, _Event.APPENDED):
        activity.written.add(os.path.normpath(path))
        if event is _Event.APPENDED:
            activity.appended.add(os.path.normpath(path))
    elif event is _Event.MISSED:
        activity.missed.add(path)
    elif event is _Event.LISTED:
        activity.listed.add(path)
    else:
        activity.found.add(path)
        if event is _Event.READ:
            activity.read.add(path)


def _unescaped(text: str) -> str:
    return os.fsdecode(codecs.escape_decode(text.encode())[0]) if "\\" in text else text


def _events_of(line: str) -> _Events:
    if not (call := _CALL.fullmatch(line)):
        return () if _NEVER_RETURNED.fullmatch(line) else ((_Event.NOT_UNDERSTOOD, ""),)
    name, arguments, result, error = call.groups()
    if name in ("clone", "clone2", "clone3", "fork", "vfork"):
        return () if error else ((_Event.FORKED, result),)
    if name == "connect":
        return ((_Event.USED_NETWORK, ""),) if "sa_family=AF_INET" in arguments else ()
    if name == "fchdir" or name.startswith("getdents"):
        folder = re.match(_FOLDER, arguments)
        event = _Event.CHANGED_FOLDER if name == "fchdir" else _Event.LISTED
        return ((event, _unescaped(folder[1])),) if folder and not error else ()
    paths = [join(_unescaped(folder), _unescaped(path)) for folder, path in _PATH.findall(arguments)[:2]]
    if not paths or not paths[0]:
        return ()
    if name.startswith(("rename", "link", "symlink")):
        return () if error else _events_of_two_paths(name, paths)
    return _events_of_one_path(name, arguments, paths[0], error)


def _events_of_two_paths(name: str, paths: list[str]) -> _Events:
    """The events of a successful call that renames a file or makes a link."""
    if name.startswith("symlink"):
        return ((_Event.WROTE, paths[-1]),)
    return (_Event.WROTE if name.startswith("rename") else _Event.READ, paths[0]), (_Event.WROTE, paths[-1])


def _events_of_one_path(name: str, arguments: str, path: str, error: str | None) -> _Events:
    if error:
        return ((_Event.MISSED if error in ("ENOENT", "ENOTDIR") else _Event.FOUND, path),)
    if name == "chdir":
        return ((_Event.CHANGED_FOLDER, path),)
    if name.startswith("open"):
        flags = arguments.rpartition('"')[2]
        if "O_WRONLY" in flags and "O_APPEND" in flags:
            return ((_Event.APPENDED, path),)
        return ((_Event.WROTE if _OPENS_TO_WRITE.search(flags) and "O_TMPFILE" not in flags else _Event.READ, path),)
    if name == "execve" and (command := _SHELL_COMMAND.match(arguments)):
        return (_Event.RAN_SHELL_COMMAND, _unescaped(command[1])), (_Event.FOUND, path)
    return ((_Event.WROTE if _CHANGES_A_PATH.match(name) else _Event.FOUND, path),)
