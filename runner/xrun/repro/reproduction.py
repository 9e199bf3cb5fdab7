"""Finds the case that the user names, and runs it again beside its reference."""

from dataclasses import dataclass, replace
from pathlib import Path

from xrun.backends.base import setup_for
from xrun.errors import Mistake, did_you_mean
from xrun.experiments.rerunner import Rerun, Rerunner, is_ok
from xrun.experiments.stored import StoredRun
from xrun.jobs.judge import Judge
from xrun.machines.base import Command
from xrun.matrix.cells import Cell, suite_in
from xrun.passed import Hider
from xrun.record.model import CaseResult, Results
from xrun.suites.base import Hooks, JobContext
from xrun.suites.script import ReproScript


def find_case(results: Results, cell: str, name: str) -> CaseResult:
    cells = [each.name for each in results.cells]
    if cell not in cells:
        raise Mistake(f"the run {results.folder} has no cell '{cell}'. {did_you_mean(cell, cells)}")
    own = [case for case in results.cases if case.cell == cell]
    found = [case for case in own if f"{case.suite}/{case.case}" == name] or [c for c in own if c.case == name]
    found = found or [case for case in own if name in (case.suite, case.parent, f"{case.suite}/{case.parent}")]
    found = found or [
        case for case in own if case.parent and case.case in (f"{case.parent}/{name}", f"{case.parent}::{name}")
    ]
    if len(found) == 1:
        return found[0]
    if found:
        found.sort(key=lambda case: not case.status.is_finding)
        some = ", ".join(f"{case.suite}/{case.case}" for case in found[:6])
        raise Mistake(f"'{name}' names {len(found)} cases in {cell}. Give one as SUITE/CASE: {some}")
    names = [f"{case.suite}/{case.case}" if "/" in name else case.case for case in own]
    raise Mistake(f"{cell} has no case '{name}' in the run {results.folder}. {did_you_mean(name, names)}")


@dataclass(frozen=True)
class Reproduction:
    rerunner: Rerunner
    rerun: Rerun
    reference: Rerun | None
    result: CaseResult
    commands: list[Command]
    """The commands that xrun started for the case, beginning with those of its fixtures."""

    @property
    def cell(self) -> Cell:
        return self.rerun.cell

    def script(self) -> ReproScript:
        """The shell commands that build and run the case without xrun."""
        session, plan, cell = self.rerunner.session, self.rerunner.plan, self.cell
        job, needs, suite = self.rerunner.job(cell, [self.result.case]), plan.needs(cell), suite_in(cell, plan.suite)
        setup = setup_for(session, cell, needs)
        context = JobContext(
            self.rerun.facts, session=session, job=job, suite=suite, setup=setup, launcher=setup.launcher
        )
        context.built += self.rerun.built
        case = Hider(cell.hidden_values).revealed_in_name(self.result.case)
        script = ReproScript(context, case, self.commands, needs.programs)
        script.build.append('WORK=$(mktemp -d "$PWD/work.XXXXXX") && : >"$WORK/made-by-reproduce.sh"')
        script.build.append('cp -R source "$WORK" && cd "$WORK/source"')
        if setup.libraries:
            script.roots[str(setup.libraries.root)] = "LIBRARIES"
        script.roots |= {text: name for name, each in script.passed.items() for text in each.texts_to_mask[:1]}
        script.export(cell.env(suite))
        plan.write_script(script)
        return script


def reproduce_stored(stored: StoredRun, rerunner: Rerunner, case: CaseResult, data: Path) -> Reproduction:
    """Run a case of a stored run again. A test with its own verdict gets a reference only if there is a use for one."""
    cell, plan, name = stored.cell(case.cell), rerunner.plan, case.case
    compares = bool(case.outputs) or not plan.tests_judge_themselves or plan.needs_reference(None)
    found = reproduce(rerunner, cell, stored.reference_for(case) if compares else None, name, data)
    has_hidden_failure = found.rerun.ran and any(each.has_failed for each in found.rerun.exits)
    if not compares and (found.rerun.outputs or has_hidden_failure) and cell.name != stored.matrix.reference.name:
        found = reproduce(rerunner, cell, stored.cell(stored.matrix.reference.name), name, data)
    # A flaky case was caught within `repeat` runs, so it takes a good many more to say that it passes. Without a
    # reference, it is held against its first run.
    reference = found.reference or found.rerun
    for _ in range(3 * max(stored.results.repeat, 5) - 1 if case.flaky else 0):
        if not is_ok(found.result):
            break
        rerun = rerunner.run_uncached(cell, [name])[name]
        rerunner.session.check()
        result = rerunner.judged(rerun, reference, Judge(rerunner.session.spool, data))
        found = replace(found, rerun=rerun, reference=reference, result=result)
    return found


def reproduce(rerunner: Rerunner, cell: Cell, reference_cell: Cell | None, case: str, data: Path) -> Reproduction:
    """Run a case and its reference, and judge it. A finding's inputs and outputs are saved in the folder `data`."""
    started: list[Command] = []
    commands: list[Command] = []
    real_name = Hider(cell.hidden_values).revealed_in_name(case)

    def after(result: CaseResult) -> None:
        if real_name in (result.case, result.parent):
            commands[:] = started

    def run(each: Cell) -> Rerun:
        hooks = Hooks(before_command=started.append, after_case=after) if each is cell else None
        return rerunner.run_uncached(each, [case], hooks)[case]

    rerun, reference = rerunner.session.map(run, [cell, reference_cell]) if reference_cell else (run(cell), None)
    rerunner.session.check()
    result = rerunner.judged(rerun, reference, Judge(rerunner.session.spool, data))
    return Reproduction(rerunner, rerun, reference, result, commands)
