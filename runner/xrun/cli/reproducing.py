"""`xrun repro`: runs one case again, and handles --gdb, --shrink and --bundle."""

import io
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from xrun.cache import key
from xrun.errors import Exit, Mistake, XrunError
from xrun.experiments.backtraces import backtrace
from xrun.experiments.stored import StoredRun
from xrun.jobs.revisions import revisions_of
from xrun.machines.base import Content
from xrun.phrases import joined, plural
from xrun.record.model import WHOLE_SUITE, CaseResult, Results, Status
from xrun.reports.progress import progress
from xrun.reports.revisions import described
from xrun.reports.terminal import Terminal, print_entry
from xrun.reports.wording import Entry, one_line, status_word
from xrun.repro import gdb
from xrun.repro.bundle import SCRIPT, check_empty, exact_commands, without_secrets, write_bundle
from xrun.repro.reproduction import Reproduction, find_case, reproduce_stored
from xrun.repro.shrink import shrunk
from xrun.repro.trying import left_out_and_read, try_bundle
from xrun.session import Session
from xrun.suites.plan import MakesInputs
from xrun.suites.script import ReproScript

_Write = Callable[[ReproScript, Path], None]


def repro(
    run: Path | None, matrix: Path | None, cell: str, name: str, *, debug: bool, shrink: bool, bundle: Path | None
) -> int:
    stored = StoredRun.open(run, matrix)
    case, terminal = find_case(stored.results, cell, name), Terminal()
    if debug:
        gdb.check_terminal()
    if debug and stored.facts(cell).vulkan:
        raise Mistake("--gdb is for programs, and GDB cannot look into a shader. Try --shrink, or `xrun explain`.")
    if bundle:
        check_empty(bundle)
    with Session() as session:
        rerunner = stored.rerunner(session, case.suite, [case])
        if shrink and not isinstance(rerunner.plan, MakesInputs):
            raise Mistake(f"--shrink is for kernel suites, whose inputs xrun makes; '{case.suite}' is not one")
        kept = session.cache / "builds" / f"repro-{key(str(stored.folder.resolve()), case.key)[:8]}"
        with session.locked(kept):
            shutil.rmtree(kept, ignore_errors=True)
            with progress() as session.listener:
                found = reproduce_stored(stored, rerunner, case, kept)
                notes: list[str] = []
                if shrink and found.result.status.is_finding and found.result.status is not Status.UNBUILT:
                    found, notes = shrunk(stored, case, found, kept)
                _add_diagnosis(found, case)
            for note in notes:
                terminal.prose(note)
            _show(terminal, stored, case, found, kept, bundle)
        if debug and found.result.status not in (Status.UNBUILT, Status.ERROR, Status.SKIPPED):
            gdb.debug(found.rerunner, found.cell, found.result, terminal.prose)
    status = found.result.status
    if status is Status.UNBUILT and case.status is not Status.UNBUILT:
        terminal.prose("The case does not build now, so xrun cannot tell whether it still fails.", style="yellow")
        return Exit.ERROR
    return Exit.FINDINGS if status.is_finding else Exit.ERROR if status in (Status.ERROR, Status.SKIPPED) else Exit.OK


def _add_diagnosis(found: Reproduction, stored: CaseResult) -> None:
    """Copy what the stored run knows about the cause, if the status is unchanged, and add a backtrace to a crash."""
    result = found.result
    if result.status is stored.status:
        result.explanation = stored.explanation and replace(stored.explanation, trials=[])
        result.suspected += [each for each in stored.suspected if each.basis in ("matrix", "ending")]
    if result.status is Status.CRASHED and not found.cell.is_vulkan:
        try:
            result.backtrace = backtrace(found.rerunner, found.cell, result.case)
        except XrunError as error:
            found.rerunner.session.check()
            result.notes.append(f"no backtrace: {error}")


def _report_entry(results: Results, result: CaseResult) -> str:
    """The text of a case's entry in a report, without the line that says how to run `xrun repro`."""
    text = io.StringIO()
    print_entry(Terminal(text), results, Entry([result]))
    return "\n".join(line for line in text.getvalue().splitlines() if not line.startswith("  xrun repro "))


def _show(
    terminal: Terminal, stored: StoredRun, case: CaseResult, found: Reproduction, kept: Path, bundle: Path | None
) -> None:
    """Print the result and the commands that reproduce it, and write the bundle if the user asked for one."""
    result = found.result
    terminal.line(_report_entry(replace(stored.results, folder=kept), result))
    if result.status is not case.status:
        terminal.prose(f"In the run, its status was `{status_word(case)}`.", style="yellow")
    if result.status in (Status.ERROR, Status.SKIPPED) or (result.case == WHOLE_SUITE and not result.status.is_finding):
        return
    script = found.script()
    summary = _report_entry(replace(stored.results, folder=None), result)
    # The case has run with the sources as they are now, which may not be those of the stored run.
    (revision,) = revisions_of(script.context.session, [script.context.job.plan], stored.matrix.path)

    def write(written: ReproScript, folder: Path) -> None:
        write_bundle(found, written, folder, summary, described(revision))

    write(script, kept)
    setup = script.context.setup
    place = f", with the tools of the image {setup.image}" if setup.image else ""
    place += f"; the run itself started the program on {setup.host}" if setup.host else ""
    place += f"; the run itself started the program in {setup.runner.name}" if setup.emulator else ""
    terminal.line(f"\nThe commands{one_line(place)}:")
    for line in exact_commands(script, kept):
        terminal.line(f"  {line}")
    if bundle and not result.status.is_finding:
        terminal.prose("\nNo bundle was written, since the case does not fail.", style="yellow")
    elif bundle:
        _make_bundle(terminal, found, without_secrets(script, stored.matrix), script.files, bundle, write)


def _make_bundle(
    terminal: Terminal,
    found: Reproduction,
    script: ReproScript,
    all_files: dict[str, Content],
    bundle: Path,
    write: _Write,
) -> None:
    write(script, bundle)
    if needed := left_out_and_read(script, bundle, all_files):
        write(script := replace(script, needed=needed), bundle)
    sources = plural(sum(name.startswith("source/") for name in script.files), "source file")
    terminal.prose(f"\nWrote {bundle}: REPORT.md, {SCRIPT} and {sources}. Read them before you send them.")
    if script.left_out:
        terminal.prose("Left out, since they seem to hold keys or credentials:")
    for name, why in script.left_out.items():
        terminal.line(f"  {one_line(name)} ({one_line(why)})")
    if needed:
        lack = f"The bundle does not work without {joined(needed)}, which the case reads."
        terminal.prose(f"{lack} If there is no secret in that, copy it into {bundle / 'source'}.", style="yellow")
    elif problem := try_bundle(script, bundle):
        terminal.prose(f"Its script did not reproduce the finding here: {problem}", style="yellow")
    elif needed is None:
        doubt = "Without strace, xrun cannot tell whether that is for want of those files."
        terminal.prose(f"Its script fails too. {doubt}", style="yellow")
    else:
        tools = f" with the tools of {release}" if (release := found.cell.target.tools_from) else ""
        terminal.prose(f"Its script was tried{tools}, and reproduces the finding.")
