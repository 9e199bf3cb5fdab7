"""Prints each figure beside its baseline, as a Markdown table. Name some of the benchmarks to run only those."""

import compileall
import os
import sys
import tempfile
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in the xrun command

import guests
import overhead
import printing
import projects
import python_suite
import scale
import shaders
import waiting
import xrun

BENCHMARKS = {
    each.__name__: each
    for each in (
        *(scale.small_cases, overhead.builds, overhead.cmake, overhead.backends),
        *(scale.comparison, overhead.startup, scale.growth, scale.sweep, waiting.report, waiting.interruption),
        *(printing.stdout, projects.reuse, projects.cold_projects, python_suite.pytest_suite, shaders.shaders),
        guests.guests,
    )
}


def main(names: list[str]) -> None:
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(BENCHMARKS)}")
    compileall.compile_dir(Path(xrun.__file__).parent, quiet=1)  # as an installation does
    print("| benchmark | work / baseline | xrun | baseline | ratio | goal |\n|---|---|--:|--:|--:|---|")
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XRUN_CACHE"] = f"{folder}/cache"
            for it in BENCHMARKS[name](Path(folder)):
                goal = "" if it.most is None else f"≤ {it.most:.3g}, {'met' if it.ratio <= it.most else '**missed**'}"
                sides = f"{it.ours:.3g} {it.unit} | {it.baseline:.3g} {it.unit}"
                print(f"| `{name}` | {it.work} | {sides} | {it.ratio:.3g} | {goal} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
