"""The shell commands that run one of a project's listed tests without xrun."""

import re
from pathlib import PurePosixPath

from xrun.suites.script import RUN, ReproScript


def run_test_again(script: ReproScript) -> None:
    """Add the test's own command, and before it those of its fixtures."""
    script.build += [f'emulate_programs "{RUN}"', 'export XRUN_OUT="$WORK/out"; mkdir "$XRUN_OUT"']
    lines = []
    for command in script.started:
        script.roots[str(PurePosixPath(command.env["XRUN_EMULATOR"]).parents[1])] = "WORK"
        argv = ["cmake" if re.search(r"/(xrun-)?cmake$", word) else word for word in command.argv]
        lines.append(f"(cd {script.words([command.cwd])} && {script.words(argv)})")
    script.build += lines[:-1]
    script.run = "".join(lines[-1:])
