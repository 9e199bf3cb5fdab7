"""The matrix keys of a Meson suite."""

from typing import Annotated

from pydantic import AfterValidator

from xrun.matrix import fields as f
from xrun.suites.listed.settings import Labels, ListedSuite, has_one_of


class MesonSuite(Labels, ListedSuite):
    """A Meson project, each of whose tests is a case."""

    kind = marker = "meson"

    meson: Annotated[f.Folder, AfterValidator(has_one_of("meson.build"))]
    """A Meson project."""
    parallel: bool = True
    """Whether a cell's tests may run side by side, as they do under `meson test`."""
