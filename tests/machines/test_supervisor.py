"""supervise.sh by itself, in the shells that hosts have as `sh`."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import need
from xrun.machines.shell import SUPERVISOR


@pytest.mark.parametrize("shell", [["dash"], ["bash", "--posix"], ["busybox", "sh"]], ids=lambda words: words[0])
def test_a_signal_to_the_group_right_at_the_start_does_not_lose_the_status(shell):
    """Many run at once, so that in some of them the command is under way before the shell that reads its status."""
    need(shell[0])
    code = f"xrun_mark='~' xrun_process_mark=none\nxrun_command() {{ kill 0; }}\n{SUPERVISOR}"
    stdin, kept_open = os.pipe()  # the supervisor kills the command when its stdin ends

    def report(_):
        argv = [*shell, "-c", code]
        return subprocess.run(argv, stdin=stdin, capture_output=True, start_new_session=True, timeout=60).stdout

    with open(stdin), open(kept_open, "w"), ThreadPoolExecutor(8) as pool:
        assert set(pool.map(report, range(200))) == {b"~~143 signal\n"}
