"""The files that a failed test names. They may hold all that it had to say, as after `./test > log` or `cmp -s`."""

import re
from itertools import islice
from os.path import isfile
from pathlib import Path, PurePosixPath
from posixpath import join, normpath

from xrun.build.tree import snapshot
from xrun.suites.project.built import BuiltProject

_WORD = re.compile(r"[\w./+-]+")
_MOST_FILES = 500
_SCRIPT_SUFFIXES = (".sh", ".bash", ".test", ".cmake", "")
_LONGEST_SCRIPT = 1 << 16
_COMMENT = re.compile(r"(?m)^\s*#.*")
# A checksum stands for a file with control characters, and for all but the start of a long text.
# `cksum` also prints the size. Both are joined to one value, so that they are left out together if the file varies.
_PRINT_FILES = r"""
checksum() { cksum | tr ' ' _; }
for file; do
    if [ ! -f "$file" ] || [ ! -r "$file" ] || [ -x "$file" ]; then
        continue
    elif [ "$(head -c 65536 "$file" | tr -dc '\000-\006\016-\032' | wc -c)" -eq 0 ]; then
        head -c 65536 "$file" && echo && tail -c +65537 "$file" | checksum
    else
        echo "$(checksum <"$file") $file"
    fi
done
"""


def text_of_named_files(project: BuiltProject, folder: PurePosixPath, command: str) -> str:
    """What is in the files that a command or its scripts name, and that are neither sources nor compiled code."""
    sources = snapshot(project.context.session, project.context.job.plan.tree)

    def paths_in(text: str) -> set[str]:
        paths = (normpath(join(folder, word)) for word in set(_WORD.findall(text)))
        return {path for path in paths if path.startswith(f"{project.root}/")}

    def source_at(path: str) -> object:
        return sources.get(path.removeprefix(f"{project.root}/source/"))

    paths = paths_in(command)
    for script in [source_at(path) for path in paths]:
        if isinstance(script, Path) and script.suffix in _SCRIPT_SUFFIXES and script.is_file():
            with script.open(errors="replace") as file:
                paths |= paths_in(_COMMENT.sub("", file.read(_LONGEST_SCRIPT)))
    made = (path for path in sorted(paths) if source_at(path) is None and not project.kind_of(path))
    runner = project.context.setup.runner
    # Most words are no files. On this machine, it takes no process to find that out.
    files = (path for path in made if not path.endswith((".a", ".o")) and (not runner.is_local or isfile(path)))
    names = list(islice(files, _MOST_FILES))
    return project.tidy(runner.run_script(_PRINT_FILES, *names)) if names else ""
