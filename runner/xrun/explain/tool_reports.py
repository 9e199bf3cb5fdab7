"""Reads the reports of sanitizers, of the run-time libraries' checks and of the compiler into a cause and a place."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xrun.explain.inquiry import Evidence, Weight
from xrun.explain.places import Sources
from xrun.record.model import Frame

# In each table, the first pattern that matches gives the cause. Whatever matches none is `undefined-behaviour`.
_UBSAN_CAUSES = {
    "misaligned address": "misaligned-access",
    "outside the range of representable": "float-to-int",
    "signed integer overflow|negation of|division of .* cannot be represented": "signed-overflow",
    "out of bounds for type|insufficient space": "out-of-bounds",
    "shift exponent": "oversized-shift",
    "division by zero": "divide-by-zero",
    "end of a value-returning function": "missing-return",
}
_SANITIZER_CAUSES = {
    "use-after|double-free": "use-after-free",
    "overflow|underflow|negative-size|unknown-crash": "out-of-bounds",
    "initialization-order": "static-init-order",
    "uninitialized": "uninitialised",
    "lock-order": "deadlock",
    "data race|lock|mutex|signal-unsafe": "data-race",
    "leak": "memory-leak",
}
_LIBRARY_CAUSES = {
    "double free|free\\(\\): invalid pointer|singular|past-the-end": "use-after-free",
    "overflow|smashing|corrupt|invalid (next )?size|size\\(\\)|empty\\(\\)|bound|_Nm|chk_fail|fortify": "out-of-bounds",
}
_WARNING_CAUSES = {
    "odr|lto-type-mismatch": "undefined-behaviour",
    "aggressive-loop-optimizations|array-bounds|stringop-over|format-overflow": "out-of-bounds",
    "return-type": "missing-return",
    "^uninitialized": "uninitialised",
    "dangling-pointer|use-after-free|return-local-addr|return-stack-address": "use-after-free",
    "shift-count": "oversized-shift",
    "sequence-point|unsequenced|^format$": "undefined-behaviour",
}
WARNING_FLAGS = ("-Wall", "-Wodr", "-Wlto-type-mismatch", "-Wno-error")

_UBSAN = re.compile(
    r"(?m)^(?P<file>[^:\n]+):(?P<line>\d+)(?::\d+)?: (?:runtime error|undefined behaviour): (?P<text>.*)"
)
_SANITIZER = re.compile(r"(?:ERROR|WARNING): (?P<tool>\w+Sanitizer): (?P<text>.*?)(?::| on | \(| 0x|$)", re.MULTILINE)
_FRAME = re.compile(r"(?m)^\s*#(?P<number>\d+) (?:0x\w+ +in )?(?P<function>.*?)(?: (?P<file>\S+?):(?P<line>\d+)\b.*)?$")
_LIBRARY = re.compile(
    r"(?m)\*\*\* (?P<glibc>[^*]+) \*\*\*: terminated"
    r"|^(?P<heap>(?:free|malloc\w*|realloc|munmap_chunk)\(\): .*|double free or corruption.*|corrupted .*)"
    r"|/c\+\+/\S+:\d+: .*(?P<libstdcxx>Assertion '.*' failed)|^Error: (?P<debug>attempt to .*(?:\n.+)?)"
    r"|^At line (?P<line>\d+) of file (?P<file>\S+).*\nFortran runtime error: (?P<fortran>.*)"
)
_CHECKING_FUNCTION = re.compile(r"__(stack_chk_fail|chk_fail|fortify_fail|glibcxx_assert_fail)")
_WARNING = re.compile(
    r"(?m)^(?P<file>[^:\n]+):(?P<line>\d+)(?::\d+)?: (?:warning|error): (?P<text>.*)"
    r" \[-W(?:error[=,](?:-W)?)?(?P<name>[\w+-]+)=?\d*\]"
)


@dataclass(frozen=True)
class Report:
    tool: str
    cause: str
    text: str
    frames: tuple[Frame, ...] = ()
    """The frames in the project's own code. The first is the one to blame."""
    kind: str = ""
    """The name of a compiler's warning."""

    @property
    def source(self) -> str:
        return f"{self.frames[0].file}:{self.frames[0].line}" if self.frames else ""

    @property
    def function(self) -> str:
        return self.frames[0].function if self.frames else ""

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.tool, self.source, re.sub(r" 0x[0-9a-f]+", "", self.text)]))

    def as_evidence(self, weight: Weight, symptom: str = "") -> Evidence:
        detail = f"{self}; {symptom}" if symptom else str(self)
        return Evidence(weight, detail, self.cause, self.source, function=self.function)


