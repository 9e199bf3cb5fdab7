"""The tables of the HTML report's first page: the margins, the known entries and the cells' probes."""

from collections.abc import Callable
from dataclasses import dataclass

from xrun.phrases import plural
from xrun.record.model import CaseResult, CellResult, KnownResult, Results
from xrun.record.unmatched import ran_all_of
from xrun.tolerance import describe


@dataclass(frozen=True)
class Margin:
    group: str
    """A letter that the cells with the same bits share."""
    used: float | None
    """The largest share of a tolerance that a passing case takes."""
    fails: bool
    bound: str
    """The label to show where no tolerance bounds the elements: cosine, exact or reference."""


def letter(number: int) -> str:
    return chr(ord("A") + number % 26) + (str(number // 26) if number >= 26 else "")


def margins(row: dict[str, list[CaseResult]]) -> dict[str, Margin]:
    """Return each cell's margin. Two cells agree if their bits are equal in every case for which both have outputs."""
    groups: list[dict[str, list[str]]] = []
    found = {}
    for cell, cases in row.items():
        bits = {case.case: [output.digest for output in case.outputs] for case in cases if case.outputs}
        if not bits:
            continue
        for number, group in enumerate(groups):  # noqa: B007
            common = group.keys() & bits.keys()
            if common and all(group[name] == bits[name] for name in common):
                group |= bits
                break
        else:
            number = len(groups)
            groups.append(bits)
        passing = [case for case in cases if case.status.is_pass]
        shares = [output.used for case in passing for output in case.outputs if output.used is not None]
        outputs = [output for case in cases for output in case.outputs if output.against] if not shares else []
        bound = "cosine" if any("cosine" in each.tolerance for each in outputs) else "exact" if outputs else "reference"
        fails = any(case.status.is_finding for case in cases)
        found[cell] = Margin(letter(number), max(shares, default=None), fails, bound)
    return found


def known_entry(results: Results, entry: KnownResult) -> dict[str, str]:
    """Return an entry's row in the table of known entries, by column."""
    return {
        "Line": str(entry.line),
        "Reason": entry.reason,
        "Cells": ", ".join(entry.cell),
        "Suites": ", ".join(entry.suite),
        "Cases": ", ".join(entry.case),
        "Status": f"gap ({entry.gap})" if entry.gap else ", ".join(entry.status),
        "Tolerance": describe(entry.tolerance) if entry.tolerance else "as seen" if entry.seen else "no limit",
        "State": _known_state(results, entry),
    }


def _known_state(results: Results, entry: KnownResult) -> str:
    if entry.state == "excused":
        return f"excuses {plural(entry.excused, 'gap' if entry.gap else 'finding')}"
    if entry.state == "exceeded":
        return "its cases fail in another way"
    if entry.state == "now-passes":
        return "some of it is fixed; see `xrun accept`" if entry.seen else "now passes, so remove it"
    if not ran_all_of(results, entry):
        return "not checked: this run is filtered"
    return "matches no finding" if results.complete else "not checked: this run is incomplete"


def _yes_no(value: bool | None, yes: str = "yes", no: str = "no") -> str:
    return "" if value is None else yes if value else no


def _bits(count: int | None) -> str:
    return f"{count} bits" if count else ""


_PROBES: dict[str, Callable[[CellResult], str]] = {
    "Runs": lambda cell: "emulated" if cell.emulated else "natively",
    "Architecture": lambda cell: cell.arch,
    "CPU model": lambda cell: cell.cpu,
    "Byte order": lambda cell: cell.byte_order,
    "Word size": lambda cell: _bits(cell.word_size),
    "char": lambda cell: _yes_no(cell.char_signed, "signed", "unsigned"),
    "long double": lambda cell: cell.long_double,
    "Vectors": lambda cell: _bits(cell.vector_bits),
    "CPU features": lambda cell: "" if cell.vulkan else " ".join(cell.features),
    "Device features": lambda cell: " ".join(cell.features) if cell.vulkan else "",
    "Flags": lambda cell: " ".join(cell.flags),
    "Assertions": lambda cell: "" if cell.vulkan else _yes_no(cell.assertions, "on", "off"),
    "Validation layer": lambda cell: _yes_no(cell.assertions, "on", "off") if cell.vulkan else "",
    "Optimised": lambda cell: _yes_no(cell.optimised),
    "Fast math": lambda cell: _yes_no(cell.fast_math),
    "Compiler": lambda cell: cell.compiler,
    "C library": lambda cell: cell.libc,
    "Linkage": lambda cell: cell.linkage,
    "Emulator": lambda cell: cell.emulator,
    "Backend": lambda cell: cell.backend,
    "Tools from": lambda cell: cell.tools,
    "Image": lambda cell: cell.image,
    "Image digest": lambda cell: cell.image_digest,
    "Host": lambda cell: cell.host,
    "Error": lambda cell: cell.error,
}


def probes(cells: list[CellResult]) -> dict[str, list[str]]:
    """Return a row for each fact that some cell has: its label, and its value in every cell. Versions come last."""
    facts = {name: [read(cell) for cell in cells] for name, read in _PROBES.items()}
    for name in sorted({name for cell in cells for name in cell.traits}):
        label = name.replace("_", " ").capitalize()
        facts[f"{label} ({name})" if label in facts else label] = [cell.traits.get(name, "") for cell in cells]
    for suite in dict.fromkeys(suite for cell in cells for suite in cell.software):
        versions = [cell.software.get(suite, {}) for cell in cells]
        for name in dict.fromkeys(name for each in versions for name in each):
            facts[f"{suite}: {name}"] = [each.get(name, "") for each in versions]
    return {name: values for name, values in facts.items() if any(values)}
