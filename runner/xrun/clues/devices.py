"""What sets the Vulkan devices on which a shader fails apart from those on which it passes."""

from collections.abc import Iterator, Sequence

from xrun.phrases import joined
from xrun.record.model import CellResult

Cells = Sequence[CellResult]


def _values(cells: Cells, trait: str) -> list[str]:
    return sorted({cell.traits.get(trait, "") for cell in cells}, key=lambda value: (len(value), value))


def device_differences(bad: Cells, good: Cells) -> Iterator[tuple[str, str]]:
    """Yield a cause and its evidence. `good` is not empty."""
    if same_target := [cell for cell in good if any(cell.target == each.target for each in bad)]:
        if {cell.profile for cell in bad}.isdisjoint(cell.profile for cell in same_target):
            passing = joined(cell.profile for cell in same_target)
            if all(cell.assertions for cell in bad) and not any(cell.assertions for cell in same_target):
                unoptimised = not any(cell.optimised for cell in bad) and all(cell.optimised for cell in same_target)
                how = "unoptimised and under the validation layer" if unoptimised else "under the validation layer"
                yield "unknown", f"only {how}; in {passing}, nothing shows"
            else:
                yield "unknown", f"only in {joined(cell.profile for cell in bad)}; it passes in {passing}"
        return

    def differs(trait: str, others: Cells) -> bool:
        return bool(others) and set(_values(bad, trait)).isdisjoint(_values(others, trait))

    same_driver = [cell for cell in good if cell.traits.get("driver") in _values(bad, "driver")]
    same_width = [cell for cell in good if cell.traits.get("subgroup") in _values(bad, "subgroup")]
    lanes, driver = joined(_values(bad, "subgroup")), joined(_values(bad, "driver"))
    compilers = joined(cell.compiler for cell in bad)
    if {cell.compiler for cell in bad}.isdisjoint(cell.compiler for cell in good) and same_width and same_driver:
        yield "compiler", f"only with {compilers}; it passes with {joined(cell.compiler for cell in good)}"
    elif differs("subgroup", same_driver):
        yield (
            "subgroup-size",
            f"only with subgroups of {lanes} lanes; it passes with {joined(_values(good, 'subgroup'))}",
        )
    elif differs("driver", same_width):
        yield "driver", f"only on {driver}; with as many lanes, it passes on {joined(_values(same_width, 'driver'))}"
    elif differs("driver", good):
        yield "unknown", f"only on {driver} with {lanes} lanes, which may come of the driver or of the width"
    else:
        yield "unknown", f"only on {joined(cell.target for cell in bad)}"
