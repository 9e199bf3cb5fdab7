"""The experiment for a NaN that is never printed as one, but whose sign reaches a hash, a sort or a branch."""

from pathlib import Path

from xrun.explain.inquiry import Evidence, Inquiry, Weight, with_flags
from xrun.explain.twins import twin


def made_on_x86(q: Inquiry) -> Evidence:
    """Test whether the case creates a NaN on x86, and fails in the same way on another architecture that is not x86.

    No flag changes which NaN a CPU creates, so this can support the cause but never confirm it.
    """
    assert q.good
    shim = q.compile_shim(q.good.cell, "nans", Path(__file__).with_name("nans.c").read_bytes())
    if q.run(with_flags(q.good.cell, f"-Wl,{shim},-lm")).result.signal != "SIGFPE":
        return Evidence(Weight.RULED_OUT, f"no operation makes a NaN on {q.good.cell.name}")
    other = "s390x" if q.facts.arch == "aarch64" else "aarch64"
    if not q.fails_alike(q.run(twin(q, other))):
        return Evidence(Weight.INCONCLUSIVE, f"it makes a NaN, but {other} makes the same one and has another result")
    detail = f"it makes a NaN, whose sign bit is set on x86 and clear elsewhere, and {other} fails in the same way"
    return Evidence(Weight.SUPPORTS, detail)
