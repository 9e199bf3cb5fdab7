"""Reads strace's log of a build: which paths its processes looked at, and which they wrote."""

import codecs
import os
import re
from collections import defaultdict, deque
from collections.abc import Callable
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
_PIPE_AS_STDOUT = re.compile(r"\d+<pipe:[^>]*>, 1\b")
_MAKE = re.compile(r'"([^"]*/)?g?make", ')
_CHANGES_A_PATH = re.compile(r"unlink|rmdir|mkdir|mknod|creat|truncate|[fl]?ch(mod|own)|f?utime|l?(set|remove)xattr")
_OPENS_TO_WRITE = re.compile(r"\bO_(WRONLY|RDWR|CREAT)\b")
_ADDRESS = re.compile(rb"(?<=[ (])0x[0-9a-f]+(?=[,) ])")
"""Matches memory addresses. With those removed, most lines repeat an earlier one and need not be parsed again."""
_NOT_FILES = re.compile(r"/(proc|sys|dev(?!/shm/))(/|$)")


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
    RAN_PROGRAM = auto()
    PIPED_STDOUT = auto()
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
    """The part of `found` that a process other than the build tool itself looked at."""
    listed: set[str] = field(default_factory=set)
    """The folders whose entries it listed."""
    written: set[str] = field(default_factory=set)
    """The paths that it created, changed or removed."""
    appended: set[str] = field(default_factory=set)
    """The part of `written` that it opened in append mode, as one does with a log."""
    used_network: bool = False
    failed: bool = False
    """Whether the command failed, or its trace is incomplete."""
    ended_badly: bool = False
    """Whether a line of a recipe did not exit with 0. That is not always a failure, since make may be told to go on."""
    sizes_matter: bool = True
    """Whether its first process may have used the size of a file that it did not open.

    It is False if that process is known to check only the type of such a file.
    """


@dataclass
class _Process:
    events: list[tuple[_Event, str]] = field(default_factory=list)
    succeeded: bool = False
    exited: bool = False
    """Whether it ended by itself, with any status."""
    paused_call: bytes = b""
    began: int = 0
    ended: int = 0
    """The numbers of its first and last lines in the log. `ended` is 0 if the log stops before the process does."""
    recipe: str = ""
    """The command, if the process is a line of a make recipe."""

    def texts(self, kind: _Event) -> list[str]:
        return [text for event, text in self.events if event is kind]

    @property
    def is_make(self) -> bool:
        return any(map(_MAKE.match, self.texts(_Event.RAN_PROGRAM)[-1:]))

    @property
    def is_captured(self) -> bool:
        """Whether its parent gave it a pipe as stdout, as make does for $(shell ...)."""
        kinds = (event for event, _ in self.events if event in (_Event.PIPED_STDOUT, _Event.RAN_PROGRAM))
        return next(kinds, None) is _Event.PIPED_STDOUT


