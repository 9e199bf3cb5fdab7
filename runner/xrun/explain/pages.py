"""The page-size twin: the same program under a kernel whose pages have another size."""

from contextlib import suppress

from xrun.backends.base import on_this_machine
from xrun.experiments.rerunner import Rerun
from xrun.explain.inquiry import CannotTry, Evidence, Inquiry, Pair, Weight
from xrun.explain.twins import twin
from xrun.matrix.cells import Cell
from xrun.platforms.guests import GUEST_KINDS, GuestKind, guest_kind

USUAL_PAGE_SIZE = 4096


def _size(rerun: Rerun) -> int:
    return int(rerun.facts.traits.get("page_size", USUAL_PAGE_SIZE))


def _pages(size: int) -> str:
    return f"{size >> 10}K pages"


def _passing_size(q: Inquiry) -> int:
    return _size(q.good) if q.good else USUAL_PAGE_SIZE


def differs(q: Inquiry) -> bool:
    return _size(q.baseline) != _passing_size(q)


def _in_guest(q: Inquiry, cell: Cell, kind: GuestKind) -> Cell:
    """The cell with this kernel. A guest keeps its other settings."""
    if not cell.is_guest:
        cell = on_this_machine(cell).with_target(backend="vm", emulator=(), image=None, linkage=q.facts.linkage)
    expect = cell.target.expect.model_copy(update={"page_size": kind.page_size})
    return cell.with_target(page_size=kind.page_size, expect=expect)


def page_size(q: Inquiry) -> Evidence:
    """Compare two guests that differ in their page size alone, one with the failing cell's and one with the other.

    They are of the failing cell's architecture if Debian has both kernels for it, and otherwise of one for which it
    has. A comparison with QEMU's user mode would not do, because a real kernel differs from that in many other ways.
    """
    ours, theirs, own = _size(q.baseline), _passing_size(q), q.facts.arch
    failure = CannotTry(f"Debian has no two kernels of one architecture with {_pages(ours)} and with {_pages(theirs)}")
    for arch in dict.fromkeys([own, *(kind.arch for kind in GUEST_KINDS)]):
        if (like := guest_kind(arch, ours)) and (unlike := guest_kind(arch, theirs)):
            cell = q.cell if arch == own else twin(q, arch)
            is_that_guest = arch == own and cell.is_guest
            try:
                same = q.baseline if is_that_guest else q.run(_in_guest(q, cell, like))
                return _weigh(q, same, q.run(_in_guest(q, cell, unlike)))
            except CannotTry as error:
                failure = error
    with suppress(CannotTry):
        if q.cell.is_remote and q.passes(here := q.run(on_this_machine(q.cell))) and _size(here) != ours:
            detail = f"it has {_pages(ours)}, and passes on this machine with {_pages(_size(here))}; but {failure}"
            return Evidence(Weight.SUPPORTS, detail)
    raise failure


def _weigh(q: Inquiry, same: Rerun, other: Rerun) -> Evidence:
    ours, theirs, arch = _pages(_size(same)), _pages(_size(other)), same.facts.arch
    if q.passes(same):
        return Evidence(Weight.RULED_OUT, f"a guest for {arch} passes, and it has {ours} too")
    if not q.passes(other):
        weight = Weight.RULED_OUT if q.rerunner.alike(other, same) else Weight.INCONCLUSIVE
        return Evidence(weight, f"it fails with {theirs} too")
    if not q.fails_alike(same):
        return Evidence(Weight.SUPPORTS, f"on {arch}, it fails in another way with {ours}, and passes with {theirs}")
    detail = (
        f"on {arch}, the same program fails with {ours}, and passes with {theirs} in a guest that is otherwise alike"
    )
    return Evidence(Weight.CONFIRMED, detail, pair=Pair(same.cell, other.cell, f"with {theirs}"))
