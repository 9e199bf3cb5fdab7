"""`coverage.info`, in the format of LCOV, for genhtml, editors and coverage services."""

from collections.abc import Iterator
from posixpath import join

from xrun.record.coverage import Measurement, SourceFile
from xrun.record.uncovered import lines_that_ran, uncompiled_lines, unrun


def lcov_report(measurement: Measurement) -> str:
    files = sorted(measurement.files.items())
    return "".join(f"{line}\n" for name, file in files for line in _record(join(measurement.root, name), file))


def _record(path: str, file: SourceFile) -> Iterator[str]:
    """Code that no cell compiled gets the count 0. Left out, it would raise the share that other tools show."""
    counts = dict.fromkeys(uncompiled_lines(file), 0) | {line: file.counts[line] for line in lines_that_ran(file)}
    for gap in unrun(path, file):
        lines = file.code_in(gap.first, gap.last)
        counts |= dict.fromkeys([line for line in lines if line in file.counts] or lines, 0)
    if not counts:
        return
    functions = {each.name: each for each in file.functions if each.first in counts}.values()
    yield from ("TN:", f"SF:{path}")
    yield from (f"FN:{each.first},{each.name}" for each in functions)
    yield from (f"FNDA:{each.calls},{each.name}" for each in functions)
    yield from (f"FNF:{len(functions)}", f"FNH:{sum(each.calls > 0 for each in functions)}")
    yield from (f"DA:{line},{count}" for line, count in sorted(counts.items()))
    yield from (f"LF:{len(counts)}", f"LH:{sum(count > 0 for count in counts.values())}", "end_of_record")
