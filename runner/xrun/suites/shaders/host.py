"""Builds the host program, host.c, for a cell, and gives it the cell's driver and layer."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from xrun.build.steps import link_own
from xrun.errors import Unavailable, Unbuilt
from xrun.machines.base import Machine
from xrun.matrix.cells import Cell
from xrun.platforms.loader import LIBRARY_PATH
from xrun.session import Session
from xrun.suites.arrays.batch import HARNESS
from xrun.suites.arrays.inputs import FAMILIES
from xrun.suites.shaders.compilers import PROGRAMS, is_validated
from xrun.suites.shaders.device import Device, Enabled
from xrun.suites.shaders.fitting import Layout
from xrun.suites.shaders.interface import Binding, texel_format
from xrun.suites.shaders.registry import Registry, read_registry
from xrun.suites.shaders.types import extent
from xrun.toolchains.packaged import provide
from xrun.toolchains.setup import CellSetup
from xrun.toolchains.tools import Needs, PackagedFile

HOST = Path(__file__).with_name("host.c")
HOST_FLAGS = ("-O2", "-w", "-ldl", "-lm")
_HEADER = PackagedFile(package="libvulkan-dev", name="include/vulkan/vulkan_core.h", for_building=True)
_REGISTRY = PackagedFile(package="libvulkan-dev", name="share/vulkan/registry/vk.xml", for_building=True)
_LOADER = PackagedFile(package="libvulkan1", name="libvulkan.so.1")
_LAYER = PackagedFile(package="vulkan-validationlayers", name="libVkLayer_khronos_validation.so")
_DRIVERS = {
    "lavapipe": PackagedFile(package="mesa-vulkan-drivers", name="libvulkan_lvp.so", alone=False),
    "swiftshader": PackagedFile(package="chromium-common", name="chromium/libvk_swiftshader.so"),
}


def libraries_of(cell: Cell) -> dict[str, PackagedFile]:
    """The libraries that the host loads, by the variable that names each. A real device has its own driver."""
    found = {"XRUN_VK_LOADER": _LOADER}
    if cell.target.software_driver:
        found["XRUN_VK_DRIVER"] = _DRIVERS[cell.target.software_driver]
    if is_validated(cell):
        found["XRUN_VK_LAYER"] = _LAYER
    return found


def needs_of(cell: Cell) -> Needs:
    # The layer is listed for every profile, so that the cells of a target, and its experiments, share one image.
    return Needs(programs=PROGRAMS, files=tuple(dict.fromkeys([_HEADER, _LAYER, *libraries_of(cell).values()])))


def library_env(session: Session, cell: Cell, machine: Machine) -> dict[str, str]:
    provided = {name: provide(session, machine, file, cell) for name, file in libraries_of(cell).items()}
    env = {name: str(each.path) for name, each in provided.items()}
    if folders := [folder for each in provided.values() for folder in each.library_folders]:
        env[LIBRARY_PATH] = ":".join(folders)
    return env


def device_env(cell: Cell) -> dict[str, str]:
    """The variables that choose the device and its width."""
    target = cell.target
    env = {"XRUN_VK_SUBGROUP": str(target.subgroup)} if target.subgroup else {}
    if not target.software_driver:
        return env | {"XRUN_VK_DEVICE": str(target.vulkan)}
    # Keep the user's cache of compiled shaders, and the desktop's own layers, out of the result.
    env |= {"MESA_SHADER_CACHE_DISABLE": "true", "VK_LOADER_LAYERS_DISABLE": "~implicit~"}
    if target.software_driver == "lavapipe" and isinstance(target.subgroup, int):
        env["LP_NATIVE_VECTOR_WIDTH"] = str(32 * target.subgroup)
    return env


def features_env(registry: Registry, structures: Iterable[str]) -> dict[str, str]:
    listed = (registry.structures[name] for name in structures)
    return {"XRUN_VK_FEATURES": " ".join(f"{each.type},{len(each.features)}" for each in listed)}


def shader_env(device: Device, enabled: Enabled, entry: str, layout: Layout, *, is_watched: bool) -> dict[str, str]:
    """The variables that tell the host how to run one shader, except where its file is."""

    def buffer(binding: Binding | None, size: int = 0) -> str:
        if binding is None:
            return "-1,0,0,0,0"
        return f"{binding.number},{binding.element},{binding.descriptor.value},{texel_format(binding)},{size}"

    blocks = {block: len(layout.arrays) + index for index, block in enumerate(layout.blocks)}
    buffers = [*map(buffer, layout.arrays), *(buffer(block, extent(block.views[0].type)) for block in blocks)]
    scalars = (
        (blocks[slot.block] if slot.block else -1, slot.offset, FAMILIES.index(slot.number.family), slot.number.size)
        for slot in layout.scalars
    )
    return {
        **features_env(device.registry, [*device.core_structures, *enabled.structures]),
        "XRUN_VK_EXTENSIONS": " ".join(enabled.extensions),
        "XRUN_VK_ENTRY": entry,
        "XRUN_VK_BUFFERS": " ".join(buffers),
        "XRUN_VK_SCALARS": " ".join(",".join(map(str, each)) for each in scalars),
        "XRUN_VK_WATCH": "1" if is_watched else "",
    }


def include_folder(session: Session, cell: Cell, setup: CellSetup) -> PurePosixPath:
    return provide(session, setup.builder, _HEADER, cell).path.parents[1]


@dataclass(frozen=True)
class Host:
    program: PurePosixPath
    env: Mapping[str, str]
    registry: Registry


def host_for(session: Session, cell: Cell, setup: CellSetup) -> Host:
    tools = (setup.builder, setup.runner, setup.toolchain.identity)
    program = session.once_for(tools, _build, session, cell, setup)
    path = provide(session, setup.builder, _REGISTRY, cell).path
    registry = session.once(_registry, setup.builder, path)
    return Host(program, library_env(session, cell, setup.runner) | device_env(cell), registry)


def _registry(machine: Machine, path: PurePosixPath) -> Registry:
    return read_registry(machine.read(path) or b"")


def _build(session: Session, cell: Cell, setup: CellSetup) -> PurePosixPath:
    """It is always linked dynamically, since a static program cannot load a driver."""
    text = HOST.read_bytes().replace(b'#include "harness.c"', HARNESS.read_bytes())
    # With -idirafter, a cross compiler finds Vulkan's headers in /usr/include, and still its own for all else.
    flags = ("-idirafter", str(include_folder(session, cell, setup)), *HOST_FLAGS)
    try:
        return link_own(session, setup, "host", text, *flags)
    except Unbuilt as failure:
        raise Unavailable(
            f"the host program for shaders does not build, and needs Vulkan 1.3's headers: {failure}"
        ) from None
