"""For `compare: arrays`, finds the arrays that vary from run to run."""

from xrun.compare.arrays import compare_arrays
from xrun.compare.types import TYPES
from xrun.record.model import Status
from xrun.suites.base import JobContext, Observation, Output
from xrun.suites.python.running import PytestRun


def mark_what_varies(first: PytestRun) -> None:
    """In a cell that may be the reference, run the tests again, and mark the values that are not the same.

    The second run has another hash seed, so that values which follow the order of a set show too. An experiment needs
    no second run, since the stored run says what varies.
    """
    context, job = first.folder.context, first.folder.context.job
    with_arrays = {name: each for name, each in context.observations.items() if each.ran and each.outputs}
    if not with_arrays or job.describes_programs or not (job.as_reference or job.cell.native):
        return
    # The tests without arrays run too, since they may draw random numbers.
    cut_off = (Status.CRASHED, Status.TIMEOUT)
    wanted = {name for name, each in context.observations.items() if each.result.status not in cut_off}
    again: dict[str, Observation] = {}
    PytestRun(
        folder=first.folder,
        request=first.request,
        variables=first.variables | {"PYTHONHASHSEED": "2" if first.variables["PYTHONHASHSEED"] == "1" else "1"},
        pattern=None,
        is_wanted=lambda name, _: name in wanted,
        record=lambda observation: again.update({observation.result.case: observation}),
    ).run()
    for name, observation in with_arrays.items():
        if name in again and again[name].outputs:
            second = {each.name: each for each in again[name].outputs}
            for output in observation.outputs:
                assert output.asserted
                output.asserted.varies = not _is_steady(context, output, second.get(output.name))


def _is_steady(context: JobContext, first: Output, second: Output | None) -> bool:
    """Whether a second run has given the same values, as far as the tolerance can tell."""
    if second is None or (first.dtype, first.shape) != (second.dtype, second.shape):
        return False
    if first.digest == second.digest or first.exact:
        return first.digest == second.digest
    assert first.asserted
    kind, stated = TYPES[first.dtype], context.suite.tolerance
    got, reference = (kind.bits(context.session.spool.get(each.digest)) for each in (second, first))
    tolerance = stated.tolerance if stated else first.asserted.tolerance
    return not compare_arrays(kind, first.shape, got, reference, tolerance).result.problem
