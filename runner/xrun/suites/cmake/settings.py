"""The matrix keys of a CMake suite."""

from typing import Annotated

from pydantic import AfterValidator

from xrun.matrix import fields as f
from xrun.matrix.model import Suite
from xrun.suites.listed.settings import Labels, ListedSuite, Options, has_one_of


class BuiltWithCMake(Options, Suite):
    """What a CMake suite has in common with a kernel suite that uses a CMake project."""

    cmake: Annotated[f.Folder, AfterValidator(has_one_of("CMakeLists.txt"))] | None = None
    """A CMake project."""
    preset: str | None = None
    """One of the project's configure presets."""


class CMakeSuite(Labels, ListedSuite, BuiltWithCMake):
    """A CMake project, each of whose CTest tests is a case."""

    kind = marker = "cmake"
