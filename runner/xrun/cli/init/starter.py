"""Writes the files of `xrun init`, and says what it had to guess."""

import shlex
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
    if taken := [name for name in files if (folder / name).exists() or (folder / name).is_symlink()]:
        raise Mistake(f"{folder / taken[0]} exists already, so nothing was written")
    try:
        for name in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)
    except OSError as error:
        raise Mistake(f"cannot write {error.filename}: {error.strerror}") from None
