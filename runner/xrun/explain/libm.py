"""The experiment with the maths library: give the failing cell the results that the passing cell's libm gave."""

import threading
from pathlib import Path

import numpy as np

from xrun.compare.types import Array
from xrun.experiments.rerunner import Rerun
from xrun.explain.inquiry import Evidence, Inquiry, Weight, with_env, with_flags
from xrun.matrix.cells import Cell

_UNARY = "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp10 exp2 expm1 j0 j1 lgamma log log10 log1p "
_UNARY += "log2 sin sinh tan tanh tgamma y0 y1"
_FUNCTIONS = [
    (f"{name}{suffix}", kind, arguments)
    for arguments, names in ((1, _UNARY), (2, "atan2 hypot pow fmin fmax"))
    for name in names.split()
    for suffix, kind in (("", "double"), ("f", "float"))
]
_CALL = np.dtype([("key", "V24"), ("result", ">u8")])


def _wrapped(q: Inquiry, cell: Cell) -> Cell:
    """Return the cell with its libm calls routed through `libm.c`.

    The compiler's built-in versions are turned off, so that it neither folds nor merges a call.
    """
    rows = " ".join(f"ARGUMENTS_{n}({at}, {kind}, {name})" for at, (name, kind, n) in enumerate(_FUNCTIONS))
    text = f"#define FUNCTIONS {rows}\n".encode() + Path(__file__).with_name("libm.c").read_bytes()
    shim = q.compile_shim(cell, "libm", text)
    linking = f"-Wl,{shim},{','.join(f'--wrap={name}' for name, _, _ in _FUNCTIONS)},-lm"
    return with_flags(cell, *(f"-fno-builtin-{name}" for name, _, _ in _FUNCTIONS), linking)


def _observe(q: Inquiry, cell: Cell, replay: Array | None = None) -> tuple[Rerun, Array]:
    """Run the case by itself with libm wrapped. Return the rerun and its distinct calls, sorted by their keys.

    A key is the function's number with its arguments. With `replay`, the calls that are listed there get the listed
    results, and nothing is recorded.
    """
    session, runner, key = q.session, q.setup(cell).runner, (q.rerunner, cell)
    folder = runner.work / session.once_for(key, session.unique, "libm")
    wrapped = with_env(session.once_for(key, _wrapped, q, cell), XRUN_LIBM=str(folder))
    with session.once_for(folder, threading.Lock):
        runner.remove(folder)
        runner.put(folder, {} if replay is None else {"replay": replay.tobytes()})
        rerun = q.run_alone(wrapped)
        data = runner.read(folder / "record") or b""
    calls = np.frombuffer(data, _CALL, len(data) // _CALL.itemsize)
    return rerun, calls[np.unique(calls["key"], return_index=True)[1]]


def _describe(keys: Array, ours: Array, theirs: Array, other: str) -> str:
    """Describe the calls whose results differ, with the first as an example."""
    words = np.frombuffer(keys.tobytes(), ">u8").reshape(-1, 3)
    names = [_FUNCTIONS[int(number)][0] for number in np.unique(words[:, 0])]
    name, _, count = _FUNCTIONS[int(words[0, 0])]
    arguments = ", ".join(repr(float(value)) for value in words[0, 1:].view(">f8")[:count])
    example = f"{name}({arguments}) is {float(ours[0])!r} here, and {float(theirs[0])!r} on {other}"
    return f"{len(keys):,} calls of {', '.join(names)} give other results: {example}" if len(keys) > 1 else example


def replay_results(q: Inquiry) -> Evidence:
    assert q.good
    good = q.good.cell
    ours, our_calls = _observe(q, q.cell)
    if not our_calls.size:
        weight = Weight.INCONCLUSIVE if q.uses_packages else Weight.RULED_OUT
        return Evidence(weight, "the suite's own code calls none of its inexact functions")
    theirs, their_calls = q.session.once_for((q.rerunner, good, q.case.case), _observe, q, good)
    reference = theirs if q.reference and q.reference.cell.name == good.name and theirs.ran else None
    if q.passes(ours, reference):
        return Evidence(
            Weight.SUPPORTS, f"when every call goes to libm, and the compiler computes none, {q.symptom_gone}"
        )
    keys, here, there = np.intersect1d(our_calls["key"], their_calls["key"], assume_unique=True, return_indices=True)
    a, b = our_calls["result"][here], their_calls["result"][there]
    if not (unequal := a != b).any():
        return Evidence(Weight.RULED_OUT, f"for the same arguments, it gives the same results as on {good.name}")
    a, b = (bits[unequal].astype(">u8").view(">f8") for bits in (a, b))
    differences = _describe(keys[unequal], a, b, good.name)
    replayed = _observe(q, q.cell, their_calls)[0]
    if not q.passes(replayed, reference):
        weight = Weight.RULED_OUT if replayed.is_same_as(ours) else Weight.SUPPORTS
        return Evidence(weight, f"{differences}; but with {good.name}'s results it still fails")
    cause = "nan-bits" if (np.isnan(a) & np.isnan(b)).all() else "signed-zero" if (a == b).all() else "libm"
    return Evidence(Weight.CONFIRMED, f"{differences}; when libm gives that cell's results, {q.symptom_gone}", cause)
