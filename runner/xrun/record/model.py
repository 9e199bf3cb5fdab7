"""The contents of `results.json`, format version 1.

Stored runs must open in every later release: add fields with defaults, and never rename or remove one.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from xrun.warning_kinds import ADVICE

FORMAT_VERSION = 1
WHOLE_SUITE = "(all)"
"""The name of the one case that stands for a suite whose cases could not be listed."""
VARIES = "they vary between two runs of the reference"
"""One of the reasons in `CaseResult.left_out`."""


class Status(StrEnum):
    IDENTICAL = "identical"
    CLOSE = "close"
    REFERENCE = "reference"
    DIFFERS = "differs"
    CRASHED = "crashed"
    FAILED = "failed"
    TIMEOUT = "timeout"
    UNBUILT = "unbuilt"
    SKIPPED = "skipped"
    ERROR = "error"

    @property
    def is_finding(self) -> bool:
        return self in FINDINGS

    @property
    def is_pass(self) -> bool:
        return self is Status.IDENTICAL or self is Status.CLOSE


FINDINGS = (Status.DIFFERS, Status.CRASHED, Status.FAILED, Status.TIMEOUT, Status.UNBUILT)


class Verdict(StrEnum):
    PASSED = "passed"
    FINDINGS = "findings"
    MISTAKE = "mistake"
    ERROR = "error"
    INTERRUPTED = "interrupted"


@dataclass(slots=True, kw_only=True)
class Element:
    """One mismatch. Values are text, so that NaN and 64-bit integers survive JSON; bits are hex digits.

    A complex element's bits are the real part's and the imaginary part's, with a space between.
    In printed text, `index` is the line and column, and there are no bits.
    """

    index: list[int]
    got: str
    reference: str
    got_bits: str = ""
    reference_bits: str = ""
    ulp: int | None = None


@dataclass(slots=True, kw_only=True)
class HeatMap:
    """Where an output's mismatches lie. The output is seen as `height` rows of its last axis, `width` long.

    `counts[r][c]` is the number of mismatches in a tile of `tile_height` by `tile_width` elements.
    """

    height: int
    width: int
    tile_height: int
    tile_width: int
    counts: list[list[int]]


@dataclass(slots=True, kw_only=True)
class SavedArray:
    """A file in the run folder. A `.npy` of a type that NumPy lacks holds its bits as unsigned integers."""

    file: str
    dtype: str


@dataclass(slots=True, kw_only=True)
class Suspicion:
    """A pattern that points at a cause. `basis` is values, positions, matrix or ending."""

    cause: str
    basis: str
    evidence: str


@dataclass(slots=True, kw_only=True)
class OutputResult:
    """One output against its reference. The largest errors are taken over pairs of finite elements."""

    name: str
    mismatched: int = 0
    max_abs: float | None = None
    max_rel: float | None = None
    max_ulp: int | None = None
    cosine: float | None = None
    dtype: str = ""
    """A NumPy or ml_dtypes name, or `text`."""
    shape: list[int] = field(default_factory=list)
    size: int = 0
    digest: str = ""
    """A digest of the output's little-endian bytes. Outputs with equal digests have equal bits."""
    against: str = ""
    """`expect`, or the cell that it was compared with. Empty if it was not compared."""
    tolerance: dict[str, Any] = field(default_factory=dict)
    used: float | None = None
    """The worst element's error as a fraction of the tolerance. A value above 1 is a mismatch."""
    norm_ratio: float | None = None
    nonfinite: int = 0
    """Mismatches that involve NaN or an infinity, which no tolerance excuses."""
    unwritten: int = 0
    where: dict[str, list[int]] = field(default_factory=dict)
    """The index of each of `max_abs`, `max_rel` and `max_ulp`."""
    would_pass: list[dict[str, Any]] = field(default_factory=list)
    """The smallest tolerances that would pass, each on its own."""
    problem: str = ""
    """Why it fails, in a sentence. Empty if it passes."""
    symptom: str = ""
    """If it fails, digests of which elements are wrong and of their values; see compare/symptoms.py."""
    worst: list[Element] = field(default_factory=list)
    histogram: list[int] = field(default_factory=list)
    """Finite pairs by ULP distance: 0, 1, 2 to 3, 4 to 7, and so on."""
    heat_map: HeatMap | None = None
    got: SavedArray | None = None
    reference: SavedArray | None = None


