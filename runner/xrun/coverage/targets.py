"""The targets that `--coverage` can suggest, with the macros that their compilers define."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from xrun.platforms.arch import ARCHS, Arch


@dataclass(frozen=True, kw_only=True)
class KnownTarget:
    arch: str
    flags: str
    release: str
    words: str
    macros: Mapping[str, str] = field(hash=False)

    @property
    def name(self) -> str:
        """What a user would add to the matrix."""
        name = f"{self.arch} with {self.flags}" if self.flags else self.arch
        return f"{name} and `release: {self.release}`" if self.release else name


def _macros(text: str) -> dict[str, str]:
    return {name: value or "1" for name, _, value in (word.partition("=") for word in text.split())}


def _macros_of_data_model(arch: Arch) -> dict[str, str]:
    size = arch.bits // 8
    return _macros(
        "__GNUC__=12 __linux__ __unix__ __ELF__ __ORDER_LITTLE_ENDIAN__=1234 __ORDER_BIG_ENDIAN__=4321 "
        f"__BYTE_ORDER__=__ORDER_{arch.byte_order.upper()}_ENDIAN__ "
        f"__SIZEOF_POINTER__={size} __SIZEOF_LONG__={size} __SIZEOF_SIZE_T__={size} "
        + ("__LP64__ _LP64 __SIZEOF_INT128__=16" if arch.bits == 64 else "")
    )


def macros_of_c_library(arch: Arch) -> dict[str, str]:
    """The macros of the system's headers that depend on the architecture, and that projects test."""
    order, largest = "1234" if arch.byte_order == "little" else "4321", f"{2**arch.bits - 1}U"
    return _macros(
        f"__LITTLE_ENDIAN=1234 __BIG_ENDIAN=4321 __BYTE_ORDER={order} LITTLE_ENDIAN=1234 BIG_ENDIAN=4321 "
        f"BYTE_ORDER={order} __WORDSIZE={arch.bits} SIZE_MAX={largest} UINTPTR_MAX={largest} ULONG_MAX={largest} "
        f"UINT32_MAX={2**32 - 1}U UINT64_MAX={2**64 - 1}U __GLIBC__=2"
    )


@cache
def known_targets() -> tuple[KnownTarget, ...]:
    targets: dict[tuple[str, str], KnownTarget] = {}
    for row in tomllib.loads(Path(__file__).with_name("targets.toml").read_text())["targets"]:
        arch, flags = row["arch"], row.get("flags", "")
        inherited = targets[arch, row.get("extends", "")].macros if flags else _macros_of_data_model(ARCHS[arch])
        targets[arch, flags] = KnownTarget(
            arch=arch,
            flags=flags,
            release=row.get("release", ""),
            words=row.get("words", ""),
            macros={**inherited, **_macros(row["macros"])},
        )
    return tuple(targets.values())


def most_like(arch: str, defined: Mapping[str, str]) -> KnownTarget:
    """The target that stands for a cell whose compiler defines these macros."""
    own = [target for target in known_targets() if target.arch == arch]
    fitting = [target for target in own if all(name in defined for name in target.macros)]
    return max(fitting or own[:1], key=lambda target: len(target.macros.items() & defined.items()))


def suggested_by(names: str) -> KnownTarget | None:
    """The target that the words in a text suggest, such as ppc64le for `simd/vsx.c` or `#include <altivec.h>`."""
    words = set(re.findall(r"[a-z\d]+", names.lower()))
    named = (each for each in reversed(known_targets()) if each.words)
    return next((each for each in named if any(re.fullmatch(each.words, word) for word in words)), None)
