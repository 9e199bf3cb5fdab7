"""What sets the cells where a case fails apart from those where it passes. It uses the record alone."""

from collections.abc import Callable, Iterator

from xrun.clues.devices import Cells, device_differences
from xrun.phrases import joined, version_of
from xrun.platforms.platform import is_glibc
from xrun.platforms.releases import is_old_qemu
from xrun.record.model import CaseResult, CellResult, Results, Status, Suspicion, grouped

# Each entry has a cause, the word for the cells that are prone to it, and a test for those cells.
_KNOWN_CAUSES: tuple[tuple[str, str, Callable[[CellResult], bool]], ...] = (
    ("byte-order", "big-endian", lambda cell: cell.byte_order == "big"),
    ("word-size", "32-bit", lambda cell: cell.word_size == 32),
)
# The architectures of a pair differ only in byte order. If just one of them fails, that alone points at the cause.
_BYTE_ORDER_PAIRS = ({"ppc64", "ppc64le"},)


def add_suspicions(results: Results) -> None:
    facts = {cell.name: cell for cell in results.cells}
    failing = {(case.suite, case.case) for case in results.cases if case.status.is_finding}
    related = (case for case in results.cases if (case.suite, case.case) in failing)
    # A shader's C function runs on a CPU, which says nothing about the devices.
    for cases in grouped(related, lambda case: (case.suite, case.case, bool(facts[case.cell].vulkan))).values():
        good = [facts[case.cell] for case in cases if case.status.is_pass or case.status is Status.REFERENCE]
        for case in (case for case in cases if case.status.is_finding and case.status is not Status.UNBUILT):
            bad = [facts[other.cell] for other in cases if other.status is case.status]
            found = [*_odd_one_out(case, cases, facts, results.reference)] or [*_differences(case, bad, good)]
            kept = [each for each in case.suspected if each.basis in ("values", "positions")]
            from_matrix = [Suspicion(cause=cause, basis="matrix", evidence=evidence) for cause, evidence in found[:1]]
            case.suspected = _from_crash(case) + kept + from_matrix


def _from_crash(case: CaseResult) -> list[Suspicion]:
    found = (
        ("out-of-bounds", f"it crossed the bounds of '{case.buffer}'", bool(case.buffer)),
        ("assertion", "an assertion fired", bool(case.assertion)),
        ("illegal-instruction", "it ran an instruction that this CPU lacks", case.signal == "SIGILL"),
        ("misaligned-access", "a bus error usually comes from a misaligned address", case.signal == "SIGBUS"),
    )
    return [Suspicion(cause=cause, basis="ending", evidence=evidence) for cause, evidence, holds in found if holds][:1]


def _odd_one_out(
    case: CaseResult, cases: list[CaseResult], facts: dict[str, CellResult], reference: str
) -> Iterator[tuple[str, str]]:
    """Yield a cause and its evidence if the other targets suggest that it is the host that is wrong."""
    if case.status is not Status.DIFFERS or reference not in facts or facts[case.cell].vulkan:
        return
    host = facts[reference].target
    others = [each for each in cases if facts[each.cell].target != host and each.outputs]
    if not others:
        return
    targets = joined(facts[each.cell].target for each in others)
    against = {output.against for output in case.outputs if output.problem}
    if against == {"expect"} and facts[case.cell].target == host and all(each.status.is_pass for each in others):
        yield "unknown", f"the host is the odd one out: {targets} all meet `expect`"
    versions = {tuple(output.digest for output in each.outputs) for each in others}
    archs = {facts[each.cell].arch for each in others}
    # Cells with another C library agree on what that library computes, which says nothing against the host.
    has_same_libc = any(is_glibc(facts[each.cell].libc) == is_glibc(facts[reference].libc) for each in others)
    if "expect" not in against and case in others and len(versions) == 1 and len(archs) > 1 and has_same_libc:
        agreement = f"{targets} agree bit for bit, so the reference may be the wrong one"
        yield "unknown", f"the host is the odd one out: {agreement}"


def _differences(case: CaseResult, bad: Cells, good: Cells) -> Iterator[tuple[str, str]]:
    """Yield causes and their evidence, the most specific first, from how the failing and passing cells differ.

    `bad` are the cells where the case fails and `good` those where it passes. Where the matrix allows, the failing
    cells are compared with passing cells that are otherwise alike: first those of the same target, then those of the
    same architecture, and then the other targets.
    """
    if not good:
        if len(bad) > 1:
            yield "unknown", "it fails in every cell, so look at the code or the tolerance before the targets"
        return
    if bad[0].vulkan:
        yield from device_differences(bad, good)
        return
    bad_targets, bad_profiles = {cell.target for cell in bad}, {cell.profile for cell in bad}
    others = [cell for cell in good if cell.profile in bad_profiles and cell.target not in bad_targets]
    place = f" on {joined(cell.target for cell in bad)}" if others else ""
    if same_target := [cell for cell in good if cell.target in bad_targets]:
        passing = joined(cell.name if len(bad_targets) == 1 else cell.profile for cell in same_target)
        verb = "passes" if len({cell.profile for cell in same_target}) == 1 else "pass"
        if bad_profiles.isdisjoint(cell.profile for cell in same_target):
            cause, trait = _profile_trait(case, bad, same_target)
            yield cause, f"only {trait}{place}{_differing_traits(bad, same_target)}; {passing} {verb}"
        return
    if not others:
        return
    archs = {cell.arch for cell in bad}
    yield from _page_size(bad, others)
    failing, passing_with = ({cell.libc.partition(" ")[0] for cell in cells} for cells in (bad, others))
    if len(failing) == 1 and failing.isdisjoint(passing_with) and (len(archs) > 1 or archs & {c.arch for c in others}):
        yield "unknown", f"only with {bad[0].libc}; it passes with {joined(cell.libc for cell in others)}"
    if same_arch := [cell for cell in others if cell.arch in archs]:
        yield from _old_emulator(bad, same_arch)
        yield from _cpu_trait(bad, same_arch)
    causes = [(cause, word) for cause, word, has in _KNOWN_CAUSES if all(map(has, bad)) and not any(map(has, others))]
    all_archs = archs | {cell.arch for cell in others}
    paired = any(len(pair & archs) == 1 and pair <= all_archs for pair in _BYTE_ORDER_PAIRS)
    if len(causes) == 1 and (len(archs) > 1 or paired):
        yield causes[0][0], f"only {causes[0][1]}: {joined(cell.arch for cell in bad)} fail, and the others pass"
    elif causes and len(archs) == 1:
        caveat = "but one architecture does not set that apart from its other traits"
        yield "unknown", f"only on {bad[0].arch} ({causes[0][1]}), {caveat}"
    else:
        yield "unknown", f"only{place}{_differing_traits(bad, others)}"


