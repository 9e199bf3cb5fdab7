"""A whole backend in one file. It builds here, and runs on a "board" that is only another folder of this machine."""

import shutil
from dataclasses import replace

from xrun.backends.base import Backend
from xrun.backends.local import Local
from xrun.machines.local import LocalMachine
from xrun.session import once_per_session


class Board(Backend):
    def set_up(self, session, cell, needs):
        here = Local().set_up(session, cell, needs)
        launcher = replace(here.launcher, env={**here.launcher.env, "ON_THE_BOARD": "1"})
        return replace(here, runner=_board(session), launcher=launcher, host="the-board")

    def check(self, session, cell, needs):
        return "" if (session.cache / "board").is_dir() else "the first run makes the board's folder"

    def clean(self, session, cleaning):
        if cleaning.caches and (session.cache / "board").is_dir():
            shutil.rmtree(session.cache / "board")
            cleaning.removed["board folder"] += 1


@once_per_session
def _board(session):
    folder = session.cache / "board"
    machine = LocalMachine(folder / session.id, folder / "store", session.slots, session.stop)
    session.at_close(machine.close)
    return machine