def _cause(table: Mapping[str, str], text: str) -> str:
    return next((cause for pattern, cause in table.items() if re.search(pattern, text)), "undefined-behaviour")


def _stacks(sources: Sources, text: str) -> list[list[Frame]]:
    """The stacks in a report, each with only its frames in the project."""
    stacks: list[list[Frame]] = []
    for found in _FRAME.finditer(text):
        if found["number"] == "0" or not stacks:
            stacks.append([])
        function = re.sub(r"(?<=[\w>\])])(?<!operator)\(.*|\._omp_fn\.\d+", "", found["function"])
        stacks[-1].append(Frame(function=function, file=found["file"] or "", line=int(found["line"] or 0)))
    return [sources.own_frames(stack) for stack in stacks]


def run_time_reports(sources: Sources, text: str, backtrace: list[Frame]) -> list[Report]:
    """The reports in what a program printed or logged. `backtrace` gives the place of one that names none."""
    starts = sorted([*_UBSAN.finditer(text), *_SANITIZER.finditer(text)], key=lambda found: found.start())
    reports: list[Report] = []
    for found, end in zip(starts, [*(each.start() for each in starts[1:]), len(text)], strict=False):
        read = _undefined_behaviour if found.re is _UBSAN else _sanitizer_report
        reports += read(sources, found, text[found.start() : end])
    aborted = _stacks(sources, text.partition("Sanitizer: ABRT")[2])
    frames = aborted[0] if aborted else sources.own_frames(backtrace)
    reports += _failed_check(sources, "\n".join([text, *(each.function for each in backtrace)]), frames)
    return list({(each.cause, each.source): each for each in reversed(reports)}.values())[::-1]


def _undefined_behaviour(sources: Sources, found: re.Match[str], text: str) -> Iterator[Report]:
    stack = next(iter(_stacks(sources, text)), [])
    named = Frame(function=stack[0].function if stack else "", file=found["file"], line=int(found["line"]))
    frames = (*sources.own_frames([named]), *stack)
    yield Report("UBSan", _cause(_UBSAN_CAUSES, found["text"]), found["text"], frames)


def _sanitizer_report(sources: Sources, found: re.Match[str], text: str) -> Iterator[Report]:
    tool, what = found["tool"], found["text"].removeprefix("attempting ")
    if re.fullmatch("SEGV|BUS|FPE|ILL|ABRT|stack-overflow|thread leak", what):
        return  # these only say how the program ended
    stacks = _stacks(sources, text) or [[]]
    frames = stacks[0]
    if what == "data race" and len(stacks) > 1 and frames and (other := stacks[1]):
        # Which access came second is chance. The read is named first, since that is where a wrong value enters.
        if re.search(r"Previous (atomic )?read", text):
            frames, other = other, frames
        what += f" with the access at {other[0].file}:{other[0].line}"
        frames = [*frames, other[0]]
    elif what == "stack-use-after-scope" and len(stacks) > 1 and stacks[1]:
        # The fault is in the function whose variable has died, and not in one that it hands a reference to.
        owner = stacks[1][0].function
        frames = sorted(frames, key=lambda frame: frame.function != owner)
    yield Report(tool, _cause(_SANITIZER_CAUSES, found["text"]), what, tuple(frames))


def _failed_check(sources: Sources, text: str, frames: list[Frame]) -> Iterator[Report]:
    if found := _LIBRARY.search(text):
        tool = {"libstdcxx": "libstdc++", "debug": "libstdc++", "fortran": "gfortran"}.get(
            found.lastgroup or "", "glibc"
        )
        what = " ".join(found[found.lastgroup or 0].split())
        named = [Frame(function="", file=found["file"], line=int(found["line"]))] if found["file"] else []
        yield Report(tool, _cause(_LIBRARY_CAUSES, what), what, (*sources.own_frames(named), *frames))
    elif found := _CHECKING_FUNCTION.search(text):  # the test has swallowed the message
        tool = "libstdc++" if "glibcxx" in found[0] else "glibc"
        yield Report(tool, "out-of-bounds", f"a check of its own fails ({found[0]})", tuple(frames))


def compiler_reports(sources: Sources, log: str) -> list[Report]:
    """The warnings in a build's log that point at undefined behaviour in the project."""
    reports = []
    for found in _WARNING.finditer(log):
        frames = sources.own_frames([Frame(function="", file=found["file"], line=int(found["line"]))])
        if frames and any(re.search(pattern, found["name"]) for pattern in _WARNING_CAUSES):
            cause, text = _cause(_WARNING_CAUSES, found["name"]), f"{found['text']} [-W{found['name']}]"
            reports.append(Report("the compiler", cause, text, tuple(frames), found["name"]))
    return reports
