"""What the tests of shaders share."""

from pathlib import Path

from support import need, unavailable

LAVAPIPE = {"vulkan": "lavapipe", "subgroup": 8}
SWIFTSHADER = {"vulkan": "swiftshader"}
HEAD = "import numpy as np\nfrom xrun import *\nf32, u32 = np.float32, np.uint32\n"


def need_vulkan():
    need("glslangValidator", "spirv-opt")
    for name in ("libvulkan_lvp.so", "libVkLayer_khronos_validation.so", "libvk_swiftshader.so"):
        if not any(Path("/usr/lib").glob(f"*/{name}")):
            unavailable(f"needs {name}")


def glsl(body, declarations="layout(binding = 0) buffer Y { float y[]; };", size=1):
    return f"#version 450\n{declarations}\nlayout(local_size_x = {size}) in;\nvoid main() {{\n{body}\n}}\n"


def described(name, case, options=""):
    """The description of one shader with one case. `name` is its file."""
    return f"@shader({name!r}, {options})\ndef {Path(name).stem}(rng):\n    yield {case}\n"
