"""What a warm pytest suite costs, beside the same tests under QEMU by hand."""

import os
from collections.abc import Iterator
from pathlib import Path

from measuring import Figure, emulator, seconds, side_by_side, write, xrun

_SUITES = {
    "NumPy's polynomial tests": ["numpy.polynomial"],
    "NumPy's FFT tests": ["numpy.fft"],
}


def pytest_suite(folder: Path) -> Iterator[Figure]:
    for title, modules in _SUITES.items():
        suite = {"pytest": ["--pyargs", *modules], "packages": ["python3-numpy", "python3-hypothesis"]}
        project = write(
            folder / modules[0],
            {"matrix.yaml": {"targets": "s390x", "profiles": "release", "reference": "s390x", "suites": {"py": suite}}},
        )
        xrun(project)
        yield from _against_hand(title, project, modules)


def _against_hand(title: str, project: Path, modules: list[str]) -> Iterator[Figure]:
    """The baseline uses the Python that xrun has unpacked, with the same byte code."""
    (root,) = Path(os.environ["XRUN_CACHE"]).glob("tools/python3-*")
    libraries = f"LD_LIBRARY_PATH={root}/usr/lib/s390x-linux-gnu:{root}/lib/s390x-linux-gnu:/lib"
    argv = [
        *emulator("s390x"),
        "-E",
        libraries,
        str(root / "usr/bin/python3"),
        "-m",
        "pytest",
        "-q",
        "--pyargs",
        *modules,
    ]
    env = {"PYTHONPATH": f"{root}/usr/lib/python3/dist-packages", "PYTHONNOUSERSITE": "1"}
    (by_hand := project.with_name("by-hand")).mkdir(exist_ok=True)
    seconds(argv, by_hand, env)
    yield side_by_side(
        f"{title} on s390x, warm, with `-j1` / pytest under QEMU by hand",
        lambda: xrun(project, "-j1"),
        lambda: seconds(argv, by_hand, env),
        1.15,
    )
