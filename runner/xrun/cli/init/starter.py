"""Writes the files of `xrun init`, and says what it had to guess."""

import shlex
from contextlib import ExitStack
from pathlib import Path
from textwrap import wrap

from xrun.cli.init.drafts import draft_kernels
from xrun.cli.init.recognition import Proposal, propose
from xrun.errors import Mistake

_FILES = Path(__file__).with_name("files")
_MATRIX = "matrix.yaml"


def write_starter(folder: Path, header: Path | None = None) -> None:
    files: dict[str, str] = {}
    if header:
        proposal, files = draft_kernels(folder, header)
    elif (found := propose(folder)) is not None:
        proposal = found
    else:
        keys = ["kernels: kernels    # C files, and Python files that say how to call them"]
        proposal = Proposal(summary="There is no project here, so this is an example.", name="mine", keys=keys)
        for name in ("scale.c", "scale.h", "scale.py.in"):
            files[f"kernels/{name.removesuffix('.in')}"] = (_FILES / name).read_text()
    adds_to_matrix = header is not None and (folder / _MATRIX).exists()
    if not adds_to_matrix:
        files = {_MATRIX: (_FILES / "head.yaml").read_text() + _as_yaml(proposal)} | files
    _write(folder, files)
    print(proposal.summary)
    for guess in proposal.guesses:
        print(f"Guess: {guess}")
    print(f"Wrote {', '.join(str(folder / name) for name in files)}")
    if adds_to_matrix:
        print(f"{folder / _MATRIX} is left as it is. Add this under its `suites`:\n{_as_yaml(proposal)}", end="")
    print(f"Next: xrun {shlex.quote(str(folder / _MATRIX))}")


def _as_yaml(proposal: Proposal) -> str:
    comments = (line for guess in proposal.guesses for line in wrap(f"Guess: {guess}", 110))
    lines = [*(f"  # {line}" for line in comments), f"  {proposal.name}:", *(f"    {key}" for key in proposal.keys)]
    return "\n".join([*lines, ""])


def _write(folder: Path, files: dict[str, str]) -> None:
    """Write all the files or none. Half a matrix would look like a whole one, and would block the next `init`."""
    if taken := [name for name in files if (folder / name).exists() or (folder / name).is_symlink()]:
        raise Mistake(f"{folder / taken[0]} exists already, so nothing was written")
    with ExitStack() as undo:
        for name, text in files.items():
            path = folder / name
            try:
                for parent in reversed([each for each in path.parents if not each.exists()]):
                    parent.mkdir()
                    undo.callback(parent.rmdir)
                with path.open("x") as file:
                    undo.callback(path.unlink)
                    file.write(text)
            except OSError as error:
                raise Mistake(f"cannot write {path}: {error.strerror}. Nothing was written.") from None
        undo.pop_all()
