"""Helpers that time whole commands and compare them with a baseline."""

import json
import os
import statistics
import subprocess
import sys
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


def seconds(argv: Sequence[object], cwd: Path, env: Mapping[str, str] | None = None, status: int = 0) -> float:
    """Runs a command, which must exit with `status`, and returns its wall time."""
    began = time.perf_counter()
    done = subprocess.run(
        list(map(str, argv)), cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, timeout=_DEADLINE
    )
    if done.returncode != status:
        sys.exit(f"{argv} exited with {done.returncode}:\n{(done.stdout + done.stderr).decode()[-3000:]}")
    return time.perf_counter() - began


def shell(script: str, cwd: Path) -> float:
    return seconds(["sh", "-ec", script], cwd)


def xrun(folder: Path, *options: object, env: Mapping[str, str] | None = None) -> float:
    return seconds([XRUN, "matrix.yaml", "--out", "run", *options], folder, env)


@dataclass(frozen=True)
class Spent:
    seconds: float
    childrens_cpu: float
    own_cpu: float
    mebibytes: float
    """The peak memory of xrun's own process."""


def spent(folder: Path, env: Mapping[str, str] | None = None, status: int = 0) -> Spent:
    argv = [sys.executable, Path(__file__).with_name("accounted.py"), "matrix.yaml", "--out", "run"]
    return Spent(seconds(argv, folder, env, status), *json.loads((folder / "spent.json").read_text()))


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
    """Times the two alternately, so that changes in the machine's speed affect both alike."""
    return medians(work, [(ours(), baseline()) for _ in range(times)], most)
