"""The matrix keys of an Autotools suite."""

from typing import Annotated

from pydantic import AfterValidator

from xrun.matrix import fields as f
from xrun.suites.listed.settings import ListedSuite, has_one_of


class AutotoolsSuite(ListedSuite):
    """A project with a `configure` script, each of whose Automake tests is a case."""

    kind = marker = "autotools"

    autotools: Annotated[f.Folder, AfterValidator(has_one_of("configure.ac", "configure", "configure.in"))]
    """An Autotools project."""
    bootstrap: str | None = None
    """A shell command that makes `configure`; by default `autoreconf -fi`, where that is needed."""
