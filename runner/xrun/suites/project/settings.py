"""The matrix keys of every suite that runs a project's own programs, and compares what they print or write."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from xrun.matrix import fields as f
from xrun.matrix.model import Suite
from xrun.matrix.sections import Section

RAW_TYPES = (
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "complex64", "complex128", "bfloat16", "float8_e4m3fn", "float8_e5m2"),
)


class ProjectKeys(Section):
    """The keys that an override may have too."""

    check: f.File | None = None
    """A file of FileCheck patterns for each case's stdout."""


class PrintingSuite(ProjectKeys, Suite):
    ignore: f.Regexes = ()
    """Regular expressions for text that is left out of the comparison."""
    integers: Literal["exact", "tolerant"] = "exact"
    """Whether the tolerance also holds between two printed whole numbers."""

    @property
    def tolerant_integers(self) -> bool:
        return self.integers == "tolerant"


class ProjectSuite(PrintingSuite):
    compare: Literal["stdout", "status"] | None = None
    """Whether what a case prints is compared; by default for commands, and not for CMake."""
    outputs: dict[str, Annotated[str, BeforeValidator(f.one_of("type", RAW_TYPES))]] = Field(default_factory=dict)
    """By glob, the element type of raw files in $XRUN_OUT."""
