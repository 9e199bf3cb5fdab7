"""Comparing 30 MB of printed output, in the shapes that are hardest for it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from measuring import Figure, spent, write
from waiting import against, seconds_to_stop

_PROGRAM = """
#include <stdio.h>
int main(void) {
    for (long i = 0; i < %d; i++) {
        double x = 1 + i * 1.23456789e-7;
        printf(%s);
    }
}
"""


@dataclass(frozen=True)
class _Shape:
    name: str
    printed: str
    """The arguments of `printf`. OTHER is 0 in the reference cell, and 1 in the other."""
    width: int
    """How many bytes that prints."""
    status: int = 0
    keys: dict[str, object] = field(default_factory=dict)


_SHAPES = (
    _Shape("`%.9f`, one a line", r'"%.9f\n", x + OTHER * 1e-7', 12),
    _Shape("`%.9f`, all in one line", r'"%.9f,", x + OTHER * 1e-7', 12),
    _Shape("`%.16f`, 1 ULP apart", r'"%.16f\n", x + OTHER * 2e-16', 19),
    _Shape("`%.13a`", r'"%.13a\n", x + OTHER * 1e-7', 21),
    _Shape("`%.1f`, 7.5 million", r'"%.1f ", x + OTHER * 0.1', 4, keys={"tolerance": {"atol": 0.2}}),
    _Shape(
        "a log, with `ignore` on each line",
        r'"step %7ld took %d ms sum %.6e\n", i, 3 + OTHER, x + OTHER * 1e-7',
        40,
        keys={"ignore": r"took \S+ ms"},
    ),
    _Shape("all beyond tolerance", r'"%.9f\n", x + OTHER * 1e-3', 12, status=1),
    _Shape("other text on each line", r'"%s %.9f\n", OTHER ? "sum" : "max", x', 16, status=1),
)


def stdout(folder: Path) -> Iterator[Figure]:
    memory, waits = [], []
    for shape in _SHAPES:
        suite = {"build": "$CC $CFLAGS main.c -o main", "run": "./main", "tolerance": {"rtol": 1e-6}, **shape.keys}
        profiles = {"debug": {"flags": "-DOTHER=0"}, "release": {"flags": "-DOTHER=1"}}
        matrix = {"targets": "host", "profiles": profiles, "suites": {"printing": suite}}
        write(folder, {"main.c": _PROGRAM % (30_000_000 // shape.width, shape.printed), "matrix.yaml": matrix})
        runs = [spent(folder, status=shape.status) for _ in range(3)]
        yield against(f"CPU time for 30 MB: {shape.name}", [run.own_cpu + run.childrens_cpu for run in runs], 10)
        memory += [run.mebibytes for run in runs]
        waits += [seconds_to_stop(folder, share * min(run.own_cpu for run in runs)) for share in (0.4, 0.8)]
    yield against("... the most memory in any of these", [max(memory)], 500, "MiB")
    yield against(f"... from Ctrl-C to exit, the worst of {len(waits)}", [max(waits)], 2)
