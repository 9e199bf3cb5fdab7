"""The files that a failed test names. They may hold all that it had to say, as after `./test > log` or `cmp -s`."""

import re
from itertools import islice
from pathlib import Path, PurePosixPath
from posixpath import join, normpath

from xrun.build.tree import snapshot
from xrun.suites.project.built import BuiltProject

_WORD = re.compile(r"[\w./+-]+")
_MOST_FILES = 500
_SCRIPT_SUFFIXES = (".sh", ".bash", ".test", ".cmake", "")
_LONGEST_SCRIPT = 1 << 16
# Of a long file, a checksum stands for all but the start.
_PRINT_FILES = """
for file; do
    if [ -f "$file" ] && [ -r "$file" ] && [ ! -x "$file" ]; then
        head -c 65536 "$file" && echo && tail -c +65537 "$file" | cksum
    fi
done
"""


def text_of_named_files(project: BuiltProject, folder: PurePosixPath, command: str) -> str:
    """What is in the files that a command or its scripts name, and that are neither sources nor programs."""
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
                paths |= paths_in(file.read(_LONGEST_SCRIPT))
    made = (path for path in sorted(paths) if source_at(path) is None and not project.kind_of(path))
    names = list(islice(made, _MOST_FILES))
    return project.tidy(project.context.setup.runner.run_script(_PRINT_FILES, *names)) if names else ""