@dataclass(slots=True, kw_only=True)
class Frame:
    function: str
    file: str = ""
    line: int | None = None


@dataclass(slots=True, kw_only=True)
class Trial:
    """One experiment of `xrun explain`. `outcome` is confirmed, supports, ruled-out, inconclusive or not-tried."""

    experiment: str
    outcome: str
    detail: str = ""


@dataclass(slots=True, kw_only=True)
class Divergence:
    """The place where a trace of the failing cell parts from that of a passing one."""

    source: str
    function: str
    got: str
    reference: str
    subject: str = ""
    """What has those values, such as `sum` or "the condition"."""
    against: str = ""
    """Where `reference` was seen, such as "on x86_64/debug" or "with -fsigned-char"."""
    matters: bool = False
    """Whether the finding went away when the failing cell was given the passing cell's values."""

    def __str__(self) -> str:
        values = f"{self.subject} is {self.got} here, and {self.reference} {self.against}"
        return f"{self.source}, in {self.function}: {values}"


@dataclass(slots=True, kw_only=True)
class Excerpt:
    """Some lines of a source file, as they were when the finding was explained. `first` is the first one's number."""

    file: str
    first: int
    lines: list[str]


@dataclass(slots=True, kw_only=True)
class Cause:
    cause: str
    confidence: str
    """`confirmed` or `suspected`."""
    evidence: str
    source: str = ""
    """The source file, with its line if known."""
    function: str = ""

    @property
    def label(self) -> str:
        return "cause unknown" if self.cause == "unknown" else f"{self.confidence} {self.cause}"


@dataclass(slots=True, kw_only=True)
class Explanation(Cause):
    divergence: Divergence | None = None
    also: list[Cause] = field(default_factory=list)
    """Further causes of the same finding."""
    excerpts: list[Excerpt] = field(default_factory=list)
    """The lines around `source`, and around the divergence."""
    trials: list[Trial] = field(default_factory=list)


@dataclass(slots=True, kw_only=True, frozen=True)
class RaisedWarning:
    """A gap or some advice, as it was raised. `Results` has those that the matrix does not allow."""

    kind: str
    """A value of `WarningKind`."""
    message: str
    """What was seen, without the suite, cell or case."""
    remedy: str = ""
    """How to fix it or to declare it intended, where there is a better way than `allow`."""
    suite: str = ""
    about: tuple[str, ...] = ()
    """What a `known` entry remembers of it, such as the files concerned. By default that is the message."""
    is_advice: bool = False
    """Whether the verdict holds in spite of it, although most of its kind are gaps."""

    @property
    def is_gap(self) -> bool:
        return not self.is_advice and self.kind not in ADVICE


@dataclass(slots=True, kw_only=True)
class Gap:
    """Something that the matrix asks for was not tested as asked, or its test could not have failed.

    `cell`, `suite` and `case` are empty if it is not about any one of those.
    """

    kind: str
    cell: str
    suite: str
    case: str
    message: str
    remedy: str = ""
    about: list[str] = field(default_factory=list)
    known: str = ""
    """The reason of the `known` entry that accepts it."""


