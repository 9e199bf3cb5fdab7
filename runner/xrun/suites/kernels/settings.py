"""The matrix keys of a kernel suite."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, ValidationInfo, model_validator

from xrun.cache import shipped
from xrun.matrix import fields as f
from xrun.matrix.model import KeyMistake, Override
from xrun.suites.cmake.settings import BuiltWithCMake, CMakeOptions


def _kernels(value: Path, info: ValidationInfo) -> Path:
    return shipped("kernels") if str(value) == "bundled" else f.existing("folder")(value, info)


class KernelOverride(CMakeOptions, Override):
    """Changes to a kernel suite in some cells. Lists and `env` add up; other keys replace."""


class KernelSuite(BuiltWithCMake):
    """C and C++ functions that are described in Python. They may call the libraries of a CMake project."""

    kind = marker = "kernels"

    kernels: Annotated[Path, AfterValidator(_kernels)]
    """A folder of kernel descriptions, or `bundled`."""
    link: f.Names = ()
    """The CMake project's library targets that the kernels call."""
    overrides: f.OneOrMany[KernelOverride] = ()

    @model_validator(mode="after")
    def _cmake_goes_with_link(self) -> Self:
        if self.cmake and not self.link:
            raise KeyMistake(
                "cmake", "with both `kernels` and `cmake`, `link` must name the targets that the kernels call"
            )
        parts: list[CMakeOptions] = [] if self.cmake else [self, *self.overrides]
        for part in parts:
            for key in sorted(part.model_fields_set & {"link", "options"}):
                raise KeyMistake(key if part is self else "overrides", f"`{key}` has no use in a kernels suite")
        return self
