"""Handles `--out` when the command line is invalid.

The folder may hold the report of an earlier run. That must not stay, or it would be taken for this command's result.
"""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

from xrun.errors import Mistake


class CommandWithOut(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = list(args)
        try:
            return super().parse_args(ctx, args)
        except typer.Exit:  # as after --help
            raise
        except Exception as error:
            # Typer does not export the class of its usage errors.
            withdraw_run(given, error.format_message() if hasattr(error, "format_message") else str(error))
            raise


def withdraw_run(arguments: list[str], reason: str) -> None:
    """Replace the run in the `--out` folder with a report of the usage error `reason`.

    If the folder is also given as another argument, such as a shard to merge, it is left alone.
    """
    from xrun.record.folder import is_same_run
    from xrun.reports.files import replacing_run

    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--out=") else [word])]
    folders = [Path(word) for before, word in pairwise(words) if before == "--out" and word]
    others = [Path(word) for before, word in pairwise(["", *words]) if before != "--out"]
    if folders and folders[-1].is_dir() and not any(is_same_run(folders[-1], other) for other in others):
        with suppress(Mistake), replacing_run(folders[-1]):
            raise Mistake(reason or "the command line has a mistake")