@dataclass(slots=True, kw_only=True)
class Extent:
    """How much ran inside a test that is one case, such as `make check`. Another cell shows what more could have."""

    programs: list[str] = field(default_factory=list)
    """The file names of the project's programs that its script started."""
    calls: int = 0
    """How often it started one of them."""
    sub_tests: list[str] = field(default_factory=list)
    """The sub-tests that ran and were not skipped, where their framework reports names."""
    unnamed: int = 0
    """How many further ones there were. For a sub-test, these are its sections."""
    left_out: list[str] = field(default_factory=list)
    """The names of those that said that they skipped themselves."""
    failures: list[str] = field(default_factory=list)
    """The first lines in which it says FAILED or the like. A failing exit status is one too."""
    skips: list[str] = field(default_factory=list)
    """The same for SKIPPED."""


@dataclass(slots=True, kw_only=True)
class CaseResult:
    cell: str
    suite: str
    case: str
    status: Status
    message: str = ""
    outputs: list[OutputResult] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """The arrays that it passed to assertions and that were not compared, each with the reason."""
    kernel: str = ""
    parent: str = ""
    """For a sub-test, the test that it is part of. The case is then called PARENT/SUBTEST, or by pytest FILE::TEST."""
    shader: bool = False
    """Whether its kernel is a shader. In a cell without `vulkan`, the shader's `reference` function ran."""
    path: str = ""
    """The code path that the kernel said it took."""
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    raised: list[RaisedWarning] = field(default_factory=list)
    known: str = ""
    """The reason of the `known` entry that excuses this finding."""
    known_by_name: bool = False
    """Whether that entry has this case's exact name, as `xrun accept` writes it."""
    symptom: str = ""
    """For a finding, digests of how it fails; see compare/symptoms.py."""
    printed: str = ""
    """What the case printed, with the middle cut out if it was long."""
    log: str = ""
    """A build log in the run folder."""
    signal: str = ""
    exit_code: int | None = None
    assertion: str = ""
    buffer: str = ""
    """The kernel argument whose bounds were crossed."""
    backtrace: list[Frame] = field(default_factory=list)
    check: str = ""
    """`matched` or `unmatched`, where the suite has FileCheck patterns."""
    numbers: str = ""
    """Where there is a `check`, the status that the case would have from its outputs alone."""
    order_dependent: bool = False
    flaky: bool = False
    """Its result varied between the runs of `--repeat`."""
    called_reference: bool = False
    """The kernel's `reference` function ran in its place, so the kernel itself was not tested."""
    only_serves: bool = False
    """It prepares for other tests, or looks at what they wrote, and runs none of the cell's code itself."""
    extent: Extent | None = None
    expected_to_fail: bool = False
    """The project says that it fails, as with WILL_FAIL."""
    missing: bool = False
    """Other cells have this case, and this one does not."""
    inputs: dict[str, SavedArray] = field(default_factory=dict)
    suspected: list[Suspicion] = field(default_factory=list)
    explanation: Explanation | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.cell, self.suite, self.case

    def mark_order_dependent(self) -> None:
        self.order_dependent = True
        self.notes.append(
            "order-dependent: it passes in a process of its own, so an earlier case leaves something behind"
        )

    @property
    def has_gap(self) -> bool:
        return any(each.is_gap for each in self.raised)

    @property
    def is_open_finding(self) -> bool:
        return self.status in FINDINGS and not self.known

    @property
    def needs_attention(self) -> bool:
        return self.is_open_finding or self.status is Status.ERROR


