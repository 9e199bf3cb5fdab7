"""What only the local machine has to get right."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from xrun.machines.base import Command
from xrun.machines.local import LocalMachine
from xrun.machines.slots import Slots


@pytest.mark.parametrize("is_copied", [False, True], ids=["written", "copied"])
def test_a_new_program_can_be_run_while_other_threads_start_processes(tmp_path, is_copied):
    # A large file stays open for long enough that another thread is likely to fork meanwhile.
    script = b"#!/bin/sh\nexit 0\n".ljust(1 << 20)
    original = tmp_path / "original"
    original.write_bytes(script)
    original.chmod(0o755)
    done = threading.Event()

    def start_slow_processes():
        while not done.is_set():
            subprocess.run(["true"], preexec_fn=lambda: time.sleep(0.02), check=True, timeout=30)

    machine = LocalMachine(tmp_path / "work", tmp_path / "store", Slots(1), threading.Event())
    with closing(machine), ThreadPoolExecutor(4) as threads:
        starters = [threads.submit(start_slow_processes) for _ in range(4)]
        try:
            for _ in range(40):
                machine.put(machine.work, {"program": original if is_copied else script})
                ending = machine.run(Command([str(machine.work / "program")], timeout=30)).ending
                assert ending.ok, ending
        finally:
            done.set()
    assert [starter.exception() for starter in starters] == [None] * 4
