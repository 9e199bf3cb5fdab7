"""`check`: FileCheck patterns for what a case prints."""

import sys
from pathlib import Path, PurePosixPath

from xrun.cache import key, write_whole
from xrun.errors import Mistake, Unavailable
from xrun.machines.base import Command
from xrun.matrix.model import Suite
from xrun.suites.base import Bench


def check_patterns(suite: Suite) -> dict[Path, bytes]:
    """The suite's FileCheck files, read and checked before anything is built."""
    paths = {path for part in (suite, *suite.overrides) if (path := part.check)}
    if not paths:
        return {}
    from filecheck.error import ParseError
    from filecheck.options import Options
    from filecheck.parser import Parser

    for path in paths:
        try:
            directives = list(Parser.from_opts(Options(match_filename=str(path))))
        except ParseError as error:
            raise Mistake(f"{path}:{error.line_no}: {error.message}") from None
        except (OSError, ValueError) as error:
            raise Mistake(f"{path}: cannot read it: {error}") from None
        if not directives:
            raise Mistake(f"{path}: there is no CHECK: line, so it would match anything")
    return {path: path.read_bytes() for path in paths}


def file_check(bench: Bench, pattern: bytes, text: str) -> str:
    """What did not match. FileCheck runs as a process, so that a slow regular expression has a deadline."""
    assert bench.suite.check
    local, name = bench.session.local, bench.suite.check.name
    folder = Path(local.work, f"check-{key(pattern, text)}")
    write_whole(folder / name, pattern)
    write_whole(folder / "stdout.txt", text)
    argv = [sys.executable, "-m", "filecheck", f"./{name}", "--input-file=stdout.txt", "--allow-empty"]
    done = local.run(Command(argv, PurePosixPath(folder), {"NO_COLOR": "1"}, timeout=120))
    if done.ending.ok:
        return ""
    if done.ending.code != 1 or "Traceback" in done.stderr.text:
        raise Unavailable(f"FileCheck could not apply {name}: {done.complaint}")
    return done.stderr.text.strip().partition("\n")[0].removeprefix("./").replace(" error:", "", 1)
