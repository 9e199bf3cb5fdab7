"""The pytest plugin. It runs the tests that its channel asks for, and tells the channel what happens."""

from __future__ import annotations

import os
import platform
import struct
import sys
import traceback
import zlib
from collections import deque
from collections.abc import Generator, Mapping
from contextlib import suppress
from os import _exit, getpid  # by their own names, since a fixture may patch the module
from typing import Any, Protocol, TextIO

import pytest

from . import gaps, shadowing
from .arrays import Recorder
from .names import by_name, name_of, name_of_path

_LONGEST_VALUE = 1 << 20


class Channel(Protocol):
    terminal: TextIO
    """Where pytest's own report goes."""

    def send(self, event: str, blobs: list[bytes] | None = None, **fields: Any) -> None: ...

    def next_tests(self) -> list[str]:
        """The tests to run next. There are none when this process is done."""

    def begin_output(self) -> None: ...

    def take_output(self) -> list[bytes]:
        """What has been written to stdout and to stderr since `begin_output`."""


def _summary(text: str) -> str:
    """The first lines of a message, without those in which pytest shows where each value came from."""
    lines = (line.strip() for line in text.splitlines())
    return " ".join([line for line in lines if line and not line.startswith("+ ")][:3])[:300]


def _failure(report: pytest.TestReport | pytest.CollectReport) -> str:
    if crash := getattr(report.longrepr, "reprcrash", None):
        return _summary(crash.message)
    marked = [line[1:] for line in report.longreprtext.splitlines() if line.startswith("E ")]
    return _summary("\n".join(marked[-3:]) or report.longreprtext)


def _reason_for_skip(report: pytest.TestReport | pytest.CollectReport) -> str:
    if hasattr(report, "wasxfail"):
        return ": ".join(filter(None, ["expected to fail, and it does", report.wasxfail.removeprefix("reason: ")]))
    return str(report.longrepr[2]).removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else "skipped"


def _checksums_of_arrays(variables: Mapping[str, Any]) -> list[int]:
    """A message shows only the ends of a long array. A `long double` is rounded, since its padding is any bytes."""
    array_type = getattr(sys.modules.get("numpy"), "ndarray", ())
    values = [*variables.values(), *getattr(variables.get("self"), "__dict__", {}).values()]
    arrays = {id(each): each for each in values if isinstance(each, array_type) and each.dtype.char not in "OV"}
    without_padding = (array.astype(complex) if array.dtype.char in "gG" else array for array in arrays.values())
    return [zlib.crc32(array.tobytes()) for array in without_padding]


def _take_reason_to_stop(session: pytest.Session) -> str:
    """Why a plugin has asked pytest to stop, if one has. The request is withdrawn."""
    reason = session.shouldfail or session.shouldstop
    # Since version 8, pytest refuses to clear these through their public names.
    vars(session).update({name: False for name in vars(session) if name.lstrip("_") in ("shouldfail", "shouldstop")})
    return str(reason or "")


