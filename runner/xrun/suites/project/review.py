"""Adds notes and warnings about a project's own build once it has ended, whether or not it succeeded."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from xrun.build.workspace import BuildWorkspace
from xrun.errors import Unavailable, Unbuilt
from xrun.suites.base import JobContext
from xrun.suites.project.disagreements import report_disagreements
from xrun.suites.sources import warn_of_ignored_sources

OTHER_FOLDER = "Set XRUN_CACHE, or the `workdir` of an SSH target, to another folder."
_SPECIAL_TO_BUILD_TOOLS = re.compile(r"""[;:,"'`\\\n|#$%&*?()<>\[\]{}]""")


@contextmanager
def reviewed(
    context: JobContext, workspace: BuildWorkspace, is_final: Callable[[], bool] = lambda: True
) -> Iterator[None]:
    """Review the build that runs inside this block. If it failed, raise its error after the review.

    `is_final` says afterwards whether that was the real build, and not one that only found out what it needs.
    """
    failure = None
    try:
        yield
    except Unbuilt as error:
        failure = error
    if not failure and not is_final():
        return
    report_disagreements(context, workspace, workspace.calls())
    warn_of_ignored_sources(context, workspace.source)
    if failure and (found := _SPECIAL_TO_BUILD_TOOLS.search(str(workspace.root))):
        raise Unavailable(
            f"the build failed ({failure}), perhaps only because the path of {workspace.root.parent} has {found[0]!r}. "
            + OTHER_FOLDER
        )
    if failure:
        raise failure
