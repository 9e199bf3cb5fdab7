"""The commands that work on stored runs."""

from pathlib import Path

from xrun.errors import Mistake, Unavailable
from xrun.record import failures, history
from xrun.record import folder as run_folder
from xrun.record.locking import shared_lock
from xrun.record.merge import merged
from xrun.record.model import Results
from xrun.reports.files import replacing_run, write_reports
from xrun.reports.terminal import Terminal, print_report


def show(results: Results, named: Path | None) -> None:
    print_report(Terminal(), results, str(named or ""))


def report_again(run: Path | None) -> None:
    results = run_folder.read(run or history.latest())
    assert results.folder
    try:
        with shared_lock(results.folder):
            write_reports(results)
    except OSError as error:
        raise Unavailable(f"cannot write the reports into {results.folder}: {error.strerror}") from None
    finally:
        show(results, run)


def merge_runs(runs: list[Path], out: Path, *, strict: bool) -> int:
    from xrun.clues.cells import add_suspicions

    if any(run_folder.is_same_run(out, run) for run in runs):
        raise Mistake(f"--out {out} is one of the shards; give it a new folder")
    with replacing_run(out):
        results = merged([run_folder.read(run) for run in runs], out, strict=strict)
        add_suspicions(results)
        run_folder.write(results, out)
        write_reports(results)
        failures.update(results, failures.remembered(Path(results.matrix)))
        history.remember(out, Path(results.matrix), prunable=False)
    show(results, out)
    return results.exit_status