class Plugin:
    def __init__(self, channel: Channel, request: dict[str, Any]) -> None:
        self._channel, self._request = channel, request
        self._recorder = Recorder() if request["arrays"] else None
        self._reports: list[pytest.TestReport] = []
        self._compared: list[str] = []
        self._checksums: list[int] = []
        self._place = ""
        self._stdout = sys.stdout
        self._collected: set[str] = set()
        """The paths of the files that have a test or a result of their own, or that were passed over."""
        self._broken_collectors: set[str] = set()
        self.failures = 0
        """How many of the failures that pytest has counted were sent to the channel."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config, args: list[str]) -> None:
        # xrun shares out the tests itself, so a limit on one process's coverage would mean nothing.
        for plugin, option in (("xdist", "-n0"), ("pytest_cov", "--no-cov")):
            if early_config.pluginmanager.hasplugin(plugin):
                args.append(option)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.maxfail = 0  # one failure must not hide the others
        sys.stdout = self._channel.terminal  # pytest's reporter keeps the stream that it finds now

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        sys.stdout = self._stdout

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: os.PathLike[str]) -> None:
        if os.path.basename(module_path) != "__init__.py":
            shadowing.test_files.add(os.path.realpath(module_path))

    def _is_passed_over(self, collector: pytest.Collector) -> bool:
        """Importing a file takes long under an emulator, so those without a selected test are left alone."""
        if not isinstance(collector, pytest.File) or isinstance(collector, pytest.Package):
            return False
        name, starts = name_of(collector), self._request["starts"]
        forms = (name, os.path.basename(name))
        is_wanted = any(form.startswith(start) or start.startswith(form) for start in starts for form in forms)
        return not is_wanted or name in self._request["broken"]

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_pass_over(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        return pytest.CollectReport(collector.nodeid, "passed", None, []) if self._is_passed_over(collector) else None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        name, file = name_of(collector), name_of_path(collector.path)
        self._channel.begin_output()
        self._channel.send("collecting", name=name, file=file, is_file=collector.path.is_file())
        with shadowing.taken_from_installed(str(collector.path)):
            report = (yield).get_result()
        if not report.passed or self._is_passed_over(collector):
            self._collected.add(str(collector.path))
        if report.failed:
            self._broken_collectors.add(report.nodeid)
        message = _failure(report) if report.failed else _reason_for_skip(report) if report.skipped else ""
        fields = {"outcome": report.outcome, "message": message, "report": report.longreprtext if report.failed else ""}
        self._channel.send("collected", self._channel.take_output(), name=name, file=file, **fields)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.failures += report.failed and report.nodeid in self._broken_collectors

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.add(str(item.path))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        """Unlike pytest's own loop, this goes on after a collection error, and when a plugin asks to stop."""
        items = {} if session.config.option.collectonly else by_name(session.items)
        files = {name: name_of_path(item.path) for name, item in items.items()}
        self._channel.send("listed", tests=files, loaded=shadowing.loaded_sources())
        if self._recorder:
            self._recorder.remember_generators()
        self._send_gaps(session, listed := set(session.items))  # now too, since a test may end the process
        waiting, last_file = deque(self._channel.next_tests()), ""
        reason = _take_reason_to_stop(session)
        while waiting:
            name = waiting.popleft()
            # pytest must know the next test, to tear down only the fixtures that it does not share.
            waiting.extend(() if waiting else self._channel.next_tests())
            if self._recorder and files[name] != last_file:
                self._recorder.start_file()
            last_file, earlier_failures = files[name], self.failures
            self._run(name, items[name], items[waiting[0]] if waiting else None)
            # A request to stop fails the session, unless the test's own failure accounts for it.
            if (newest := _take_reason_to_stop(session)) and self.failures == earlier_failures:
                reason = reason or newest
        self._send_gaps(session, listed)
        self._channel.send("finished", loaded=shadowing.loaded_sources())
        # Those failures have been reported. So if pytest's exit status is not 0 now, something else has gone wrong.
        session.testsfailed = max(session.testsfailed - self.failures, 0)
        if reason:
            raise session.Interrupted(reason)
        return True

    def _send_gaps(self, session: pytest.Session, listed: set[pytest.Item]) -> None:
        self._channel.send(
            "reviewed",
            gaps=[*gaps.in_settings(session.config), *gaps.in_loop(session, listed, self)],
            is_configured=bool(session.config.inipath),
            without_tests=gaps.paths_without_tests(session.config, self._collected),
        )

    def _run(self, name: str, item: pytest.Item, next_item: pytest.Item | None) -> None:
        self._reports, self._compared, self._checksums, self._place, process = [], [], [], "", getpid()
        streams = sys.stdout, sys.stderr
        if self._recorder:
            self._recorder.start_test(item.path.name)
        self._channel.begin_output()
        self._channel.send("began", name=name)
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        if getpid() != process:  # the test has forked, and its child has come back here
            _exit(0)
        sys.stdout, sys.stderr = streams  # as pytest's capture would restore them
        failed = [each for each in self._reports if each.failed]
        self.failures += sum(not hasattr(each, "wasxfail") for each in failed)
        is_last_of_file = next_item is None or next_item.path != item.path
        hides_teardown = is_last_of_file and len(failed) > 1 and failed[-1].when == "teardown"
        series = list(self._recorder.series.values()) if self._recorder else []
        self._channel.send(
            "ended",
            [*self._channel.take_output(), *(bytes(each.data) for each in series)],
            name=name,
            seconds=sum(each.duration for each in self._reports),
            report="\n".join(each.longreprtext for each in self._reports if each.failed),
            compared=self._compared if failed else [],
            checksums=self._checksums if failed else [],
            arrays=[{key: value for key, value in vars(each).items() if key != "data"} for each in series],
            left_out=self._recorder.left_out if self._recorder else {},
            after=f"error in a fixture's teardown: {_failure(failed[-1])}" if hides_teardown else "",
            **self._outcome(),
        )

    def _outcome(self) -> dict[str, str]:
        for report in (each for each in self._reports if each.failed):
            phase = "" if report.when == "call" else f"error in {report.when}: "
            return {"outcome": "failed", "message": f"{phase}{self._place}{_failure(report)}"}
        # A test's own report comes after those of its subtests, and one skipped subtest does not skip the test.
        last = {each.when: each for each in self._reports if each.outcome in ("passed", "skipped")}
        for report in (each for each in last.values() if each.skipped):
            reason = _reason_for_skip(report)
            # pytest has failed such a test since version 8.4.
            return {"outcome": "error" if "no async plugin installed" in reason else "skipped", "message": reason}
        if "call" not in last:
            return {"outcome": "error", "message": "pytest did not call it; see the options under `args` and `addopts`"}
        is_unexpected = hasattr(last["call"], "wasxfail")
        return {"outcome": "passed", "message": "it is marked xfail, and passes" if is_unexpected else ""}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    def pytest_assertrepr_compare(self, left: object, right: object) -> None:
        """Keep both sides of a failed assertion in full. pytest's own message shows only their first difference."""
        with suppress(Exception):
            self._compared = [repr(left)[:_LONGEST_VALUE], repr(right)[:_LONGEST_VALUE]]

    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[Any]) -> None:
        """Note the innermost line of the test's own file. pytest's own choice may lie deep inside a library."""
        frames = traceback.walk_tb(call.excinfo.tb) if call.excinfo and not self._place else ()
        for frame, line in frames:
            if os.path.basename(frame.f_code.co_filename) == node.path.name:
                self._place = f"{node.path.name}:{line}: "
                # pytest keeps each part of a failed assertion in a local variable, so those are among them.
                with suppress(Exception):
                    self._checksums = _checksums_of_arrays(frame.f_locals)


def run(channel: Channel, request: dict[str, Any]) -> tuple[int, int]:
    """Returns the number of failures, and the exit status that pytest would have without them."""
    os.environ["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ.get('PATH', os.defpath)}"
    channel.send(
        "started",
        machine=platform.machine(),
        byte_order=sys.byteorder,
        word_size=8 * struct.calcsize("P"),
        python=platform.python_version(),
    )
    # pytest's own capture would take the message of a failed C assertion down with the process.
    plugin = Plugin(channel, request)
    status = pytest.main([*request["arguments"], "--capture=no", "--color=no"], plugins=[plugin])
    return plugin.failures, int(status)
