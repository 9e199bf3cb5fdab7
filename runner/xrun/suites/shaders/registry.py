"""What a device must have for each capability of SPIR-V, read from the vk.xml that comes with Vulkan's headers."""

import re
from dataclasses import dataclass
from xml.etree import ElementTree

CORE_FEATURES = {
    "VkPhysicalDeviceFeatures": (1, 0),
    "VkPhysicalDeviceVulkan11Features": (1, 2),
    "VkPhysicalDeviceVulkan12Features": (1, 2),
    "VkPhysicalDeviceVulkan13Features": (1, 3),
}
"""The structures of features that need no extension, each with the version of Vulkan that has it."""


@dataclass(frozen=True)
class Structure:
    type: int
    """Its `VkStructureType`."""
    features: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Way:
    """One of the ways in which a device can provide a capability or an extension of SPIR-V."""

    name: str
    """What a device needs for it, in Vulkan's own words."""
    version: tuple[int, int] = (1, 0)
    extensions: tuple[str, ...] = ()
    """One of these is needed, if there are any."""
    structure: str = ""
    """If `name` is a feature, the structure that has it."""
    property: str = ""
    bits: int = 0
    """The bits that `property` must have."""


@dataclass(frozen=True)
class Registry:
    ways: dict[str, list[Way]]
    structures: dict[str, Structure]
    """The structures of features that matter to shaders, with `CORE_FEATURES` first."""
    depends_on: dict[str, list[str]]
    """The extensions that an extension may need."""

    def ways_to(self, need: str) -> list[Way]:
        """A capability loses its suffix when it joins the core, and the tools may be older or newer than that."""
        stem = re.sub("(KHR|EXT)$", "", need)
        return next((self.ways[name] for name in (need, stem, f"{stem}KHR", f"{stem}EXT") if name in self.ways), [])


def _version(text: str) -> tuple[int, int] | None:
    found = re.search(r"VERSION_(\d)_(\d)", text)
    return (int(found[1]), int(found[2])) if found else None


def read_registry(data: bytes) -> Registry:
    root = ElementTree.fromstring(data)
    values: dict[str, int] = {}
    for parent in (*root.iterfind("feature"), *root.iterfind("extensions/extension"), *root.iterfind("enums")):
        for enum in parent.iter("enum"):
            if "offset" in enum.attrib:  # the specification's rule for the numbers that extensions add
                extension = int(enum.get("extnumber") or parent.attrib["number"])
                values[enum.attrib["name"]] = 10**9 + 1000 * (extension - 1) + int(enum.attrib["offset"])
            elif "bitpos" in enum.attrib:
                values[enum.attrib["name"]] = 1 << int(enum.attrib["bitpos"])
            elif enum.get("value", "").isdigit():
                values[enum.attrib["name"]] = int(enum.attrib["value"])
    types = {each.get("name", ""): each for each in root.iterfind("types/type[@category='struct']")}

    def way(row: dict[str, str]) -> Way:
        if "version" in row:
            version = _version(row["version"]) or (1, 0)
            return Way(name="Vulkan {}.{}".format(*version), version=version)
        if "extension" in row:
            return Way(name=row["extension"], extensions=(row["extension"],))
        if "property" in row:
            name = row["member"] if row["value"] == "VK_TRUE" else row["value"]
            return Way(name=name, property=row["member"], bits=values.get(row["value"], 1))
        structure = types[row["struct"]].get("alias", row["struct"])
        if structure in CORE_FEATURES:
            return Way(name=row["feature"], structure=structure, version=CORE_FEATURES[structure])
        extensions = tuple(name for name in re.findall(r"VK_\w+", row.get("requires", "")) if not _version(name))
        return Way(name=row["feature"], structure=structure, extensions=extensions)

    def structure(name: str) -> Structure:
        members = types[name].findall("member")
        features = tuple(each.findtext("name", "") for each in members if each.findtext("type") == "VkBool32")
        return Structure(values.get(members[0].get("values", ""), 0), features)

    needs = (*root.iterfind("spirvcapabilities/*"), *root.iterfind("spirvextensions/*"))
    ways = {need.attrib["name"]: [way(row.attrib) for row in need] for need in needs}
    named = [*CORE_FEATURES, *(each.structure for own in ways.values() for each in own if each.structure)]
    depends_on = {
        each.attrib["name"]: re.findall(r"VK_\w+", each.get("requires") or each.get("depends", ""))
        for each in root.iterfind("extensions/extension")
    }
    return Registry(ways, {name: structure(name) for name in named}, depends_on)
