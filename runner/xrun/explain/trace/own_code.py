"""Code that only one of two cells runs, such as a NEON and an SSE branch. It has no values to compare."""

from dataclasses import dataclass

from xrun.explain.places import Sources
from xrun.explain.trace.records import Site, Trace

_NEAR = 10
"""How many other lines may run between such code and a wrong value, for the code to be held responsible."""


@dataclass(frozen=True)
class OwnCode:
    site: Site
    in_failing_cell: bool
    branch: str = ""
    """The branch of an `#if` that it stands in."""
    other_branch: str = ""
    """The branch of the same `#if` that the other cell takes."""
    is_whole_function: bool = False

    @property
    def is_target_specific(self) -> bool:
        return bool(self.branch) or self.is_whole_function


def has_own_code(trace: Trace, other: Trace, until: int) -> bool:
    shared = {site.line for site in other.sites.values()}
    return any(site.line not in shared and site.first <= until for site in trace.sites.values())


def first_own_site(trace: Trace, other: Trace) -> OwnCode | None:
    """The first site that only the passing cell has. It may share its line with others, as in the head of a loop."""
    own = [site for key, site in trace.sites.items() if key not in other.sites and site.type]
    return OwnCode(min(own, key=lambda site: site.first), in_failing_cell=False) if own else None


def latest_own_code(
    sources: Sources, trace: Trace, other: Trace, *, in_failing_cell: bool, must_be_near: bool
) -> OwnCode | None:
    """The code that only this cell runs, and that ran last. In that function, the line that does most of the work."""
    shared = {site.line for site in other.sites.values()}
    latest_first = sorted((site for site in trace.sites.values() if site.last), key=lambda site: -site.last)
    near = list(dict.fromkeys(site.line for site in latest_first))[: _NEAR if must_be_near else None]
    own = [site for site in latest_first if site.line not in shared]
    if not own or own[0].line not in near:
        return None
    lead = own[0] if must_be_near else next((site for site in own if site.kind == "intrinsic"), own[0])
    in_function = [site for site in own if site.function == lead.function]
    site = max(in_function, key=lambda site: (site.kind == "intrinsic", site.kind != "branch", site.count, -site.first))
    is_whole = all(each.function != site.function or each.line[0] != site.line[0] for each in other.sites.values())
    file, line = site.line
    theirs = {number for name, number in shared if name == file}
    branches = sources.branches_around(file, line)
    branch = next((each for each in branches if line in each.lines and theirs.isdisjoint(each.lines)), None)
    if branch is None:
        site = site if is_whole or site.kind == "intrinsic" else _start_of_passage(lead, in_function)
        return OwnCode(site, in_failing_cell, is_whole_function=is_whole)
    taken = [each for each in branches if not theirs.isdisjoint(each.lines)]
    return OwnCode(site, in_failing_cell, str(branch), str(taken[0]) if taken else "", is_whole)


def _start_of_passage(last: Site, own: list[Site]) -> Site:
    """The first of some adjacent lines. It is usually a condition that the compiler has decided for the other cell."""
    by_line = {site.line: site for site in own}
    while (before := (last.line[0], last.line[1] - 1)) in by_line:
        last = by_line[before]
    return last
