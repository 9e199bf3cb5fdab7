"""Runs the pending cases of a suite's shaders in one `vulkan` cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import ClassVar

from xrun.build.kept import readable_on
from xrun.build.steps import building
from xrun.errors import Mistake, XrunError
from xrun.phrases import plural
from xrun.record.model import CaseResult, Status, grouped
from xrun.suites.arrays.batch import Batch
from xrun.suites.arrays.model import ArrayCase, mistake_at, one_call
from xrun.suites.base import JobContext
from xrun.suites.programs import ShaderProgram
from xrun.suites.shaders.building import Compiled, compile_shaders
from xrun.suites.shaders.compilers import Compilation, preprocessor_flags
from xrun.suites.shaders.device import Device
from xrun.suites.shaders.fitting import Layout, arrays_of, layouts_of
from xrun.suites.shaders.glslang_faults import faults_in
from xrun.suites.shaders.host import shader_env
from xrun.suites.shaders.interface import Descriptor
from xrun.suites.shaders.model import Shader
from xrun.suites.shaders.probing import Probed, probe_device
from xrun.suites.shaders.sources import read_sources
from xrun.suites.shaders.validation import describe_report
from xrun.suites.sources import note_compiled
from xrun.warning_kinds import WarningKind

_INVALID, _LOOPS_CUT = 3, 4
"""Exit statuses of host.c."""


def probed_for(context: JobContext) -> Probed:
    return probe_device(context.session, replace(context.job.cell, extra_env=()), context.setup)


def compilation_of(context: JobContext, shader: Shader) -> Compilation:
    recipe, cell, flags = shader.recipe, context.job.cell, context.suite.flags
    folders = [*recipe.include_dirs, *preprocessor_flags(cell, flags)[1]]
    sources = read_sources(recipe, folders, context.job.plan.tree.root)
    shifts = recipe.language in ("hlsl", "slang") and sources.registers_collide
    return Compilation(recipe, cell, sources, flags, by_register_class=shifts)


def compiled_for(context: JobContext, shaders: Sequence[Shader]) -> list[Compiled | XrunError]:
    session, setup, cell, suite = context.session, context.setup, context.job.cell, context.suite
    root = readable_on(session, context.job.plan.tree, setup.builder)
    compilations = [compilation_of(context, shader) for shader in shaders]
    with building(session, setup, "shaders", root, cell.env(suite), suite.build_timeout) as build:
        build.reporter = context.reporter
        results = compile_shaders(session, setup, build, compilations, watch=bool(probed_for(context).loop_limit))
        note_compiled(context, root, build.used.values(), build.record.changed_meanwhile)
    return results


def run_shaders(context: JobContext, pending: Mapping[Shader, list[ArrayCase]], inputs: PurePosixPath) -> None:
    shaders = []
    for shader, cases in pending.items():
        if shader.recipe.language == "slang" and compilation_of(context, shader).compiler != "slang":
            context.skip((case.name for case in cases), "needs a target whose `shader_compiler` is slangc")
        else:
            shaders.append(shader)
    context.doing("compiling shaders")
    results = compiled_for(context, shaders)
    context.doing(f"running {plural(sum(map(len, pending.values())), 'case')}")
    for shader, compiled in zip(shaders, results, strict=True):
        if isinstance(compiled, Compiled):
            _run_shader(context, shader, compiled, pending[shader], inputs)
        else:
            error = mistake_at(shader.place, compiled) if isinstance(compiled, Mistake) else compiled
            context.record_error((case.name for case in pending[shader]), error)


def _run_shader(
    context: JobContext, shader: Shader, compiled: Compiled, cases: list[ArrayCase], inputs: PurePosixPath
) -> None:
    try:
        layouts = layouts_of(shader, compiled.interface, [one_call(case) for case in cases])
    except Mistake as mistake:
        return context.record_error((case.name for case in cases), mistake)
    _warn_and_describe(context, shader, compiled)
    probed = probed_for(context)
    unfit = probed.device.why_unfit(compiled.module, shader.recipe.entry)
    by_reason = grouped(cases, lambda case: unfit or _over_limit(probed.device, one_call(case), layouts[case.name]))
    runnable = by_reason.pop("", [])
    for reason, skipped in by_reason.items():
        context.skip((case.name for case in skipped), reason)
    for same in grouped(runnable, lambda case: id(layouts[case.name])).values():
        layout, program = layouts[same[0].name], probed.host.program
        env = {**probed.host.env, **env_for(probed, compiled, layout), "XRUN_VK_SHADER": str(compiled.path)}
        _Batch(context=context, program=program, inputs=inputs, env=env, compiled=compiled, layout=layout).run(same)


def env_for(probed: Probed, compiled: Compiled, layout: Layout) -> dict[str, str]:
    enabled, entry = probed.device.enabling(compiled.module), compiled.compilation.recipe.entry
    return shader_env(probed.device, enabled, entry, layout, is_watched=bool(probed.loop_limit))


def _warn_and_describe(context: JobContext, shader: Shader, compiled: Compiled) -> None:
    recipe, written = shader.recipe, compiled.written
    faults = tuple(faults_in(written, recipe.entry)) if compiled.compilation.is_hlsl_by_glslang else ()
    for place, fault in faults:
        remedy = "Give the target a `shader_compiler` of dxc or slangc, or compile the shader to a .spv file."
        context.warn(WarningKind.GLSLANG_HLSL, f"{place or recipe.file}: {fault}", remedy, [f"{recipe.file}: {fault}"])
    if context.job.describes_programs:
        places = written.subgroup_places(recipe.entry)
        context.programs[shader.name] = ShaderProgram(compiled.path.name, frozenset(), places, faults)


def _over_limit(device: Device, case: ArrayCase, layout: Layout) -> str:
    bound = [(argument, each) for argument, each in zip(arrays_of(case), layout.arrays, strict=True) if each]
    storage = [argument.size for argument, each in bound if each.descriptor is Descriptor.STORAGE]
    uniform = [argument.size for argument, each in bound if each.descriptor is Descriptor.UNIFORM]
    pushed = [slot.offset + slot.number.size for slot in layout.scalars if not slot.block]
    return device.over_limit(
        {
            **{f"maxComputeWorkGroupCount[{axis}]": count for axis, count in enumerate(case.groups)},
            "maxPerStageDescriptorStorageBuffers": len(storage),
            "maxStorageBufferRange": max(storage, default=0),
            "maxUniformBufferRange": max(uniform, default=0),
            "maxPushConstantsSize": max(pushed, default=0),
        }
    )


@dataclass(frozen=True, kw_only=True)
class _Batch(Batch):
    cases_share_state: ClassVar[bool] = False

    compiled: Compiled
    layout: Layout

    @property
    def start_up_limit(self) -> float:
        return self.context.suite.build_timeout

    def describe_failed_start(self, result: CaseResult) -> None:
        if result.status is Status.TIMEOUT:
            result.status = Status.ERROR
            result.message = (
                f"the driver took more than {self.start_up_limit:g} s to compile the shader. "
                "Raise the suite's `build_timeout`, or run it on another driver."
            )
        elif result.status is not Status.ERROR:
            result.message += " (before the first case, as the driver compiled the shader)"

    def describe_failure(self, result: CaseResult, case: ArrayCase) -> None:
        if result.exit_code == _LOOPS_CUT:
            result.status = Status.TIMEOUT
            result.message = (
                f"its loops were still running after {probed_for(self.context).loop_limit:,} turns, where this driver "
                "cuts them short. If they do end, run it on another driver."
            )
        elif result.exit_code == _INVALID:
            arrays = dict(zip(arrays_of(one_call(case)), self.layout.arrays, strict=True))
            describe_report(result, self.compiled, arrays)
