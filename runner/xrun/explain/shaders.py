"""Experiments with a shader: at other subgroup widths, under bounds checks, unoptimised, and on another driver."""

import re
from dataclasses import replace

from xrun.backends.base import on_this_machine
from xrun.experiments.rerunner import Rerun
from xrun.explain.inquiry import CannotTry, Change, Evidence, Inquiry, Weight, with_flags
from xrun.explain.trials import cured_by
from xrun.matrix.cells import Cell
from xrun.matrix.target_keys import SOFTWARE_DRIVERS
from xrun.phrases import joined, some_of
from xrun.platforms.arch import host_arch
from xrun.record.model import Status
from xrun.suites.programs import ShaderProgram

_LAVAPIPE_WIDTHS = (4, 8, 16)
_GPU_WIDTHS = (8, 16, 32, 64, 128)


def _program(q: Inquiry) -> ShaderProgram | None:
    found = q.baseline.programs.get(q.case.kernel)
    return found if isinstance(found, ShaderProgram) else None


def _lanes(rerun: Rerun) -> int:
    return int(rerun.facts.traits["subgroup"])


def _listed(reruns: list[Rerun]) -> str:
    return joined((str(lanes) for lanes in sorted(map(_lanes, reruns))), most=8)


def _on_driver(q: Inquiry, driver: str, lanes: int | None) -> Cell:
    cell = q.cell if q.cell.target.software_driver else on_this_machine(q.cell)
    arch = host_arch() if cell is not q.cell else None
    return cell.with_target(vulkan=driver, subgroup=lanes, arch=(arch or cell.arch).name)


def other_widths(q: Inquiry) -> Evidence:
    """Change the width on the failing device. If that has only one, use lavapipe, provided that it fails there too."""
    own, reruns = _lanes(q.baseline), []
    if not q.cell.target.software_driver:
        cells = (q.cell.with_target(subgroup=lanes) for lanes in _GPU_WIDTHS if lanes != own)
        reruns = [q.baseline, *filter(None, map(q.attempt, cells))]
    if len(reruns) < 2:
        reruns = list(filter(None, (q.attempt(_on_driver(q, "lavapipe", lanes)) for lanes in _LAVAPIPE_WIDTHS)))
    if len(reruns) < 2:
        raise CannotTry("no driver at hand runs it at two widths")
    passing = [each for each in reruns if q.passes(each)]
    same_width = next((each for each in reruns if _lanes(each) == own), None)
    where = "" if reruns[0].facts.traits["driver"] == q.facts.traits["driver"] else " on lavapipe"
    if same_width and q.passes(same_width):
        return Evidence(Weight.RULED_OUT, f"it passes{where} with {own} lanes too")
    if passing and same_width and q.fails_alike(same_width):
        detail = f"the same shader fails{where} with {own} lanes, and passes with {_listed(passing)}"
        return _at_subgroup_use(q, Evidence(Weight.CONFIRMED, detail))
    if passing:
        uses_subgroups = bool((program := _program(q)) and program.subgroup_places)
        detail = f"it passes with {_listed(passing)} lanes on lavapipe, where {own} lanes cannot be made to fail alike"
        depends = uses_subgroups or len(passing) < len(reruns)
        return (
            _at_subgroup_use(q, Evidence(Weight.SUPPORTS, detail)) if depends else Evidence(Weight.INCONCLUSIVE, detail)
        )
    if all(q.rerunner.alike(each, reruns[0]) for each in reruns):
        return Evidence(Weight.RULED_OUT, f"it fails in the same way with {_listed(reruns)} lanes")
    detail = f"its result changes with the width, and is wrong with {_listed(reruns)} lanes, so it may assume more"
    return _at_subgroup_use(q, Evidence(Weight.SUPPORTS, detail))


