"""Turns the targets as they are written into complete ones: lists are expanded, and defaults are filled in."""

import os
import re
from itertools import product
from pathlib import Path
from typing import Any

from xrun.errors import did_you_mean
from xrun.matrix.document import Document
from xrun.matrix.fields import arch_name
from xrun.matrix.sections import KeyMistake
from xrun.matrix.target_keys import Target, WrittenTarget
from xrun.phrases import joined
from xrun.platforms.arch import ARCHS, Arch, host_arch
from xrun.platforms.compilers import packaged
from xrun.platforms.guests import GUEST_KINDS, guest_kind, guest_kinds_of
from xrun.platforms.languages import LANGUAGES
from xrun.platforms.releases import is_older


def complete_targets(document: Document, written: dict[str, WrittenTarget]) -> tuple[dict[str, Target], dict[str, str]]:
    """The targets by name, with one for each value of a list. Also returns the name in the file of each of those."""
    targets: dict[str, Target] = {}
    listed_as: dict[str, str] = {}
    for name, original in written.items():
        lists = original.lists()
        for values in product(*lists.values()):
            chosen = dict(zip(lists, values, strict=True))
            made = "-".join([name, *(_as_part_of_name(key, value) for key, value in chosen.items())])
            if chosen and (made in written or made in targets):
                cause = f"this list makes a second target '{made}'"
                raise document.mistake(("targets", name, next(iter(chosen))), cause)
            try:
                targets[made] = _complete(document, name, original.with_values(chosen))
            except KeyMistake as mistake:
                raise document.mistake(("targets", name, *filter(None, [mistake.key])), str(mistake)) from None
            if chosen:
                listed_as[made] = name
    return targets, listed_as


def _as_part_of_name(key: str, value: Any) -> str:
    return f"{value >> 10}k" if key == "page_size" else re.sub(r"[^\w.+]+", "-", str(value))


def _complete(document: Document, name: str, target: Target) -> Target:
    try:
        arch = ARCHS[target.arch or arch_name("host" if target.vulkan else name)]
    except ValueError as error:
        raise KeyMistake("", f"{error} A target of another name needs `arch`.") from None
    if target.vulkan and not target.ssh and arch is not host_arch():
        raise KeyMistake("arch", "`arch` in a `vulkan` target is that of its SSH host, and this one has no `ssh`")
    for feature in (*target.expect.features, *target.expect.without):
        if feature not in arch.features:
            cause = f"{arch.name} has no feature '{feature}'. {did_you_mean(feature, arch.features)}"
            raise KeyMistake("expect", cause)
    changes: dict[str, Any] = {"arch": arch.name, **_commands_beside_matrix(document, target)}
    if target.vulkan and not target.software_driver and not target.ssh:
        changes["backend"] = "local"  # a container has no GPU, so --backend must not move it into one
    if target.qemu_release and target.backend == "auto":
        changes["backend"] = "local"  # an image has only the QEMU of its own release
    has_debian_tools = packaged(target.compiler[0]) and target.build != "remote"
    if target.release is None and has_debian_tools and not (target.image or target.sysroot):
        changes["release"] = arch.default_release
    elif has_debian_tools and arch.default_release and is_older(target.release, arch.default_release):
        raise KeyMistake("release", f"Debian has had a compiler for {arch.name} only since {arch.default_release}")
    if target.qemu_release and arch is host_arch() and not target.cpu and target.backend != "vm":
        raise KeyMistake("qemu_release", "this target runs natively, without QEMU. To emulate it, give it a `cpu`.")
    target = target.model_copy(update=changes)
    if not target.platform.is_debians:
        if not has_debian_tools or target.sysroot or target.image or target.backend == "docker":
            cause = "is for gcc or clang on this machine. A compiler, sysroot or image of your own brings its own."
            raise KeyMistake("libc", f"`libc: {target.libc}` {cause}")
        if target.backend == "auto" and not target.ssh:
            target = target.model_copy(update={"backend": "local"})
    if bits := target.expect.sve_bits:
        target = _expecting(target, "sve_bits", "vector_bits", bits, "sve")
    if target.vector_bits:
        target = _with_vector_bits(target, arch, target.vector_bits)
    return _as_guest(target) if target.backend == "vm" else target


