"""The architectures that xrun knows, as rows of one table."""

import platform
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True, kw_only=True)
class Arch:
    name: str
    aliases: tuple[str, ...] = ()
    triplet: str
    debian: str
    qemu: str
    cpu: str
    """QEMU's CPU model, unless the target names one. It is always passed, since QEMU's own default changes."""
    cpu_models: tuple[str, ...]
    """The QEMU models that `xrun explain` tries, from few features to all. It skips those that this QEMU lacks."""
    byte_order: str = "little"
    bits: int = 64
    elf_machine: int
    meson: str
    uname: str
    """What CMake's projects expect as CMAKE_SYSTEM_PROCESSOR."""
    features: tuple[str, ...] = ()
    """The names that the probe can report."""
    default_release: str | None = None
    """The Debian release of its tools unless a target names one, if older distributions have no compiler for it."""

    @property
    def multiarch(self) -> str:
        """The folder under /usr/lib that holds Debian's libraries."""
        return self.triplet.replace("i686", "i386")


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_X86 = _names(
    "sse2 sse3 ssse3 sse4.1 sse4.2 popcnt avx f16c fma avx2 bmi2 avxvnni "
    "avx512f avx512dq avx512bw avx512vl avx512vnni avx512bf16 avx512fp16"
)
_X86_MODELS = ("Nehalem", "SandyBridge", "max,-avx2", "max,-fma", "max")
_ARM64 = _names("neon atomics fp16 rdm fcma dotprod fhm sve sve2 bf16 i8mm svebf16 svei8mm sme")
_POWER = _names("altivec vsx power8 power9 power10 mma")

ARCHS = {
    arch.name: arch
    for arch in (
        Arch(name="x86_64", aliases=("amd64", "x64", "x86-64"), triplet="x86_64-linux-gnu", debian="amd64",
             qemu="x86_64", cpu="max", elf_machine=62, meson="x86_64", uname="x86_64", features=_X86,
             cpu_models=("qemu64", *_X86_MODELS)),
        Arch(name="aarch64", aliases=("arm64", "armv8"), triplet="aarch64-linux-gnu", debian="arm64",
             qemu="aarch64", cpu="max", elf_machine=183, meson="aarch64", uname="aarch64", features=_ARM64,
             cpu_models=("cortex-a53", "neoverse-n1", "max,sve=off", "max")),
        Arch(name="s390x", triplet="s390x-linux-gnu", debian="s390x", qemu="s390x", cpu="max", byte_order="big",
             elf_machine=22, meson="s390x", uname="s390x", features=_names("vx vxe vxe2 nnpa"),
             cpu_models=("max,vx=off,vxeh=off,vxeh2=off", "max,vxeh2=off", "max")),
        Arch(name="ppc64le", aliases=("ppc64el", "powerpc64le"), triplet="powerpc64le-linux-gnu", debian="ppc64el",
             qemu="ppc64le", cpu="power9", elf_machine=21, meson="ppc64", uname="ppc64le", features=_POWER,
             cpu_models=("power8", "power9", "power10")),
        Arch(name="ppc64", aliases=("powerpc64",), triplet="powerpc64-linux-gnu", debian="ppc64", qemu="ppc64",
             cpu="power9", byte_order="big", elf_machine=21, meson="ppc64", uname="ppc64", features=_POWER,
             cpu_models=("power7", "power8", "power9", "power10")),
        Arch(name="riscv64", aliases=("rv64",), triplet="riscv64-linux-gnu", debian="riscv64", qemu="riscv64",
             cpu="rv64", elf_machine=243, meson="riscv64", uname="riscv64", features=_names("rvf rvd rvc rvv"),
             cpu_models=("rv64", "rv64,v=true")),
        Arch(name="armv7", aliases=("armhf", "armv7l", "armv7a", "arm"), triplet="arm-linux-gnueabihf",
             debian="armhf", qemu="arm", cpu="cortex-a15", bits=32, elf_machine=40, meson="arm", uname="armv7l",
             features=_names("vfpv3 vfpv4 neon idiv"),
             cpu_models=("cortex-a15,neon=off", "cortex-a9", "cortex-a15", "max")),
        Arch(name="i686", aliases=("i386", "i586", "x86"), triplet="i686-linux-gnu", debian="i386", qemu="i386",
             cpu="max", bits=32, elf_machine=3, meson="x86", uname="i686", features=_X86,
             cpu_models=("qemu32", *_X86_MODELS)),
        Arch(name="loongarch64", aliases=("loong64",), triplet="loongarch64-linux-gnu", debian="loong64",
             qemu="loongarch64", cpu="la464", elf_machine=258, meson="loongarch64", uname="loongarch64",
             features=_names("lsx lasx"), cpu_models=("la464,lasx=off", "la464"), default_release="trixie"),
    )
}  # fmt: skip

SPELLINGS = {spelling: arch for arch in ARCHS.values() for spelling in (arch.name, *arch.aliases)}
FEATURES = tuple(dict.fromkeys(feature for arch in ARCHS.values() for feature in arch.features))


def find_arch(spelling: str) -> Arch | None:
    return SPELLINGS.get(spelling.strip().lower())


@cache
def host_arch() -> Arch | None:
    return find_arch(platform.machine())
