"""The commands and their options."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from xrun import __version__
from xrun.cli.out_option import CommandWithOut, withdraw_run
from xrun.errors import Mistake, did_you_mean
from xrun.machines import commandlog
from xrun.platforms.releases import DEFAULT_RELEASE


def _print_commands(wanted: bool) -> None:
    if wanted:
        commandlog.logger.handlers = [logging.StreamHandler()]
        commandlog.logger.propagate = False
        commandlog.logger.setLevel(logging.DEBUG)


_SETTINGS = {"help_option_names": ["-h", "--help"]}
app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False, context_settings=_SETTINGS
)
images = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Build, list and print the container images.")

MatrixPath = Annotated[Path, Argument(metavar="MATRIX", help="The matrix file.")]
RunPath = Annotated[Path | None, Argument(metavar="[RUN]", help="A run folder; by default the latest run.")]
Targets = Annotated[list[str] | None, Option("--target", "-t", metavar="GLOB", help="Only these targets.")]
Cases = Annotated[list[str] | None, Option("-k", metavar="GLOB", help="Only these cases or kernels.")]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", metavar="N", min=1, help="Processes at once; by default one a core.")
]
Backend = Annotated[str, Option(metavar="NAME", help="local or docker, for the targets that name none.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Strict = Annotated[bool, Option("--strict", help="Exit 3 on a warning too, as on a gap.")]
# The callback does all the work, so the commands do not read this option's value.
Verbose = Annotated[
    bool, Option("--verbose", "-v", callback=_print_commands, help="Print each command, and what builds print.")
]
Relocated = Annotated[
    Path | None, Option("--matrix", metavar="FILE", help="Where the matrix is now, if the project has moved.")
]


def with_default_command(arguments: list[str]) -> list[str]:
    """`xrun MATRIX` is short for `xrun run MATRIX`."""
    if arguments[:1] in (["-v"], ["--verbose"]):
        return [arguments[0], *with_default_command(arguments[1:])]
    names = [command.name or "" for command in app.registered_commands] + ["images"]
    own = ("-h", "--help", "--version", "--install-completion", "--show-completion")
    if not arguments or arguments[0] in (*names, *own):
        return arguments
    if arguments[0].isalpha() and not os.path.exists(arguments[0]):
        message = f"there is no command or file '{arguments[0]}'. {did_you_mean(arguments[0], names)}"
        withdraw_run(arguments, message)
        raise Mistake(message)
    return ["run", *arguments]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"xrun {__version__}")
        raise typer.Exit


def _import_numpy_single_threaded() -> None:
    """Import NumPy with one BLAS thread, unless the user has chosen a number.

    By default OpenBLAS starts a thread for each core, and those busy-wait and take CPU time from the compilers.
    """
    chosen = os.environ.get("OPENBLAS_NUM_THREADS")
    os.environ["OPENBLAS_NUM_THREADS"] = chosen or "1"
    import numpy  # noqa: F401

    if chosen is None:
        del os.environ["OPENBLAS_NUM_THREADS"]


@app.callback()
def xrun(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Cross-compile numeric code, run it on other architectures, and find out why the numbers differ.

    Start with `xrun init`, and then `xrun matrix.yaml`.

    Exit status: 0 nothing found, 1 findings, 2 a mistake in the input, 3 xrun could not tell, 130 interrupted.
    """


