"""Experiments with what the language leaves to the implementation, and a program may have come to rely on."""

from dataclasses import replace
from pathlib import Path

from xrun.explain.inquiry import Change, Evidence, Inquiry, Pair, Weight, adding, with_flags
from xrun.explain.plugins.building import plugin_flags
from xrun.explain.trials import cured_by, equalised_by
from xrun.matrix.cells import Cell


def starts_with_last_argument(q: Inquiry, cell: Cell) -> bool:
    return cell.arch.name in ("x86_64", "i686") and q.setup(cell).toolchain.family.starts_with_last_argument


def _left_to_right(q: Inquiry, cell: Cell) -> Cell:
    if not starts_with_last_argument(q, cell):
        return cell
    return with_flags(cell, *plugin_flags(q.session, cell, q.setup(cell), "arguments"))


def _wrapping(q: Inquiry, cell: Cell, name: str, symbol: str) -> Cell:
    """Have the program call the function of a shim in place of `symbol`."""
    source = f"#define REPLACEMENT __wrap_{symbol}\n".encode() + Path(__file__).with_name(f"{name}.c").read_bytes()
    return with_flags(cell, f"-Wl,{q.compile_shim(cell, name, source)},--wrap={symbol}")


def _with_one_hash(q: Inquiry, cell: Cell) -> Cell:
    return _wrapping(q, cell, "hash", "_ZSt11_Hash_bytesPKv" + ("mm" if cell.arch.bits == 64 else "jj"))


LEFT_TO_RIGHT = Change("when both compilers evaluate a call's arguments from left to right", _left_to_right)


def argument_order(q: Inquiry) -> Evidence:
    """The best pair to trace is GCC on x86 with and without the plugin, since nothing else sets those two apart."""
    assert q.good
    pair = Pair(_left_to_right(q, q.good.cell), q.good.cell, f"on {q.good.cell.name}")
    if starts_with_last_argument(q, q.cell):
        pair = Pair(q.cell, _left_to_right(q, q.cell), "from left to right")
    return replace(equalised_by(q, LEFT_TO_RIGHT), pair=pair)


def hash_order(q: Inquiry) -> Evidence:
    phrase = "when std::hash gives the same values on both sides, and so unordered containers the same order"
    return equalised_by(q, Change(phrase, _with_one_hash))


def rounding_mode(q: Inquiry) -> Evidence:
    """The optimiser may ignore the program's rounding mode, or only some of its code may follow that mode."""
    evidence = cured_by(q, adding("-frounding-math"))
    if evidence.weight is Weight.CONFIRMED or not q.good:
        return evidence
    phrase = "when fesetround does nothing, and both sides round to nearest"
    return equalised_by(q, Change(phrase, lambda q, cell: _wrapping(q, cell, "rounding", "fesetround")))
