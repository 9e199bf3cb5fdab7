"""`xrun repro`: one case again, and what follows from --gdb, --shrink and --bundle."""

import io
import shutil
from dataclasses import replace
from pathlib import Path

from xrun.cache import key
from xrun.errors import Exit, Mistake, XrunError
from xrun.experiments.backtraces import backtrace
from xrun.experiments.inputs import call_of, with_calls
from xrun.experiments.rerunner import Rerunner
from xrun.experiments.stored import StoredRun
from xrun.record.model import WHOLE_SUITE, CaseResult, Results, Status
from xrun.reports.progress import progress
from xrun.reports.terminal import Terminal, print_entry
from xrun.reports.wording import Entry, one_line, plural
from xrun.repro import gdb
from xrun.repro.bundle import (
    SCRIPT,
    check_empty,
    doubt_about,
    exact_commands,
    for_strangers,
    write_bundle,
)
from xrun.repro.reproduction import Reproduction, find_case, reproduce
from xrun.repro.shrink import BUDGET, Shrinker, describe_inputs, non_zero_elements, same_way
from xrun.repro.steps import Steps, steps_for
from xrun.session import Session
from xrun.suites.kernels.plan import KernelPlan


def repro(
    run: Path | None, matrix: Path | None, cell: str, name: str, *, debug: bool, shrink: bool, bundle: Path | None
) -> int:
    stored = StoredRun.open(run, matrix)
    case, terminal = find_case(stored.results, cell, name), Terminal()
    if debug:
        gdb.check_terminal()
    if bundle:
        check_empty(bundle)
    if shrink and not case.kernel:
        raise Mistake(f"--shrink is for kernel suites, whose inputs xrun makes; '{case.suite}' is not one")
    with Session() as session:
        rerunner = Rerunner(session, stored.plan(session, case.suite, [case]), stored.matrix.reference.name)
        kept = session.cache / "builds" / f"repro-{key(str(stored.folder.resolve()), case.key)[:8]}"
        with session.locked(kept):
            shutil.rmtree(kept, ignore_errors=True)
            with progress() as session.listener:
                found = reproduce(rerunner, stored.cell(cell), stored.reference_for(case), case.case, kept)
                notes: list[str] = []
                if shrink and found.result.status.is_finding:
                    found = _shrunk(stored, case, found, kept, notes)
                _complete(found, case)
            for note in notes:
                terminal.prose(note)
            _show(terminal, stored, case, found, kept, bundle)
        if debug and found.result.status not in (Status.UNBUILT, Status.ERROR, Status.SKIPPED):
            gdb.debug(found.rerunner, found.cell, found.result, terminal.prose)
    status = found.result.status
    return Exit.FINDINGS if status.is_finding else Exit.ERROR if status in (Status.ERROR, Status.SKIPPED) else Exit.OK


def _complete(found: Reproduction, stored: CaseResult) -> None:
    """What the run has learnt of the cause still holds, if the case fails as it did."""
    result = found.result
    if result.status is stored.status:
        result.explanation = stored.explanation and replace(stored.explanation, trials=[])
        result.suspected += [each for each in stored.suspected if each.basis in ("matrix", "ending")]
    if result.status is Status.CRASHED:
        try:
            result.backtrace = backtrace(found.rerunner, found.cell, result.case)
        except XrunError as error:
            found.rerunner.session.check()
            result.notes.append(f"no backtrace: {error}")


