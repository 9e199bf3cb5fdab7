"""Benchmarks of scale: many cases, large arrays, many cells and exhaustive sweeps."""

import shutil
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from measuring import CORES, CROSS, ROOT, Figure, compiler, emulator, medians, shell, side_by_side, spent, write, xrun
from xrun import Tolerance
from xrun.compare.arrays import compare_arrays
from xrun.compare.types import TYPES

_HERE = Path(__file__).parent
_ARCHS = ("x86_64", *CROSS)
_PROFILES = {"debug": "-O0 -g", "release": "-O2 -DNDEBUG"}


def project_of(folder: Path, cases: int, size: int, targets: object = _ARCHS) -> Path:
    """Writes a project in which each case has its own inputs, and runs it once so that it is built."""
    shutil.copytree(_HERE / "kernels", folder / "kernels")
    source = folder / "kernels/scale.py"
    source.write_text(source.read_text().replace("CASES, SIZE = 1, 1", f"CASES, SIZE = {cases}, {size}"))
    xrun(write(folder, {"matrix.yaml": {"targets": targets, "suites": {"mine": {"kernels": "kernels"}}}}))
    return folder


def small_cases(folder: Path) -> Iterator[Figure]:
    project_of(folder, 2000, 16)
    tests = []
    for arch in _ARCHS:
        for profile, flags in _PROFILES.items():
            program = folder / f"{arch}-{profile}"
            shell(f"{compiler(arch)} {flags} -static {_HERE}/one_call.c kernels/scale.c -o {program}", folder)
            tests += [f"add_test({program.name}-{n} {' '.join(emulator(arch))} {program} {n})" for n in range(2000)]
    write(folder, {"ctest/CTestTestfile.cmake": "\n".join(tests)})
    yield side_by_side(
        "2,000 small cases on 6 cells / one CTest test each",
        lambda: xrun(folder),
        lambda: shell(f"ctest --test-dir ctest -j{CORES}", folder),
        1 / 20,
        3,
    )


def growth(folder: Path) -> Iterator[Figure]:
    for work, usual, tenfold in (
        ("20,000 cases / 2,000", (2000, 16), (20_000, 16)),
        ("arrays of 5 million floats / 500,000", (4, 500_000), (4, 5_000_000)),
    ):
        small, large = (project_of(folder / str(each), *each) for each in (usual, tenfold))
        yield medians(work, [(xrun(large), xrun(small)) for _ in range(3)], 11)
    few, many = (
        project_of(
            folder / str(count), 8, 1_000_000, {f"t{n}": {"arch": "x86_64", "flags": f"-DN={n}"} for n in range(count)}
        )
        for count in (3, 30)
    )
    pairs = [(spent(many).mebibytes, spent(few).mebibytes) for _ in range(3)]
    yield medians("memory with 60 cells / 6, at 32 MB of outputs a cell", pairs, 1.25, "MiB")


def comparison(folder: Path) -> Iterator[Figure]:
    rng, tolerance = np.random.default_rng(0), Tolerance(rtol=1e-5)
    due = rng.standard_normal(50_000_000, np.float32)
    near = (due.view(np.int32) + rng.integers(-2, 3, due.size, np.int32) * (due != 0)).view(np.float32)

    def ours(got: np.ndarray) -> None:
        result = compare_arrays(TYPES["float32"], due.shape, got.view("u4"), due.view("u4"), tolerance).result
        assert not result.problem and result.max_ulp == (2 if got is near else 0)

    def theirs(got: np.ndarray) -> None:
        np.testing.assert_allclose(got, due, rtol=1e-5)

    def seconds(call: Callable[[np.ndarray], None], got: np.ndarray) -> float:
        began = time.perf_counter()
        call(got)
        return time.perf_counter() - began

    def mebibytes(call: Callable[[np.ndarray], None]) -> float:
        tracemalloc.start()
        call(near)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 2**20

    for work, got, most in (("that differ slightly", near, 1), ("that are equal", due.copy(), 0.1)):
        pairs = [(seconds(ours, got), seconds(theirs, got)) for _ in range(7)]
        yield medians(f"50 million floats {work} / `assert_allclose`", pairs, most)
    extra = (mebibytes(ours), mebibytes(theirs))
    yield medians("... extra memory, where they differ", [extra], 64 / extra[1], "MiB")


def sweep(folder: Path) -> Iterator[Figure]:
    write(folder, {"matrix.yaml": {"targets": ["x86_64", "s390x"], "profiles": "release"}})
    xrun(folder, "-k", "bf16_from_f32")
    sources = f"-I{ROOT}/kernels/convert -I{ROOT}/kernels/common {_HERE}/bare_sweep.c {ROOT}/kernels/convert/bf16.c"
    script = ""
    for arch in ("x86_64", "s390x"):
        shell(f"{compiler(arch)} {_PROFILES['release']} {sources} -o {arch} -lm", folder)
        script += f"seq 0 {CORES - 1} | xargs -P{CORES} -n1 {' '.join(emulator(arch))} ./{arch} {CORES}\n"
    yield side_by_side(
        "all 2³² floats to bf16 on x86_64 and s390x / a bare loop",
        lambda: xrun(folder, "--exhaustive", "-k", "bf16_from_f32[all]"),
        lambda: shell(script, folder),
        1.3,
        3,
    )
