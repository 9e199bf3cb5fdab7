"""Experiments that watch the program: UBSan, AddressSanitizer, ThreadSanitizer and the libraries' own checks.

A report alone proves that the code has a fault, and not that this fault is the cause. So it confirms a cause only
if it is the failure itself, if the finding has the symptom of such a fault, or if a trace parts at the same line.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from xrun.errors import Unavailable, XrunError
from xrun.explain.inquiry import CannotTry, Evidence, Inquiry, Pair, Weight, with_env, with_flags
from xrun.explain.plugins.building import with_local_gcc
from xrun.explain.threads import starts_threads, with_jitter
from xrun.explain.tool_reports import Report, run_time_reports
from xrun.explain.trace.divergence import cells_own_pair, traced
from xrun.explain.trace.variation import first_variation
from xrun.explain.twins import twin
from xrun.matrix.cells import Cell, suite_in
from xrun.platforms.arch import host_arch
from xrun.platforms.languages import FORTRAN
from xrun.record.model import Status
from xrun.toolchains.sanitizers import obstacle

MEMORY_CAUSES = ("out-of-bounds", "use-after-free")
_OPTIONS = {
    "UBSAN_OPTIONS": "print_stacktrace=1:halt_on_error=0",
    "ASAN_OPTIONS": "print_legend=0:handle_segv=0:handle_abort=1",
    "TSAN_OPTIONS": "report_signal_unsafe=0:halt_on_error=0",
}
_ADDRESS_OPTIONS = (
    "detect_leaks=0:halt_on_error=0:detect_odr_violation=0:detect_stack_use_after_return=1:check_initialization_order=1"
)
_COMMON_FLAGS = ("-g", "-fno-omit-frame-pointer", "-fno-sanitize=all")
_CONVERSION_RESULTS = {
    str(value) for bits in (8, 16, 32, 64) for value in (2**bits - 1, 2 ** (bits - 1) - 1, -(2 ** (bits - 1)))
}
_CONVERSION_RESULTS |= {"0", "-1", str(2**31), str(2**63)}
"""The values that CPUs give when they convert a float that is out of the integer type's range."""


def _reports_in(q: Inquiry, cell: Cell) -> list[Report]:
    """Run the case, with the reports going to files, since a test may swallow what its programs print."""

    def run() -> list[Report]:
        runner, env = q.setup(cell).runner, cell.run_env(suite_in(cell, q.plan.suite))
        folder = runner.work / q.session.unique("reports")
        runner.put(folder, {})
        options = {name: f"{own}:{env.get(name, '')}:log_path='{folder}/log'" for name, own in _OPTIONS.items()}
        result = q.run_alone(with_env(cell, **options)).result
        logged = runner.run_script('cat "$1"/* 2>/dev/null | head -c 4000000; rm -rf "$1"', folder)
        backtrace = q.case.backtrace if cell == q.cell or result.signal == q.case.signal else []
        return run_time_reports(q.sources, f"{logged}\n{result.printed}", backtrace)

    return q.notebook.kept(("reports", q.with_settled(cell)), run)


def _watched(q: Inquiry, sanitizer: str, prepared: Callable[[Cell], Cell]) -> list[Report]:
    """The reports from the first cell in which a sanitizer works. The failing cell is preferred."""
    host, failures = host_arch(), list[CannotTry]()
    cells = [q.cell, with_local_gcc(q.cell), *filter(None, [q.good_cell]), *([twin(q, host.name)] if host else [])]
    for cell in (
        each.with_target(linkage="dynamic") if sanitizer != "undefined" else each for each in dict.fromkeys(cells)
    ):
        try:
            if why := obstacle(cell, sanitizer):
                raise CannotTry(why)
            where = "" if cell.name == q.cell.name else f" on {cell.name}"
            return [replace(each, tool=each.tool + where) for each in _reports_in(q, prepared(cell))]
        except CannotTry as failure:
            failures.append(failure)
    raise failures[0]


def _with_ubsan(q: Inquiry) -> list[Report]:
    flags = (*_COMMON_FLAGS, "-fsanitize=undefined,float-cast-overflow", "-fno-sanitize=vptr", "-fsanitize-recover=all")
    return _watched(q, "undefined", lambda cell: with_flags(cell, *flags))