def _old_emulator(bad: Cells, good: Cells) -> Iterator[tuple[str, str]]:
    """This comes before the CPU's features, since a newer QEMU has more of those too."""
    current = [cell.target for cell in good if cell.compiler == bad[0].compiler and not is_old_qemu(cell.emulator)]
    if current and all(cell.emulator.startswith("qemu") and is_old_qemu(cell.emulator) for cell in bad):
        yield "emulator", f"only under the old QEMU {version_of(bad[0].emulator)}; it passes on {joined(current)}"


def _page_size(bad: Cells, good: Cells) -> Iterator[tuple[str, str]]:
    """It takes a passing cell of the same architecture, or failing ones of two, to set the page size apart."""
    failing, passing = ({int(cell.traits.get("page_size", 0)) >> 10 for cell in cells} for cells in (bad, good))
    archs = {cell.arch for cell in bad}
    is_set_apart = len(archs) > 1 or any(cell.arch in archs for cell in good)
    if is_set_apart and all(failing | passing) and failing.isdisjoint(passing):
        sizes = [joined(f"{size}K" for size in sorted(each)) for each in (failing, passing)]
        yield "page-size", f"only with {sizes[0]} pages; it passes with {sizes[1]}"


def _profile_trait(case: CaseResult, bad: Cells, good: Cells) -> tuple[str, str]:
    """Return a cause, and the words for what sets the failing profiles apart from the passing ones."""

    def only(name: str, value: bool) -> bool:
        return all(cell.trait(name) is value for cell in bad) and all(cell.trait(name) is not value for cell in good)

    if only("fast_math", True):
        return "fast-math", "with -ffast-math"
    if only("assertions", True):
        if case.assertion or not only("optimised", False):
            return "assertion" if case.status is Status.CRASHED else "assert-side-effect", "with assertions"
        return "unknown", "unoptimised and with assertions"
    if only("assertions", False):
        if only("optimised", True):
            return "unknown", "optimised and without assertions"
        return "assert-side-effect", "without assertions"
    return "unknown", "optimised" if only("optimised", True) else f"in {joined(cell.profile for cell in bad)}"


def _scalable_bits(cell: CellResult) -> int:
    return (cell.vector_bits or 0) if {"rvv", "sve"} & set(cell.features) else 0


def _cpu_trait(bad: Cells, good: Cells) -> Iterator[tuple[str, str]]:
    passing = joined(cell.target for cell in good)
    failing_bits, passing_bits = ({_scalable_bits(cell) for cell in cells} for cells in (bad, good))
    if all(failing_bits) and any(passing_bits) and failing_bits.isdisjoint(passing_bits):
        widths = [joined([str(bits) for bits in sorted(each) if bits]) for each in (failing_bits, passing_bits)]
        yield "vector-length", f"only with {widths[0]}-bit vectors; it passes with {widths[1]}"
    for word, having, lacking in (("with", bad, good), ("without", good, bad)):
        common = [name for name in having[0].features if all(name in cell.features for cell in having)]
        if features := [name for name in common if not any(name in cell.features for cell in lacking)]:
            which = features[0] if len(features) == 1 else f"a feature among {', '.join(features)}"
            yield "cpu-feature", f"only on CPUs {word} {which}; {passing} passes"
    if traits := _differing_traits(bad, good):
        yield "unknown", f"only{traits}; it passes on {passing}"


def _differing_traits(bad: Cells, good: Cells) -> str:
    """Describe each entry of `traits` that all failing cells share and no passing cell has.

    The result is a clause with a leading space, such as " where page_size is 65536 rather than 4096", or is empty.
    """

    def value_in(cell: CellResult, name: str) -> str:
        return cell.traits.get(name, "the host's" if name in ("release", "kernel") else "unreported")

    clauses = [
        f"{name} is {value} rather than {joined(value_in(cell, name) for cell in good)}"
        for name, value in sorted(bad[0].traits.items())
        if all(cell.traits.get(name) == value for cell in bad) and all(cell.traits.get(name) != value for cell in good)
    ]
    return f" where {', and '.join(clauses)}" if clauses else ""