@dataclass(slots=True, kw_only=True)
class CellResult:
    """A cell, and what its probe saw. The probe's fields are empty if it did not run."""

    name: str
    arch: str
    backend: str
    emulated: bool
    byte_order: str
    target: str = ""
    profile: str = ""
    flags: list[str] = field(default_factory=list)
    assertions: bool | None = None
    optimised: bool | None = None
    fast_math: bool | None = None
    cpu: str = ""
    vulkan: str = ""
    """Its target's `vulkan` key. There, `assertions` tells whether the validation layer was on."""
    word_size: int | None = None
    char_signed: bool | None = None
    long_double: str = ""
    features: list[str] = field(default_factory=list)
    vector_bits: int | None = None
    compiler: str = ""
    libc: str = ""
    emulator: str = ""
    tools: str = ""
    """Where the compiler came from: path, unpacked, image or host."""
    linkage: str = ""
    image: str = ""
    image_digest: str = ""
    host: str = ""
    brought_along: bool = False
    """It was not selected, but others need it as their reference."""
    error: str = ""
    notes: list[str] = field(default_factory=list)
    raised: list[RaisedWarning] = field(default_factory=list)
    """Warnings about a suite as a whole in this cell, such as about its build."""
    expected_paths: list[str] = field(default_factory=list)
    """The globs of its target's `expect.paths`."""
    build_logs: dict[str, str] = field(default_factory=dict)
    """By suite, the file in the run folder that has the commands and the output of its build."""
    software: dict[str, dict[str, str]] = field(default_factory=dict)
    """By suite, the versions of its `packages`, and of Python and its packages."""
    traits: dict[str, str] = field(default_factory=dict)
    """Whatever the probe reported that has no field of its own, such as `page_size`."""

    def trait(self, name: str) -> Any:
        """Return the field of this name if there is one, else the entry of `traits`, else None."""
        return getattr(self, name) if name in self.__dataclass_fields__ else self.traits.get(name)

    def with_remarks_of(self, *cells: "CellResult") -> "CellResult":
        """Return a copy that has the notes, warnings and logs of the given records of this cell, without duplicates."""
        notes = dict.fromkeys(note for cell in cells for note in cell.notes)
        raised = dict.fromkeys(warning for cell in cells for warning in cell.raised)
        logs = dict(sorted(item for cell in cells for item in cell.build_logs.items()))
        software = {suite: versions for cell in cells for suite, versions in cell.software.items()}
        return replace(
            self,
            notes=list(notes),
            raised=sorted(raised, key=lambda each: each.suite),
            build_logs=logs,
            software=dict(sorted(software.items())),
        )


@dataclass(slots=True, kw_only=True)
class SuiteResult:
    name: str
    kind: str
    sources: str = ""
    """A digest of the suite's files, taken in sharded runs."""
    optional: list[str] = field(default_factory=list)
    jobs: list[str] = field(default_factory=list)
    """The cells that were selected to run it."""
    not_needed_in: list[str] = field(default_factory=list)
    """The cells that xrun added as a reference, and left out because the suite's tests judge themselves."""
    sweeps_left_out: list[str] = field(default_factory=list)
    """The cases that only `--exhaustive` runs, in a run without it."""
    allow: list[str] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class KnownResult:
    """A `known` entry. `state` is excused, now-passes, exceeded (what it matches fails in another way) or unmatched."""

    reason: str
    cell: list[str]
    suite: list[str]
    case: list[str]
    status: list[Status]
    tolerance: dict[str, Any] = field(default_factory=dict)
    gap: str = ""
    """The kind of gap that it accepts. It then accepts no finding."""
    seen: dict[str, list[str]] = field(default_factory=dict)
    """By case, what `xrun accept` saw: a finding's message and symptom, or what a gap is about."""
    line: int = 0
    state: str = "unmatched"
    excused: int = 0

    @property
    def title(self) -> str:
        return f"the known entry on line {self.line} ({self.reason})"


@dataclass(slots=True, kw_only=True)
class Revision:
    """A project that the run tested. `commit` is empty if it is not in a git repository."""

    name: str
    commit: str = ""
    tags: list[str] = field(default_factory=list)
    dirty: bool = False
    """Whether its files differed from that commit."""
    suites: list[str] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Stretch:
    """Some lines that no cell compiled, or that no cell ran. `first` and `last` are both among them."""

    file: str
    first: int
    last: int
    lines: int = 0
    """How many there are, without blank lines and comments."""
    condition: str = ""
    """That of the `#if` around them."""
    function: str = ""
    whole_file: bool = False
    is_specific: bool = False
    """Whether they are for particular architectures or instruction sets."""
    targets: list[str] = field(default_factory=list)
    """Targets that the run lacks, any one of which would get to them."""
    by_name: bool = False
    """Whether `is_specific` and `targets` are a guess from names. Otherwise the preprocessor has shown them."""
    compiled_for: list[str] = field(default_factory=list)
    without_machine_code: bool = False
    """The compiler made none for them, as for an inline function or a template that nothing uses."""
    shares_lines: bool = False
    """They did run, but only in another function that is built from them, and never in `function`."""
    may_have_run: bool = False
    """A case that may use them crashed, and so left no counts."""


