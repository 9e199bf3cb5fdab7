"""What a warm pytest suite costs, beside the same tests under QEMU by hand."""

import os
from collections.abc import Iterator
from pathlib import Path

from measuring import Figure, emulator, seconds, side_by_side, write, xrun


def pytest_suite(folder: Path) -> Iterator[Figure]:
    yield _against_hand(folder, "NumPy's polynomial tests", "numpy.polynomial")
    yield _against_hand(folder, "NumPy's FFT tests", "numpy.fft")


def _against_hand(folder: Path, title: str, module: str) -> Figure:
    """The baseline uses the Python that xrun has unpacked, with the same byte code."""
    suite = {"pytest": ["--pyargs", module], "packages": ["python3-numpy", "python3-hypothesis"]}
    matrix = {"targets": "s390x", "profiles": "release", "reference": "s390x", "suites": {"py": suite}}
    xrun(project := write(folder / module, {"matrix.yaml": matrix}))
    (root,) = Path(os.environ["XRUN_CACHE"]).glob("tools/python3-*")
    libraries = f"LD_LIBRARY_PATH={root}/usr/lib/s390x-linux-gnu:{root}/lib/s390x-linux-gnu:/lib"
    argv = [*emulator("s390x"), "-E", libraries, root / "usr/bin/python3", "-m", "pytest", "-q", "--pyargs", module]
    env = {"PYTHONPATH": f"{root}/usr/lib/python3/dist-packages", "PYTHONNOUSERSITE": "1"}
    (by_hand := folder / "by-hand").mkdir(exist_ok=True)
    seconds(argv, by_hand, env)
    return side_by_side(
        f"{title} on s390x, warm, with `-j1` / pytest under QEMU by hand",
        lambda: xrun(project, "-j1"),
        lambda: seconds(argv, by_hand, env),
        1.15,
    )
