"""Finds the place where a case starts to differ from one run to the next, in the same cell."""

from itertools import combinations

from xrun.explain.inquiry import Inquiry, Pair
from xrun.explain.trace.comparison import Traced
from xrun.explain.trace.partings import first_unequal, first_unmatched
from xrun.explain.trace.recording import Recorder, Recording, Style
from xrun.explain.trace.records import MOST_WATCHES, Watch
from xrun.record.model import Divergence

_RUNS = 12
_LIMIT = 100_000_000
_ENTRIES = 1 << 18


def first_variation(q: Inquiry, pair: Pair) -> Traced:
    """The first site whose values vary with the case's result. Clocks and addresses also vary when that does not."""
    recorder = Recorder(q, pair.failing, Style(optimises=False))
    sites = (site for site in recorder.run(limit=_LIMIT).trace.sites.values() if site.type)
    watched = sorted(sites, key=lambda site: site.first)[:MOST_WATCHES]
    watches = {site.key: Watch(0, 1, _ENTRIES // len(watched)) for site in watched}
    runs = [recorder.run(watches, limit=_LIMIT) for _ in range(q.affordable_runs(_RUNS, seconds=20))]
    same, different = list[tuple[Recording, Recording]](), list[tuple[Recording, Recording]]()
    for a, b in combinations(runs, 2):
        (same if a.rerun.is_same_as(b.rerun) else different).append((a, b))
    if not different:
        return Traced(failure="the finding vanishes when the program is traced")

    def varies(key: int, a: Recording, b: Recording) -> bool:
        return (
            key in a.trace.sites and key in b.trace.sites and a.trace.sites[key].contents != b.trace.sites[key].contents
        )

    keys = {key for key in runs[0].trace.sites if all(varies(key, *each) for each in different)}
    keys = {key for key in keys if not any(varies(key, *each) for each in same)} or keys
    ours, theirs = (each.trace for each in different[0])
    for site in (site for site in watched if site.key in keys):
        one, two = ours.entries[site.key], theirs.entries[site.key]
        if places := first_unmatched(one, two) or first_unequal(one, two):
            got, other = (site.shown(int(word), as_bits=False) for word in (one[places[0], 0], two[places[1], 0]))
            place = {"source": site.source, "function": site.function, "subject": site.subject}
            return Traced(Divergence(**place, got=got, reference=other, against=pair.against, matters=False))
    return Traced(failure="no value that it can see varies with the result")
