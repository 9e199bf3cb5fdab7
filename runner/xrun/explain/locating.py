"""Finds the line for a cause: by a trace, by the backtrace, or by giving a flag to one file and function at a time."""

from contextlib import suppress
from dataclasses import dataclass, replace

from xrun.errors import Cancelled, XrunError
from xrun.explain.diagnostics import link_time_warnings
from xrun.explain.inquiry import Evidence, Inquiry, Pair, Weight, at_crash
from xrun.explain.narrowing import files_needing_flags, functions_needing_flags
from xrun.explain.trace.comparison import Traced
from xrun.explain.trace.divergence import cells_own_pair, traced
from xrun.explain.trace.own_code import OwnCode
from xrun.explain.trace.variation import first_variation
from xrun.record.model import Divergence, Trial

_TRACE = "a trace"


@dataclass(frozen=True)
class Location:
    evidence: Evidence
    """The evidence, with its place filled in as far as that is known."""
    divergence: Divergence | None = None
    own_code: Evidence | None = None
    """The evidence for `target-specific-code`, if the cells ran different lines just before they parted."""
    trials: tuple[Trial, ...] = ()


def locate(q: Inquiry, evidence: Evidence, provisional: Location | None = None) -> Location:
    """`provisional` is from an earlier trace of the run's own cells. It serves if there is no time for another."""
    if evidence.source and evidence.weight is Weight.CONFIRMED:
        return Location(evidence)
    location = by_trace(q, evidence)
    if provisional and provisional.evidence.source and q.session.stop.is_set() and not location.divergence:
        place = evidence if evidence.source else provisional.evidence
        location = replace(provisional, evidence=replace(evidence, source=place.source, function=place.function))
    is_sure = location.divergence is not None and location.divergence.matters
    if not evidence.source and not is_sure:
        location = replace(location, evidence=at_crash(q, location.evidence))
    # Of the many values that an optimisation changes, the first is no more likely to matter than any other.
    is_doubtful = not is_sure and not evidence.source and evidence.pair is not None and evidence.pair.needs_optimiser
    if evidence.cure and (is_doubtful or not location.evidence.source):
        location = _by_flags(q, location)
    return location if location.evidence.source else _by_warning(q, location)


def _by_warning(q: Inquiry, location: Location) -> Location:
    """The last resort. The compiler may see what a trace cannot, such as a format that does not fit its argument."""
    with suppress(XrunError):
        if q.can_instrument and not q.varies and (warned := link_time_warnings(q)).source:
            detail = f"{location.evidence.detail}; {warned.detail}"
            return replace(location, evidence=replace(location.evidence, detail=detail, source=warned.source))
    return location


def _not_tried(experiment: str, error: XrunError) -> Trial:
    detail = "no time was left" if isinstance(error, Cancelled) else str(error)
    return Trial(experiment=experiment, outcome=Weight.NOT_TRIED, detail=detail)


def by_trace(q: Inquiry, evidence: Evidence) -> Location:
    try:
        if not q.can_instrument:
            return Location(evidence)
        q.session.check()
        pair = evidence.pair or cells_own_pair(q)
        found = first_variation(q, pair) if pair.varies else traced(q, pair)
    except XrunError as error:
        return Location(evidence, trials=(_not_tried(_TRACE, error),))
    if found.failure:
        detail = evidence.detail if evidence.source else f"{evidence.detail}; {found.failure}"
        trial = Trial(experiment=_TRACE, outcome=Weight.INCONCLUSIVE, detail=found.failure)
        return Location(replace(evidence, detail=detail), trials=(trial,))
    return _from_trace(evidence, pair, found)


def _from_trace(evidence: Evidence, pair: Pair, found: Traced) -> Location:
    divergence, own, specific = found.divergence, found.own_code, None
    source, function = (divergence.source, divergence.function) if divergence else ("", "")
    # Between two architectures, lines that only the passing one runs are common, and seldom the fault.
    if own and (evidence.pair or not divergence or (own.in_failing_cell and own.is_target_specific)):
        source, function, sentence = own.site.source, own.site.function, _describe(own, pair)
        if own.is_target_specific and not evidence.pair:
            specific = Evidence(
                Weight.SUPPORTS, sentence, "target-specific-code", source, function=function, is_vague=not own.branch
            )
        if own.branch:
            evidence = replace(evidence, detail=f"{evidence.detail}; {sentence}")
    if not evidence.source:
        evidence = replace(evidence, source=source, function=function)
    return Location(evidence, divergence, specific)


def _describe(own: OwnCode, pair: Pair) -> str:
    here, there = ("here", pair.against) if own.in_failing_cell else (pair.against, "here")
    text = f"{own.site.source}, in {own.site.function}, runs {here} but not {there}"
    if own.branch:
        text += f". It is under {own.branch}"
    return f"{text}, and the other cell takes {own.other_branch}" if own.other_branch else text


def _by_flags(q: Inquiry, location: Location) -> Location:
    """Narrow the cure to files and then functions. A line from a trace is kept if it lies in those."""
    traced_place = evidence = location.evidence
    step = "one file at a time"
    try:
        if files := files_needing_flags(q, evidence.cure):
            step, evidence = "one function at a time", replace(evidence, detail=_only(traced_place.detail, files))
            if evidence.source.rpartition(":")[0] not in files:
                evidence = replace(evidence, source=files[0], function="")
            if functions := functions_needing_flags(q, evidence.cure, files):
                detail = _only(traced_place.detail, [f"{each.function} in {each.file}" for each in functions])
                evidence, first = replace(traced_place, detail=detail), functions[0]
                if all(each.function != evidence.function for each in functions):
                    evidence = replace(evidence, source=f"{first.file}:{first.line}", function=first.function)
    except XrunError as error:
        return replace(location, evidence=evidence, trials=(*location.trials, _not_tried(step, error)))
    return replace(location, evidence=evidence)


def _only(detail: str, names: list[str]) -> str:
    return f"{detail}. Only {' and '.join(names)} {'needs' if len(names) == 1 else 'need'} it"
