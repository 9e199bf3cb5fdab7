"""Finds the code that one run covered and a later run does not, also if it has moved within its file."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby

from xrun.record.coverage import Measurement, SourceFile
from xrun.record.gaps import lines_that_ran, uncompiled_lines, unrun
from xrun.record.model import grouped
from xrun.reports.coverage import lines_of


def lost_coverage(old: Measurement, new: Measurement) -> Iterator[tuple[str, str]]:
    """Yield each file that has such code, with a phrase on it. The line numbers are those of the new run."""
    by_content = grouped(old.files.values(), lambda file: tuple(file.fingerprints))
    for name, file in new.files.items():
        renamed = by_content.get(tuple(file.fingerprints), [None])[0]
        if not (earlier := old.files.get(name, renamed)):
            continue
        old_line, ran, left_out = _old_lines(earlier, file), lines_that_ran(earlier), uncompiled_lines(earlier)
        not_compiled = {line for line in uncompiled_lines(file) & old_line.keys() if old_line[line] not in left_out}
        not_run = (line for gap in unrun(name, file) for line in file.code_in(gap.first, gap.last))
        for lines, verb in ((not_compiled, "compiled"), ({n for n in not_run if old_line.get(n) in ran}, "run")):
            if lines:
                yield name, f"{lines_of(_spans(file, lines))}, no longer {verb}"


def _old_lines(old: SourceFile, new: SourceFile) -> dict[int, int]:
    """Map each line of code to its number in the old file. An edited line stands for the one that it replaces."""
    before, after = (file.code_in(1, len(file.fingerprints)) for file in (old, new))
    texts = [list(filter(None, file.fingerprints)) for file in (old, new)]
    if texts[0] == texts[1]:
        return dict(zip(after, before, strict=True))
    return {
        line: earlier
        for _, old_start, old_end, start, end in SequenceMatcher(None, texts[0], texts[1]).get_opcodes()
        for line, earlier in zip(after[start:end], before[old_start:old_end], strict=False)
    }


def _spans(file: SourceFile, lines: set[int]) -> list[tuple[int, int]]:
    stretches = (list(own) for is_in, own in groupby(file.code_in(min(lines), max(lines)), lines.__contains__) if is_in)
    return [(stretch[0], stretch[-1]) for stretch in stretches]
