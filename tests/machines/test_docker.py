"""The docker backend, against a real engine."""

import os
import signal
import subprocess
import time

import pytest

from servers import BASE_IMAGE, NATIVE, on_docker, sleepers, with_a_sleeper
from support import ROOT, XRUN, command_suite, need, path_without, unavailable, wait_until

pytestmark = on_docker


@pytest.fixture
def project(project, dockerd):
    project.env |= dockerd.env
    return project


@pytest.fixture
def sleeping(project, dockerd, shared_cache):
    """A run that sleeps in a container."""
    seconds = with_a_sleeper(project, {"arch": NATIVE, "backend": "docker"})
    process = project.start("matrix.yaml", "--out", project.out, "-j", 2)
    wait_until(lambda: sleepers(seconds) or process.poll() is not None, 900)
    (container,) = dockerd.containers(shared_cache)
    yield process, container, seconds
    process.kill()


@pytest.mark.slow
def test_the_shipped_matrix_gives_the_bits_that_it_gives_here(project, dockerd, shared_cache, tmp_path):
    inside = project.run("--backend", "docker", matrix=ROOT / "matrix.yaml")
    here = project.run("--backend", "local", matrix=ROOT / "matrix.yaml", out=tmp_path / "here")
    assert (inside.code, here.code) == (0, 0), inside
    for cell in inside.results["cells"]:
        assert (cell["backend"], cell["tools"]) == ("docker", "image")
        assert dockerd.api.inspect_image(cell["image"])["Id"] == cell["image_digest"]
    assert not dockerd.containers(shared_cache)
    assert inside.cell("s390x/debug")["image"] in project.xrun("images", "list").stdout
    if inside.cell("s390x/debug")["compiler"] != here.cell("s390x/debug")["compiler"]:
        unavailable("the bits can be compared only on a host of the image's Debian release")
    assert inside.digests == here.digests


@pytest.mark.slow
def test_an_image_is_built_once_and_one_that_has_the_tools_is_used_as_it_is(project):
    project.xrun("init")
    project.matrix({"s390x": {"backend": "docker"}}, mine={"kernels": "kernels"})
    built = project.xrun("images", "build")
    again = project.run()
    image = again.cell("s390x/debug")["image"]
    assert (built.code, again.code) == (0, 0) and image in built.stdout and "Building" not in again.stderr
    run = project.matrix({"s390x": {"image": image}}, mine={"kernels": "kernels"}).run()
    assert (run.code, run.cell("s390x/debug")["image"]) == (0, image)


def test_builds_stay_incremental_from_run_to_run(project):
    project.xrun("init")
    source = project.folder / "kernels/scale.c"
    text = source.read_text()
    stamped = (
        '#include <stdio.h>\n__attribute__((constructor)) static void f(void) { fputs(__TIME__ "\\n", stderr); }\n'
    )
    source.write_text(stamped + text)
    project.matrix({NATIVE: {"backend": "docker"}}, mine={"kernels": "kernels"})
    first = project.run().results["cases"][0]["printed"]
    time.sleep(1.1)  # or a file that is built again could get the same __TIME__
    assert project.run().results["cases"][0]["printed"] == first != ""
    source.write_text(stamped + text.replace("a *", "-a *"))
    assert project.run().code == 1


def test_a_container_has_no_privilege_network_or_bind_mount_and_goes_with_ctrl_c(
    project, dockerd, sleeping, shared_cache
):
    process, container, seconds = sleeping
    facts = dockerd.api.inspect_container(container)
    settings = facts["HostConfig"]
    assert (settings["Privileged"], settings["NetworkMode"], settings["CapDrop"]) == (False, "none", ["ALL"])
    assert facts["Config"]["User"] == "65534:65534" and {each["Type"] for each in facts["Mounts"]} == {"volume"}
    process.send_signal(signal.SIGINT)
    assert project.finish(process, timeout=60).code == 130
    assert not dockerd.containers(shared_cache) and not sleepers(seconds)


def test_a_container_killed_from_outside_is_an_error_and_finished_cases_are_kept(project, dockerd, sleeping):
    process, container, _ = sleeping
    dockerd.api.kill(container)
    run = project.finish(process, timeout=60)
    assert (run.code, run.statuses("there/debug")) == (3, {"first": "identical", "sleeps": "error", "last": "error"})
    assert "it was killed" in run.case("there/debug", "sleeps")["message"]
    assert run.red_cells() == {"there/debug"}


