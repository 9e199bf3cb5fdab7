"""Keeps the values of `pass_env` out of the cache, where a project's build has written them into its files."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

from xrun.errors import XrunError
from xrun.machines.base import Command, Machine
from xrun.matrix.cells import Cell
from xrun.passed import Passed

_SEARCH = 'printf "%s\\n" "$XRUN_SOUGHT" | LC_ALL=C grep -rqF -f - "$0"'
_NOT_FOUND = 1


@contextmanager
def removed_if_it_has_secrets(machine: Machine, folder: PurePosixPath, cell: Cell, notes: list[str]) -> Iterator[None]:
    """On exit, remove the folder if a file in it has a value that may be a secret. The caller must hold its lock.

    A path is no secret. Nor is anything gained by removing a value that the project's own matrix file has.
    """
    try:
        yield
    finally:
        doubtful = [each for each in cell.passed.values() if not each.is_about_the_machine and not each.in_matrix]
        texts = [text for each in doubtful for text in each.texts_to_mask if "\n" not in text]
        if texts and not _is_free_of(machine, folder, texts):
            names = " or ".join(each.name for each in doubtful if each.texts_to_mask)
            notes.append(f"the build is not kept for the next run, since its files have the value of {names}")
            with suppress(XrunError):
                machine.remove(folder)


def _is_free_of(machine: Machine, folder: PurePosixPath, texts: list[str]) -> bool:
    """Whether the folder is known to contain none of the texts. If the search fails, the answer is False."""
    env = {"XRUN_SOUGHT": Passed("XRUN_SOUGHT", "\n".join(texts), True)}
    with suppress(XrunError):
        return machine.run(Command(["sh", "-c", _SEARCH, str(folder)], env=env, slots=0)).ending.code == _NOT_FOUND
    return False
