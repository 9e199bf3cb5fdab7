"""QEMU's CPU models: the options that xrun adds to one, and what to say if a QEMU does not have it."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from xrun.errors import near_miss
from xrun.machines.base import Command, Machine
from xrun.matrix.target_keys import Target
from xrun.phrases import version_of
from xrun.platforms.arch import ARCHS, Arch
from xrun.toolchains.tools import first_line

NEWER_MODELS = Path(__file__).with_name("newer_cpu_models.json")
"""By release and by QEMU's name for an architecture, the models that the release before it does not have."""


def widest_sve(cpu: str) -> int:
    """The largest SVE vector length, in bits, that a QEMU CPU model turns on, or 0 if it names none."""
    return max(map(int, re.findall(r"sve(\d+)=(?:on|true)", cpu)), default=0)


def qemu_cpu(arch: Arch, cpu: str) -> str:
    """Add options to a model for QEMU's user mode, where the defaults give less than was asked for or hide bugs.

    By default, QEMU starts programs with SVE vectors of at most 512 bits.
    """
    if widest_sve(cpu) > 512 and "sve-default-vector-length" not in cpu:
        cpu += f",sve-default-vector-length={widest_sve(cpu) // 8}"
    return _with_agnostic_ones(arch, cpu)


def guest_cpu(arch: Arch, cpu: str) -> str:
    """Add options to a model for a guest. Its kernel signs every return address, and Arm's own cipher is slow."""
    if arch.name == "aarch64" and cpu.partition(",")[0] == "max" and "pauth" not in cpu:
        cpu += ",pauth-impdef=on"
    return _with_agnostic_ones(arch, cpu)


def _with_agnostic_ones(arch: Arch, cpu: str) -> str:
    """QEMU leaves the tail and the masked elements of a RISC-V vector unchanged, which real hardware need not do.

    QEMU 6 does not know the options, so the models that it has, which have no vectors by default, do not get them.
    """
    is_scalar = re.match(r"(rv64|any|sifive-\w+|shakti-c)(,|$)", cpu) and not re.search(
        r"(?i),(v|zv\w+)=(on|true)", cpu
    )
    if arch.name != "riscv64" or is_scalar:
        return cpu
    return ",".join([cpu, *(f"{name}=true" for name in ("rvv_ta_all_1s", "rvv_ma_all_1s") if name not in cpu)])


def models_in(listing: str) -> set[str]:
    """The names in the output of `qemu -cpu help`. Some versions start each line with the architecture."""
    models = listing.partition("Recognized ")[0]
    return set(re.findall(r"(?m)^(?:x86 +|PowerPC +|s390 +| *)([\w.+-]+)(?= |$)", models)) - {"Available"}


def model_advice(machine: Machine, qemu: Sequence[str], env: Mapping[str, str], target: Target, refusal: str) -> str:
    """Say what is wrong with the target's model, given what QEMU printed as it refused to run. It may be empty."""
    arch = ARCHS[target.arch]
    model = (target.cpu or arch.cpu).partition(",")[0]
    models = models_in(machine.run(Command([*qemu, "-cpu", "help"], env=env, timeout=30, slots=0)).stdout.text)
    if not models or model.lower() in map(str.lower, models):
        lacks_sve = target.vector_bits and arch.name == "aarch64" and "not found" in refusal
        return f"the CPU '{model}' has no SVE, so it cannot have `vector_bits`" if lacks_sve else ""
    version = version_of(first_line(machine, [*qemu, "--version"], env))
    sentence = f"QEMU {version} has no {arch.name} CPU '{model}'."
    for release, by_arch in json.loads(NEWER_MODELS.read_bytes()).items():
        if release != target.qemu_from and model in by_arch.get(arch.qemu, ()):
            key = "qemu_release" if target.qemu_release else "release"
            remedy = "" if target.emulator or target.image else f": give the target `{key}: {release}`"
            return f"{sentence} That of Debian {release} has it{remedy}."
        models |= set(by_arch.get(arch.qemu, ()))
    return " ".join(
        filter(None, [sentence, near_miss(model, models - {model}), f"`{qemu[0]} -cpu help` lists the models."])
    )
