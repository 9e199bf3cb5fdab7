"""How long many small cases of one shader take."""

from collections.abc import Iterator
from pathlib import Path

from measuring import Figure, write, xrun
from waiting import against

_SHADER = """#version 450
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Scalars { float a; };
void main() { y[gl_GlobalInvocationID.x] = a * x[gl_GlobalInvocationID.x]; }
"""
_DESCRIPTION = """
import numpy as np
from xrun import Case, Out, shader

@shader("scale.comp")
def scale(rng):
    for n in range(1000):
        x = rng.standard_normal(16, dtype=np.float32)
        yield Case(str(n), {"x": x, "y": Out(np.float32, 16), "a": 2}, {"y": 2 * x}, groups=1)
"""


def shaders(folder: Path) -> Iterator[Figure]:
    write(folder, {"scale.comp": _SHADER, "scale.py": _DESCRIPTION})
    for profile in ("release", "debug"):
        matrix = {"targets": {"gpu": {"vulkan": "lavapipe"}}, "profiles": profile, "suites": {"s": {"kernels": "."}}}
        write(folder, {"matrix.yaml": matrix})
        cold = [xrun(folder, env={"XRUN_CACHE": f"{folder}/.cache-{profile}-{n}"}) for n in range(5)]
        warm = [xrun(folder, env={"XRUN_CACHE": f"{folder}/.cache-{profile}-0"}) for _ in range(5)]
        yield against(f"1,000 small cases of one shader in {profile}, cold", cold, 3)
        yield against("... again", warm, 3)
