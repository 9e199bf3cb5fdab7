"""The two shapes of most experiments: a change that cures the failing cell, and one that makes both cells agree."""

from collections.abc import Callable
from dataclasses import replace

from xrun.experiments.rerunner import Rerun
from xrun.explain.inquiry import Change, Evidence, Inquiry, Pair, Weight, allowing_for_packages

Test = Callable[[Inquiry], Evidence]

BY_CHANCE = Evidence(Weight.INCONCLUSIVE, "it passed, but with the very same programs, and so by chance")


def cured_by(q: Inquiry, change: Change, *, both: bool = True, needs_optimiser: bool = True) -> Evidence:
    """Run the case in the changed cell, and weigh the result.

    With `both`, the reference cell gets the same change if the case still fails, since it may be the reference that the
    change fixes.
    """
    ours, phrase = q.run(change.apply(q, q.cell)), change.phrase
    if q.passes(ours):
        if q.is_unchanged(ours, q.baseline):
            return BY_CHANCE
        pair = Pair(q.cell, ours.cell, phrase, needs_optimiser)
        return Evidence(Weight.CONFIRMED, f"{phrase}, {q.symptom_gone}", cure=change.flags, pair=pair)
    before = q.reference
    theirs = q.attempt(change.apply(q, before.cell)) if both and before and ours.ran else None
    if before and theirs and theirs.ran and q.passes(ours, theirs):
        if q.is_unchanged(theirs, before) and q.is_unchanged(ours, q.baseline):
            return BY_CHANCE
        name = before.cell.name
        where = f"on {name}" if ours.is_same_as(q.baseline) else "on both sides"
        pair = Pair(theirs.cell, before.cell, f"on {name}", needs_optimiser)
        if theirs.is_same_as(before):
            pair = Pair(q.cell, ours.cell, phrase, needs_optimiser)
        return Evidence(Weight.CONFIRMED, f"{phrase} {where}, {q.symptom_gone}", pair=pair)
    return _not_cured(q, change, ours, theirs, before)


def equalised_by(q: Inquiry, change: Change) -> Evidence:
    """Give both cells a change that no correct program can notice, and see whether they then agree.

    They may well agree by both failing, if a test expects the values that it once got on the passing side.
    """
    assert q.good
    ours, theirs = (q.run(change.apply(q, each.cell)) for each in (q.baseline, q.good))
    if not q.passes(ours, theirs) and not q.rerunner.alike(ours, theirs):
        return _not_cured(q, change, ours, theirs, q.good)
    if q.is_unchanged(ours, q.baseline) and q.is_unchanged(theirs, q.good):
        return BY_CHANCE
    outcome = q.symptom_gone if q.passes(ours, theirs) else f"{q.good.cell.name} fails in the same way"
    return Evidence(Weight.CONFIRMED, f"{change.phrase}, {outcome}")


def _not_cured(q: Inquiry, change: Change, ours: Rerun, theirs: Rerun | None, before: Rerun | None) -> Evidence:
    is_theirs_the_same = not theirs or not before or theirs.is_same_as(before)
    if ours.is_same_as(q.baseline) and is_theirs_the_same:
        return allowing_for_packages(q, Evidence(Weight.RULED_OUT, "nothing changes"))
    is_sound = (ours.ran or ours.result.status is q.baseline.result.status) and (not theirs or q.passes(theirs, theirs))
    partial = change if is_sound else None
    if ours.ran and 0 < (left := q.mismatches(ours)) < (total := q.mismatches(q.baseline)):
        detail = f"{change.phrase}, {left:,} of {total:,} mismatches are left, so there is more to it"
        return Evidence(Weight.SUPPORTS, detail, partial=partial)
    return Evidence(Weight.INCONCLUSIVE, "the result changes, and is still wrong", partial=partial)


def layout_checked(test: Test) -> Test:
    """Wrap an experiment so that it confirms nothing if the result also depends on the layout of the stack.

    This is for changes that move code and data around, because that alone can hide an out-of-bounds read.
    """

    def guarded(q: Inquiry) -> Evidence:
        evidence = test(q)
        if evidence.weight is Weight.CONFIRMED and q.depends_on_layout():
            detail = f"{evidence.detail}; but a mere change of the stack's layout alters the result too"
            return Evidence(Weight.INCONCLUSIVE, detail)
        return evidence if evidence.partial is None or not q.depends_on_layout() else replace(evidence, partial=None)

    return guarded
