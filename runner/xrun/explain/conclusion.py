"""Draws a conclusion from the experiments on one finding: its cause, any further causes, and its place."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from xrun.errors import XrunError
from xrun.explain.inquiry import Change, Evidence, Experiment, Inquiry, Pair, Weight
from xrun.explain.locating import Location, locate
from xrun.explain.sanitizers import MEMORY_CAUSES
from xrun.record.model import Cause, Explanation, Trial

_SELF_EVIDENT = ("nan-bits", "signed-zero")
"""Causes whose pattern accounts for the mismatches in full. They outrank a cause that an experiment only supports."""


@dataclass(frozen=True)
class Attempt:
    experiment: Experiment
    evidence: Evidence
    settled: tuple[Change, ...]
    """The changes that every cell had at the time."""
    had_outputs: bool


@dataclass
class Study:
    """The experiments on one finding so far."""

    inquiry: Inquiry
    steadiness: Evidence | None = None
    attempts: dict[str, Attempt] = field(default_factory=dict)
    others: list[Trial] = field(default_factory=list)
    """The steps outside the table, such as taking a backtrace."""
    confirmed: Attempt | None = None
    provisional: Location | None = None
    obstacle: str = ""
    """Why experiments are pointless for this finding, for example because it no longer fails."""

    @property
    def is_open(self) -> bool:
        return not self.confirmed and not self.obstacle

    @property
    def is_unsteady(self) -> bool:
        return self.steadiness is not None and self.steadiness.weight is Weight.CONFIRMED

    @property
    def supported(self) -> list[Evidence]:
        return [each.evidence for each in self.attempts.values() if each.evidence.weight is Weight.SUPPORTS]

    @property
    def has_tool_report(self) -> bool:
        return any(each.source and each.cause != "assertion" for each in self.supported)


def conclusion(study: Study) -> Explanation:
    q = study.inquiry
    best = study.confirmed.evidence if study.confirmed else _likeliest(study)
    location = Location(best) if study.obstacle else locate(q, best, study.provisional)
    if location.own_code and best.weight is not Weight.CONFIRMED and not _explains_more(best, location.own_code):
        location = replace(location, evidence=location.own_code)
    best, rows = location.evidence, [("the same cells again", study.steadiness)] if study.steadiness else []
    further = _further_causes(study) if study.confirmed else _partial_causes(study, best)
    rows += [(name, further.get(name, each.evidence)) for name, each in study.attempts.items()]
    trials = [Trial(experiment=name, outcome=each.weight.value, detail=each.detail) for name, each in rows]
    places = dict.fromkeys([best.source, location.divergence.source if location.divergence else ""])
    return Explanation(
        **asdict(_as_cause(best)),
        divergence=location.divergence,
        also=[_as_cause(each) for each in {(each.cause, each.source): each for each in further.values()}.values()],
        excerpts=list(filter(None, map(q.sources.excerpt, places))),
        trials=trials + study.others + list(location.trials),
    )


def _as_cause(evidence: Evidence) -> Cause:
    confidence = "confirmed" if evidence.weight is Weight.CONFIRMED else "suspected"
    return Cause(
        cause=evidence.cause,
        confidence=confidence,
        evidence=evidence.detail,
        source=evidence.source,
        function=evidence.function,
    )


def _explains_more(evidence: Evidence, own_code: Evidence) -> bool:
    """Whether a suspected cause says more than that the cells run different code."""
    is_better_placed = bool(evidence.source) and (own_code.is_vague or evidence.source == own_code.source)
    return is_better_placed or evidence.cause in (*MEMORY_CAUSES, *_SELF_EVIDENT, "emulator", "data-race")


def _further_causes(study: Study) -> dict[str, Evidence]:
    """By their experiments, the settled changes without which the confirming experiment does not cure the case."""
    assert study.confirmed
    q, causes = study.inquiry, {}
    for attempt in study.attempts.values():
        if (change := attempt.evidence.partial) is None or change not in q.settled:
            continue
        without = replace(q, settled=tuple(each for each in q.settled if each != change))
        with suppress(XrunError):
            if study.confirmed.experiment.test(without).weight is Weight.CONFIRMED:
                continue
            detail = f"once the first cause is cured, the rest of the difference goes away {change.phrase}"
            # Whichever of the two cells the change has an effect on is compared with its changed self.
            changes_ours = not q.baseline.is_same_as(without.baseline)
            cell = q.cell if changes_ours or not q.reference_cell else q.reference_cell
            pair = Pair(cell, change.apply(q, cell), change.phrase, needs_optimiser=True)
            evidence = Evidence(Weight.CONFIRMED, detail, attempt.evidence.cause, pair=pair)
            causes[attempt.experiment.name] = locate(without, evidence).evidence
    return causes


def _partial_causes(study: Study, best: Evidence) -> dict[str, Evidence]:
    """By their experiments, the changes that removed some of the mismatches, or the reports on a case that varies."""
    found = {name: each.evidence for name, each in study.attempts.items() if each.evidence in study.supported}
    return {
        name: each for name, each in found.items() if (each.partial or study.is_unsteady) and each.cause != best.cause
    }


def _likeliest(study: Study) -> Evidence:
    """Pick the likeliest cause when no experiment in the table has confirmed one.

    Self-evident patterns come first, then causes that an experiment supports, then other patterns, and last those that
    say little. A pattern does not count if a decisive experiment has ruled out its cause.
    """
    if study.steadiness and study.is_unsteady:
        return study.steadiness
    attempts, supported = study.attempts.values(), study.supported
    excluded = {e.experiment.cause for e in attempts if e.experiment.decisive and e.evidence.weight is Weight.RULED_OUT}
    patterns = [Evidence(Weight.SUPPORTS, found.evidence, found.cause) for found in study.inquiry.case.suspected]
    varying = [study.steadiness] if study.steadiness and study.inquiry.varies else []
    candidates = [found for found in patterns if found.cause in _SELF_EVIDENT] + supported + varying + patterns
    candidates = [found for found in candidates if found in supported or found.cause not in excluded]
    candidates.sort(key=lambda found: found.is_vague)
    best = next((found for found in candidates if found.cause != "unknown"), None)
    if study.obstacle:
        detail = f"{best.detail}; {study.obstacle}" if best else study.obstacle
        return Evidence(Weight.SUPPORTS, detail, best.cause if best else "unknown")
    if best is None:
        clues = [found.detail for found in candidates[:2]]
        return Evidence(Weight.SUPPORTS, "; ".join(["no experiment found the cause", *clues]), "unknown")
    untested = [
        f"it could not be tested ({each.evidence.detail})"
        for each in attempts
        if each.experiment.cause == best.cause and each.evidence.weight is Weight.NOT_TRIED and not best.source
    ]
    return replace(best, detail="; ".join([best.detail, *untested[:1]]))
