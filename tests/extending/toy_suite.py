"""A whole suite kind in one file. Each case is a C expression, whose value is compared with the reference cell's.

suites:
  sizes: {expressions: {long: sizeof(long)}}
"""

from dataclasses import dataclass

from xrun.build.flags import flags_of, static_flag
from xrun.build.steps import Step, building, install
from xrun.errors import Unbuilt
from xrun.machines.base import Capture, Command
from xrun.matrix.model import Suite
from xrun.platforms.languages import C
from xrun.record.model import Status
from xrun.suites.abilities import Studied
from xrun.suites.base import Observation, Output
from xrun.suites.endings import record_failure
from xrun.suites.plan import Plan
from xrun.suites.script import RUN, compiler
from xrun.toolchains.tools import Needs


class ExpressionSuite(Suite):
    """C expressions with integer values."""

    kind, marker = "toy", "expressions"

    expressions: dict[str, str]
    """By case name."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ExpressionPlan(Plan[ExpressionSuite], Studied):
    why_not_rebuilt = "`observe` does not pass an experiment's flags to the compiler"

    def cases(self, cell):
        return list(self.suite.expressions)

    def needs(self, cell):
        return Needs()

    def observe(self, context):
        for case in filter(context.pending, self.suite.expressions):
            try:
                context.record(self._run(context, case, self._build(context, case)))
            except Unbuilt as failure:
                context.record(Observation(context.result(case, Status.UNBUILT, str(failure)), log=failure.log))

    def write_script(self, script):
        script.files["source/main.c"] = self._source(script.case)
        script.build.append(f"{compiler(C)} {script.words(_flags(script.context))} main.c -o program")
        script.run = f"{RUN} ./program"

    def _source(self, case):
        statement = f'printf("%lld\\n", (long long)({self.suite.expressions[case]}));'
        return f"#include <stdio.h>\n#include <stdlib.h>\nint main(void) {{ {statement} }}\n".encode()

    def _build(self, context, case):
        session, setup, flags = context.session, context.setup, _flags(context)
        with building(session, setup, ("expression", flags)) as build:
            source, writes = build.generated("main", ".c", self._source(case))
            [program] = build.make([Step((*setup.toolchain.cc, *flags, source), writes=writes, links=True)])
            if isinstance(program, Unbuilt):
                raise program
            return install(session, setup, [program])[0]

    def _run(self, context, case, program):
        cell, launcher, stdout, stderr = context.job.cell, context.launcher, Capture(100), Capture(1000)
        env, timeout = {**launcher.env, **cell.env(context.suite)}, cell.timeout(context.suite)
        ending = context.execute(Command(launcher.argv(program), env=env, timeout=timeout), stdout, stderr)
        result = context.result(case)
        if not ending.ok:
            record_failure(result, context.job.cell.platform, ending, stderr.text, timeout)
            return Observation(result)
        value = Output("stdout", "text", (), context.session.spool.put(stdout.data))
        return Observation(result, ran=True, outputs=(value,))


def _flags(context):
    return (*flags_of(context.job.cell, context.setup, context.suite)[C], *static_flag(context.setup))
