"""Words for what `--coverage` found. All the reports use them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from xrun.phrases import joined, plural, some_of
from xrun.record.model import Coverage, Stretch, grouped
from xrun.reports.wording import one_line, shortened


@dataclass(frozen=True)
class Part:
    title: str
    rows: list[str]
    is_specific: bool


def headline(coverage: Coverage) -> str:
    never_compiled, never_run = (
        sum(stretch.lines for stretch in stretches if not stretch.shares_lines)
        for stretches in (coverage.never_compiled, coverage.never_run)
    )
    return (
        f"Coverage of {plural(len(coverage.cells), 'cell')}: {plural(never_compiled, 'line')} never compiled, "
        f"{never_run:,} never run, {coverage.lines_run:,} run"
    )


def parts(coverage: Coverage) -> Iterator[Part]:
    """Yield the lists that are not empty, with the code that is for particular architectures first."""
    for is_specific, subject in ((True, "Architecture-specific code"), (False, "Other code")):
        for stretches, verb in ((coverage.never_compiled, "compiled"), (coverage.never_run, "ran")):
            own = [stretch for stretch in stretches if stretch.is_specific == is_specific]
            groups = grouped(own, _row_key)
            # Code for a target that the matrix lacks comes first, and then the largest pieces.
            ordered = sorted(groups.values(), key=lambda group: (not group[0].targets, -_size(group)))
            if ordered:
                yield Part(f"{subject} that no cell {verb}", [one_line(_row(group)) for group in ordered], is_specific)


def _row_key(stretch: Stretch) -> tuple[object, ...]:
    return stretch.file, _advice(stretch), stretch.without_machine_code, stretch.shares_lines


def _size(stretches: list[Stretch]) -> int:
    """Functions that are built from the same lines count once."""
    return sum({stretch.first: stretch.lines for stretch in stretches}.values())


def _advice(stretch: Stretch) -> str:
    if not stretch.targets:
        return f"compiled for {joined(stretch.compiled_for)}" if stretch.is_specific and stretch.compiled_for else ""
    targets = " or ".join(stretch.targets[:2])
    return f"by its name, try {targets}" if stretch.by_name else f"add {targets}"


def _under(condition: str) -> str:
    other = condition.removeprefix("#else of ")
    return f"{'under' if other == condition else 'in the #else of'} `{shortened(other, 70)}`"


def lines_of(spans: Collection[tuple[int, int]]) -> str:
    """Name some stretches of lines. Of many, it names the longest."""
    longest = sorted(spans, key=lambda span: span[0] - span[1])[:3] if len(spans) > 4 else []
    in_order = sorted(spans, key=lambda span: (span not in longest, span))
    words = [str(first) if first == last else f"{first}-{last}" for first, last in in_order]
    return f"{'line' if len(words) == 1 and words[0].isdigit() else 'lines'} {some_of(words)}"


def _row(stretches: list[Stretch]) -> str:
    """Describe some stretches of one file, for which the advice is the same."""
    largest = max(stretches, key=lambda stretch: stretch.lines)
    text = f"{stretches[0].file}, {plural(_size(stretches), 'line')}"
    if functions := list(
        dict.fromkeys(stretch.function.partition("(")[0] for stretch in stretches if stretch.function)
    ):
        text += f" in {some_of(functions, 3)}"
    if largest.condition and (largest.is_specific or not functions):
        others = len({stretch.condition for stretch in stretches if stretch.condition}) - 1
        text += f" {_under(largest.condition)}" + (f" and {plural(others, 'more condition')}" if others else "")
    if advice := _advice(largest):
        text += f": {advice}"
    spans = {(stretch.first, stretch.last) for stretch in stretches}
    place = "no build reads this file" if largest.whole_file else lines_of(spans)
    doubt = "; a crashed case may have run some" if any(stretch.may_have_run for stretch in stretches) else ""
    unused = "; unused, so without machine code" if largest.without_machine_code else ""
    shared = "; they ran only in another function that is built from them" if largest.shares_lines else ""
    return f"{text} ({place}{doubt}{unused}{shared})"
