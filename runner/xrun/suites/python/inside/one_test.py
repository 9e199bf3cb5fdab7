"""`python -m xrun_inside.one_test REQUEST` runs one case without xrun, for a debugger or a bundle.

The test has stdout to itself, and pytest reports to stderr. With `compare: arrays`, its arrays go to $XRUN_OUT.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

from . import plugin


class PlainChannel:
    def __init__(self, case: str) -> None:
        self.terminal, self._case = sys.stderr, case
        self._waiting: list[str] = []

    def send(self, event: str, blobs: list[bytes] | None = None, **fields: Any) -> None:
        if event == "listed":
            self._waiting = [name for name, file in fields["tests"].items() if self._case in (name, file, "")]
        elif event == "ended" and blobs and "XRUN_OUT" in os.environ:
            for array, data in zip(fields["arrays"], blobs[2:]):  # noqa: B905
                Path(os.environ["XRUN_OUT"], array["name"].replace("/", "_")).write_bytes(data)

    def next_tests(self) -> list[str]:
        tests, self._waiting = self._waiting, []
        return tests

    def begin_output(self) -> None:
        """Nothing is captured."""

    def take_output(self) -> list[bytes]:
        return [b"", b""]


def main() -> int:
    request = json.loads(sys.argv.pop())
    failures, status = plugin.run(PlainChannel(request["case"]), request)
    return 1 if failures else status


if __name__ == "__main__":
    sys.exit(main())