@dataclass(slots=True, kw_only=True)
class Coverage:
    """What `--coverage` found. Each list starts with the code that is for particular architectures."""

    never_compiled: list[Stretch]
    never_run: list[Stretch]
    root: str = ""
    """The folder that the files' names start from."""
    cells: list[str] = field(default_factory=list)
    lines_run: int = 0
    notes: list[str] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Results:
    version: int
    verdict: Verdict
    complete: bool
    """False if the run was interrupted, or stopped at its first finding."""
    seed: int
    selection: dict[str, Any]
    """The filters: target, profile, suite, case, failed, shard. Empty for the whole matrix."""
    cells: list[CellResult]
    cases: list[CaseResult]
    exit_status: int = 0
    stopped: str = ""
    """`interrupted` or `fail-fast`."""
    exhaustive: bool = False
    repeat: int = 1
    reference: str = ""
    shader_reference: str = ""
    """The cell that shaders were compared with, if the matrix has a `vulkan` target."""
    notes: list[str] = field(default_factory=list)
    """About the run as a whole, such as which of the caller's variables were left out."""
    suites: list[SuiteResult] = field(default_factory=list)
    known: list[KnownResult] = field(default_factory=list)
    mistakes: list[str] = field(default_factory=list)
    """Mistakes in a suite that showed only once it was built."""
    problems: list[str] = field(default_factory=list)
    """The reasons, other than its cases, why the run does not pass."""
    gaps: list[Gap] = field(default_factory=list)
    """The gaps that the matrix does not allow, with those that a `known` entry accepts."""
    warnings: list[str] = field(default_factory=list)
    """The advice that the matrix does not allow, as the reports show it."""
    raised: list[RaisedWarning] = field(default_factory=list)
    """Warnings about the matrix, the command line or a suite's files."""
    strict: bool = False
    allow: list[str] = field(default_factory=list)
    matrix: str = ""
    matrix_digest: str = ""
    matrix_cells: list[str] = field(default_factory=list)
    """All the cells of the matrix, in order, whatever was selected."""
    matrix_suites: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    """In a shard: a digest of each of the suites' files, by its path from the matrix file's folder."""
    compiled: list[str] = field(default_factory=list)
    """The paths in `files` that this shard's builds read."""
    projects: list[Revision] = field(default_factory=list)
    coverage: Coverage | None = None
    backend: str = "auto"
    xrun: str = ""
    started: str = ""
    seconds: float = 0.0
    folder: Path | None = None
    """The folder that currently holds the run. It is not stored."""

    @property
    def ok(self) -> bool:
        return self.verdict is Verdict.PASSED

    @property
    def findings(self) -> list[CaseResult]:
        """The findings that no `known` entry excuses."""
        return [case for case in self.cases if case.is_open_finding]

    @property
    def open_gaps(self) -> list[Gap]:
        """The gaps that no `known` entry accepts."""
        return [gap for gap in self.gaps if not gap.known]

    @property
    def references(self) -> list[str]:
        """The reference cells, for shaders and for all else. One that had nothing to do is left out."""
        named = [name for name in (self.reference, self.shader_reference) if name]
        return [name for name in named if any(cell.name == name for cell in self.cells)] or named

    def counts(self) -> Counter[Status]:
        return Counter(case.status for case in self.cases)


_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """Group records, such as cases, by a key. The groups and their members keep the order in which they came."""
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