@app.command("run", cls=CommandWithOut)
def run(
    matrix: MatrixPath,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder; by default a new one in the cache.")
    ] = None,
    target: Targets = None,
    profile: Annotated[list[str] | None, Option("--profile", "-p", metavar="GLOB", help="Only these profiles.")] = None,
    suite: Annotated[list[str] | None, Option("--suite", "-s", metavar="GLOB", help="Only these suites.")] = None,
    k: Cases = None,
    jobs: Jobs = None,
    seed: Annotated[int | None, Option(metavar="N", help="For the kernels' inputs; by default 0.")] = None,
    backend: Backend = "auto",
    failed: Annotated[bool, Option("--failed", help="Only the findings and errors not yet seen to pass.")] = False,
    fail_fast: Annotated[bool, Option("--fail-fast", help="Stop at the first finding.")] = False,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="One part of the jobs; `xrun merge` joins the parts.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask cluster.")] = None,
    exhaustive: Annotated[
        bool, Option("--exhaustive", help="Also sweep every bit pattern, where kernels ask.")
    ] = False,
    strict: Strict = False,
    repeat: Annotated[int, Option(metavar="N", help="Run each case N times; one that varies is a finding.")] = 1,
    coverage: Annotated[
        bool, Option("--coverage", help="Also list the project's code that no cell compiled, and that no cell ran.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Run a matrix. `xrun MATRIX` does the same."""
    _import_numpy_single_threaded()
    from xrun import pipeline
    from xrun.cli.stored import show
    from xrun.reports.progress import progress

    with progress() as listener:
        results = pipeline.run(
            matrix, out=out, target=target or (), profile=profile or (), suite=suite or (), k=k or (), jobs=jobs,
            seed=seed, backend=backend, failed=failed, fail_fast=fail_fast, shard=shard, scheduler=scheduler,
            exhaustive=exhaustive, strict=strict, repeat=repeat, coverage=coverage, listener=listener,
        )  # fmt: skip
    show(results, out)
    raise typer.Exit(results.exit_status)


@app.command("list")
def list_cells(matrix: MatrixPath = Path("matrix.yaml"), as_json: AsJson = False) -> None:
    """List a matrix's cells, building nothing."""
    from xrun.cli.listing import print_cells

    print_cells(matrix, as_json=as_json)


@app.command("init")
def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="By default the current folder.")] = Path(),
    header: Annotated[Path | None, Option(metavar="FILE", help="Draft kernels for this header's functions.")] = None,
) -> None:
    """Write a matrix for a project's tests. To find them, it runs the project's build files in a copy."""
    from xrun.cli.init.starter import write_starter

    write_starter(folder, header)


@app.command("doctor")
def doctor(
    matrix: Annotated[Path | None, Argument(metavar="[MATRIX]")] = None,
    backend: Backend = "auto",
    verbose: Verbose = False,
) -> None:
    """Say what each target lacks, and how to get it."""
    from xrun.cli.doctor import examine

    raise typer.Exit(examine(matrix, backend))


@app.command("explain")
def explain(
    run: RunPath = None,
    as_json: AsJson = False,
    k: Cases = None,
    target: Targets = None,
    budget: Annotated[float, Option(metavar="SECONDS", min=0, help="Stop experimenting after this long.")] = 600,
    jobs: Jobs = None,
    matrix: Relocated = None,
    verbose: Verbose = False,
) -> None:
    """Find the causes of a run's findings by experiment."""
    _import_numpy_single_threaded()
    from xrun.cli.explaining import explain_run

    raise typer.Exit(explain_run(run, matrix, tuple(k or ()), tuple(target or ()), budget, jobs, as_json=as_json))


@app.command("repro")
def repro(
    words: Annotated[list[str], Argument(metavar="[RUN] CELL CASE", help="CASE may be SUITE/CASE.")],
    gdb: Annotated[bool, Option("--gdb", help="Open GDB, stopped at the fault.")] = False,
    shrink: Annotated[bool, Option("--shrink", help="Find the smallest and simplest inputs that still fail.")] = False,
    bundle: Annotated[Path | None, Option(metavar="DIR", help="Write what an upstream bug report needs.")] = None,
    matrix: Relocated = None,
    verbose: Verbose = False,
) -> None:
    """Run one case again, from its saved inputs."""
    if len(words) not in (2, 3):
        raise Mistake("repro takes a cell and a case, as in: xrun repro s390x/debug 'scale[n=17]'")
    _import_numpy_single_threaded()
    from xrun.cli import reproducing

    run = Path(words[0]) if len(words) == 3 else None
    raise typer.Exit(reproducing.repro(run, matrix, words[-2], words[-1], debug=gdb, shrink=shrink, bundle=bundle))


