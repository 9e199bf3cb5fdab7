"""What a Vulkan device has, and whether that is enough for a shader and its cases."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from xrun.suites.shaders.interface import shared_bytes
from xrun.suites.shaders.registry import CORE_FEATURES, Registry, Way
from xrun.suites.shaders.spirv import Module, unquoted

_FOR_COMPUTING = re.compile(
    r"shader(Float|Int|BFloat)\d+$|BitAccess$|Atomic|DotProduct$|^cooperative|^variablePointers$"
)
"""The features that reports show. The others are mostly about drawing."""


@dataclass(frozen=True)
class Enabled:
    """What the host must turn on for one shader, beside the core features."""

    structures: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Device:
    registry: Registry
    name: str
    driver: str
    driver_version: str
    version: tuple[int, int]
    is_software: bool
    extensions: frozenset[str]
    features: frozenset[tuple[str, str]]
    """Each as its structure and its name."""
    numbers: dict[str, int]
    """Its limits and properties, by Vulkan's names."""

    @classmethod
    def described_by(cls, printed: str, registry: Registry) -> "Device":
        """Read what the host printed when it was asked for all the registry's structures."""
        pairs = [line.partition("=")[::2] for line in printed.splitlines()]
        seen, flags = dict(pairs), [value for name, value in pairs if name == "features"]
        features = (
            (name, feature)
            for (name, structure), row in zip(registry.structures.items(), flags, strict=True)
            for feature, flag in zip(structure.features, row, strict=True)
            if flag == "1"
        )
        major, minor = seen["version"].split(".")
        return cls(
            registry=registry,
            name=seen["device"],
            driver=seen["driver"],
            driver_version=seen["driver_version"],
            version=(int(major), int(minor)),
            is_software=seen["software"] == "1",
            extensions=frozenset(value for name, value in pairs if name == "extension"),
            features=frozenset(features),
            numbers={value.split()[0]: int(value.split()[1]) for name, value in pairs if name == "number"},
        )

    @property
    def core_structures(self) -> list[str]:
        return [name for name, version in CORE_FEATURES.items() if version <= self.version]

    def _offers(self, way: Way) -> bool:
        return (
            self.version >= way.version
            and (not way.extensions or not self.extensions.isdisjoint(way.extensions))
            and (not way.structure or (way.structure, way.name) in self.features)
            and self.numbers.get(way.property, 0) & way.bits == way.bits
        )

    def way_to(self, need: str) -> Way | None:
        """How it provides a capability or an extension of SPIR-V. Vulkan's core comes before an extension."""
        offered = filter(self._offers, self.registry.ways_to(need))
        return min(offered, key=lambda way: bool(way.extensions), default=None)

    def features_shown(self) -> list[str]:
        offered = {way.name for ways in self.registry.ways.values() for way in ways if self._offers(way)}
        subgroup = (re.fullmatch(r"VK_SUBGROUP_FEATURE_(\w+)_BIT", name) for name in offered)
        operations = ("subgroup" + found[1].title().replace("_", "") for found in subgroup if found)
        return sorted([*(name for name in offered if _FOR_COMPUTING.search(name)), *operations])

    def enabling(self, module: Module) -> Enabled:
        ways = [way for need in _needs(module) if (way := self.way_to(need))]
        extensions = [
            next(name for name in way.extensions if name in self.extensions) for way in ways if way.extensions
        ]
        for name in extensions:
            further = self.registry.depends_on.get(name, ())
            extensions += [each for each in further if each in self.extensions and each not in extensions]
        structures = (way.structure for way in ways if way.structure and way.structure not in CORE_FEATURES)
        return Enabled(tuple(dict.fromkeys(structures)), tuple(dict.fromkeys(extensions)))

    def why_unfit(self, module: Module, entry: str) -> str:
        """Why it cannot run a shader. That is empty if it can."""
        if unknown := [need for need in _needs(module) if not self.registry.ways_to(need)]:
            return f"needs SPIR-V's {unknown[0]}, for which the installed Vulkan headers know of no feature"
        lacking = [self.registry.ways_to(need)[0].name for need in _needs(module) if not self.way_to(need)]
        if module.version >= (1, 6) and self.version < (1, 3):
            lacking.append("Vulkan 1.3")
        if lacking:
            return f"needs {', '.join(dict.fromkeys(lacking))}, which this device lacks"
        size = module.workgroup_size(entry)
        return self.over_limit(
            {
                **{f"maxComputeWorkGroupSize[{axis}]": count for axis, count in enumerate(size)},
                "maxComputeWorkGroupInvocations": math.prod(size),
                "maxComputeSharedMemorySize": shared_bytes(module, entry),
            }
        )

    def over_limit(self, wanted: dict[str, int]) -> str:
        """Describe the first of these numbers that is above the limit of its name, if one is."""
        for name, number in wanted.items():
            if number > self.numbers[name]:
                return f"needs a {name} of {number:,}, and this device has {self.numbers[name]:,}"
        return ""


def _needs(module: Module) -> Iterator[str]:
    yield from (each.operands[0] for each in module.all("Capability"))
    yield from (unquoted(each.operands[0]) for each in module.all("Extension"))
