"""Checks a description's `constants` against the specialisation constants that the shader declares."""

import math

from xrun.errors import Mistake, did_you_mean
from xrun.record.model import grouped
from xrun.suites.arrays.numbers import number_fits
from xrun.suites.shaders.model import Recipe
from xrun.suites.shaders.spirv import Instruction, Module


def constant_values(recipe: Recipe, module: Module) -> dict[int, str]:
    """The values by their numbers, written as spirv-opt takes them."""
    declared = (each for each in module.instructions if each.id and "SpecId" in module.decorations(each.id))
    by_number = grouped(declared, lambda each: int(module.decorations(each.id)["SpecId"]))
    names: dict[str | int, int] = {
        name: number for number, own in by_number.items() for each in own if (name := module.name(each.id))
    }
    known = names | {number: number for number in by_number}
    values = {}
    for label, value in recipe.constants:
        if label not in known:
            raise Mistake(f"it has no specialisation constant {label!r}. {did_you_mean(str(label), map(str, known))}")
        if not (text := _as_text(value, module.by_id[by_number[known[label]][0].operands[0]])):
            raise Mistake(f"{value!r} does not fit the type of its specialisation constant {label!r}")
        values[known[label]] = text
    for number, own in by_number.items():
        # `local_size_x_id = 0` declares constant 0 a second time, with a default of 1.
        defaults = sorted({each.operands[-1] for each in own if each.op == "SpecConstant"})
        if number not in values and len(defaults) > 1:
            label = next((name for name in names if names[name] == number), number)
            raise Mistake(
                f"its specialisation constant {label!r} has two defaults, {' and '.join(defaults)}, "
                "so `constants` must give it a value"
            )
    return values


def _as_text(value: bool | int | float, kind: Instruction) -> str:
    """It is empty if the value does not fit the type."""
    if kind.op == "TypeBool":
        return str(bool(value)).lower() if value in (0, 1) else ""
    if kind.op == "TypeFloat":
        if not math.isfinite(value):
            # spirv-opt silently ignores "inf" and "nan". It takes them with an exponent that is one too large.
            exponent = {"16": 16, "32": 128, "64": 1024}[kind.operands[0]]
            return f"{'-' if value < 0 else ''}0x1{'.8' if math.isnan(value) else ''}p+{exponent}"
        return repr(float(value)) if number_fits(value, "float", int(kind.operands[0]) // 8) else ""
    family = "signed" if kind.operands[1] == "1" else "unsigned"
    return str(int(value)) if number_fits(value, family, int(kind.operands[0]) // 8) else ""
