"""A host that has only BusyBox's programs, and gets apt, compilers and QEMU from Debian's archive."""

import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import pytest

import support
from support import Project, busybox_path, command_suite, path_without, unavailable

pytestmark = pytest.mark.xdist_group("any host")
SIGNED_CHAR = """
    #include <stdio.h>
    int main(int count, char **words) {
        char narrow = -count;
        int wide = narrow;
        printf("%d\\n", wide);
    }
"""
NOWHERE = "http://127.0.0.1:1"


@pytest.fixture(scope="module")
def bare_env(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    tools = busybox_path(tmp_path_factory.mktemp("busybox"), without=["ar", "dpkg", "dpkg-deb"])
    yield {"PATH": tools, "XRUN_CACHE": str(folder / "cache")}
    shutil.rmtree(folder)


@pytest.fixture
def bare(tmp_path, bare_env):
    project = Project(tmp_path / "project")
    project.env = dict(bare_env)
    return project.write({"main.c": SIGNED_CHAR})


def test_a_finding_is_explained_and_found_again_offline(bare):
    run = bare.matrix(["x86_64", "aarch64"], p=command_suite()).run()
    assert (run.code, run.red_cells()) == (1, {"aarch64/debug"}), run
    cell = run.cell("aarch64/debug")
    assert (cell["tools"], cell["traits"]["release"]) == ("unpacked", "bookworm") and "version 10." in cell["emulator"]
    assert "main.c:4" in bare.xrun("explain", bare.out).stdout
    bare.env["XRUN_DEBIAN_MIRROR"] = NOWHERE
    offline = bare.run()
    assert offline.red_cells() == {"aarch64/debug"} and offline.code == 1 and "Fetching" not in offline.stderr, offline


@pytest.mark.slow
def test_a_checkout_is_read_and_searched_with_a_fetched_git(bare):
    def git(*words):
        argv = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words]
        return subprocess.check_output(argv, cwd=bare.folder, text=True, timeout=30).strip()

    git("init", "-q")
    for text in (SIGNED_CHAR.replace("char narrow", "signed char narrow"), SIGNED_CHAR, SIGNED_CHAR + "/* later */"):
        bare.write({"main.c": text, ".gitignore": "stale", "stale": ""})
        git("add", ".")
        git("commit", "-qm", "A version")
    run = bare.matrix(["x86_64", "aarch64"], p=command_suite(run="test ! -e stale && ./program")).run()
    assert run.red_cells() == {"aarch64/debug"} and git("rev-parse", "--short=12", "HEAD") in run.stdout, run
    done = bare.xrun("bisect", bare.out, "aarch64/debug", "run", "--good", "HEAD~2")
    assert f"The first bad commit is {git('rev-parse', 'HEAD~1')}" in done.stdout, done


def test_a_run_says_so_if_it_cannot_have_git_for_a_checkout(project, tmp_path):
    subprocess.run(["git", "init", "-q", project.write({"main.c": SIGNED_CHAR}).folder], check=True, timeout=30)
    project.env |= {"PATH": path_without(tmp_path, "git"), "XRUN_CACHE": str(tmp_path / "cache")}
    project.env["XRUN_DEBIAN_MIRROR"] = NOWHERE
    run = project.matrix("host", p=command_suite(compare="status")).run()
    assert run.code == 0 and run.stderr.count("git is not installed and could not be fetched") == 1, run


@pytest.mark.slow
def test_fetched_build_tools_work_together(bare, monkeypatch):
    """The host's headers and Perl are hidden too. CMake brings a Perl that would not work where it is unpacked."""
    hiding = 'mount -t tmpfs none /usr/include && mount --bind /dev/null /usr/bin/perl && exec "$@"'
    unshare = [shutil.which("unshare"), "--mount", "--map-root-user"]
    if subprocess.run([*unshare, "true"], timeout=30).returncode:
        unavailable("unshare cannot make a mount namespace here")
    monkeypatch.setattr(support, "XRUN", [*unshare, "sh", "-c", hiding, "sh", *support.XRUN])
    lists = """
        cmake_minimum_required(VERSION 3.22)
        project(p C)
        enable_testing()
        find_package(PkgConfig REQUIRED)
        pkg_check_modules(Z REQUIRED zlib)
        find_package(Perl REQUIRED)
        execute_process(COMMAND ${PERL_EXECUTABLE} -Mstrict -e1 COMMAND_ERROR_IS_FATAL ANY)
        execute_process(COMMAND python3 -c "import markupsafe._speedups" COMMAND_ERROR_IS_FATAL ANY)
        execute_process(COMMAND cc ${CMAKE_SOURCE_DIR}/main.c -o generator COMMAND_ERROR_IS_FATAL ANY)
        add_executable(main main.c)
        add_test(main main)
    """
    suite = {"cmake": ".", "packages": "zlib1g-dev", "build_packages": ["perl", "python3-markupsafe"]}
    # This stands for a Python of another version than Debian's.
    bare.write({"CMakeLists.txt": lists, "tools/python3": "#!/bin/sh\nexit 1"})
    bare.env["PATH"] += f":{bare.folder}/tools"
    run = bare.matrix("host", p=suite).run()
    assert run.code == 0, run


@pytest.mark.slow
def test_pytest_runs_on_aarch64(bare):
    bare.write({"tests/test_it.py": "import platform\ndef test_it(): assert platform.machine() == 'aarch64'"})
    run = bare.matrix(["aarch64"], p={"pytest": "tests"}).run()
    assert run.code == 0 and list(run.statuses("aarch64/debug").values()) == ["identical"], run


@pytest.mark.slow
def test_a_guest_boots(bare):
    run = bare.matrix({"aarch64": {"backend": "vm", "page_size": 16384}}, p=command_suite(compare="status")).run()
    assert run.code == 0 and run.cell("aarch64/debug")["traits"]["page_size"] == "16384", run


@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        ("InRelease", b"Origin: Debian", b"Origin: Others", "is not signed with a key in"),
        ("Packages.xz", b"7zXZ", b"7zXY", "Packages.xz does not have the checksum that Debian signed"),
        (".deb", b"debian-binary", b"debian-BINARY", ".deb does not have the checksum that Debian signed"),
    ],
)
def test_a_proxy_that_changes_a_file_is_found_out(bare, tmp_path, file, old, new, complaint):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            data = urlopen(self.path, timeout=60).read()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(data.replace(old, new) if self.path.endswith(file) else data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        bare.env |= {"http_proxy": f"http://127.0.0.1:{server.server_port}", "XRUN_CACHE": str(tmp_path / "cache")}
        run = bare.matrix("host", p=command_suite()).run()
        server.shutdown()
    assert run.code == 3 and complaint in " ".join(run.stdout.split()), run
    assert not list(tmp_path.glob("cache/tools/*/usr"))


def test_a_mirror_that_does_not_answer_is_named(bare, tmp_path):
    bare.env |= {"XRUN_DEBIAN_MIRROR": NOWHERE, "XRUN_CACHE": str(tmp_path / "cache")}
    run = bare.matrix("host", p=command_suite()).run()
    assert run.code == 3 and "XRUN_DEBIAN_MIRROR names another mirror" in " ".join(run.stdout.split()), run