def _with_asan(q: Inquiry) -> list[Report]:
    def prepared(cell: Cell) -> Cell:
        # In another cell, the files' constructors may run in an order that does no harm.
        options = _ADDRESS_OPTIONS + ("" if cell.name == q.cell.name else ":strict_init_order=1")
        flags = ["-fsanitize=address", "-fsanitize-recover=address", "-U_FORTIFY_SOURCE", "-D_GLIBCXX_ASSERTIONS"]
        if FORTRAN in q.plan.needs(cell).languages and q.setup(cell).toolchain.family.has_fortran:
            flags.append("-fcheck=bounds")
        return with_flags(cell.with_target(env=cell.target.env | {"ASAN_OPTIONS": options}), *_COMMON_FLAGS, *flags)

    return _watched(q, "address", prepared)


def undefined_behaviour(q: Inquiry) -> list[Report]:
    with suppress(CannotTry):
        return _with_ubsan(q)
    return []


def bad_accesses(q: Inquiry) -> list[Report]:
    with suppress(CannotTry):
        return _with_asan(q)
    return []


def _matching_symptom(q: Inquiry, report: Report) -> str:
    """The symptom that ties a report to the finding, if there is one."""
    case, crash = q.case, q.sources.own_frames(q.case.backtrace)[:2]
    is_at_crash = report.source in [f"{frame.file}:{frame.line}" for frame in crash]
    if report.cause == "misaligned-access":
        if case.signal == "SIGBUS" or (case.signal == "SIGSEGV" and is_at_crash and not case.buffer):
            return f"it ends with {case.signal}"
    elif is_at_crash and case.signal != "SIGABRT":
        return f"it ends there with {case.signal}"
    elif report.cause == "float-to-int":
        worst = [element for output in case.outputs for element in output.worst]
        whole = all(re.fullmatch(r"-?\d+", word) for each in worst for word in (each.got, each.reference))
        if worst and whole and all({each.got, each.reference} & _CONVERSION_RESULTS for each in worst):
            return "" if _parts_elsewhere(q, report) else "the mismatches are what CPUs give for such a conversion"
    elif report.cause == "missing-return" and case.status in (Status.CRASHED, Status.TIMEOUT):
        return "the optimiser takes that path to be impossible, so the program runs on into other code"
    elif report.cause in MEMORY_CAUSES:
        return _memory_symptom(q, report)
    return ""


def _memory_symptom(q: Inquiry, report: Report) -> str:
    if q.case.signal == "SIGSEGV" or _own_reports(q):
        return f"it ends with {q.case.signal}"
    if q.varies and not starts_threads(q) and _starts_to_vary_at(q, report):
        return "the result varies from run to run"
    kept = q.attempt(with_flags(q.cell, "-fstack-reuse=none")) if "use-after-scope" in report.text else None
    if kept and q.passes(kept):
        return f"when dead variables keep their places (-fstack-reuse=none), {q.symptom_gone}"
    return "the result depends on the layout of memory" if not q.varies and q.depends_on_layout() else ""


def _is_next_to(source: str, report: Report) -> bool:
    file, _, line = source.rpartition(":")
    return any(frame.file == file and abs((frame.line or 0) - int(line)) <= 1 for frame in report.frames)


def _starts_to_vary_at(q: Inquiry, report: Report) -> bool:
    """A result may vary for another reason than the reported fault. This is False if a trace shows that."""
    pair = Pair(with_jitter(q, q.cell) if starts_threads(q) else q.cell, q.cell, "in another run")
    with suppress(CannotTry, Unavailable):
        if found := q.notebook.kept("variation", lambda: first_variation(q, pair)).divergence:
            return _is_next_to(found.source, report)
    return True


def _parts_elsewhere(q: Inquiry, report: Report) -> bool:
    """Whether a trace shows that the fault lies in other code than the reported line."""
    with suppress(CannotTry, Unavailable):
        found = traced(q, cells_own_pair(q))
        if found.own_code and found.own_code.is_target_specific:
            return not _is_next_to(found.own_code.site.source, report)
        if found.divergence and found.divergence.matters:
            return not _is_next_to(found.divergence.source, report)
    return False


