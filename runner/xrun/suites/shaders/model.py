"""A shader once its description is checked."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from xrun.suites.arrays.model import Callee

LANGUAGE_OF = {".hlsl": "hlsl", ".comp": "glsl", ".glsl": "glsl", ".slang": "slang", ".spv": "spirv"}
SHADER_SUFFIXES = (*LANGUAGE_OF, ".hlsli", ".glsli", ".fxh")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a shader is compiled. Paths are from the tree's root."""

    file: str
    entry: str = "main"
    defines: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    flags: tuple[tuple[str, str], ...] = ()
    """Each flag with the compiler that it is for."""
    constants: tuple[tuple[str | int, bool | int | float], ...] = ()
    """The values of specialisation constants, by name or by number."""

    @property
    def language(self) -> str:
        return LANGUAGE_OF[PurePosixPath(self.file).suffix.lower()]


@dataclass(kw_only=True, eq=False)
class Shader(Callee):
    takes_groups = True

    recipe: Recipe
    raw: tuple[str, ...] = ()
    """The arrays that are passed as bytes, whatever type the shader declares."""
