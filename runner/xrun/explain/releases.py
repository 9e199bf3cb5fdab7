"""Experiments that take either the compiler or QEMU from another Debian release, and leave the other as it is."""

from dataclasses import replace

from xrun.backends.base import backend_of
from xrun.experiments.rerunner import Rerun
from xrun.explain.inquiry import CannotTry, Evidence, Inquiry, Pair, Weight
from xrun.explain.trials import BY_CHANCE, Test
from xrun.matrix.cells import Cell
from xrun.phrases import version_of
from xrun.platforms.compilers import family_of
from xrun.platforms.releases import ANY_CURRENT, CURRENT_RELEASE, DEFAULT_RELEASE, HOST, is_old_qemu, is_older


def _can_change_qemu(q: Inquiry) -> bool:
    return bool(q.cell.cpu) and not q.cell.target.emulator


def other_qemu_release(q: Inquiry) -> str:
    """The QEMU to try at once, if there is a reason to suspect the cell's own."""
    target = q.cell.target
    if not _can_change_qemu(q):
        return ""
    passing = [cell.target.qemu_from for cell in q.passing_cells if cell.cpu and cell.arch is q.cell.arch]
    others = [each for each in passing if each != target.qemu_from]
    if is_old_qemu(q.facts.emulator):
        return next((each for each in others if each != HOST and not is_older(each, CURRENT_RELEASE)), ANY_CURRENT)
    return next(iter(others), HOST if target.qemu_from != HOST and (target.release or target.qemu_release) else "")


def other_tools_release(q: Inquiry) -> str:
    """The release to try: that of the nearest passing cell that has another, or else this machine's. It may be ""."""
    target = q.cell.target
    if target.image or target.build == "remote" or not q.can_instrument:
        return ""
    passing = [cell.target.tools_from for cell in q.passing_cells if cell.arch is q.cell.arch]
    others = [each for each in (*passing, None) if each != target.tools_from]
    return (others[0] or HOST) if others else ""


def _with_releases(q: Inquiry, tools: str | None, qemu: str) -> Cell:
    """The failing cell with these releases. An image has both from one release, so they are unpacked instead."""
    cell = q.cell if q.cell.is_remote else backend_of(q.cell).to_local(q.cell)
    return cell.with_target(release=tools, qemu_release=qemu)


def _control(q: Inquiry) -> Rerun:
    """The failing cell as these experiments build and run it, before they change anything."""
    if not q.facts.image:
        return q.baseline
    if not q.fails_alike(rerun := q.run(_with_releases(q, q.cell.target.release, q.cell.target.qemu_from))):
        raise CannotTry("it does not fail in the same way outside its container")
    return rerun


def other_qemu(q: Inquiry, release: str = "") -> Evidence:
    control = _control(q)
    rerun = q.run(_with_releases(q, q.cell.target.release, release or other_qemu_release(q)))
    ours, theirs = (f"QEMU {version_of(each.facts.emulator)}" for each in (control, rerun))
    if ours == theirs:
        raise CannotTry(f"only {ours} could be had")
    if not q.passes(rerun):
        weight = Weight.RULED_OUT if q.rerunner.alike(rerun, control) else Weight.INCONCLUSIVE
        return Evidence(weight, f"it fails under {theirs} too")
    detail = f"the same program fails under {ours}, and passes under {theirs}"
    if changed := sorted(set(control.facts.features) ^ set(rerun.facts.features)):
        return Evidence(Weight.SUPPORTS, f"{detail}; but their CPUs also differ in {', '.join(changed)}")
    if control.result.path != rerun.result.path:
        return Evidence(Weight.SUPPORTS, f"{detail}; but it takes another code path there")
    return Evidence(Weight.CONFIRMED, detail, pair=Pair(control.cell, rerun.cell, f"under {theirs}"), is_vague=True)


def emulator_checked(test: Test) -> Test:
    """Wrap an experiment so that it blames a compiler only if the case also fails under another QEMU.

    Another compiler chooses other instructions, which is enough to avoid one that the emulator gets wrong.
    """

    def guarded(q: Inquiry) -> Evidence:
        evidence = test(q)
        blames_compiler = evidence.weight is Weight.CONFIRMED and evidence.cause in ("", "compiler")
        if not blames_compiler or "qemu" not in q.facts.emulator.lower():
            return evidence
        doubt = "xrun cannot change its `emulator`"
        # Two old versions may well share a fault.
        releases = (other_qemu_release(q), *(() if is_old_qemu(q.facts.emulator) else (HOST, DEFAULT_RELEASE)))
        for release in filter(None, releases if _can_change_qemu(q) else ()):
            try:
                other = other_qemu(q, release)
            except CannotTry as error:
                doubt = str(error)
                continue
            if other.weight in (Weight.CONFIRMED, Weight.SUPPORTS):
                return replace(other, cause="emulator")
            return replace(evidence, detail=f"{evidence.detail}; {other.detail}")
        detail = f"{evidence.detail}; but no other QEMU was tried: {doubt}"
        return replace(evidence, weight=Weight.SUPPORTS, detail=detail)

    return guarded


def other_compiler(q: Inquiry) -> Evidence:
    control = _control(q)
    rerun = q.run(_with_releases(q, other_tools_release(q), q.cell.target.qemu_from))
    if (control.facts.compiler, control.facts.libc) == (rerun.facts.compiler, rerun.facts.libc):
        raise CannotTry("the other release has the same compiler")
    family = family_of(control.facts.compiler).title
    ours, theirs = (f"{family} {version_of(each.facts.compiler)} and {each.facts.libc}" for each in (control, rerun))
    if not q.passes(rerun):
        weight = Weight.RULED_OUT if q.rerunner.alike(rerun, control) else Weight.INCONCLUSIVE
        return Evidence(weight, f"it fails with {theirs} too")
    if q.is_unchanged(rerun, control):
        return BY_CHANCE
    same_qemu = ", under the same QEMU" if control.facts.cpu else ""
    detail = f"it fails with {ours}, and passes with {theirs}{same_qemu}"
    if control.result.path != rerun.result.path:
        return Evidence(Weight.INCONCLUSIVE, f"{detail}; but it takes the {rerun.result.path} path there")
    if q.uses_packages:
        return Evidence(Weight.SUPPORTS, f"{detail}; but the `packages` come from that release too")
    pair = Pair(control.cell, rerun.cell, f"with {theirs}", needs_optimiser=bool(q.facts.optimised))
    return Evidence(Weight.CONFIRMED, detail, pair=pair, is_vague=True)