class TraceReader:
    """Parses an strace log chunk by chunk, because the log of a large build does not fit into memory."""

    def __init__(self) -> None:
        self._unfinished_line = b""
        self._parsed: dict[bytes, _Events] = {}
        self._running: dict[bytes, _Process] = {}
        self._by_id: dict[str, deque[_Process]] = defaultdict(deque)
        """The processes that had each id, in order. In a long build, the system uses an id more than once."""
        self._first_id = ""
        self._lines = 0

    def __call__(self, chunk: bytes) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + chunk).split(b"\n")
        for line in lines:
            self._lines += 1
            process_id, _, call = line.partition(b" ")
            if (process := self._running.get(process_id)) is None:
                process = self._running[process_id] = _Process(began=self._lines)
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
                    del self._running[process_id]
                    process.succeeded, process.ended = b"exited with 0" in call, self._lines
                    process.exited = b"exited with" in call
                    continue
                events = self._parsed[call] = _events_of(call.decode().strip())
            process.events += events

    def whole(self, cwd: str) -> Activity:
        """The activity of all the traced processes together. `cwd` is the folder in which the first one started."""
        return self._walk(cwd, {})

    def by_command(self, cwd: str) -> tuple[Activity, dict[str, Activity]]:
        """What Ninja did itself, and what each of the shell commands that it ran did."""
        commands: dict[str, Activity] = {}
        return self._walk(cwd, commands, splits_at_shells=True), commands

    def by_recipe(self, cwd: str) -> tuple[Activity, dict[str, Activity]]:
        """What a script did, apart from the recipes of any make that it started, and what each line of those did.

        A line is named by its folder and its command. One that starts make again counts as part of the script.
        """
        parents: list[tuple[_Process, list[_Process]]] = []
        unclaimed = defaultdict(deque, {number: deque(each) for number, each in self._by_id.items()})
        waiting = deque([unclaimed[self._first_id].popleft()] if self._first_id else [])
        while waiting:
            process = waiting.popleft()
            children = [unclaimed[number].popleft() for number in process.texts(_Event.FORKED) if unclaimed[number]]
            parents.append((process, children))
            waiting += children
        leads_to_make: set[int] = set()
        for process, children in reversed(parents):
            if process.is_make:
                _mark_recipes([each for each in children if id(each) not in leads_to_make], children, process)
            if process.is_make or not leads_to_make.isdisjoint(map(id, children)):
                leads_to_make.add(id(process))
        recipes: dict[str, Activity] = {}
        return self._walk(cwd, recipes, ignores_sizes=lambda process: process.is_make), recipes

    def _walk(
        self,
        cwd: str,
        steps: dict[str, Activity],
        *,
        splits_at_shells: bool = False,
        ignores_sizes: Callable[[_Process], bool] | None = None,
    ) -> Activity:
        """Replay the events from the first process down through its children, and return the top-level activity.

        Each line of a recipe gets an activity of its own in `steps`, and with `splits_at_shells`, each shell command.
        """
        top = Activity()
        absolute = cache(_absolute)
        waiting = deque([(self._first_id, cwd, top)])
        while waiting:
            process_id, cwd, activity = waiting.popleft()
            if not self._by_id[process_id]:
                continue
            process = self._by_id[process_id].popleft()
            is_tool = ignores_sizes(process) if ignores_sizes else process_id == self._first_id
            if process.recipe:
                activity = steps.setdefault(f"{cwd} {process.recipe}", Activity())
                activity.ended_badly |= not process.succeeded
            for event, text in process.events:
                if event is _Event.FORKED:
                    waiting.append((text, cwd, activity))
                elif event is _Event.USED_NETWORK:
                    activity.used_network = True
                elif event is _Event.NOT_UNDERSTOOD:
                    activity.failed = True
                elif event is _Event.RAN_SHELL_COMMAND:
                    if splits_at_shells and activity is top and process_id != self._first_id:
                        activity = steps.setdefault(text, Activity())
                        activity.failed |= not process.succeeded
                elif event not in (_Event.RAN_PROGRAM, _Event.PIPED_STDOUT):
                    path = absolute(cwd, text)
                    if event is _Event.CHANGED_FOLDER:
                        cwd = path or cwd
                    if path:
                        _add(activity, event, path)
                    if event is _Event.FOUND and not is_tool:
                        activity.found_by_children.add(path)
        # A process whose parent is not known may belong to any of the commands.
        top.failed |= any(self._by_id.values())
        for activity in steps.values():
            activity.failed |= top.failed
        return top


def _mark_recipes(candidates: list[_Process], children: list[_Process], make: _Process) -> None:
    """Name those children of a make that are lines of a recipe."""
    for each in candidates:
        if not each.is_captured:
            each.recipe = next(iter(each.texts(_Event.RAN_PROGRAM)), "")
    # If make was killed just after a line had ended, it may not have started the next line of that recipe.
    if children and not make.succeeded:
        last_start = max(each.began for each in children)
        for each in candidates:
            each.succeeded &= each.ended < last_start or make.exited


def _absolute(cwd: str, text: str) -> str:
    """Make a path absolute, or return "" if it is not a real file, as under /proc, /sys and most of /dev.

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
    if name in ("dup2", "dup3"):
        return ((_Event.PIPED_STDOUT, ""),) if _PIPE_AS_STDOUT.match(arguments) else ()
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
    if name == "execve":
        # The environment, which comes last, is shown only as an address and a count.
        started = ((_Event.RAN_PROGRAM, arguments.rpartition("]")[0]), (_Event.FOUND, path))
        command = _SHELL_COMMAND.match(arguments)
        return ((_Event.RAN_SHELL_COMMAND, _unescaped(command[1])), *started) if command else started
    return ((_Event.WROTE if _CHANGES_A_PATH.match(name) else _Event.FOUND, path),)
