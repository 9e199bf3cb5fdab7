"""Writes the files of `xrun init`, and says what it had to guess."""

import shlex
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from textwrap import wrap

from xrun.cli.init.drafts import draft_kernels
from xrun.cli.init.proposal import Proposal
from xrun.cli.init.recognition import propose
from xrun.cli.init.trial import Trials
from xrun.errors import Mistake
from xrun.matrix.writing import mapping_lines
from xrun.phrases import plural, some_of
from xrun.reports.progress import progress
from xrun.reports.wording import one_line
from xrun.session import Session
from xrun.suites.kinds import load_matrix
from xrun.toolchains.git import absent_submodules

_FILES = Path(__file__).with_name("files")
_MATRIX = "matrix.yaml"
_TIMEOUT = "timeout: 600              # seconds for one case, since emulation is slow"


def write_starter(folder: Path, header: Path | None = None) -> None:
    files: dict[str, str] = {}
    if header:
        proposal, files = draft_kernels(folder, header)
    elif (found := _examine(folder)) is not None:
        proposal = found
    else:
        reason = "The folder has C files, and Python files that say how to call them."
        summary = "There is no project here, so this is an example."
        proposal = Proposal(summary=summary, name="mine", keys={"kernels": "kernels"}, reasons=[reason])
        for name in ("scale.c", "scale.h", "scale.py.in"):
            files[f"kernels/{name.removesuffix('.in')}"] = (_FILES / name).read_text()
    adds_to_matrix = header is not None and (folder / _MATRIX).exists()
    if not adds_to_matrix:
        files = {_MATRIX: (_FILES / "head.yaml").read_text() + _as_yaml(proposal)} | files
    _write(folder, files)
    print("\n".join([proposal.summary, *_remarks(proposal)]))
    print(f"Wrote {', '.join(str(folder / name) for name in files)}")
    if adds_to_matrix:
        print(f"{folder / _MATRIX} is left as it is. Add this under its `suites`:\n{_as_yaml(proposal)}", end="")
    if proposal.tests:
        print(_outlook(proposal, len(load_matrix(folder / _MATRIX).cells)))
    print(f"Next: xrun {shlex.quote(str(folder / _MATRIX))}")


def _examine(folder: Path) -> Proposal | None:
    _refuse_to_overwrite(folder, [_MATRIX])
    if not folder.is_dir() or not any(folder.iterdir()):
        return None
    with progress() as listener, Session(keeps_builds=False) as session:
        listener.note("To find the tests, xrun runs the project's build files. It does so in a copy of the project.")
        proposal = propose(Trials(session, folder.resolve(), listener))
        if proposal and (absent := absent_submodules(session, folder.resolve())):
            advice = "If the tests need them, run `git submodule update --init --recursive`, and start again."
            proposal.reasons.append(f"Some submodules are not checked out: {some_of(absent)}. {advice}")
        return proposal


def _outlook(proposal: Proposal, cells: int) -> str:
    found = proposal.outlook or f"Found {plural(proposal.tests, 'test')}."
    size = f", in {plural(proposal.steps, 'step')} each" if proposal.steps else ""
    return f"{found} A first run builds the project for {plural(cells, 'cell')}{size}. -t, -p and -k choose less."


def _remarks(proposal: Proposal) -> list[str]:
    return [one_line(text) for text in (*proposal.reasons, *(f"Guess: {guess}" for guess in proposal.guesses))]


def _as_yaml(proposal: Proposal) -> str:
    comments = (line for text in _remarks(proposal) for line in wrap(text, 110, break_on_hyphens=False))
    keys = [*mapping_lines(proposal.keys), *([] if "kernels" in proposal.keys else [_TIMEOUT])]
    lines = [*(f"  # {line}" for line in comments), f"  {proposal.name}:", *(f"    {key}" for key in keys)]
    return "\n".join([*lines, ""])


def _refuse_to_overwrite(folder: Path, names: Iterable[str]) -> None:
    if taken := [name for name in names if (folder / name).exists() or (folder / name).is_symlink()]:
        raise Mistake(f"{folder / taken[0]} exists already, so nothing was written")


def _write(folder: Path, files: dict[str, str]) -> None:
    """Write all the files or none. Half a matrix would look like a whole one, and would block the next `init`."""
    _refuse_to_overwrite(folder, files)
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
