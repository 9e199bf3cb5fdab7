"""The commands, as a new user meets them."""

import json
import os
import re
import subprocess
import sys

import pexpect
import pytest

import xrun
from support import ROOT, XRUN, need


@pytest.fixture
def starter(project):
    need("aarch64-linux-gnu-gcc", "s390x-linux-gnu-gcc")
    assert project.xrun("init").code == 0
    return project


def on_a_terminal(project, *arguments, **env):
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"} | env
    child = pexpect.spawn(XRUN[0], [*XRUN[1:], *arguments], cwd=project.folder, env=env, timeout=300, encoding="utf-8")
    text = child.read()
    child.close()
    return child.exitstatus, text


def test_the_shipped_matrix_passes_by_the_paths_of_each_cpu(project):
    need("aarch64-linux-gnu-gcc", "s390x-linux-gnu-gcc")
    run = project.run(matrix=ROOT / "matrix.yaml")
    assert (run.code, len(run.results["cells"])) == (0, 8), run
    assert all(len(run.statuses(cell["name"])) >= 200 for cell in run.results["cells"])
    paths = {(case["cell"], case["kernel"], case.get("path")) for case in run.results["cases"]}
    assert {("aarch64-sve/release", "matmul_bf16", "bfmmla"), ("aarch64/debug", "matmul_f32", "neon")} <= paths
    assert ("s390x/release", "dot", "vx") in paths


def test_the_starter_passes_and_a_pipe_gets_plain_lines(starter):
    run = starter.run()
    assert run.code == 0 and "\x1b" not in run.stdout + run.stderr
    assert re.search(r"(?m)^scale +3 +(same +){5}same$", run.stdout), run
    assert len(re.findall(r"(?m)^\[\d/6\] \S+ mine: 3 identical$", run.stderr)) == 6
    json.loads((run.folder / "results.json").read_text(), parse_constant=pytest.fail)


def test_init_overwrites_nothing(starter):
    starter.write({"kernels/scale.c": "mine", "matrix.yaml": "mine"})
    run = starter.xrun("init")
    assert run.code == 2 and "exists already" in run.stderr
    assert (starter.folder / "matrix.yaml").read_text() == "mine"
    (starter.folder / "matrix.yaml").unlink()
    assert starter.xrun("init").code == 0 and "kernels: kernels" in (starter.folder / "matrix.yaml").read_text()
    assert (starter.folder / "kernels/scale.c").read_text() == "mine"


def test_a_terminal_gets_live_progress_and_colour_unless_told_not_to(starter):
    code, text = on_a_terminal(starter, "matrix.yaml")
    assert code == 0 and "/6 jobs" in text and "\x1b[32msame" in text
    code, text = on_a_terminal(starter, "matrix.yaml", NO_COLOR="1")
    assert code == 0 and "same" in text and not re.search(r"\x1b\[[\d;]*m", text)


def test_list_builds_nothing(starter, tmp_path):
    starter.env["XRUN_CACHE"] = str(tmp_path / "cache")
    cells = json.loads(starter.xrun("list", "matrix.yaml", "--json").stdout)
    assert [(cell["name"], cell["byte_order"], cell["reference"]) for cell in cells][::5] == [
        ("x86_64/debug", "little", True),
        ("s390x/release", "big", False),
    ]
    assert "QEMU, neoverse-n1" in starter.xrun("list", "matrix.yaml").stdout
    assert not (tmp_path / "cache").exists()


def test_doctor_probes_each_target(starter):
    run = starter.xrun("doctor")
    assert run.code == 0 and len(re.findall(r"(?m)^\w+ +ready$", run.stdout)) == 3, run
    starter.matrix({"s390x": {"cpu": "z99"}})
    run = starter.xrun("doctor", "matrix.yaml")
    assert run.code == 3 and "lacking" in run.stdout


def test_out_never_overwrites_what_is_not_a_run(starter):
    run = starter.run(out=starter.folder / "kernels")
    assert run.code == 2 and "is not an xrun run" in run.stderr
    assert sorted(os.listdir(starter.folder / "kernels")) == ["scale.c", "scale.h", "scale.py"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("explian", "Did you mean 'explain'?"),
        ("nowhere.yaml", "no such file"),
        ("matrix.yaml -t s390", "Did you mean 's390x'?"),
        ("matrix.yaml -k scal", "Did you mean 'scale'?"),
        ("matrix.yaml --backend podman", "--backend is auto, local or docker"),
        ("matrix.yaml --shard 3/2", "--shard takes I/N"),
        ("matrix.yaml --seed -1", "must not be negative"),
        ("matrix.yaml --failed", "no earlier run"),
        ("report kernels", "is not an xrun run"),
        ("repro s390x/debug", "takes a cell and a case"),
    ],
)
def test_a_mistake_on_the_command_line(starter, arguments, words):
    run = starter.xrun(*arguments.split())
    assert run.code == 2 and words in run.stderr, run


def test_shell_completion(project):
    project.env = {"_XRUN_COMPLETE": "complete_bash", "COMP_WORDS": "xrun ex", "COMP_CWORD": "1"}
    assert project.xrun().stdout.split() == ["explain"]


@pytest.mark.parametrize("command", ["--help", "list"])
def test_light_commands_import_nothing_heavy(starter, command):
    argv = [sys.executable, "-X", "importtime", "-m", "xrun", command]
    done = subprocess.run(argv, cwd=starter.folder, capture_output=True, text=True, timeout=60, check=True)
    imported = set(re.findall(r"(?m)\| +(\w+)$", done.stderr))
    assert "typer" in imported and not imported & {"numpy", "docker", "paramiko", "jinja2", "distributed"}


def test_the_python_entry_point(starter):
    results = xrun.run(starter.folder / "matrix.yaml", out=starter.out, target="s390x", profile=["debug"], k="*[n=17]")
    assert (results.ok, results.exit_status, results.findings) == (True, 0, [])
    assert [case.key for case in results.cases] == [("s390x/debug", "mine", "scale[n=17]")]
    assert xrun.load(starter.out) == results
    with pytest.raises(xrun.Mistake, match="no target 'vax'"):
        xrun.run(starter.folder / "matrix.yaml", target="vax")
