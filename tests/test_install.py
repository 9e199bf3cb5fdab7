"""The wheel, in a new environment outside the checkout."""

import os
import subprocess
import sys

from support import ROOT, need


def test_the_wheel_runs_a_starter_and_the_bundled_kernels(tmp_path):
    need("aarch64-linux-gnu-gcc", "s390x-linux-gnu-gcc")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*argv):
        done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "build", "--wheel", "--outdir", ".", ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--no-compile", wheel)
    run("venv/bin/xrun", "init")
    assert "Passed: 18 passed in 6 cells" in run("venv/bin/xrun", "matrix.yaml")
    (tmp_path / "bundled.yaml").write_text("targets: s390x\nprofiles: debug\n")
    assert "Passed" in run("venv/bin/xrun", "bundled.yaml", "-k", "dot")
    assert "g++-s390x-linux-gnu" in run("venv/bin/xrun", "images", "dockerfile", "bundled.yaml")
