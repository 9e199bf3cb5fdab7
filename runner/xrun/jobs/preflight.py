"""The gaps and the advice that follow from the matrix, the suites' files and the command line alone."""

from collections.abc import Iterator

from xrun.build.tree import files_of
from xrun.globs import matches, matches_case
from xrun.jobs.selection import Schedule, Selection
from xrun.matrix.cells import Cell, Matrix, suite_in
from xrun.phrases import some_of
from xrun.record.model import RaisedWarning, grouped
from xrun.record.unmatched import unmatched_glob
from xrun.session import Session
from xrun.suites.plan import Plan
from xrun.warning_kinds import WarningKind


def early_warnings(
    session: Session, matrix: Matrix, plans: dict[str, Plan], selection: Selection, schedule: Schedule
) -> Iterator[RaisedWarning]:
    yield from _matrix_warnings(matrix)
    for option in schedule.unused_filters:
        yield unmatched_glob(f"{option} selects nothing beside the other filters and `exclude`")
    yield from _unset_variables(schedule)
    is_filtered = bool(selection.to_json().keys() - {"shard"})
    if matrix.shader_reference and not is_filtered:
        yield from _idle_targets(matrix, schedule)
    for plan in plans.values():
        yield from _unmatched_files(session, plan)
        if plan.cases(matrix.reference) == [] and not plan.stated.sweeps() and not is_filtered:
            yield RaisedWarning(
                kind=WarningKind.NOTHING_COMPARED,
                message="this suite compared nothing, since none of its kernels has a target",
                remedy="Add one, or leave the suite out with `exclude`.",
                suite=plan.name,
            )
        if selection.failed is None and not selection.exhaustive:
            yield from _only_sweeps(plan, selection, matrix.reference)


def _matrix_warnings(matrix: Matrix) -> Iterator[RaisedWarning]:
    for message in matrix.blank_keys:
        remedy = 'Give it a value ("*" stands for every name), or remove the key.'
        yield RaisedWarning(kind=WarningKind.BLANK_KEY, message=message, remedy=remedy)
    everywhere = [rule for rule in matrix.exclude if rule.target == rule.profile == ("*",)]
    for name in matrix.suites:
        if not matrix.cells_of(name) and not any(matches(name, rule.suite) for rule in everywhere):
            why = "the rules under `exclude`" if matrix.has_cpu_target else "the targets, which all have `vulkan`,"
            yield RaisedWarning(
                kind=WarningKind.NOTHING_COMPARED,
                message=f"{why} leave the suite {name} no cell, so it compared nothing",
                remedy=f"If that is meant, say so with the one rule {{suite: {name}}}.",
            )


def what_cannot_run(matrix: Matrix, plans: dict[str, Plan], selection: Selection) -> Iterator[RaisedWarning]:
    """The gaps for the kernels that the matrix has no target for. `plans` still have all their cases."""
    for name, plan in plans.items():
        kernels, why = plan.placed.left_out(selection.asked_for(matrix.cells_of(name)))
        wanted = [
            each for each in kernels if any(matches(each, [glob.partition("[")[0]]) for glob in selection.cases or "*")
        ]
        if wanted and why and selection.failed is None:
            yield RaisedWarning(
                kind=WarningKind.NOTHING_COMPARED,
                message=f"{some_of(wanted)} did not run, since {why}",
                remedy="Add a target that can run it.",
                suite=name,
                about=tuple(wanted),
            )


def _idle_targets(matrix: Matrix, schedule: Schedule) -> Iterator[RaisedWarning]:
    """The gaps for the targets that no suite has a case for, and that the grid therefore does not show."""
    idle = [cell for cell in matrix.cells if cell.target_name not in schedule.busy_targets and not cell.is_added]
    for is_vulkan, cells in grouped(idle, lambda cell: cell.is_vulkan).items():
        names = some_of(dict.fromkeys(cell.target_name for cell in cells), 8)
        message = f"nothing ran on {names}, where the suites have {'no' if is_vulkan else 'only'} shaders"
        yield RaisedWarning(kind=WarningKind.NOTHING_COMPARED, message=message, remedy="Take it out of `targets`.")


def _unset_variables(schedule: Schedule) -> Iterator[RaisedWarning]:
    unset: set[tuple[str, str]] = set()
    for job in schedule.jobs:
        cell, settings = job.cell, suite_in(job.cell, job.plan.suite)
        names = {*cell.target.pass_env, *cell.profile.pass_env, *settings.pass_env} - cell.env(settings).keys()
        unset |= {(job.plan.name, name) for name in names if name.isidentifier()}
    for suite, name in sorted(unset):
        yield RaisedWarning(
            kind=WarningKind.UNSET_VARIABLE,
            message=f"`pass_env` names {name}, which is not set",
            remedy="Set it where xrun is started, or give it a default under `env`.",
            suite=suite,
        )


def _unmatched_files(session: Session, plan: Plan) -> Iterator[RaisedWarning]:
    """Warn of each glob under `files` that matches nothing.

    `plan.tree.globs` starts with the same globs in the same order, made relative to the tree's root.
    """
    for written, glob in zip(plan.suite.files, plan.tree.globs, strict=False):
        if not any(matches(name, [glob, f"{glob}/*"]) for name in files_of(session, plan.tree)):
            yield unmatched_glob(f"'{written}' under `files` matches no file", suite=plan.name)


def _only_sweeps(plan: Plan, selection: Selection, cell: Cell) -> Iterator[RaisedWarning]:
    """Warn of selected kernels that have only a sweep, and so do not run without `--exhaustive`."""
    wanted = (plan.stated.group(name) for name in plan.stated.sweeps() if matches_case(name, selection.cases or ("*",)))
    with_cases = set(map(plan.stated.group, plan.cases(cell) or ()))
    if kernels := [kernel for kernel in dict.fromkeys(wanted) if kernel not in with_cases]:
        yield RaisedWarning(
            kind=WarningKind.ONLY_A_SWEEP,
            message=f"{some_of(kernels, 8)} did not run: a kernel that has only a sweep needs --exhaustive",
            remedy="Give it a Case as well.",
            about=tuple(kernels),
            suite=plan.name,
        )
