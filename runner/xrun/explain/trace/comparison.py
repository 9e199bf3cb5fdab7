"""Traces two cells in one way, and compares them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from xrun.errors import Cancelled
from xrun.experiments.rerunner import Rerun
from xrun.explain.inquiry import Inquiry, Pair
from xrun.explain.trace.own_code import OwnCode, first_own_site, has_own_code, latest_own_code
from xrun.explain.trace.partings import Parting, partings, with_all_values
from xrun.explain.trace.recording import Recorder, Recording, Style
from xrun.explain.trace.records import NEVER, Trace, Watch
from xrun.explain.trace.replaying import Replay, Replayer, origin
from xrun.record.model import Divergence, Status

_BIT_OPERATIONS = re.compile(r"<<|>>|0x|[|^~]|[\w)\]] *&[^&]")
_FIRST_LIMIT = 20_000_000
"""The number of values after which a run is first cut short. That takes about two seconds under QEMU."""
_SLOWDOWN = 100
"""How many times longer a case may take when it is traced at -O0, as measured on zfp under QEMU."""


@dataclass(frozen=True)
class Traced:
    """What the traces of a pair of cells showed."""

    divergence: Divergence | None = None
    own_code: OwnCode | None = None
    """Code that only one of the cells ran, shortly before the divergence."""
    failure: str = ""
    """Why they showed nothing."""


class Comparison:
    """A long run is cut short at first, since the cells usually part early. If they have not, it goes further."""

    def __init__(self, q: Inquiry, pair: Pair, style: Style) -> None:
        self._q, self._pair, self._style, self._limit = q, pair, style, _FIRST_LIMIT
        self._recorders = q.session.map(lambda cell: Recorder(q, cell, style), [pair.failing, pair.passing])
        self._ours, self._theirs = self._run_both({})

    def _run_both(self, watches: Mapping[int, Watch]) -> list[Recording]:
        return self._q.session.map(lambda each: each.run(watches, limit=self._limit), self._recorders)

    def _traces(self, watches: Mapping[int, Watch]) -> tuple[Trace, Trace]:
        ours, theirs = self._run_both(watches)
        return ours.trace, theirs.trace

    def _passes(self, rerun: Rerun) -> bool:
        return self._q.passes(rerun, self._theirs.rerun)

    @property
    def _hangs(self) -> bool:
        return self._q.case.status is Status.TIMEOUT

    @property
    def _is_cut_short(self) -> bool:
        ours, theirs = self._ours.trace.clock, self._theirs.trace.clock
        return theirs > self._limit or (ours > self._limit and not (self._hangs and ours > _generous(theirs)))

    def has_passing_side(self) -> bool:
        return self._theirs.trace.clock > self._limit or self._passes(self._theirs.rerun)

    def result(self) -> Traced | None:
        """Return None if the traced programs do not show the finding."""
        early = None
        try:
            while self._is_cut_short:
                early = early or self._early_result()
                if early and not self._is_worth_finishing():
                    return early
                self._limit = NEVER if early and not self._hangs else 8 * self._limit
                self._ours, self._theirs = self._run_both({})
            return self._whole_result() if self.has_passing_side() and not self._passes(self._ours.rerun) else None
        except Cancelled:
            if early is None:
                raise
            return early

    def _early_result(self) -> Traced | None:
        found = partings(self._ours.trace, self._theirs.trace, self._traces)
        first = next((each for each in found if self._last_bits_count or not each.is_in_last_bits), None)
        return self._with_own_code(first, found, matters=False) if first else None

    @property
    def _last_bits_count(self) -> bool:
        """Whether differences in the last bits can account for the finding as they are."""
        wrong = [each for each in self._q.case.outputs if each.problem]
        is_slight = bool(wrong) and all((each.cosine or 0) > 1 - 1e-9 and not each.nonfinite for each in wrong)
        return is_slight or self._pair.needs_optimiser

    def _is_worth_finishing(self) -> bool:
        """Whole runs can prove that a difference matters. Two architectures have far more that do not."""
        is_one_architecture = self._pair.failing.arch is self._pair.passing.arch
        return _SLOWDOWN * self._q.baseline.result.seconds < (10 if is_one_architecture else 75)

    def _whole_result(self) -> Traced:
        if not self._ours.trace.sites:
            return Traced(failure="the case runs none of the project's own code")
        found, decisive = partings(self._ours.trace, self._theirs.trace, self._traces), None
        with suppress(Cancelled):  # when the time is up, the first difference is better than none
            if self._style.replaces:
                complete = with_all_values(found, lambda watches: self._recorders[1].run(watches).trace)
                decisive = Replayer(self._ours.trace, self._theirs.trace, complete, self._replay).first_that_matters()
        first = next((each for each in found if decisive and each.site is decisive.site), None)
        # Values that come in the order of threads cannot be replayed, so a later line is the first to cure the case.
        unordered = next((each for each in found if not (each.is_ordered or each.is_in_last_bits)), None)
        if first and unordered and unordered.clock < first.clock:
            first, decisive = unordered, None
        telling = [each for each in found if self._last_bits_count or not each.is_in_last_bits] or found
        first = first or next(iter(telling), None)
        return self._with_own_code(first, found, matters=decisive is not None)

    def _with_own_code(self, first: Parting | None, found: list[Parting], *, matters: bool) -> Traced:
        effect, own_code = first, None
        if first and self._pair.is_dispatch and first.site.kind in ("branch", "switch"):
            effect = next((each for each in found if each.clock > first.clock and each.site.kind != "branch"), None)
        with suppress(Cancelled):
            own_code = self._own_code(effect, in_failing_cell=True) or self._own_code(effect, in_failing_cell=False)
        if first and not (own_code and own_code.is_target_specific):
            first = origin(first, found)
        if not first and not own_code:
            return Traced(failure="every value that a trace can see is the same in both cells")
        return Traced(self._divergence(first, matters=matters) if first else None, own_code)

    def _replay(self, watches: Mapping[int, Watch]) -> Replay:
        longest = max(self._theirs.trace.clock, 0 if self._hangs else self._ours.trace.clock)
        recording = self._recorders[0].run(watches, limit=_generous(longest))
        result, before = recording.rerun.result, self._ours.rerun.result
        breaks = result.status in (Status.CRASHED, Status.TIMEOUT) and result.signal != before.signal
        return Replay(recording.trace, self._passes(recording.rerun), breaks)

    def _own_code(self, before: Parting | None, *, in_failing_cell: bool) -> OwnCode | None:
        trace, other = (self._ours.trace, self._theirs.trace)[:: 1 if in_failing_cell else -1]
        until = NEVER if before is None else before.clock if in_failing_cell else before.their_clock
        if not has_own_code(trace, other, until):
            return None
        if before is None and not in_failing_cell and self._ours.rerun.result.status is Status.CRASHED:
            # The passing cell has all the lines to itself that come after a crash. After a hang, the first of those
            # is the way out of the loop.
            return first_own_site(trace, other) if self._hangs else None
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
