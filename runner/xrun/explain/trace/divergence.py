"""The first divergence: the place where a failing and a passing cell part in a way that matters."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from xrun.errors import Cancelled
from xrun.experiments.rerunner import Rerun
from xrun.explain.inquiry import CannotTry, Inquiry, Pair, with_flags
from xrun.explain.plugins.building import with_local_gcc
from xrun.explain.trace.own_code import OwnCode, has_own_code, latest_own_code
from xrun.explain.trace.partings import Parting, partings
from xrun.explain.trace.recording import Recorder, Recording, Style
from xrun.explain.trace.records import NEVER, Trace, Watch
from xrun.explain.trace.replaying import Replay, Replayer, origin
from xrun.explain.unspecified import LEFT_TO_RIGHT, starts_with_last_argument
from xrun.record.model import Divergence, Status

_PLAIN, _OPTIMISED, _WATCHING = Style(optimises=False), Style(optimises=True), Style(optimises=True, replaces=False)
_BIT_OPERATIONS = re.compile(r"<<|>>|0x|[|^~]|[\w)\]] *&[^&]")


@dataclass(frozen=True)
class Traced:
    """What the traces of a pair of cells showed."""

    divergence: Divergence | None = None
    own_code: OwnCode | None = None
    """Code that only one of the cells ran, shortly before the divergence."""
    failure: str = ""
    """Why they showed nothing."""


def cells_own_pair(q: Inquiry, *, same_assertions: bool = True) -> Pair:
    """The failing cell and a passing one. With `same_assertions`, the lines of `assert` do not set them apart."""
    if not q.good:
        raise CannotTry("there is no passing cell to compare with")
    good, own = q.good, q.facts
    if good.result.called_reference:
        others = [cell for cell in q.passing_cells if cell.name != good.cell.name]
        if not others:
            raise CannotTry("the only passing cell runs the kernel's `reference` function in its place")
        good = q.run(others[0])
    needs_optimiser = good.facts.arch == own.arch and bool(own.optimised or good.facts.optimised)
    pair = Pair(q.cell, good.cell, f"on {good.cell.name}", needs_optimiser=needs_optimiser)
    if same_assertions and own.assertions != good.facts.assertions:
        return replace(pair, passing=with_flags(good.cell, "-UNDEBUG" if own.assertions else "-DNDEBUG"))
    return pair


def traced(q: Inquiry, pair: Pair) -> Traced:
    """Trace a pair of cells, or return what an earlier call found. Raise `XrunError` if that cannot be done."""
    about = ("trace", q.with_settled(pair.failing), q.with_settled(pair.passing), pair.against, pair.is_dispatch)
    return q.notebook.kept(about, lambda: _search(q, pair))


def _search(q: Inquiry, pair: Pair) -> Traced:
    """Try one way of tracing after the other, until the finding shows in the traced programs."""
    may_be_optimised = q.facts.optimised or q.plan.cases_have_own_flags or (q.good and q.good.facts.optimised)
    styles = [] if pair.needs_optimiser else [_PLAIN]
    styles += [_OPTIMISED, _WATCHING] if pair.needs_optimiser or may_be_optimised else []
    failures: list[CannotTry] = []
    for style in styles:
        try:
            comparison = _Comparison(q, ordered := _in_one_order(q, pair), style)
            if ordered != pair and not comparison.has_passing_side():
                comparison = _Comparison(q, pair, style)
            if comparison.has_passing_side() and comparison.has_failing_side():
                return comparison.result()
        except CannotTry as failure:
            failures.append(failure)
    if len(failures) == len(styles):
        raise failures[0]
    return Traced(failure="the finding vanishes when the program is traced")


def _in_one_order(q: Inquiry, pair: Pair) -> Pair:
    """Have both cells evaluate arguments in the same order, or `f(g(1), g(2))` would make the values of `g` differ."""
    failing, passing = with_local_gcc(pair.failing), with_local_gcc(pair.passing)
    if starts_with_last_argument(q, failing) == starts_with_last_argument(q, passing):
        return pair
    return replace(pair, failing=LEFT_TO_RIGHT.apply(q, failing), passing=LEFT_TO_RIGHT.apply(q, passing))


class _Comparison:
    def __init__(self, q: Inquiry, pair: Pair, style: Style) -> None:
        self._q, self._pair, self._style = q, pair, style
        self._recorders = q.session.map(lambda cell: Recorder(q, cell, style), [pair.failing, pair.passing])
        self._limit = NEVER
        if q.case.status is Status.TIMEOUT:
            self._limit = _generous(self._recorders[1].run().trace.clock)
        self._ours, self._theirs = self._run_both({})

    def _run_both(self, watches: Mapping[int, Watch]) -> list[Recording]:
        return self._q.session.map(lambda each: each.run(watches, limit=self._limit), self._recorders)

    def _traces(self, watches: Mapping[int, Watch]) -> tuple[Trace, Trace]:
        ours, theirs = self._run_both(watches)
        return ours.trace, theirs.trace

    def _passes(self, rerun: Rerun) -> bool:
        return self._q.passes(rerun, self._theirs.rerun)

    def has_passing_side(self) -> bool:
        return self._passes(self._theirs.rerun)

    def has_failing_side(self) -> bool:
        return not self._passes(self._ours.rerun)

    def result(self) -> Traced:
        if not self._ours.trace.sites:
            return Traced(failure="the case runs none of the project's own code")
        found, decisive = partings(self._ours.trace, self._theirs.trace, self._traces), None
        if self._style.replaces:
            with suppress(Cancelled):  # when the time is up, the first difference is better than none
                decisive = Replayer(self._ours.trace, self._theirs.trace, found, self._replay).first_that_matters()
        first = decisive or next((each for each in found if not each.is_in_last_bits), found[0] if found else None)
        first = first and origin(first, found)
        effect = first
        if first and self._pair.is_dispatch and first.site.kind in ("branch", "switch"):
            effect = next((each for each in found if each.clock > first.clock and each.site.kind != "branch"), None)
        own_code = None
        with suppress(Cancelled):
            own_code = self._own_code(effect, in_failing_cell=True) or self._own_code(effect, in_failing_cell=False)
        if not first and not own_code:
            return Traced(failure="every value that it can see is the same in both cells")
        return Traced(self._divergence(first, matters=decisive is not None) if first else None, own_code)

    def _replay(self, watches: Mapping[int, Watch]) -> Replay:
        limit = _generous(self._theirs.trace.clock if self._limit != NEVER else self._longest)
        recording = self._recorders[0].run(watches, limit=limit)
        result, before = recording.rerun.result, self._ours.rerun.result
        breaks = result.status in (Status.CRASHED, Status.TIMEOUT) and result.signal != before.signal
        return Replay(recording.trace, self._passes(recording.rerun), breaks)

    @property
    def _longest(self) -> int:
        return max(self._ours.trace.clock, self._theirs.trace.clock)

    def _own_code(self, before: Parting | None, *, in_failing_cell: bool) -> OwnCode | None:
        trace, other = (self._ours.trace, self._theirs.trace)[:: 1 if in_failing_cell else -1]
        until = NEVER if before is None else before.clock if in_failing_cell else before.their_clock
        if not has_own_code(trace, other, until):
            return None
        if before:
            trace = self._recorders[0 if in_failing_cell else 1].run(limit=self._limit, until=until).trace
        return latest_own_code(
            self._q.sources,
            trace,
            other,
            in_failing_cell=in_failing_cell,
            must_be_near=bool(before) and not self._pair.is_dispatch,
        )

    def _divergence(self, parting: Parting, *, matters: bool) -> Divergence:
        site = parting.site
        as_bits = site.type in ("u8", "u16") or bool(_BIT_OPERATIONS.search(self._q.sources.text_of(*site.line)))
        return Divergence(
            source=site.source,
            function=site.function,
            got=site.shown(parting.got, as_bits=as_bits),
            reference=parting.their_site.shown(parting.reference, as_bits=as_bits),
            subject=site.subject,
            against=self._pair.against,
            matters=matters,
        )


def _generous(clock: int) -> int:
    """A limit that only a program that hangs will reach, if it usually takes this many values."""
    return 4 * clock + 1_000_000
