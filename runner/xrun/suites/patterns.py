"""`check`: FileCheck patterns for what a case prints."""

import sys
from pathlib import Path, PurePosixPath

from xrun.cache import write_whole
from xrun.errors import Mistake, Unavailable
from xrun.machines.base import Command
from xrun.matrix.model import Suite
from xrun.suites.base import Bench


def check_patterns(suite: Suite) -> dict[Path, bytes]:
    """The suite's FileCheck files, read and checked before anything is built."""
    patterns: dict[Path, bytes] = {}
    for path in {path for part in (suite, *suite.overrides) if (path := part.check)}:
        from xrun.suites.directives import read_directives

        try:
            patterns[path] = path.read_bytes()
        except OSError as error:
            raise Mistake(f"{path}: cannot read it: {error.strerror}") from None
        read_directives(patterns[path], str(path))
    return patterns


def file_check(bench: Bench, pattern: bytes, text: str) -> str:
    """What did not match. The matching runs as a process, so that a slow regular expression has a deadline."""
    assert bench.suite.check
    local, name = bench.session.local, bench.suite.check.name
    folder = Path(local.work, bench.session.unique("check"))
    patterns_file, output_file = folder / "patterns" / name, folder / "stdout.txt"
    write_whole(patterns_file, pattern)
    write_whole(output_file, text.encode(errors="surrogateescape"))
    argv = [sys.executable, "-m", "xrun.suites.directives", str(patterns_file), str(output_file)]
    done = local.run(Command(argv, PurePosixPath(folder), timeout=120))
    output_file.unlink()
    if not done.ending.ok:
        raise Unavailable(f"the patterns of {name} could not be applied: {done.complaint}")
    return done.stdout.text
