"""Finds the code that one run covered and a later run does not, also if it has moved or its file is renamed."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby

from xrun.record.coverage import Measurement, SourceFile
from xrun.record.uncovered import lines_that_ran, uncalled, uncompiled_lines, unrun
from xrun.reports.coverage import lines_of


def lost_coverage(old: Measurement, new: Measurement) -> Iterator[tuple[str, str]]:
    """Yield each file that has such code, with a phrase on it. The line numbers are those of the new run."""
    gone = [file for name, file in old.files.items() if name not in new.files]
    for name, file in new.files.items():
        if not (earlier := old.files.get(name) or _before_renaming(file, gone)):
            continue
        old_line, ran, left_out = _old_lines(earlier, file), lines_that_ran(earlier), uncompiled_lines(earlier)
        not_compiled = {line for line in uncompiled_lines(file) & old_line.keys() if old_line[line] not in left_out}
        not_run = (line for gap in unrun(name, file) for line in file.code_in(gap.first, gap.last))
        for lines, verb in ((not_compiled, "compiled"), ({n for n in not_run if old_line.get(n) in ran}, "run")):
            if lines:
                yield name, f"{lines_of(_spans(file, lines))}, no longer {verb}"
        called = {each.name for each in earlier.functions if each.calls}
        for gap in uncalled(name, file):
            if gap.function in called:
                yield name, f"{gap.function}, no longer called"


def _before_renaming(file: SourceFile, gone: list[SourceFile]) -> SourceFile | None:
    """The file among those that are gone which has most of this one's lines, if it has over half of them."""
    own = set(file.fingerprints) - {0}
    closest = max(gone, key=lambda each: len(own.intersection(each.fingerprints)), default=None)
    return closest if closest and 2 * len(own.intersection(closest.fingerprints)) > len(own) else None


def _old_lines(old: SourceFile, new: SourceFile) -> dict[int, int]:
    """Map each line of code to its number in the old file. An edited line stands for the one that it replaces."""
    before, after = (file.code_in(1, len(file.fingerprints)) for file in (old, new))
    if old.fingerprints == new.fingerprints:
        return dict(zip(after, before, strict=True))

    def pairs(kind: str, before: list[int], after: list[int]) -> dict[int, int]:
        texts = [old.fingerprints[line - 1] for line in before], [new.fingerprints[line - 1] for line in after]
        return {
            line: earlier
            for tag, old_start, old_end, start, end in SequenceMatcher(None, *texts).get_opcodes()
            if tag == kind
            for line, earlier in zip(after[start:end], before[old_start:old_end], strict=False)
        }

    # One comparison finds only lines that have kept their order. Further ones find those that have changed places.
    mapped: dict[int, int] = {}
    while found := pairs("equal", sorted(set(before) - set(mapped.values())), sorted(set(after) - mapped.keys())):
        mapped |= found
    return pairs("replace", before, after) | mapped


def _spans(file: SourceFile, lines: set[int]) -> list[tuple[int, int]]:
    stretches = (list(own) for is_in, own in groupby(file.code_in(min(lines), max(lines)), lines.__contains__) if is_in)
    return [(stretch[0], stretch[-1]) for stretch in stretches]
