"""The commands that work on stored runs."""

from pathlib import Path

from xrun.errors import Unavailable
from xrun.record import folder as run_folder
from xrun.record import history
from xrun.record.merge import merged
from xrun.record.model import Results
from xrun.reports.files import write_reports
from xrun.reports.terminal import Terminal, print_report


def show(results: Results, named: Path | None) -> None:
    print_report(Terminal(), results, str(named or ""))


def report_again(run: Path | None) -> None:
    results = run_folder.read(run or history.latest())
    try:
        write_reports(results)
    except OSError as error:
        raise Unavailable(f"cannot write the reports into {results.folder}: {error.strerror}") from None
    finally:
        show(results, run)


def merge_runs(runs: list[Path], out: Path, *, strict: bool) -> int:
    from xrun.diagnose.cells import add_suspicions

    results = merged([run_folder.read(run) for run in runs], out, strict=strict)
    add_suspicions(results)
    run_folder.write(results, out)
    write_reports(results)
    history.remember(out, Path(results.matrix), prunable=False)
    show(results, out)
    return results.exit_status
