"""The matrix keys of a kernel suite."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, ValidationInfo, model_validator

from xrun.cache import shipped
from xrun.matrix import fields as f
from xrun.matrix.model import Override
from xrun.matrix.sections import KeyMistake
from xrun.suites.cmake.settings import BuiltWithCMake
from xrun.suites.listed.settings import Options


def _kernels(value: Path, info: ValidationInfo) -> Path:
    return shipped("kernels") if str(value) == "bundled" else f.existing("folder")(value, info)


class KernelOverride(Options, Override):
    """Changes to a kernel suite in some cells. Lists and `env` add up; other keys replace."""


class KernelSuite(BuiltWithCMake):
    """Shaders, and C, C++ and Fortran functions, described in Python. The functions may call a CMake project."""

    kind = marker = "kernels"
    may_have_shaders = True

    kernels: Annotated[Path, AfterValidator(_kernels)]
    """A folder of kernel descriptions, or `bundled`."""
    link: f.Names = ()
    """The CMake project's library targets that the kernels call. Without any, the project only gives include paths."""
    pkg_config: f.Names = ()
    """The pkg-config modules whose include paths and definitions the kernels get. `libs` links their libraries."""
    overrides: f.OneOrMany[KernelOverride] = ()

    @model_validator(mode="after")
    def _keys_of_cmake_need_a_project(self) -> Self:
        parts: list[Options] = [] if self.cmake else [self, *self.overrides]
        for part in parts:
            for key in sorted(part.model_fields_set & {"link", "options", "preset"}):
                raise KeyMistake(key if part is self else "overrides", f"`{key}` has no use in a kernels suite")
        return self
