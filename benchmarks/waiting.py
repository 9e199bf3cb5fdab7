"""Benchmarks of responsiveness: opening a report and stopping a run, each against a fixed limit."""

import shutil
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import XRUN, Figure, write
from scale import project_of


def against(work: str, values: list[float], limit: float, unit: str = "s") -> Figure:
    middle = statistics.median(values)
    return Figure(f"{work} / its limit", middle, limit, middle / limit, 1, unit)


def report(folder: Path) -> Iterator[Figure]:
    from playwright.sync_api import sync_playwright

    page_file = project_of(folder, 16_667, 16) / "run/report.html"
    yield against("report.html of 100,002 cases", [page_file.stat().st_size / 1e6], 10, "MB")
    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(5):
            page, began = browser.new_page(), time.perf_counter()
            page.goto(f"{page_file.as_uri()}#cases")
            page.wait_for_selector("#rows tbody tr")
            times.append(time.perf_counter() - began)
            page.close()
    yield against("... opening its list of cases in Chromium", times, 2)


def seconds_to_stop(folder: Path, delay: float, *options: str) -> float:
    """Sends Ctrl-C after `delay` seconds, and returns how long xrun then takes to exit."""
    argv = [XRUN, "matrix.yaml", *options, "--out", "run"]
    process = subprocess.Popen(argv, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    time.sleep(delay)
    began = time.perf_counter()
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    return time.perf_counter() - began


def interruption(folder: Path) -> Iterator[Figure]:
    write(folder, {"matrix.yaml": {"targets": ["x86_64", "aarch64", "s390x"]}})
    times = [seconds_to_stop(folder, delay, "--exhaustive") for delay in (1, 2, 3, 5, 8)]
    yield against("from Ctrl-C to exit, the worst of 5", [max(times)], 2)