def test_a_timeout_leaves_nothing(project, dockerd, shared_cache):
    seconds = with_a_sleeper(project, {"arch": NATIVE, "backend": "docker", "timeout": 3})
    assert project.run().statuses("there/debug") == {"first": "identical", "sleeps": "timeout", "last": "identical"}
    assert not sleepers(seconds) and not dockerd.containers(shared_cache)


def test_clean_removes_what_kill_9_left_and_nothing_else(project, dockerd, sleeping, shared_cache):
    process, container, _ = sleeping
    other = dockerd.api.create_container(BASE_IMAGE, "true", labels={"xrun.owner": "another-user"})["Id"]
    assert project.xrun("clean", "--leftovers").code == 0 and dockerd.containers(shared_cache) == [container]
    process.kill()
    process.wait(30)
    assert "1 container" in project.xrun("clean", "--leftovers").stdout and not dockerd.containers(shared_cache)
    dockerd.api.remove_container(other)


@pytest.mark.parametrize(
    ("env", "keys", "words"),
    [
        ({"DOCKER_HOST": "unix:///dev/null/no-engine"}, {}, "no container engine answers"),
        ({"XRUN_IMAGE": "xrun-base:buzz"}, {}, "Make it with: xrun images bootstrap buzz"),
        ({}, {"overrides": {"target": "there", "packages": "no-such-package"}}, "Unable to locate package"),
    ],
)
def test_without_an_engine_or_an_image_the_other_cells_go_on(project, env, keys, words):
    with_a_sleeper(project, {"arch": NATIVE, "backend": "docker"}, **keys)
    project.env |= env
    run = project.run()
    assert (run.code, run.red_cells()) == (3, {"there/debug"})
    assert words in run.case("there/debug", "first")["message"]


def test_the_examples_dockerfiles(project):
    printed = project.xrun("images", "dockerfile", ROOT / "examples/containers/matrix.yaml").stdout
    assert "# For s390x-gcc14\nFROM debian:trixie-slim\n" in printed and "g++-s390x-linux-gnu" in printed


@pytest.mark.slow
def test_auto_takes_the_engine_where_the_tools_are_not_on_path(project, tmp_path):
    project.env["PATH"] = path_without(tmp_path, "s390x")
    project.xrun("init")
    run = project.matrix([NATIVE, "s390x"], mine={"kernels": "kernels"}).run()
    assert (run.code, [cell["backend"] for cell in run.results["cells"]]) == (0, ["local", "docker"])


@pytest.mark.parametrize("config", ['{"credsStore": "absent"}', '{"credHelpers": {"registry.invalid": "absent"}}'])
def test_a_missing_credential_helper_is_named(project, tmp_path, config):
    (tmp_path / "config.json").write_text(config)
    project.env["DOCKER_CONFIG"] = str(tmp_path)
    with_a_sleeper(project, {"arch": NATIVE, "backend": "docker"}, overrides={"target": "there", "packages": "libz3-4"})
    run = project.run()
    said = run.case("there/debug", "first")["message"]
    assert run.code == 3 and "docker-credential-absent not installed" in said and f"{tmp_path}/config.json" in said
    assert "UserWarning" not in run.stderr


@pytest.mark.slow
def test_a_containers_architecture_is_the_engines_and_not_the_clients(project):
    need("setarch")
    project.write({"main.c": "int main(void) { return 0; }"}).matrix(["i686", "x86_64"], p=command_suite())
    argv = ["setarch", "i686", *XRUN, "matrix.yaml", "--backend", "docker", "--out", project.out]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    run = project.finish(subprocess.Popen(argv, cwd=project.folder, env=os.environ | project.env, **streams))
    cells = [(cell["arch"], cell["emulated"], cell["cpu"]) for cell in run.results["cells"]]
    assert (run.code, cells) == (0, [("i686", True, "max"), ("x86_64", False, "")]), run


@pytest.mark.slow
def test_a_release_picks_the_base(project):
    assert project.xrun("images", "bootstrap", "trixie").code == 0
    project.write({"main.c": "int main(void) { return 0; }"})
    target = {"arch": "aarch64", "release": "trixie", "cpu": "neoverse-v1"}
    run = project.matrix({"graviton3": target}, p=command_suite()).run("--backend", "docker")
    cell = run.cell("graviton3/debug")
    assert (run.code, cell["tools"], cell["libc"]) == (0, "image", "glibc 2.41") and "version 10." in cell[
        "emulator"
    ], run