@app.command("bisect")
def bisect(
    words: Annotated[list[str], Argument(metavar="[RUN] CELL CASE", help="CASE may be SUITE/CASE.")],
    good: Annotated[str, Option(metavar="REV", help="A commit or tag at which the case passes.")],
    bad: Annotated[str, Option(metavar="REV", help="One at which it fails.")] = "HEAD",
    matrix: Relocated = None,
    jobs: Jobs = None,
    verbose: Verbose = False,
) -> None:
    """Find the commit that brought a finding."""
    if len(words) not in (2, 3):
        raise Mistake("bisect takes a cell and a case, as in: xrun bisect s390x/debug 'scale[n=17]' --good v1.0")
    _import_numpy_single_threaded()
    from xrun.cli.bisecting import bisect_run

    run = Path(words[0]) if len(words) == 3 else None
    raise typer.Exit(bisect_run(run, matrix, words[-2], words[-1], good, bad, jobs))


@app.command("accept")
def accept(
    reason: Annotated[str, Option(metavar="TEXT", help="Why they are accepted, such as a link to the bug.")],
    run: RunPath = None,
    matrix: Relocated = None,
) -> None:
    """Record a run's findings and gaps under `known` in its matrix, and take out those that are fixed."""
    _import_numpy_single_threaded()
    from xrun.cli.accept.command import accept_run

    raise typer.Exit(accept_run(run, matrix, reason))


@app.command("report")
def report(run: RunPath = None) -> None:
    """Print a stored run, and write its report files again."""
    from xrun.cli.stored import report_again

    report_again(run)


@app.command("diff")
def diff(
    old: Annotated[Path, Argument(metavar="OLD")],
    new: Annotated[Path, Argument(metavar="NEW")],
    as_json: AsJson = False,
) -> None:
    """Compare two runs; exit 1 on a regression."""
    from xrun.cli.diffing import print_diff

    raise typer.Exit(print_diff(old, new, as_json=as_json))


@app.command("merge", cls=CommandWithOut)
def merge(
    runs: Annotated[list[Path], Argument(metavar="RUN...")],
    out: Annotated[Path, Option(metavar="DIR", help="The merged run.")],
    strict: Strict = False,
) -> None:
    """Join the shards of a run."""
    from xrun.cli.stored import merge_runs

    raise typer.Exit(merge_runs(runs, out, strict=strict))


@app.command("schema")
def schema() -> None:
    """Print the matrix file's JSON Schema, for editors."""
    import json

    from xrun.suites.kinds import json_schema

    print(json.dumps(json_schema(), indent=2))


@app.command("clean")
def clean(
    everything: Annotated[
        bool, Option("--all", help="Also remove images, unpacked tools and the runs in the cache.")
    ] = False,
    leftovers: Annotated[bool, Option("--leftovers", help="Only what killed runs left; keep the builds.")] = False,
    verbose: Verbose = False,
) -> None:
    """Remove xrun's builds, and what killed runs left."""
    from xrun.cli.cleaning import clean_up

    raise typer.Exit(clean_up(everything=everything, only_leftovers=leftovers))


@images.command("build")
def build_images(matrix: MatrixPath = Path("matrix.yaml"), target: Targets = None, verbose: Verbose = False) -> None:
    """Build the images that a matrix would run in."""
    from xrun.cli.images import build

    build(matrix, tuple(target or ()))


@images.command("list")
def list_images() -> None:
    """List xrun's images on the engine."""
    from xrun.cli.images import print_images

    print_images()


@images.command("dockerfile")
def dockerfile(matrix: MatrixPath = Path("matrix.yaml"), target: Targets = None) -> None:
    """Print the Dockerfiles of a matrix."""
    from xrun.cli.images import print_dockerfiles

    print_dockerfiles(matrix, tuple(target or ()))


@images.command("bootstrap")
def bootstrap(
    release: Annotated[str, Argument(help="A Debian release.")] = DEFAULT_RELEASE,
    mirror: Annotated[str | None, Option(metavar="URL", help="A Debian package mirror.")] = None,
    verbose: Verbose = False,
) -> None:
    """Make a base image from Debian's packages, with no registry."""
    from xrun.cli.images import make_base

    make_base(release, mirror)


app.add_typer(images, name="images")
