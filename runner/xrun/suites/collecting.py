"""Runs one test of a built project, and collects its stdout and the files that it wrote to $XRUN_OUT."""

import io
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from xrun.cache import key, write_whole
from xrun.compare.text import without
from xrun.compare.types import TYPES, bits_of, type_of
from xrun.errors import Mistake, Unavailable
from xrun.globs import matches
from xrun.machines.base import Capture, Command, Ending
from xrun.matrix.model import Suite
from xrun.record.model import Status
from xrun.suites.base import PRINTED_LIMIT, Bench, Observation, Output
from xrun.suites.endings import behind_a_shell, blame, never_started, without_notices
from xrun.suites.stage import Stage

STDOUT_LIMIT = 32 << 20


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """A test that has ended, before its verdict."""

    ending: Ending
    stdout: Capture
    printed: str
    """Both streams, in the order of their arrival."""
    seconds: float
    timeout: float
    files: tuple[Output, ...]
    started_target: bool
    doubt: str
    """Why its verdict cannot be trusted."""


def attempt(
    stage: Stage, argv: Sequence[str], cwd: PurePosixPath, env: Mapping[str, str], timeout: float, *, direct: bool
) -> Attempt:
    """A `direct` command is one of the target's programs, and not a script."""
    bench, runner = stage.bench, stage.bench.site.runner
    folder = runner.work / bench.session.unique("case")
    watched = stage.guarded and not direct
    env = {**stage.environment(), "XRUN_OUT": str(folder / "out"), "XRUN_STARTED": str(folder / "started"), **env}
    stdout, stderr, both = Capture(STDOUT_LIMIT), Capture(1 << 16), Capture(1 << 22)

    def into(capture: Capture, chunk: bytes) -> None:
        capture(chunk)
        both(chunk)

    runner.put(folder / "out", {})
    if watched:
        runner.put(folder, {"began": b""}, touch=True)
    with runner.slots.take(
        1, bench.session.stop
    ):  # taken here, so that the wait for it is not counted as the test's time
        began = time.monotonic()
        ending = bench.execute(
            Command(argv, cwd, env, timeout, slots=0), lambda c: into(stdout, c), lambda c: into(stderr, c)
        )
        seconds = round(time.monotonic() - began, 3)
    here = Path(folder) if runner.is_local else Path(bench.session.local.work, folder.name + "-fetched")
    if not runner.is_local:
        runner.get(folder, here)
    try:
        started = (here / "started").read_text(errors="replace").splitlines() if (here / "started").is_file() else []
        doubt = stage.escape(started, folder / "began") if watched else ""
        files = tuple(_files(bench, here / "out"))
    finally:
        runner.remove(folder)
        shutil.rmtree(here, ignore_errors=True)
    if "No space left on device" in stderr.text and not ending.ok:
        doubt = f"the disk of {runner.name} is full (no space left)"
    return Attempt(
        ending=ending if direct else behind_a_shell(ending, stderr.text),
        stdout=stdout,
        printed=stage.tidy(both.text),
        seconds=seconds,
        timeout=timeout,
        files=files,
        started_target=bool(started) or not watched,
        doubt=doubt or (stage.tidy(never_started(stderr.text)) if not direct or not ending.ok else ""),
    )


def observed(
    stage: Stage, case: str, done: Attempt, *, passed: bool, compares: bool, pattern: bytes | None
) -> Observation:
    bench = stage.bench
    result, kept = bench.result(case), Capture(PRINTED_LIMIT)
    kept(without_notices(done.printed).encode())
    result.seconds, result.printed = done.seconds, kept.text
    if done.doubt:
        result.status, result.message = Status.ERROR, done.doubt
        return Observation(result)
    if not passed:
        blame(result, done.ending, done.printed, done.timeout)
        return Observation(result)
    if done.stdout.dropped and (compares or pattern):
        result.status = Status.ERROR
        result.message = (
            f"it printed more than {STDOUT_LIMIT >> 20} MiB, so its output is cut off. Write to files in $XRUN_OUT."
        )
        return Observation(result)
    observation = Observation(result, ran=True, outputs=done.files)
    text = stage.tidy(done.stdout.data.decode(errors="surrogateescape")) if compares or pattern else ""
    if compares:
        digest = bench.session.spool.put(without(text, bench.suite.ignore).encode(errors="surrogateescape"))
        observation.outputs = (Output("stdout", "text", (), digest), *done.files)
    if pattern is not None:
        observation.objection = _file_check(bench, pattern, text)
        result.check = "unmatched" if observation.objection else "matched"
    return observation


def _files(bench: Bench, folder: Path) -> list[Output]:
    outputs = []
    for path in sorted(folder.rglob("*")):
        name = str(path.relative_to(folder))
        if path.is_file() and not path.is_symlink():
            outputs.append(_file(bench, name, path.read_bytes()))
    names = [output.name for output in outputs]
    absent = [glob for glob in bench.suite.outputs if not any(matches(name, [glob]) for name in names)]
    # With several cases, each may write its own files; the reference then says which ones are due.
    due = absent if len(bench.suite.run or ()) == 1 else []
    return outputs + [Output(glob, "uint8", (0,), "", damage="no such file was written") for glob in due]


def _file(bench: Bench, name: str, data: bytes) -> Output:
    put, name = bench.session.spool.put, name if name != "stdout" else "./stdout"
    declared = next((TYPES[dtype] for glob, dtype in bench.suite.outputs.items() if matches(name, [glob])), None)
    if name.endswith(".npy"):
        try:
            array = np.load(io.BytesIO(data), allow_pickle=False)
            if declared and declared.is_narrow and array.dtype.kind in "uV" and array.itemsize == declared.size:
                array = (
                    array.view(f"{'>' if bench.facts.byte_order == 'big' else '<'}u{declared.size}")
                    if array.dtype.kind == "V"
                    else array
                )
                return Output(name, declared.name, array.shape, put(bits_of(array).tobytes()))
            return Output(name, type_of(array.dtype).name, array.shape, put(bits_of(array).tobytes()))
        except Exception as error:  # NumPy's header parser lets through errors of many kinds
            return Output(name, "uint8", (len(data),), put(data), damage=f"the file is cut off or damaged: {error}")
    if declared is None:
        is_text = b"\0" not in data and data.decode(errors="ignore").encode() == data
        return Output(name, "text", (), put(data)) if is_text else Output(name, "uint8", (len(data),), put(data))
    if len(data) % declared.size:
        damage = f"the file is cut off: {len(data)} bytes are no whole number of {declared.name} elements"
        return Output(name, "uint8", (len(data),), put(data), damage=damage)
    bits = np.frombuffer(data, f"{'>' if bench.facts.byte_order == 'big' else '<'}u{declared.unit}")
    return Output(name, declared.name, (len(data) // declared.size,), put(bits.astype(declared.bits_type).tobytes()))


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


def _file_check(bench: Bench, pattern: bytes, text: str) -> str:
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
