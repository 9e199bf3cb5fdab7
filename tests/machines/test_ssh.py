"""Reaching a host as the user's own ssh would, against a real sshd."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from servers import NATIVE, SLEEPER, has_ipv6, make_key, serving, started_sshd
from support import command_suite, need, path_without


def runs(project, **targets):
    """Each target's status and message."""
    run = project.write({"main.c": SLEEPER}).matrix(targets, tool=command_suite()).run()
    return {name: (case := run.case(f"{name}/debug", "run"))["status"] + ": " + case["message"] for name in targets}


def test_the_bundled_suite_in_every_way_gives_the_bits_that_it_gives_here(project, sshd, tmp_path):
    need("s390x-linux-gnu-gcc", "qemu-s390x-static")
    with started_sshd(tmp_path / "jump") as jump:
        (config := tmp_path / "config").write_text(
            f"Host gate\nHostName 127.0.0.1\nPort {jump.port}\n{jump.config.read_text()}"
            f"Host 127.0.0.1\n{sshd.config.read_text()}"
        )
        remote = {
            "native": sshd.target(),
            "remote": sshd.target(build="remote"),
            "jumped": sshd.target(jump="gate", ssh_config=str(config)),
            "emulated": sshd.target("s390x"),
        }
        run = project.matrix({NATIVE: None, "s390x": None} | remote, "release").run()
        assert jump.log.read_text().count("Accepted publickey") == 1
    assert run.code == 0, run

    def bits(target):
        return {key[2]: value for key, value in run.digests.items() if key[0] == f"{target}/release"}

    assert bits("native") == bits("remote") == bits("jumped") == bits(NATIVE) and bits("emulated") == bits("s390x")
    cells = [run.cell(f"{name}/release") for name in remote]
    assert [(cell["backend"], cell["linkage"], cell["tools"], cell["emulated"]) for cell in cells] == [
        ("ssh", "static", "path", False),
        ("ssh", "dynamic", "host", False),
        ("ssh", "static", "path", False),
        ("ssh", "static", "path", True),
    ]
    assert not any(sshd.identity.read_text().split("\n")[2] in path.read_text() for path in run.folder.glob("*.*"))


def test_one_connection_serves_all_cells_in_a_private_folder_that_goes(project, tmp_path, tmp_path_factory):
    with started_sshd(tmp_path_factory.mktemp("sshd")) as server:
        suite = command_suite(run='./program; stat -c %a "$TMPDIR"/xrun.* >"$HOME/mode" 2>/dev/null || :')
        project.write({"main.c": SLEEPER}).env["HOME"] = str(tmp_path)
        run = project.matrix({"a": server.target(), "b": server.target()}, ["debug", "release"], tool=suite).run()
        assert run.code == 0 and server.log.read_text().count("Accepted publickey") == 1
        assert (server.home / "mode").read_text() == "700\n" and not server.leftovers()


def test_aliases_include_proxyjump_ipv6_and_key_files(project, sshd, tmp_path):
    (tmp_path / "included").write_text(
        f"Host board\nHostName 127.0.0.1\nPort {sshd.port}\nIdentityFile {tmp_path}/missing\n"
        f"Host behind\nHostName 127.0.0.1\nPort {sshd.port}\nProxyJump board\n"
    )
    (config := tmp_path / "config").write_text(f"Include {tmp_path}/included\nHost *\n{sshd.config.read_text()}")
    files = {"identity": str(sshd.identity), "known_hosts": str(sshd.known_hosts), "ssh_config": os.devnull}
    (empty := tmp_path / "empty").touch()
    targets = {name: sshd.target(ssh=name, ssh_config=str(config)) for name in ("board", "behind")}
    targets["keys"] = sshd.target(**files | {"ssh_config": str(empty)})
    if has_ipv6():
        targets["six"] = sshd.target(ssh=f"{sshd.user}@[::1]:{sshd.port}")
    assert set(runs(project, **targets).values()) == {"identical: "}


