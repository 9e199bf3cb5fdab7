"""What the compiler itself has to say: its warnings at link time, and the errors of a case that does not build."""

import re
from contextlib import suppress
from dataclasses import replace

from xrun.errors import XrunError
from xrun.experiments.stored import StoredRun
from xrun.explain.inquiry import Evidence, Inquiry, Weight
from xrun.explain.places import Sources
from xrun.explain.tool_reports import WARNING_FLAGS, compiler_reports
from xrun.explain.trace.divergence import cells_own_pair, traced
from xrun.record import folder as run_folder
from xrun.record.model import CaseResult, Explanation, Frame
from xrun.session import Session

_ABOUT_THE_WHOLE_PROGRAM = ("odr", "lto-type-mismatch")
_ERROR = re.compile(
    r"(?m)^(?P<glslang>ERROR: )?(?P<file>[^:\n]+):(?P<line>\d+)(?::\d+)?: (?(glslang)|(?:fatal )?error)"
)


def link_time_warnings(q: Inquiry) -> Evidence:
    """Build with -flto, which lets GCC compare the declarations in different files, and read its warnings.

    A warning may be about code that this case never runs. So it counts only near the divergence or the crash, unless
    it is about the whole program.
    """
    own = (
        ("-flto", "-ffat-lto-objects", *WARNING_FLAGS)
        if q.setup(q.cell).toolchain.family.compares_files
        else ("-Wall", "-Wno-error")
    )
    # The seed changes no code. It only keeps an earlier run's build, whose warnings are gone, from being reused.
    cell = replace(q.cell, extra_flags=(*own, f"-frandom-seed={q.notebook.subject}"))
    rerun = replace(q, settled=()).attempt(cell)
    reports = compiler_reports(q.sources, rerun.build_log if rerun else "")
    places = [(frame.file, frame.line or 0) for frame in q.sources.own_frames(q.case.backtrace)[:2]]
    with suppress(XrunError):
        if reports and (found := traced(q, cells_own_pair(q)).divergence):
            file, _, line = found.source.rpartition(":")
            places.append((file, int(line)))
    for report in reports:
        frame = report.frames[0]
        is_near = any(file == frame.file and abs(line - (frame.line or 0)) <= 20 for file, line in places)
        if report.kind in _ABOUT_THE_WHOLE_PROGRAM or is_near or not places:
            return report.as_evidence(Weight.SUPPORTS)
    if rerun is None:
        return Evidence(Weight.NOT_TRIED, "it does not build with -flto")
    return Evidence(Weight.RULED_OUT, "it warns of nothing near the finding")


def explanation_of_unbuilt(session: Session, stored: StoredRun, case: CaseResult) -> Explanation:
    evidence = f"it does not build, so there is nothing to run: {case.message}"
    found = Explanation(cause="unknown", confidence="suspected", evidence=evidence)
    with suppress(XrunError, OSError):
        sources = Sources(session, stored.whole_plan(session, case.suite).tree)
        log = run_folder.kept_file(stored.folder, case.log).read_text(errors="replace") if case.log else case.message
        errors = sources.own_frames(
            Frame(function="", file=each["file"], line=int(each["line"])) for each in _ERROR.finditer(log)
        )
        found.source = f"{errors[0].file}:{errors[0].line}" if errors else ""
        for report in (each for each in compiler_reports(sources, log) if each.source == found.source):
            found.cause, found.confidence = report.cause, "confirmed"
            found.evidence = f"the build stops at a warning from {report}"
        found.excerpts = list(filter(None, [sources.excerpt(found.source)]))
    return found
