"""Experiments with the CPU: the same program on other models, with other vector lengths, or with no emulator."""

import re

from xrun.backends.base import on_this_machine
from xrun.experiments.rerunner import Rerun
from xrun.explain.inquiry import CannotTry, Evidence, Inquiry, Pair, Weight, at_crash
from xrun.matrix.cells import Cell
from xrun.matrix.target_keys import Expect
from xrun.platforms.arch import host_arch

_WIDTHS = (128, 256, 512)


def under_qemu(original: Rerun, cpu: str) -> Cell:
    """A cell that runs the same program on this machine, under QEMU with the given CPU model.

    What the target expects of its CPU is dropped, since it does not hold for another model.
    """
    cell = on_this_machine(original.cell)
    if cell is not original.cell:  # keep the remote cell's linkage, since the default is different on this machine
        cell = cell.with_target(linkage=original.facts.linkage)
    return cell.with_target(cpu=cpu, vector_bits=None, emulator=(), expect=Expect(paths=cell.target.expect.paths))


def on_this_cpu(q: Inquiry) -> Cell | None:
    """The failing cell without its emulator, if it is emulated on this machine and has this machine's architecture."""
    cell = q.cell
    if not cell.emulated or cell.arch is not host_arch() or cell.is_remote:
        return None
    return cell.with_target(cpu=None, emulator=(), expect=Expect())


def _extra_features(having: Rerun, lacking: Rerun) -> list[str]:
    return [name for name in having.facts.features if name not in lacking.facts.features]


def _model(rerun: Rerun) -> str:
    return rerun.cell.cpu or "this CPU"


def _closest_pair(firsts: list[Rerun], seconds: list[Rerun]) -> tuple[Rerun, Rerun, str]:
    """Pick one rerun from each list, such that their CPUs differ in as few features as possible, but in at least one.

    The third value is a phrase for how the first CPU differs from the second, such as "with avx2". CPUs with the same
    features are picked only as a last resort.
    """
    pairs = [(a, b) for a in firsts for b in seconds]
    a, b = min(pairs, key=lambda pair: len(_extra_features(*pair)) + len(_extra_features(*reversed(pair))) or 100)
    word, features = ("with", _extra_features(a, b)) if _extra_features(a, b) else ("without", _extra_features(b, a))
    return a, b, f"{word} {' or '.join(features)}" if features else f"like {_model(a)}"


def _on_models(q: Inquiry, original: Rerun) -> list[Rerun]:
    """Run the same program on each of QEMU's models for its architecture, and leave out those where it cannot run."""
    return [rerun for model in original.cell.arch.cpu_models if (rerun := q.attempt(under_qemu(original, model)))]


def newest_cpu(q: Inquiry) -> Evidence:
    """Test whether an illegal instruction is legal on a newer CPU, and name the closest model that has it."""
    cells = [under_qemu(q.baseline, q.cell.arch.cpu_models[-1]), *filter(None, [on_this_cpu(q)])]
    tried = [rerun for cell in cells if (rerun := q.attempt(cell))]
    if not tried:
        raise CannotTry(f"there is no other {q.facts.arch} CPU to run it on")
    if not (newer := next((rerun for rerun in tried if rerun.result.signal != "SIGILL"), None)):
        return Evidence(Weight.INCONCLUSIVE, "it is illegal on every CPU at hand, so it may be a deliberate trap")
    working = [rerun for rerun in _on_models(q, q.baseline) if rerun.result.signal != "SIGILL"] or [newer]
    oldest = _closest_pair(working, [q.baseline])[0]
    lacks = f"; {_model(q.baseline)} lacks {', '.join(more)}" if (more := _extra_features(oldest, q.baseline)) else ""
    return at_crash(q, Evidence(Weight.CONFIRMED, f"the same program runs on {_model(oldest)}{lacks}"))


def vector_lengths(q: Inquiry) -> Evidence:
    """Run the same program under QEMU with other SVE or RVV vector lengths.

    The failing cell's own length is the control. It shows that QEMU reproduces the failure, which may have come from
    real hardware.
    """
    sve, own = q.facts.arch == "aarch64", q.facts.vector_bits
    model = re.sub(r",(sve\d+|sve-\w[\w-]*|vlen)=\w+", "", q.cell.cpu) or q.cell.arch.cpu_models[-1]
    model = model if not sve or model.startswith("max") else "max"
    cells = {
        bits: under_qemu(q.baseline, f"{model},sve{bits}=on" if sve else f"{model},vlen={bits}")
        for bits in dict.fromkeys((*_WIDTHS, own))
    }
    if not q.fails_alike(control := q.run(cells.pop(own))):
        return Evidence(Weight.INCONCLUSIVE, f"it does not fail in the same way on {_model(control)}")
    others = {bits: q.run(cell) for bits, cell in cells.items()}
    if passing := [bits for bits, rerun in others.items() if q.passes(rerun)]:
        detail = f"the same program fails with {own}-bit vectors, and passes with {' and '.join(map(str, passing))}"
        pair = Pair(control.cell, others[passing[0]].cell, f"with {passing[0]}-bit vectors", is_dispatch=True)
        return Evidence(Weight.CONFIRMED, detail, pair=pair)
    if all(rerun.is_same_as(control) for rerun in others.values()):
        return Evidence(Weight.RULED_OUT, f"the result is the same with {' and '.join(map(str, others))} bits")
    return Evidence(Weight.SUPPORTS, "the result changes with the vector length, though it is right at none")


