"""What is said about a project's own build once it has ended, well or not."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from xrun.build.workspace import BuildWorkspace
from xrun.errors import Unavailable, Unbuilt
from xrun.suites.base import JobContext
from xrun.suites.project.disagreements import report_disagreements
from xrun.suites.sources import warn_of_ignored_sources

OTHER_FOLDER = "Set XRUN_CACHE, or the `workdir` of an SSH target, to another folder."
_SPECIAL_TO_BUILD_TOOLS = re.compile(r"""[;:,"'`\\\n|#$%&*?()<>\[\]{}]""")


@contextmanager
def reviewed(context: JobContext, workspace: BuildWorkspace) -> Iterator[None]:
    """The build runs inside this block."""
    failure = None
    try:
        yield
    except Unbuilt as error:
        failure = error
    report_disagreements(context, workspace, workspace.calls())
    warn_of_ignored_sources(context, workspace.source)
    if failure and (odd := _SPECIAL_TO_BUILD_TOOLS.search(str(workspace.root))):
        raise Unavailable(
            f"the build failed ({failure}), perhaps only because the path of {workspace.root.parent} has {odd[0]!r}. "
            + OTHER_FOLDER
        )
    if failure:
        raise failure
