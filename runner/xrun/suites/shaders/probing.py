"""Finds out what a `vulkan` cell really is. What a driver says of itself is not trusted, so a shader measures it."""

import io
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from xrun.api import Case, InOut
from xrun.build.probing import facts_from_matrix
from xrun.build.steps import building
from xrun.errors import Unavailable, XrunError
from xrun.machines.base import Command, Finished
from xrun.matrix.cells import Cell
from xrun.matrix.target_keys import shader_compiler_in
from xrun.record.model import CellResult
from xrun.session import Session, once_per_session
from xrun.suites.arrays.inputs import write_case
from xrun.suites.shaders.building import compile_shaders
from xrun.suites.shaders.compilers import Compilation, command_of, is_optimised, is_validated
from xrun.suites.shaders.device import Device
from xrun.suites.shaders.fitting import layouts_of
from xrun.suites.shaders.host import Host, features_env, host_for, shader_env
from xrun.suites.shaders.model import Recipe, Shader
from xrun.suites.shaders.sources import Sources
from xrun.toolchains.setup import CellSetup
from xrun.toolchains.tools import find_programs

_PROBE = Path(__file__).with_name("probe.comp")
_TURNS = 200_000
"""The length of the probe's loop. lavapipe stops at 65,535."""


@dataclass(frozen=True)
class Probed:
    host: Host
    device: Device
    facts: CellResult

    @property
    def loop_limit(self) -> int:
        """The number of turns after which the driver cuts loops short, or 0 if it does not."""
        return int(self.facts.traits.get("loop_limit", 0))


@once_per_session
def probe_device(session: Session, cell: Cell, setup: CellSetup) -> Probed:
    """The facts have an `error` if the device is not what the matrix asks for."""
    host = host_for(session, cell, setup)
    described = _run(cell, setup, host, [], features_env(host.registry, host.registry.structures))
    if not described.ending.ok or "\nend=" not in described.stdout.text:
        raise _failure(cell, described)
    device = Device.described_by(described.stdout.text, host.registry)
    claimed, lanes, turns, sees_overrun = _measure(session, cell, setup, host, device)
    traits = {"device": device.name, "driver": device.driver, "driver_version": device.driver_version}
    traits |= {"vulkan_version": "{}.{}".format(*device.version), "subgroup": str(lanes)}
    if turns < _TURNS:
        traits["loop_limit"] = str(turns)
    compiler = command_of(cell)[0]
    facts = replace(
        facts_from_matrix(cell),
        backend=setup.backend,
        emulated=device.is_software,
        assertions=is_validated(cell),
        optimised=is_optimised(cell),
        features=device.features_shown(),
        compiler=session.once_for((setup.builder, compiler), _version_of, setup, compiler),
        emulator=f"{device.name}, on the CPU" if device.is_software else "",
        tools=setup.toolchain.origin,
        image=setup.image,
        image_digest=setup.image_digest,
        host=setup.host,
        traits=traits,
    )
    advice = ". lavapipe has 4, 8 or 16 lanes, and more take a real GPU" if device.driver == "llvmpipe" else ""
    if claimed != lanes:
        facts.error = f"{device.name} claims subgroups of {claimed} lanes, but a sum over one covers {lanes}{advice}"
    elif cell.target.subgroup not in (None, lanes):
        facts.error = f"`subgroup` asks for {cell.target.subgroup} lanes, but on {device.name} a shader gets {lanes}"
    elif is_validated(cell) and not sees_overrun:
        facts.error = (
            f"on {device.name}, the validation layer did not report the probe's overrun, so it would miss a shader's. "
            "A profile with -DNDEBUG runs without the layer."
        )
    return Probed(host, device, facts)


def _run(cell: Cell, setup: CellSetup, host: Host, arguments: list[str], env: dict[str, str]) -> Finished:
    env, timeout = {**setup.launcher.env, **cell.env(), **host.env, **env}, max(60, cell.target.timeout or 0)
    return setup.runner.run(Command([str(host.program), *arguments], setup.runner.work, env, timeout))


def _failure(cell: Cell, done: Finished) -> Unavailable:
    ending = f"it {done.ending}" + (f": {done.error_summary}" if done.log else "")
    cause = cell.platform.never_started(done.stderr.text) or ending
    if "GLIBC" in cause:
        cause += ". With `build: remote`, the host program is built for that machine's C library."
    return Unavailable(f"the probe did not run: {cause}")


def _measure(session: Session, cell: Cell, setup: CellSetup, host: Host, device: Device) -> tuple[int, int, int, bool]:
    """Run probe.comp. Returns the lanes that it is told of, the lanes that it sums over, and the turns of its loop.

    Under the validation layer, a second case then writes out of bounds. The last value is whether that was reported.
    """
    text = _PROBE.read_bytes()
    with building(session, setup, "vulkan probe") as build:
        source, writes = build.generated("probe", ".comp", text)
        if not setup.builder.fingerprints([source]):
            setup.builder.put(build.folder, writes)
        recipe = Recipe(file=source, defines=("CAN_ADD",) if device.way_to("GroupNonUniformArithmetic") else ())
        # The probe is compiled in the same way for every cell, whatever flags and compiler the user has chosen.
        plain = replace(cell.with_target(flags=(), shader_compiler=("glslang",)), extra_flags=())
        plain = replace(plain, profile=plain.profile.model_copy(update={"flags": ()}))
        (compiled,) = compile_shaders(
            session, setup, build, [Compilation(recipe, plain, Sources({source: text}))], watch=False
        )
    if isinstance(compiled, XrunError):
        raise Unavailable(f"the probe's shader does not compile: {compiled}")
    shader, inputs = Shader(name="probe", place="\0", recipe=recipe), io.BytesIO()
    cases = [
        Case("", {"results": InOut(np.zeros(3, np.uint32)), "one": 1, "turns": _TURNS, "last": last}, groups=1)
        for last in ((2, 3) if is_validated(cell) else (2,))
    ]
    records = [write_case(inputs, session.spool, shader, case) for case in cases]
    setup.runner.put(setup.runner.work, {(name := session.unique("probe")): inputs.getvalue()})
    layout = layouts_of(shader, compiled.interface, records)["probe"]
    env = shader_env(device, device.enabling(compiled.module), recipe.entry, layout, is_watched=False)
    env |= {"XRUN_VK_SHADER": str(compiled.path), "XRUN_TEXT": "1"}
    done = _run(cell, setup, host, [name, "0" * 16, "0", f"0+{len(cases)}"], env)
    values = [int(bits, 16) for bits in re.findall(r"(?m)^output 0 \d (\w+)$", done.stdout.text)]
    if len(values) < 3:
        raise _failure(cell, done)
    return values[0], values[1], values[2], "out of bounds" in done.stderr.text


def _version_of(setup: CellSetup, program: str) -> str:
    env = setup.toolchain.env
    if not find_programs(setup.builder, [program], env):
        raise Unavailable(f"the shader compiler {program} was not found on {setup.builder.name}")
    compiler = shader_compiler_in((program,))
    done = setup.builder.run(
        Command([program, "-version" if compiler == "slang" else "--version"], env=env, timeout=30)
    )
    version = re.search(r"\d+(\.\d+)+", done.log)
    return f"{compiler} {version[0]}" if version else compiler
