"""Records of runs with 24 cells and long, similar names, and with outputs that the real comparison has judged."""

import numpy as np

from records import entry, unconcluded
from xrun.compare.arrays import compare_arrays
from xrun.compare.types import TYPES
from xrun.record.model import CaseResult, Status
from xrun.record.verdict import conclude
from xrun.tolerance import Tolerance

PROFILES = ["debug", "release", "fast-math", "lto", "size", "asan", "release_clang_17", "release_clang_18"]
MANY_PROFILES = [f"{target}/{each}" for target in ("x86_64", "aarch64-neoverse-v1", "s390x") for each in PROFILES]
MANY_TARGETS = [f"aarch64-neoverse-v1-sve{128 * number}/release" for number in range(1, 25)]
KERNELS = [f"quantized_depthwise_convolution_{size}x{size}_{kind}" for size in range(3, 12) for kind in ("f16", "f32")]


def output(got, reference, name="y", **tolerance):
    kind = TYPES["float64"]
    arrays = [kind.bits(np.float64(values).tobytes()) for values in (got, reference)]
    result = compare_arrays(kind, (len(got),), *arrays, Tolerance(**tolerance)).result
    result.name, result.against, result.digest = name, "expect", arrays[0].tobytes().hex()
    return result


def kernel_case(name, status, cell="a/x", **fields):
    return CaseResult(cell=cell, suite="s", case=name, kernel=name.partition("[")[0], status=Status(status), **fields)


def large_run(cells):
    """Each kernel has two cases. The last kernel differs in the last cell, and the second is known to in the third."""
    same, near, far = (output([1, value], [1, 2], atol=0.1) for value in (2, 2.03, 3))
    cases = []
    for column, cell in enumerate(cells):
        for row, kernel in enumerate(KERNELS):
            status, found = ("close", near) if (row + column) % 5 == 0 else ("identical", same)
            known = "upstream bug 7" if (row, column) == (1, 2) else ""
            if known or (kernel, cell) == (KERNELS[-1], cells[-1]):
                status, found = "differs", far
            fields = {"outputs": [found], "message": found.problem, "known": known}
            cases += [
                kernel_case(f"{kernel}[n={n}]", status if column else "reference", cell, **fields) for n in (1, 2)
            ]
    known = [entry(cell=[cells[2]], case=[KERNELS[1]], reason="upstream bug 7")]
    results = unconcluded(cases, reference=cells[0], known=known, matrix="matrix.yaml")
    results.cells.sort(key=lambda cell: cells.index(cell.name))
    for number, cell in enumerate(results.cells):
        cell.compiler = "aarch64-linux-gnu-gcc (Debian 12.2.0-14) 12.2.0"
        cell.image_digest = "sha256:" + "0123456789abcdef" * 4
        cell.flags, cell.emulated = [f"-O{number % 3}", "-g"], not cell.name.startswith("x86_64")
    conclude(results)
    return results