def _shrunk(stored: StoredRun, case: CaseResult, found: Reproduction, kept: Path, notes: list[str]) -> Reproduction:
    rerunner, cell = found.rerunner, found.cell
    session, plan, whole = rerunner.session, rerunner.plan, stored.whole_plan(rerunner.session, case.suite)
    assert isinstance(plan, KernelPlan) and isinstance(whole, KernelPlan)
    if found.result.status is Status.UNBUILT:
        return found
    if found.result.status is Status.TIMEOUT:  # each candidate that hangs would take the whole limit
        cell = cell.with_target(timeout=min(cell.timeout(plan.suite), 3))
    own_reference = found.reference.cell if found.reference else None
    shrinker = Shrinker(rerunner, cell, own_reference)
    with session.listener.task("shrinking", "looking for a smaller case"):
        call = shrinker.smallest(whole, call_of(plan, case.case), found.result)
    notes.append(f"The smallest case of {case.kernel} that fails in this way is {call.record.name}.")
    smallest = reproduce(
        rerunner.with_plan(with_calls(session, plan, [call])), cell, own_reference, call.record.name, kept
    )
    if not same_way(smallest.result, found.result):
        notes[-1] = f"No smaller case of {case.kernel} fails in this way by itself."
        call, smallest = call_of(plan, case.case), found
    shrinker.reference = own_reference or stored.passing_cell(case)
    with session.listener.task("shrinking", "simplifying its inputs"):
        simplest = shrinker.simplest(call) if shrinker.reference or not found.seen.ran else None
    if simplest is None:
        notes.append("Its inputs stay as they are: `expect` holds only for them, and no cell differs from this one.")
        return smallest
    result = reproduce(
        rerunner.with_plan(with_calls(session, plan, [simplest])), cell, shrinker.reference, call.record.name, kept
    )
    if not result.result.status.is_finding:
        notes.append("Its inputs stay as they are: simpler ones fail only after other calls in the same process.")
        return smallest
    before, after = non_zero_elements(call), non_zero_elements(simplest)
    cut = f" (stopped after {BUDGET:g} s)" if shrinker.ran_out else ""
    notes.append(f"It still fails with {plural(after, 'non-zero element')}, from {before:,}{cut}:")
    notes += [f"  {line}" for line in describe_inputs(simplest)]
    return result


def _described(results: Results, result: CaseResult) -> str:
    """The entry of a report, less its last line, which says how to run `xrun repro`."""
    text = io.StringIO()
    print_entry(Terminal(text), results, Entry([result]))
    return "\n".join(line for line in text.getvalue().splitlines() if not line.startswith("  xrun repro "))


def _show(
    terminal: Terminal, stored: StoredRun, case: CaseResult, found: Reproduction, kept: Path, bundle: Path | None
) -> None:
    result = found.result
    terminal.line(_described(replace(stored.results, folder=kept), result))
    if result.status is not case.status:
        terminal.prose(f"In the run, its status was `{case.status}`.", style="yellow")
    if result.status in (Status.ERROR, Status.SKIPPED) or (result.case == WHOLE_SUITE and not result.status.is_finding):
        return
    steps, plan = steps_for(found), found.rerunner.plan
    inputs = describe_inputs(call_of(plan, result.case)) if isinstance(plan, KernelPlan) else []
    summary = _described(replace(stored.results, folder=None), result)
    write_bundle(found, steps, kept, summary, inputs)
    setup = steps.context.setup
    place = f", with the tools of the image {setup.image}" if setup.image else ""
    place += f"; the run itself started the program on {setup.runner.name}" if setup.backend == "ssh" else ""
    terminal.line(f"\nThe commands{one_line(place)}:")
    for line in exact_commands(steps, kept):
        terminal.line(f"  {line}")
    if bundle and not result.status.is_finding:
        terminal.prose("\nNo bundle was written, since the case does not fail.", style="yellow")
    elif bundle:
        steps = for_strangers(steps, stored.matrix)
        write_bundle(found, steps, bundle, summary, inputs)
        sources = plural(sum(name.startswith("source/") for name in steps.files), "source file")
        terminal.prose(f"\nWrote {bundle}: REPORT.md, {SCRIPT} and {sources}. Read them before you send them.")
        _tell_of_secrets(terminal, steps)
        if doubt := doubt_about(steps, bundle):
            terminal.prose(f"Its script did not reproduce the finding here: {doubt}", style="yellow")
        else:
            terminal.prose("Its script was tried, and reproduces the finding.")


def _tell_of_secrets(terminal: Terminal, steps: Steps) -> None:
    if steps.left_out:
        terminal.prose("Left out, since they seem to hold keys or credentials (copy in any that the case needs):")
    for name, why in steps.left_out.items():
        terminal.line(f"  {one_line(name)} ({one_line(why)})")
    if names := steps.secrets:
        terminal.prose(
            f"Warning: {SCRIPT} has the value of {', '.join(names)} from `env`, which seems to be a secret. "
            "Name it under `pass_env` instead, and the bundle will only ask for it. "
            "Or add allow: [stored-secret] to the matrix.",
            style="yellow",
        )
