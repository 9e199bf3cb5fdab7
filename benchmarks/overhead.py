"""What xrun adds to the work of the compilers, emulators and build tools."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from measuring import (
    CORES,
    CROSS,
    ROOT,
    XRUN,
    Figure,
    compiler,
    cost,
    emulator,
    medians,
    shell,
    side_by_side,
    write,
    xrun,
)

_WITH_CHILDRENS_TIME = """
import atexit, os, pathlib, xrun.__main__
atexit.register(lambda: pathlib.Path("spent").write_text(str(os.times().children_user + os.times().children_system)))
xrun.__main__.main()
"""


def _shipped(folder: Path) -> None:
    shutil.copytree(ROOT / "kernels", folder / "kernels")
    write(folder, {"matrix.yaml": (ROOT / "matrix.yaml").read_text().replace("kernels: bundled", "kernels: kernels")})


def startup(folder: Path) -> Iterator[Figure]:
    def seconds(*argv: object) -> float:
        return cost(argv, folder).seconds

    for name, arguments, most in (("--help", ["--help"], 3), ("list", ["list", ROOT / "matrix.yaml"], 6)):
        pairs = [(seconds(XRUN, *arguments), seconds(sys.executable, "-c", "import typer")) for _ in range(15)]
        yield medians(f"`xrun {name}` / importing typer", pairs, most)


def builds(folder: Path) -> Iterator[Figure]:
    _shipped(folder)
    cache, pairs = folder / "cache", []
    env = {"XRUN_CACHE": str(cache)}
    for _ in range(5):
        shutil.rmtree(cache, ignore_errors=True)
        cold = cost([sys.executable, "-c", _WITH_CHILDRENS_TIME, "matrix.yaml", "--out", "run"], folder, env).seconds
        pairs.append((cold, float((folder / "spent").read_text()) / CORES))
    yield medians("shipped matrix, cold / its compilers' and emulators' CPU time per core", pairs, 1.25)

    def outputs() -> set[tuple[Path, int]]:
        return {(path, path.stat().st_mtime_ns) for path in cache.glob("builds/*/*") if path.suffix in ("", ".o")}

    for work, edit in (("again", ""), ("after an edit of one source file", "int edited;\n")):
        before = outputs()
        with (folder / "kernels/convert/bf16.c").open("a") as file:
            file.write(edit)
        seconds, made = xrun(folder, env=env).seconds, len(outputs() - before)
        yield Figure(f"shipped matrix {work} / cold", seconds, cold, seconds / cold, None)
        yield Figure("... files built / cold", made, len(before), made / len(before), None if edit else 0, "files")


def cmake(folder: Path) -> Iterator[Figure]:
    """Eight libraries, each of the bundled kernels' sources, with ten tests each."""
    shutil.copytree(ROOT / "kernels", folder / "project/kernels")
    shutil.copy(Path(__file__).with_name("project.cmake"), folder / "project/CMakeLists.txt")
    archs = ("x86_64", *CROSS)
    suite = {"cmake": "project", "source": "project", "parallel": True}
    matrix = {"targets": archs, "profiles": "release", "suites": {"project": suite}}
    write(folder, {"matrix.yaml": matrix, "project/main.c": "int main(void) { return 0; }\n"})
    script = "rm -rf by-hand\n"
    for arch in archs:
        cross = f"-DCMAKE_SYSTEM_NAME=Linux '-DCMAKE_CROSSCOMPILING_EMULATOR={';'.join(emulator(arch))}'"
        script += f"cmake -S project -B by-hand/{arch} -G Ninja -DCMAKE_C_COMPILER={compiler(arch)} "
        script += f"'-DCMAKE_C_FLAGS=-O2 -DNDEBUG' {cross * (arch in CROSS)}\n"
        script += f"ninja -C by-hand/{arch} -j{CORES}; ctest --test-dir by-hand/{arch} -j{CORES}\n"

    def ours() -> float:
        shutil.rmtree(folder / "cache", ignore_errors=True)
        return xrun(folder, env={"XRUN_CACHE": str(folder / "cache")}).seconds

    yield side_by_side(
        "CMake suite, cold / cmake, ninja and ctest by hand", ours, lambda: shell(script, folder), 1.1, 3
    )


def backends(folder: Path) -> Iterator[Figure]:
    """It starts the servers as the tests do."""
    sys.path.append(str(ROOT / "tests"))
    import yaml

    import servers

    _shipped(folder)
    matrix = yaml.safe_load((folder / "matrix.yaml").read_text())
    xrun(folder, "--backend", "local")

    def local() -> float:
        return xrun(folder, "--backend", "local").seconds

    with servers.started_sshd(folder / "sshd") as sshd:
        targets = {name: sshd.target(**{"arch": name} | (keys or {})) for name, keys in matrix["targets"].items()}
        over_ssh = matrix | {
            "targets": targets,
            "reference": "x86_64/debug",
            "suites": {"b": {"kernels": "../kernels"}},
        }
        there = write(folder / "ssh", {"matrix.yaml": over_ssh})
        xrun(there)
        yield side_by_side("shipped matrix over SSH, warm / local", lambda: xrun(there).seconds, local, 1.5, 7)
    with servers.some_dockerd() as engine:
        if not engine.api.images(servers.BASE_IMAGE):
            cost([XRUN, "images", "bootstrap"], folder, engine.env)

        def inside() -> float:
            return xrun(folder, "--backend", "docker", env=engine.env).seconds

        inside()
        yield side_by_side("shipped matrix in containers, warm / local", inside, local, 1.5, 7)