def _commands_beside_matrix(document: Document, target: Target) -> dict[str, tuple[str, ...]]:
    """Make a command's paths absolute, as in `./tools/cc` or `gcc -specs=my.specs`, if they exist beside the matrix.

    Commands that run on another machine are left as they are.
    """

    def resolved(word: str, *, is_first: bool) -> str:
        found = re.fullmatch(r"(@|--?[a-z][\w-]*=|)([^-].*)", word)
        # A name such as `gcc` or `c99` is no path, even if a file has it. The shell looks for `gcc-12.2` on PATH too.
        if not found or not re.search("/" if is_first else "[./]", found[2]):
            return word
        path = (Path(document.name).parent / os.path.expanduser(found[2])).absolute()
        return f"{found[1]}{path}" if (os.path.exists if found[1] else os.path.isfile)(path) else word

    keys = [] if target.build == "remote" else [*(each.compiler_key for each in LANGUAGES), "shader_compiler"]
    keys += [] if target.ssh else ["emulator"]
    return {key: tuple(resolved(word, is_first=not at) for at, word in enumerate(getattr(target, key))) for key in keys}


def _with_vector_bits(target: Target, arch: Arch, bits: int) -> Target:
    """Give QEMU's model the options for this vector length, and have the probe check that they worked."""
    if arch.name == "aarch64":
        lengths, options, feature = list(range(128, 2049, 128)), f"sve{bits}=on", "sve"
    elif arch.name == "riscv64":
        lengths, options, feature = [128, 256, 512, 1024], f"v=true,vlen={bits}", "rvv"
    else:
        raise KeyMistake("vector_bits", f"`vector_bits` is for aarch64 and riscv64; {arch.name} has fixed widths")
    if bits not in lengths:
        raise KeyMistake("vector_bits", f"{arch.name} has vectors of {', '.join(map(str, lengths))} bits, not {bits}")
    model = target.cpu or arch.cpu
    if found := re.search(r",(sve\d+|sve-(max-vq|default-vector-length)|vlen)=|,(sve|v)=(off|false)", model):
        raise KeyMistake(
            "cpu", f"`vector_bits` sets the vector options, so leave '{found[0].strip(',=')}' out of `cpu`"
        )
    if "-cpu" in target.emulator:
        raise KeyMistake("emulator", "`vector_bits` sets QEMU's -cpu. Give the model as `cpu`, not in `emulator`.")
    if feature in target.expect.without:
        raise KeyMistake("expect", f"`vector_bits` turns {feature} on, and `expect` says that it must be off")
    return _expecting(target, "vector_bits", "vector_bits", bits, feature).model_copy(
        update={"cpu": f"{model},{options}"}
    )


def _as_guest(target: Target) -> Target:
    if not (kinds := guest_kinds_of(target.arch)):
        others = joined((kind.arch for kind in GUEST_KINDS), most=20)
        raise KeyMistake(
            "backend", f"Debian has no kernel for a guest on {target.arch}. There are guests for {others}."
        )
    if target.guest_memory and target.guest_memory < 512 << 20:
        raise KeyMistake("guest_memory", "a guest needs at least 512MiB")
    if guest_kind(target.arch, target.page_size) is None:
        sizes = " or ".join(str(size) for size in sorted(kind.page_size for kind in kinds))
        elsewhere = [kind.arch for kind in GUEST_KINDS if kind.page_size == target.page_size]
        hint = f" Debian has such a kernel for {joined(elsewhere)}." if elsewhere else ""
        raise KeyMistake("page_size", f"`page_size` is {sizes} on {target.arch}, not {target.page_size}.{hint}")
    return _expecting(target, "page_size", "page_size", target.page_size) if target.page_size else target


def _expecting(target: Target, key: str, fact: str, value: int, *features: str) -> Target:
    """Add to `expect` the fact that a key asks for."""
    if (stated := getattr(target.expect, fact)) not in (None, value):
        raise KeyMistake("expect", f"`{key}` is {value}, and `expect` has {fact}: {stated}. Leave it out there.")
    changes = {fact: value, "features": tuple(dict.fromkeys((*target.expect.features, *features))), "sve_bits": None}
    return target.model_copy(update={"expect": target.expect.model_copy(update=changes)})
