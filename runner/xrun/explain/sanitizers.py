"""Experiments that watch the program: UBSan, AddressSanitizer, and the guards around a kernel's buffers.

A report alone proves that the code has a fault, and not that this fault is the cause. So it confirms a cause only
together with the symptom that such a fault has.
"""

import re
from dataclasses import dataclass

from xrun.experiments.rerunner import Rerun
from xrun.explain.cpus import on_this_cpu
from xrun.explain.inquiry import CannotTry, Evidence, Inquiry, Weight, with_env, with_flags
from xrun.matrix.cells import Cell
from xrun.record.model import Status

_CHECKS = (
    ("misaligned address", "alignment", "misaligned-access"),
    ("outside the range of representable", "float-cast-overflow", "float-to-int"),
    ("signed integer overflow|negation of", "signed-integer-overflow", "signed-overflow"),
    ("out of bounds for type", "bounds", "out-of-bounds"),
    ("insufficient space", "object-size", "out-of-bounds"),
    ("shift", "shift", "unknown"),
)
"""Each row has a pattern for UBSan's message, the name of the check that prints it, and the cause."""
_UBSAN = re.compile(r"(?m)^(?P<place>[^:\n]+:\d+)(?::\d+)?: (?:runtime error|undefined behaviour): (?P<text>.*)")
_ASAN = re.compile(r"AddressSanitizer: (?P<text>[\w-]+-buffer-(?:over|under)flow)")
_ASAN_FRAME = re.compile(r"(?m)^\s*#\d+ \S+ in .* (?P<place>(?!\.\./)[^\s:]+:\d+)")
_CONVERSION_RESULTS = {
    str(value) for bits in (8, 16, 32, 64) for value in (2**bits - 1, 2 ** (bits - 1) - 1, -(2 ** (bits - 1)))
}
_CONVERSION_RESULTS |= {"0", "-1", str(2**31), str(2**63)}
"""The values that CPUs give when they convert a float that is out of the integer type's range."""


@dataclass(frozen=True)
class SanitizerReport:
    cause: str
    place: str
    text: str

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.place, re.sub(r" 0x[0-9a-f]+", "", self.text)]))


def _printed(rerun: Rerun) -> str:
    return f"{rerun.result.printed}\n{rerun.result.message}"


