"""Writes the reports of a run folder, and makes sure that those of an earlier command are never left in their place."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from xrun.errors import Mistake, XrunError
from xrun.record import folder as run_folder
from xrun.record.coverage import read_measurement
from xrun.record.locking import exclusive_lock
from xrun.record.model import Results
from xrun.record.own_files import write_file
from xrun.reports.html import html_notice, html_report
from xrun.reports.junit import junit_notice, junit_report
from xrun.reports.lcov import lcov_report
from xrun.reports.markdown import markdown_notice, markdown_report

_REPORTS: dict[str, tuple[Callable[[Results], str], Callable[[str], str]]] = {
    "junit.xml": (junit_report, junit_notice),
    "summary.md": (markdown_report, markdown_notice),
    "report.html": (html_report, html_notice),
}
"""For each file, the function that renders a run's report, and the one that renders a notice of why there is no run."""


def write_reports(results: Results) -> None:
    """Write all reports into `results.folder`."""
    assert results.folder, "only a run that has a folder can have reports"
    for name, (report, _) in _REPORTS.items():
        write_file(results.folder, name, report(results))
    if results.coverage and (results.folder / run_folder.MEASUREMENT).exists():
        write_file(results.folder, run_folder.LCOV, lcov_report(read_measurement(results.folder)))


@contextmanager
def replacing_run(folder: Path) -> Iterator[None]:
    """Lock `folder` for a command that writes a run there.

    An earlier run's results and reports are removed at once, because the command may be killed before it can replace
    them. If the command fails, the reports are replaced by notices that say why.
    """
    with exclusive_lock(folder):
        had_run = any((folder / name).exists() for name in run_folder.VERDICT_FILES)
        run_folder.remove_verdict(folder)
        try:
            yield
        except BaseException as error:
            if (had_run or (folder / run_folder.MATRIX).exists()) and not _has_failed_run(folder):
                _write_notices(folder, error)
            raise


def _has_failed_run(folder: Path) -> bool:
    """Return whether the folder holds a run that did not pass.

    A command can fail after its run has ended. The results are then worth keeping, unless they would show a pass.
    """
    with suppress(Mistake):
        return not run_folder.read(folder).ok
    return False


def _write_notices(folder: Path, error: BaseException) -> None:
    # Only the first line is used. The later lines of a Mistake quote the matrix, which may hold a secret.
    reason = str(error).partition("\n")[0] if isinstance(error, XrunError) else type(error).__name__
    with suppress(OSError, Mistake):
        run_folder.remove_verdict(folder)
    for name, (_, notice) in _REPORTS.items():
        with suppress(OSError, Mistake):
            write_file(folder, name, notice(reason))
