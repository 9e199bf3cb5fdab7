"""Words for what `--coverage` found. All the reports use them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from xrun.phrases import joined, plural, some_of
from xrun.record.model import Coverage, Gap, grouped
from xrun.reports.wording import one_line, shortened


@dataclass(frozen=True)
class Part:
    title: str
    rows: list[str]
    is_specific: bool


def headline(coverage: Coverage) -> str:
    never_compiled, never_run = (
        sum(gap.lines for gap in gaps if not gap.shares_lines) for gaps in (coverage.never_compiled, coverage.never_run)
    )
    return (
        f"Coverage of {plural(len(coverage.cells), 'cell')}: {plural(never_compiled, 'line')} never compiled, "
        f"{never_run:,} never run, {coverage.lines_run:,} run"
    )


def parts(coverage: Coverage) -> Iterator[Part]:
    """Yield the lists that are not empty, with the code that is for particular architectures first."""
    for is_specific, subject in ((True, "Architecture-specific code"), (False, "Other code")):
        for gaps, verb in ((coverage.never_compiled, "compiled"), (coverage.never_run, "ran")):
            own = [gap for gap in gaps if gap.is_specific == is_specific]
            groups = grouped(own, _row_key)
            # Code for a target that the matrix lacks comes first, and then the largest pieces.
            ordered = sorted(groups.values(), key=lambda group: (not group[0].targets, -_size(group)))
            if ordered:
                yield Part(f"{subject} that no cell {verb}", [one_line(_row(group)) for group in ordered], is_specific)


def _row_key(gap: Gap) -> tuple[object, ...]:
    return gap.file, _advice(gap), gap.without_machine_code, gap.shares_lines


def _size(gaps: list[Gap]) -> int:
    """Functions that are built from the same lines count once."""
    return sum({gap.first: gap.lines for gap in gaps}.values())


def _advice(gap: Gap) -> str:
    if not gap.targets:
        return f"compiled for {joined(gap.compiled_for)}" if gap.is_specific and gap.compiled_for else ""
    targets = " or ".join(gap.targets[:2])
    return f"by its name, try {targets}" if gap.by_name else f"add {targets}"


def _under(condition: str) -> str:
    other = condition.removeprefix("#else of ")
    return f"{'under' if other == condition else 'in the #else of'} `{shortened(other, 70)}`"


def lines_of(spans: Collection[tuple[int, int]]) -> str:
    """Name some stretches of lines. Of many, it names the longest."""
    longest = sorted(spans, key=lambda span: span[0] - span[1])[:3] if len(spans) > 4 else []
    in_order = sorted(spans, key=lambda span: (span not in longest, span))
    words = [str(first) if first == last else f"{first}-{last}" for first, last in in_order]
    return f"{'line' if len(words) == 1 and words[0].isdigit() else 'lines'} {some_of(words)}"


def _row(gaps: list[Gap]) -> str:
    """Describe some gaps of one file, for which the advice is the same."""
    largest = max(gaps, key=lambda gap: gap.lines)
    text = f"{gaps[0].file}, {plural(_size(gaps), 'line')}"
    if functions := list(dict.fromkeys(gap.function.partition("(")[0] for gap in gaps if gap.function)):
        text += f" in {some_of(functions, 3)}"
    if largest.condition and (largest.is_specific or not functions):
        others = len({gap.condition for gap in gaps if gap.condition}) - 1
        text += f" {_under(largest.condition)}" + (f" and {plural(others, 'more condition')}" if others else "")
    if advice := _advice(largest):
        text += f": {advice}"
    spans = {(gap.first, gap.last) for gap in gaps}
    place = "no build reads this file" if largest.whole_file else lines_of(spans)
    doubt = "; a crashed case may have run some" if any(gap.may_have_run for gap in gaps) else ""
    unused = "; unused, so without machine code" if largest.without_machine_code else ""
    shared = "; they ran only in another function that is built from them" if largest.shares_lines else ""
    return f"{text} ({place}{doubt}{unused}{shared})"
