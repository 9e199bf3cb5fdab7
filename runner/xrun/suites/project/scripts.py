"""Runs the shell scripts of a build that works inside its copy of the sources, as Make and Autotools do."""

from xrun.build.incremental import Traced
from xrun.build.workspace import MAX_BUILD_SLOTS, BuildWorkspace
from xrun.suites.base import JobContext
from xrun.suites.project.steps import BuildStep, run_step


def script_environment(workspace: BuildWorkspace) -> dict[str, str]:
    return workspace.compiler_environment() | {"XRUN_SOURCE": str(workspace.source)} | workspace.environment()


def run_script(context: JobContext, workspace: BuildWorkspace, doing: str, script: str, traced: Traced = list) -> None:
    if not script:
        return
    slots = context.setup.builder.slots
    with slots.share(MAX_BUILD_SLOTS if "XRUN_JOBS" in script else 1, context.session.stop) as width:
        step = BuildStep(
            argv=workspace.with_tools_on_path(script),
            doing=doing,
            shown=script,
            cwd=workspace.source,
            env=script_environment(workspace) | {"XRUN_JOBS": str(width)},
            slots=0,
            may_download=True,
        )
        run_step(context, workspace, step, traced)
