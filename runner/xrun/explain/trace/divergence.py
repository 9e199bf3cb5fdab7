"""The first divergence: the place where a failing and a passing cell part in a way that matters."""

from dataclasses import replace

from xrun.explain.inquiry import CannotTry, Inquiry, Pair, with_flags
from xrun.explain.plugins.building import with_local_gcc
from xrun.explain.trace.comparison import Comparison, Traced
from xrun.explain.trace.recording import Style
from xrun.explain.unspecified import LEFT_TO_RIGHT, starts_with_last_argument

_PLAIN, _OPTIMISED, _WATCHING = Style(optimises=False), Style(optimises=True), Style(optimises=True, replaces=False)


def cells_own_pair(q: Inquiry) -> Pair:
    """The failing cell and a passing one. Both get the same NDEBUG, so that `assert` does not set them apart."""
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
    if own.assertions != good.facts.assertions:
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
            comparison = Comparison(q, ordered := _in_one_order(q, pair), style)
            if ordered != pair and not comparison.has_passing_side():
                comparison = Comparison(q, pair, style)
            if found := comparison.result():
                return found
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
