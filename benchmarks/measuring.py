"""Timing whole commands, each beside its baseline."""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
XRUN = str(Path(sys.executable).with_name("xrun"))
CORES = len(os.sched_getaffinity(0))
CROSS = ("aarch64", "s390x")
_DEADLINE = 3600


@dataclass(frozen=True)
class Figure:
    work: str
    ours: float
    baseline: float
    ratio: float
    most: float | None
    """The goal, as a ratio."""
    unit: str = "s"


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float
    """The most memory that its largest process held."""


def cost(argv: Sequence[object], cwd: Path, env: Mapping[str, str] | None = None) -> Cost:
    """Of a command that must succeed."""
    with (cwd / "log").open("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, argv)), cwd=cwd, env={**os.environ, **(env or {})}, stdout=log, stderr=log
        )
        timer = threading.Timer(_DEADLINE, process.kill)
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        timer.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{argv} exited with {process.returncode}:\n{log.read()[-3000:]}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def shell(script: str, cwd: Path) -> float:
    return cost(["sh", "-ec", script], cwd).seconds


def xrun(folder: Path, *options: object, env: Mapping[str, str] | None = None) -> Cost:
    return cost([XRUN, "matrix.yaml", "--out", "run", *options], folder, env)


def write(folder: Path, files: Mapping[str, object]) -> Path:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def compiler(arch: str) -> str:
    return f"{arch}-linux-gnu-gcc" if arch in CROSS else "gcc"


def emulator(arch: str) -> list[str]:
    return [f"qemu-{arch}-static", "-cpu", "max", "-L", f"/usr/{arch}-linux-gnu"] if arch in CROSS else []


def medians(work: str, pairs: list[tuple[float, float]], most: float | None, unit: str = "s") -> Figure:
    ours, baseline = map(statistics.median, zip(*pairs, strict=True))
    return Figure(work, ours, baseline, statistics.median(a / b for a, b in pairs), most, unit)


def side_by_side(
    work: str, ours: Callable[[], float], baseline: Callable[[], float], most: float | None, times: int = 5
) -> Figure:
    """In turns, so that both meet the same weather."""
    return medians(work, [(ours(), baseline()) for _ in range(times)], most)
