"""Which files of a run folder are xrun's own. It removes and overwrites no others.

The folder's marker file lists the name and the digest of every file that xrun has written there. So a file of the
user's is safe whatever it is called, and so is one of xrun's that the user has changed.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from xrun.cache import digest, file_digest, write_atomically
from xrun.errors import Mistake

MARKER = ".xrun-run"
_HEADING = "# The files that xrun wrote in this folder, each after its digest.\n"


def has_list(folder: Path) -> bool:
    return bool(_lines(folder))


def _lines(folder: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return os.fsdecode((folder / MARKER).read_bytes()).split("\n")[:-1]
    return []


def _append(folder: Path, lines: Iterable[str]) -> None:
    # Threads and commands may add to the list at once. With one write in append mode, their lines do not mix.
    with (folder / MARKER).open("ab", buffering=0) as marker:
        heading = "" if marker.tell() else _HEADING
        marker.write(os.fsencode(heading + "".join(f"{line}\n" for line in lines)))


def _line_for(folder: Path, name: str) -> str:
    """The line that stands for a file as it is now, or "" if it is no plain file of this folder."""
    path = folder / name
    is_inside = not os.path.isabs(name) and ".." not in Path(name).parts
    return f"{file_digest(path)} {name}" if is_inside and os.path.isfile(path) and not path.is_symlink() else ""


def adopt(folder: Path, names: Iterable[str]) -> None:
    """List these files as xrun's own, as they are now. The caller has other proof that xrun wrote them."""
    _append(folder, filter(None, (_line_for(folder, name) for name in names)))


def check_free(folder: Path, names: Iterable[str]) -> None:
    """Raise `Mistake` if writing a file of one of these names would destroy something of the user's."""
    for name in names:
        if os.path.lexists(folder / name) and (_line_for(folder, name) or None) not in _lines(folder):
            raise Mistake(
                f"xrun did not write {folder / name} as it is now, so it is left alone. "
                "Move it away, or use another folder."
            )


def write_file(folder: Path, name: str, content: bytes | str) -> None:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    line = f"{digest(data)} {name}"
    if _line_for(folder, name) != line:
        check_free(folder, [name])
        folder.mkdir(parents=True, exist_ok=True)
        # The line comes first, so that a command which is killed in between leaves no file that is not listed.
        _append(folder, [line])
        write_atomically(folder / name, data)


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """Remove those of the files that are xrun's own."""
    listed = set(_lines(folder))
    for name in names:
        if (_line_for(folder, name) or None) in listed:
            (folder / name).unlink()


def remove_all(folder: Path) -> None:
    """Remove all of xrun's files but the marker, and the folders that held nothing else."""
    names = {line.partition(" ")[2] for line in _lines(folder)[1:]}
    remove_files(folder, names)
    for inner in {Path(name).parts[0] for name in names if Path(name).parts[1:]} - {"..", "/"}:
        with suppress(OSError):
            (folder / inner).rmdir()
    (folder / MARKER).write_text(_HEADING)