def _is_usually_harmless(report: Report) -> bool:
    """Misaligned accesses that raise no signal, and shifts into the sign bit, do what the code expects."""
    return report.cause == "misaligned-access" or report.text.startswith(("left shift of", "null pointer passed"))


def _at_divergence(q: Inquiry, reports: list[Report]) -> Report | None:
    """The report for the line at which the cells part. An overflow does not count, since -fwrapv tests for that."""
    with suppress(XrunError):
        found = None if q.varies else traced(q, cells_own_pair(q)).divergence
        for report in (each for each in reports if found and found.matters and each.cause != "signed-overflow"):
            if found and found.source in (f"{frame.file}:{frame.line}" for frame in report.frames[:2]):
                return report
    return None


def _weighed(q: Inquiry, reports: list[Report]) -> Evidence:
    telling = [each for each in reports if not _is_usually_harmless(each)]
    if sum(each.cause == "float-to-int" for each in reports) > 1 and (report := _at_divergence(q, telling)):
        reports = [report, *reports]
    for report in reports:
        if symptom := _matching_symptom(q, report):
            return report.as_evidence(Weight.CONFIRMED, symptom)
    if telling and (linked := _at_divergence(q, telling)):
        return linked.as_evidence(Weight.CONFIRMED, "the cells part at that line")
    if telling:
        return telling[0].as_evidence(Weight.SUPPORTS)
    if reports:
        return Evidence(Weight.INCONCLUSIVE, f"{reports[0]}, which does not fit the symptom")
    return Evidence(Weight.RULED_OUT, "it reports nothing")


def ubsan(q: Inquiry) -> Evidence:
    return _weighed(q, _with_ubsan(q))


def asan(q: Inquiry) -> Evidence:
    return _weighed(q, _with_asan(q))


def tsan(q: Inquiry) -> Evidence:
    def prepared(cell: Cell) -> Cell:
        cell = with_flags(cell, *_COMMON_FLAGS, "-fsanitize=thread")
        if not q.uses("openmp"):
            return cell
        source = Path(__file__).with_name("openmp.c").read_bytes()
        wrapped = ",".join(f"--wrap={name.decode()}" for name in sorted(set(re.findall(rb"GOMP_\w+", source))))
        return with_flags(cell, f"-Wl,{q.compile_shim(cell, 'openmp', source)},{wrapped}")

    if q.uses("other openmp"):
        raise CannotTry("it cannot see how this program's OpenMP threads wait for each other")
    if not (reports := _watched(q, "thread", prepared)):
        return Evidence(Weight.RULED_OUT, "it reports nothing")
    for report in (each for each in reports if q.varies and _starts_to_vary_at(q, each)):
        return report.as_evidence(Weight.CONFIRMED, "the result varies from run to run")
    return reports[0].as_evidence(Weight.SUPPORTS)


def _own_reports(q: Inquiry) -> list[Report]:
    """The reports with which the failing cell itself stops the case."""
    result = q.baseline.result
    if q.baseline.ran or result.status not in (Status.FAILED, Status.CRASHED):
        return []
    flags = (*q.facts.flags, *suite_in(q.cell, q.plan.suite).flags)
    if any(flag.startswith("-fsanitize=") for flag in flags):
        return _reports_in(q, q.cell)
    return run_time_reports(q.sources, result.printed, q.case.backtrace)


def has_own_report(q: Inquiry) -> bool:
    return bool(_own_reports(q))


def own_report(q: Inquiry) -> Evidence:
    """Believe the report that is the failure. Damage to the heap or the stack is noticed late, so ASan looks for it."""
    report = _own_reports(q)[0]
    if report.tool == "glibc" and "overflow detected" not in report.text and "__chk_fail" not in report.text:
        for earlier in bad_accesses(q):
            return earlier.as_evidence(Weight.CONFIRMED, f"glibc notices that later: {report.text}")
    return report.as_evidence(Weight.CONFIRMED)