def _at_subgroup_use(q: Inquiry, evidence: Evidence) -> Evidence:
    if not (program := _program(q)):
        return evidence
    places = [place for place in program.subgroup_places if place]
    if not program.subgroup_places:
        more = "It has no subgroup operation, so look for a missing barrier: only the lanes of one subgroup run in step"
    else:
        more = f"It uses its subgroup at {some_of(places)}" if len(places) > 1 else ""
    return replace(evidence, detail=". ".join(filter(None, [evidence.detail, more])), source=next(iter(places), ""))


def bounds_checks(q: Inquiry) -> Evidence:
    result = q.run(with_flags(q.cell, "-O0", "-UNDEBUG")).result
    if result.buffer:
        place = re.match(r"(\S.*?:\d+): ", result.message)
        detail = f"it {result.message[place.end() if place else 0 :]}"
        return Evidence(Weight.CONFIRMED, detail, source=place[1] if place else "")
    if result.message.startswith("validation layer"):
        return Evidence(Weight.CONFIRMED, result.message, "undefined-behaviour")
    return Evidence(Weight.RULED_OUT, "the validation layer reports nothing, though it does not check shared memory")


def has_compiler_faults(q: Inquiry) -> bool:
    return bool((program := _program(q)) and program.compiler_faults)


def compiler_faults(q: Inquiry) -> Evidence:
    program = _program(q)
    assert program
    place, fault = program.compiler_faults[0]
    return Evidence(Weight.SUPPORTS, fault, source=place)


def passing_compiler(q: Inquiry) -> tuple[str, ...] | None:
    others = (cell.target.shader_compiler for cell in q.passing_cells)
    return next((each for each in others if each != q.cell.target.shader_compiler), None)


def other_compiler(q: Inquiry) -> Evidence:
    command = passing_compiler(q)
    assert command
    change = Change(f"compiled by {command[0]}", lambda _, cell: cell.with_target(shader_compiler=command))
    evidence = replace(cured_by(q, change), partial=None)
    if evidence.weight is Weight.CONFIRMED and has_compiler_faults(q):
        known = compiler_faults(q)
        return replace(evidence, detail=f"{evidence.detail}; {known.detail}", source=known.source)
    return evidence


def unoptimised(q: Inquiry) -> Evidence:
    change = Change("with unoptimised SPIR-V", lambda _, cell: with_flags(cell, "-O0"))
    return replace(cured_by(q, change), partial=None)


def other_driver(q: Inquiry) -> Evidence:
    own, driver = _lanes(q.baseline), q.facts.traits["driver"]
    cells = (
        _on_driver(q, name, own if own in _LAVAPIPE_WIDTHS and name == "lavapipe" else None)
        for name in SOFTWARE_DRIVERS
    )
    reruns = [each for each in map(q.attempt, cells) if each and each.facts.traits["driver"] != driver]
    if not reruns:
        raise CannotTry("no other driver at hand can run it")
    for rerun in filter(q.passes, reruns):
        detail = f"the same shader fails on {driver}, and passes on {rerun.facts.traits['driver']}"
        caveat = "Either the driver is wrong, or the shader relies on what Vulkan leaves open"
        if q.case.status is Status.TIMEOUT and "loop_limit" in q.facts.traits:
            caveat = f"{driver} stops loops after {int(q.facts.traits['loop_limit']):,} turns, and this one needs more"
        if _lanes(rerun) == own:
            return Evidence(Weight.CONFIRMED, f"{detail}, both with {own} lanes. {caveat}")
        if (narrow := q.attempt(q.cell.with_target(subgroup=_lanes(rerun)))) and q.fails_alike(narrow):
            return Evidence(Weight.CONFIRMED, f"{detail}, both with {_lanes(rerun)} lanes. {caveat}")
        return Evidence(Weight.SUPPORTS, f"{detail}, which has another width too", is_vague=True)
    drivers = joined(each.facts.traits["driver"] for each in reruns)
    is_alike = all(map(q.fails_alike, reruns))
    return Evidence(Weight.RULED_OUT if is_alike else Weight.INCONCLUSIVE, f"it fails on {drivers} too")