def _ubsan_reports(q: Inquiry, cell: Cell) -> list[SanitizerReport]:
    """Collect UBSan's first report of each kind. A report ends the program, so the next build turns that check off."""
    reports: list[SanitizerReport] = []
    flags = ["-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    while found := _UBSAN.search(_printed(q.run(with_flags(cell, *flags)))):
        check, cause = next((row[1:] for row in _CHECKS if re.search(row[0], found["text"])), ("", "unknown"))
        reports.append(SanitizerReport(cause, found["place"], found["text"]))
        if not check or f"-fno-sanitize={check}" in flags:
            break
        flags.append(f"-fno-sanitize={check}")
    return reports


def undefined_behaviour(q: Inquiry) -> list[SanitizerReport]:
    try:
        return _ubsan_reports(q, q.cell)
    except CannotTry:
        return []


def _matching_symptom(q: Inquiry, report: SanitizerReport) -> str:
    """The symptom that ties a report to the finding, if there is one."""
    case = q.case
    if report.cause == "misaligned-access":
        same_line = any(report.place.endswith(f"{each.file}:{each.line}") for each in case.backtrace[:2] if each.file)
        if case.signal == "SIGBUS" or (case.signal == "SIGSEGV" and same_line and not case.buffer):
            return f"it ends with {case.signal}"
    elif report.cause == "float-to-int":
        worst = [element for output in case.outputs for element in output.worst]
        whole = all(re.fullmatch(r"-?\d+", word) for each in worst for word in (each.got, each.reference))
        if worst and whole and all({each.got, each.reference} & _CONVERSION_RESULTS for each in worst):
            return "the mismatches are the values that CPUs give for such a conversion"
    elif report.cause == "out-of-bounds":
        if case.signal == "SIGSEGV" or "stack smashing" in case.printed:
            return f"it ends with {case.signal}"
        if q.depends_on_layout():
            return "the result depends on the layout of memory"
    return ""


def ubsan(q: Inquiry) -> Evidence:
    try:
        reports, where = _ubsan_reports(q, q.cell), ""
    except CannotTry:  # as on riscv64, which has no UBSan library before GCC 13
        if not q.good:
            raise
        reports, where = _ubsan_reports(q, q.good.cell), f" on {q.good.cell.name}"
    for report in reports:
        if symptom := _matching_symptom(q, report):
            return Evidence(Weight.CONFIRMED, f"UBSan{where}: {report}; {symptom}", report.cause, report.place)
    # A misaligned access that raised no signal is harmless, so it supports nothing.
    if other := next((each for each in reports if each.cause != "misaligned-access"), None):
        return Evidence(Weight.SUPPORTS, f"UBSan{where}: {other}", other.cause, other.place)
    if reports:
        return Evidence(Weight.INCONCLUSIVE, f"UBSan{where}: {reports[0]}, which does not fit the symptom")
    return Evidence(Weight.RULED_OUT, f"it reports nothing{where}")


def _has_asan(cell: Cell) -> bool:
    """Whether AddressSanitizer works in a cell.

    Under QEMU, only aarch64's address space leaves room for the shadow memory at an acceptable cost.
    """
    return not cell.emulated or (cell.arch.name == "aarch64" and not cell.target.emulator)


def _asan_report(q: Inquiry, cell: Cell) -> SanitizerReport | None:
    cell = with_flags(cell.with_target(linkage="dynamic"), "-fsanitize=address", "-g")
    printed = _printed(q.run(with_env(cell, ASAN_OPTIONS="detect_leaks=0:print_legend=0:handle_segv=0")))
    if not (found := _ASAN.search(printed)):
        return None
    frame = _ASAN_FRAME.search(printed)
    return SanitizerReport("out-of-bounds", frame["place"] if frame else "", found["text"])


def asan(q: Inquiry) -> Evidence:
    cell = next((each for each in (q.cell, q.good_cell) if each and _has_asan(each)), None)
    if cell is None:
        raise CannotTry(f"it does not work on {q.facts.arch} under an emulator")
    where = "" if cell is q.cell else f" on {cell.name}"
    if not (report := _asan_report(q, cell)):
        return Evidence(Weight.RULED_OUT, f"it reports nothing{where}")
    detail = f"AddressSanitizer{where}: {report}"
    if symptom := _matching_symptom(q, report):
        return Evidence(Weight.CONFIRMED, f"{detail}; {symptom}", source=report.place)
    return Evidence(Weight.SUPPORTS, detail, source=report.place)


def guard_page(q: Inquiry) -> Evidence:
    """Confirm an out-of-bounds access that hit the guard around a kernel's buffer.

    QEMU faults on some masked loads that are legal. So if the case can run on the real CPU and passes there, the
    emulator is suspected instead.
    """
    crossed = q.baseline.result.message.removeprefix(f"{q.case.signal}: ")
    if (native := on_this_cpu(q)) and (rerun := q.attempt(native)) and q.passes(rerun):
        return Evidence(Weight.SUPPORTS, f"under the emulator it {crossed}, but on this CPU it passes", "emulator")
    frame = next((each for each in q.case.backtrace if each.file and not each.file.startswith(("/usr", "../"))), None)
    source = f"{frame.file}:{frame.line}" if frame else ""
    return Evidence(Weight.CONFIRMED, f"the guard around the buffer was hit: it {crossed}", source=source)


def unwritten_outputs(q: Inquiry) -> Evidence:
    """Test whether the mismatches are elements that the kernel never wrote."""
    outputs = [each for each in q.rerunner.judged(q.baseline, q.reference).outputs if each.problem]
    unwritten = next((each for each in outputs if each.unwritten), None)
    if unwritten is None or q.case.status is not Status.DIFFERS:
        return Evidence(Weight.RULED_OUT, "every element was written")
    detail = (
        f"{unwritten.unwritten:,} elements of '{unwritten.name}' keep whatever the buffer is filled with beforehand"
    )
    whole = all(each.unwritten == each.mismatched for each in outputs)
    return Evidence(Weight.CONFIRMED if whole else Weight.SUPPORTS, detail)
