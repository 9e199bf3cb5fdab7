"""The tests, and all that they start, stay on the target, on every backend."""

import pytest

from support import need

STAYS_ON_S390X = """
    import ctypes.util, multiprocessing, os, pathlib, platform, subprocess, sys
    import pytest

    ASK = ["-c", "import sys, platform; print(sys.byteorder, platform.machine(), hash('a'))"]
    HERE = f"big s390x {hash('a')}\\n"

    def machine():
        return platform.machine()

    def test_children():
        assert subprocess.check_output([sys.executable, *ASK], text=True, env={"PYTHONHASHSEED": "0"}) == HERE
        assert subprocess.check_output(["sh", "-c", 'python3 "$@"', "sh", *ASK], text=True) == HERE
        assert subprocess.check_output(["uname", "-m"], text=True) == "s390x\\n"

    def test_multiprocessing():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert pool.apply(machine) == "s390x"

    def test_cpuinfo():
        words = pathlib.Path("/proc/cpuinfo").read_text().split()
        assert "IBM/S390" in words and "vx" in words and "sse2" not in words

    def test_libraries():
        assert ctypes.CDLL(ctypes.util.find_library("expat")).XML_ExpatVersion
        assert ctypes.util.find_library("X11") is None

    def test_byte_code_was_made_ahead():
        assert list(pathlib.Path(os.__file__).parent.glob("__pycache__/ftplib.*.pyc"))
"""


@pytest.mark.slow_on_docker
def test_everything_stays_on_the_target(project, backend):
    targets = {"s390x": backend.target("s390x")}
    project.write(
        {
            "test_a.py": STAYS_ON_S390X,
            "matrix.yaml": {
                "targets": targets,
                "profiles": "debug",
                "reference": "s390x",
                "suites": {"py": {"pytest": "."}},
            },
        }
    )
    run = project.run("--strict")
    assert (run.code, set(run.statuses("s390x/debug").values())) == (0, {"identical"}), run
    versions = run.cell("s390x/debug")["software"]["py"]
    assert versions["Python"].startswith("3.") and "pytest" in versions


@pytest.mark.slow
def test_packages_find_their_data_files(project, backend):
    test = """
        import os
        def test_absent_from_the_host(): assert open("/usr/share/games/fortunes/riddles").read()
        def test_on_the_host_too():
            path = "/usr/share/python3/debian_defaults"
            assert os.path.samefile(path, os.environ["XRUN_DATA_ROOT"] + path)
    """
    project.write({"test_a.py": test})
    targets = {arch: backend.target(arch) for arch in ("x86_64", "s390x")}
    suites = {"py": {"pytest": ".", "packages": "fortunes-min"}}
    run = project.write(
        {"matrix.yaml": {"targets": targets, "profiles": "debug", "reference": "x86_64", "suites": suites}}
    ).run()
    assert run.code == 0, run


@pytest.mark.parametrize(
    "start", ["os.system('/usr/bin/python3 -c pass')", "subprocess.call(['/usr/bin/python3', '-c', ''], env={})"]
)
def test_starting_the_hosts_python_is_a_gap(project, start):
    need("/usr/bin/python3")
    project.write({"test_a.py": f"import os, subprocess\ndef test_a(): assert {start} == 0"})
    run = project.matrix("x86_64", py={"pytest": "."}).run()
    assert run.code == 3 and "started /usr/bin/python3, which is the host's" in run.stdout, run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arch", "cpu", "has", "lacks"),
    [
        ("aarch64", "neoverse-n1", ["asimddp", "0xd0c"], "bf16"),
        ("aarch64", "max", ["sve2", "bf16"], "sse2"),
        ("x86_64", "Nehalem", ["GenuineIntel", "sse4_2"], "avx"),
        ("i686", "max", ["avx2"], "avx512f"),
        ("armv7", "cortex-a15", ["neon", "idiva"], "sse2"),
        ("ppc64le", "power8", ["POWER8"], "sse2"),
    ],
)
def test_cpuinfo_describes_the_model(project, arch, cpu, has, lacks):
    test = f"""
        def test_a():
            words = set(open("/proc/cpuinfo").read().split())
            assert words > {set(has)} and {lacks!r} not in words
    """
    run = project.write({"test_a.py": test}).matrix({"it": {"arch": arch, "cpu": cpu}}, py={"pytest": "."}).run()
    assert run.statuses("it/debug") == {"test_a.py::test_a": "identical"}, run


@pytest.mark.slow
def test_shards_a_cluster_and_diff(project, tmp_path):
    from distributed import LocalCluster

    project.write({"test_a.py": "import sys\ndef test_a(): assert sys.byteorder == 'little'\ndef test_b(): pass"})
    whole = project.matrix(["x86_64", "s390x"], "debug release", py={"pytest": "."}).run()
    assert whole.red_cells() == {"s390x/debug", "s390x/release"}
    shards = [project.run("--shard", f"{number}/2", out=tmp_path / str(number)).folder for number in (1, 2)]
    merged = project.finish(project.start("merge", *shards, "--out", tmp_path / "merged"), tmp_path / "merged")
    assert merged.digests == whole.digests and "py" in merged.cell("s390x/debug")["software"]
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        assert project.run("--scheduler", cluster.scheduler_address, out=tmp_path / "dask").digests == whole.digests
    worse = project.write({"test_a.py": "def test_a(): pass\ndef test_b(): assert 0"}).run(out=tmp_path / "new")
    changes = project.xrun("diff", whole.folder, worse.folder)
    assert changes.code == 1 and "test_a.py::test_b" in changes.stdout