def test_an_agent(project, sshd, tmp_path):
    (config := tmp_path / "config").write_text(f"IdentityFile none\nUserKnownHostsFile {sshd.known_hosts}\n")
    target = sshd.target(ssh_config=str(config))
    assert "was refused" in runs(project, board=target)["board"]
    project.env["SSH_AUTH_SOCK"] = address = str(tmp_path / "agent")
    with serving(["ssh-agent", "-D", "-a", address], tmp_path / "log", Path(address).exists):
        subprocess.run(["ssh-add", "-q", sshd.identity], env=os.environ | project.env, check=True, timeout=30)
        assert runs(project, board=target) == {"board": "identical: "}


def test_host_keys(project, sshd, tmp_path):
    name, other = f"[127.0.0.1]:{sshd.port}", make_key(tmp_path / "other")
    files = {
        "unknown": "",
        "changed": f"{name} {other}\n",
        "revoked": f"{name} {sshd.host_key}\n@revoked * {sshd.host_key}\n",
        "second": f"@cert-authority * {other}\n{name} {other}\n{name} {sshd.host_key}\n",
        "hashed": f"{name} {sshd.host_key}\n",
    }
    for label, text in files.items():
        (tmp_path / label).write_text(text)
    subprocess.run(["ssh-keygen", "-q", "-H", "-f", tmp_path / "hashed"], capture_output=True, check=True, timeout=30)
    said = runs(project, **{label: sshd.target(known_hosts=str(tmp_path / label)) for label in files})
    assert said["second"] == said["hashed"] == "identical: "
    assert said["unknown"].startswith("error: the host key") and "accept it with: ssh " in said["unknown"]
    assert "has changed" in said["changed"] and f"ssh-keygen -R '{name}' -f {tmp_path}/changed" in said["changed"]
    assert f"is revoked in {tmp_path}/revoked. " in said["revoked"]
    assert all((tmp_path / label).read_text() == files[label] for label in ("unknown", "changed"))


def test_a_host_of_another_architecture_needs_an_emulator(project, sshd):
    said = runs(project, board=sshd.target() | {"arch": "s390x"})["board"]
    assert said.startswith("error: ") and f"is {NATIVE}, not s390x" in said and "`emulator: qemu-s390x`" in said


@pytest.mark.parametrize("build", ["local", "remote"])
def test_an_odd_work_folder_stays_text(project, sshd, tmp_path, build):
    project.xrun("init")
    folder = tmp_path / "it's $(touch ran)"
    run = project.matrix({"board": sshd.target(workdir=str(folder), build=build)}, mine={"kernels": "kernels"}).run()
    assert run.code == 0 and not list(folder.iterdir()) and not list(sshd.folder.rglob("ran")), run


def test_a_machine_without_ssh_gets_debians(project, sshd, tmp_path):
    project.env["PATH"] = path_without(tmp_path, "ssh")
    (config := tmp_path / "config").write_text(f"Include {sshd.config}\n")
    (known := tmp_path / "known").write_text(f"[127.0.0.1]:{sshd.port} {make_key(tmp_path / 'other')}\n")
    behind = sshd.target(jump=sshd.address, ssh_config=str(config))
    said = runs(project, behind=behind, changed=sshd.target(known_hosts=str(known)))
    assert said["behind"] == "identical: "
    forget = shlex.split(said["changed"].partition("replace it with: ")[2].partition(" && ")[0])
    subprocess.run(forget, env=project.env, capture_output=True, check=True, timeout=30)
    assert known.read_text() == ""


def test_a_whole_run_against_dropbear(project, dropbear):
    project.xrun("init")
    suites = {"mine": {"kernels": "kernels"}, "tool": command_suite()}
    run = project.write({"main.c": SLEEPER}).matrix({"board": dropbear.target()}, **suites).run()
    assert run.code == 0 and set(run.statuses("board/debug").values()) <= {"identical", "close"}, run
    assert not dropbear.leftovers()
