"""What xrun adds to the work of the compilers, emulators and build tools."""

import shutil
import statistics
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
    emulator,
    medians,
    seconds,
    shell,
    side_by_side,
    spent,
    write,
    xrun,
)
from scale import project_of


def _shipped(folder: Path) -> None:
    shutil.copytree(ROOT / "kernels", folder / "kernels")
    write(folder, {"matrix.yaml": (ROOT / "matrix.yaml").read_text().replace("kernels: bundled", "kernels: kernels")})


def startup(folder: Path) -> Iterator[Figure]:
    importing = [sys.executable, "-c", "import typer"]
    for name, arguments, most in (("--help", ["--help"], 3), ("list", ["list", ROOT / "matrix.yaml"], 6)):
        pairs = [(seconds([XRUN, *arguments], folder), seconds(importing, folder)) for _ in range(15)]
        yield medians(f"`xrun {name}` / importing typer", pairs, most)


def builds(folder: Path) -> Iterator[Figure]:
    _shipped(folder)
    cache, pairs = folder / "cache", []
    env = {"XRUN_CACHE": str(cache)}
    for _ in range(5):
        shutil.rmtree(cache, ignore_errors=True)
        run = spent(folder, env)
        pairs.append((run.seconds, run.childrens_cpu / CORES))
    yield medians("shipped matrix, cold / its compilers' and emulators' CPU time per core", pairs, 1.25)

    cold = statistics.median(took for took, _ in pairs)

    def outputs() -> set[tuple[int, int]]:
        files = (
            path for path in cache.glob("builds/*/*") if path.suffix in ("", ".o") and "usage" not in path.parent.name
        )
        return {(path.stat().st_ino, path.stat().st_mtime_ns) for path in files}

    for work, edit in (("again", ""), ("after an edit of one source file", "int edited;\n")):
        before = outputs()
        with (folder / "kernels/convert/bf16.c").open("a") as file:
            file.write(edit)
        took, made = xrun(folder, env=env), len(outputs() - before)
        yield Figure(f"shipped matrix {work} / cold", took, cold, took / cold, None)
        yield Figure("... files built / cold", made, len(before), made / len(before), None if edit else 0, "files")


def cmake(folder: Path) -> Iterator[Figure]:
    for libraries in (8, 32):
        yield _cmake(folder / str(libraries), libraries)
    yield _cmake(folder / "untraced", 32, kept=False)


def _cmake(folder: Path, libraries: int, *, kept: bool = True) -> Figure:
    """Each library has four source files of the bundled kernels, and ten tests."""
    shutil.copytree(ROOT / "kernels", folder / "project/kernels")
    text = Path(__file__).with_name("project.cmake").read_text().replace("@LIBRARIES@", str(libraries))
    write(folder, {"project/CMakeLists.txt": text})
    archs = ("x86_64", *CROSS)
    suite = {"cmake": "project", "source": "project", "parallel": True}
    matrix = {"targets": archs, "profiles": "release", "suites": {"project": suite}}
    write(folder, {"matrix.yaml": matrix, "project/main.c": "int main(void) { return 0; }\n"})
    script = "rm -rf by-hand\n"
    for arch in archs:
        cross = f"-DCMAKE_SYSTEM_NAME=Linux '-DCMAKE_CROSSCOMPILING_EMULATOR={';'.join(emulator(arch))}'"
        script += f"cmake -S project -B by-hand/{arch} -G Ninja -DCMAKE_C_COMPILER={compiler(arch)} "
        script += f"'-DCMAKE_C_FLAGS=-O2 -DNDEBUG' {cross if arch in CROSS else ''}\n"
        script += f"ninja -C by-hand/{arch} -j{CORES}; ctest --test-dir by-hand/{arch} -j{CORES}\n"

    def ours() -> float:
        shutil.rmtree(folder / "cache", ignore_errors=True)
        return xrun(folder, env={"XRUN_CACHE": str(folder / "cache")} | ({} if kept else {"XRUN_CACHE_LIMIT": "0"}))

    work = f"CMake suite of {libraries} libraries on 3 cells, cold / cmake, ninja and ctest by hand"
    return side_by_side(work if kept else "... with `XRUN_CACHE_LIMIT=0`", ours, lambda: shell(script, folder), 1.1, 3)


def backends(folder: Path) -> Iterator[Figure]:
    """Compares the SSH and container backends with a local run. The servers are started as in the tests."""
    sys.path.append(str(ROOT / "tests"))
    import yaml

    import servers

    _shipped(folder)
    matrix = yaml.safe_load((folder / "matrix.yaml").read_text())
    xrun(folder, "--backend", "local")

    def local() -> float:
        return xrun(folder, "--backend", "local")

    with servers.started_sshd(folder / "sshd") as sshd:
        targets = {name: sshd.target(**{"arch": name} | (keys or {})) for name, keys in matrix["targets"].items()}
        over_ssh = matrix | {
            "targets": targets,
            "reference": "x86_64/debug",
            "suites": {"b": {"kernels": "../kernels"}},
        }
        there = write(folder / "ssh", {"matrix.yaml": over_ssh})
        xrun(there)
        yield side_by_side("shipped matrix over SSH, warm / local", lambda: xrun(there), local, 1.5, 7)
    with servers.some_dockerd() as engine:
        if not engine.api.images(servers.BASE_IMAGE):
            seconds([XRUN, "images", "bootstrap"], folder, engine.env)

        def inside() -> float:
            return xrun(folder, "--backend", "docker", env=engine.env)

        inside()
        yield side_by_side("shipped matrix in containers, warm / local", inside, local, 1.5, 7)
        large = project_of(folder / "large", 20_000, 16)
        xrun(large, "--backend", "docker", env=engine.env)
        yield side_by_side(
            "20,000 cases on 6 cells in containers, warm / local",
            lambda: xrun(large, "--backend", "docker", env=engine.env),
            lambda: xrun(large),
            1.5,
            3,
        )