def _failing_and_passing(q: Inquiry, tried: list[Rerun]) -> tuple[list[Rerun], list[Rerun]]:
    return [rerun for rerun in tried if q.fails_alike(rerun)], [rerun for rerun in tried if q.passes(rerun)]


def other_models(q: Inquiry) -> Evidence:
    """Look for one CPU model on which the program fails and another on which it passes.

    Both must run under QEMU to confirm the cause, so that the emulator itself is not what differs.
    """
    tried = _on_models(q, q.baseline)
    is_under_qemu_here = q.cell.cpu and not q.cell.is_remote
    failing, passing = _failing_and_passing(q, [*tried, q.baseline] if is_under_qemu_here else tried)
    if not tried:
        raise CannotTry(f"it runs on none of QEMU's {q.facts.arch} models")
    if failing and passing:
        bad, good, trait = _closest_pair(failing, passing)
        detail = f"the same program fails on {_model(bad)} and passes on {_model(good)}: it takes a CPU {trait}"
        pair = Pair(bad.cell, good.cell, f"on {_model(good)}", is_dispatch=True)
        return Evidence(Weight.INCONCLUSIVE if q.depends_on_layout() else Weight.CONFIRMED, detail, pair=pair)
    if passing:
        _, good, trait = _closest_pair([q.baseline], passing)
        return Evidence(
            Weight.SUPPORTS, f"the same program passes under QEMU's {_model(good)}; it may take a CPU {trait}"
        )
    if all(rerun.is_same_as(q.baseline) or rerun.result.signal == "SIGILL" for rerun in tried):
        return Evidence(Weight.RULED_OUT, f"nothing changes on {len(tried)} models")
    return Evidence(Weight.INCONCLUSIVE, "the result changes with the model, and is right on none")


def reference_models(q: Inquiry) -> Evidence:
    """Run the reference cell on other CPU models, since it may be the reference that takes a CPU-specific code path."""
    assert q.reference
    name, tried = q.reference.cell.name, _on_models(q, q.reference)
    agreeing, as_before = _failing_and_passing(q, tried)
    if not tried:
        raise CannotTry(f"{name} runs on none of QEMU's models")
    if not agreeing:
        return Evidence(Weight.RULED_OUT, f"{name} gives this result on none of {len(tried)} models")
    if not as_before:
        return Evidence(Weight.INCONCLUSIVE, f"{name} gives this result under QEMU, whatever the model")
    own, other, trait = _closest_pair(as_before, agreeing)
    detail = f"the reference is the odd one out: on {_model(other)}, {name} gives this cell's result"
    detail += f". It gives its own only on a CPU {trait}, such as {_model(own)}"
    pair = Pair(other.cell, own.cell, f"on {_model(own)}", is_dispatch=True)
    return Evidence(Weight.CONFIRMED, detail, pair=pair)


def without_emulator(q: Inquiry) -> Evidence:
    """Test whether the emulator is at fault, by running the same program directly on this machine's CPU."""
    native = on_this_cpu(q)
    assert native
    if not q.passes(rerun := q.run(native)):
        return Evidence(Weight.RULED_OUT, "it fails on this CPU too")
    detail = "the same program passes on this CPU, and on none of QEMU's models"
    if any(map(q.passes, _on_models(q, q.baseline))):
        return Evidence(Weight.INCONCLUSIVE, "the same program passes on this CPU, and on some of QEMU's models too")
    newest = q.attempt(under_qemu(q.baseline, q.cell.arch.cpu_models[-1]))
    same_path = rerun.result.path and rerun.result.path == q.baseline.result.path
    if same_path or (newest and not _extra_features(rerun, newest)):
        return Evidence(Weight.CONFIRMED, detail, pair=Pair(q.cell, native, "without the emulator"))
    return Evidence(Weight.SUPPORTS, f"{detail}; but this CPU has features that they lack")


def host_against_qemu(q: Inquiry) -> Evidence:
    """Test whether a failure on a remote host also happens under QEMU on this machine."""
    rerun = q.run(under_qemu(q.baseline, q.cell.cpu or q.cell.arch.cpu))
    if not q.passes(rerun):
        return Evidence(Weight.RULED_OUT, "it fails under QEMU here too, so the host is not needed to study it")
    if not q.cell.has_emulated_kernel and q.cell.emulated:
        detail = "the same program passes under QEMU's user mode, so it takes a real kernel or that machine's programs"
        return Evidence(Weight.SUPPORTS, detail, "environment")
    if q.cell.emulated:
        return Evidence(Weight.SUPPORTS, "the same program passes under this machine's QEMU", "emulator")
    return Evidence(Weight.SUPPORTS, f"the same program passes under QEMU, so it takes {q.facts.host}'s own CPU")
