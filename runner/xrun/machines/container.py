"""Runs commands in a container.

The container is unprivileged, has no bind mount, and by default no network. One volume keeps builds between runs.
"""

import shlex
import threading
import time
from pathlib import PurePosixPath

from xrun.environment import FIXED
from xrun.errors import Unavailable
from xrun.machines.base import Command
from xrun.machines.commandlog import assignments, quote
from xrun.machines.engine import OWNER_LABEL, SESSION_LABEL, VOLUME_MOUNT, Engine
from xrun.machines.shell import ONE_REQUEST, ShellMachine, Stream
from xrun.machines.slots import Slots

_CHECK_EVERY = 2.0


class ContainerMachine(ShellMachine):
    keeps_shells = True
    work = PurePosixPath("/tmp/xrun")
    store = PurePosixPath(VOLUME_MOUNT, "xrun")
    # A container has only its image's variables. The image's tools may need those, as they need its files.
    enter_environment = f"export {shlex.join(f'{name}={value}' for name, value in FIXED.items())}; {ONE_REQUEST}"

    def __init__(
        self,
        engine: Engine,
        image: str,
        slots: Slots,
        stop: threading.Event,
        *,
        owner: str,
        session: str,
        network: str = "none",
    ) -> None:
        super().__init__(slots, stop)
        self._engine = engine
        self.id = engine.start(image, {OWNER_LABEL: owner, SESSION_LABEL: session}, f"xrun-{owner}", network)
        self.name = f"container {self.id[:12]}"
        self._checked = time.monotonic()
        try:
            self._input = engine.attach(self.id)
        except BaseException:
            engine.remove_container(self.id)
            raise
        try:
            self.run_script('mkdir -p "$@"', self.work, self.store, cwd=PurePosixPath("/"))
        except BaseException as error:
            self.close()
            if isinstance(error, Unavailable):
                raise Unavailable(f"cannot use the image {image}, which needs sh, setsid and tar: {error}") from None
            raise

    def _pasteable(self, command: Command) -> str:
        options = [f"-e {each}" for each in assignments(command.env)] + [f"-w {quote(str(command.cwd or self.work))}"]
        return " ".join(["docker exec", *options, self.id[:12], *map(quote, command.argv)])

    def _open(self) -> Stream:
        try:
            return self._prepared(self._engine.execute(self.id, ["sh", "-c", ONE_REQUEST]))
        except Unavailable as error:
            raise type(error)(self._why_lost(ask=True) or str(error)) from None

    def _why_lost(self, *, ask: bool) -> str:
        if not self.lost and (ask or time.monotonic() - self._checked > _CHECK_EVERY):
            self._checked = time.monotonic()
            why = self._engine.why_gone(self.id)
            if ask and not why:  # the engine reports a dead container only a moment after its streams have closed
                time.sleep(0.3)
                why = self._engine.why_gone(self.id)
            self.lost = why and f"lost {self.name}: {why}"
        return self.lost

    def close(self) -> None:
        self.lost = self.lost or f"{self.name} is closed"
        super().close()
        self._engine.remove_container(self.id)
        self._input.close()
