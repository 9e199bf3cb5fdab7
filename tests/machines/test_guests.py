"""The vm backend, and the SSH backend against a guest. Each guest is Debian's own kernel under qemu-system."""

import json
import signal
import socket
from contextlib import closing

import psutil
import pytest

from support import command_suite, need, path_without, wait_until
from xrun.backends.guests import Guest
from xrun.machines.slots import Slots
from xrun.machines.ssh import SshMachine
from xrun.matrix.target_keys import Target
from xrun.platforms.guests import GUEST_KINDS, guest_kind
from xrun.session import Session

pytestmark = pytest.mark.xdist_group("guests")

S390X = {"s390x": {"backend": "vm", "connect_timeout": 8}}
PANIC = 'system("echo c >/proc/sysrq-trigger")'


@pytest.fixture(autouse=True)
def tools():
    need("apt-get", "s390x-linux-gnu-gcc")


def only_in_a_guest(statement):
    """C code that is harmless in the host's cell, where these tests may well run as root."""
    return f"\n#ifdef __s390x__\n{statement};\n#endif\n"


def guests_of(process):
    return [each for each in psutil.Process(process.pid).children(recursive=True) if "qemu-system" in each.name()]


@pytest.mark.slow
def test_a_panic_costs_one_case_of_a_batch(project):
    source = f"#include <stdlib.h>\nint f(int n) {{ if (n == 20) {{ {only_in_a_guest(PANIC)} }} return 2 * n; }}"
    cases = """
        import numpy as np
        from xrun import Case, kernel

        @kernel(sources=["f.c"], header="f.h", returns=np.int32)
        def f(rng):
            for n in range(40):
                yield Case(str(n), {"n": n})
    """
    project.write({"k/f.c": source, "k/f.h": "int f(int n);", "k/f.py": cases})
    run = project.matrix(S390X, k={"kernels": "k"}).run()
    statuses, cell = run.statuses("s390x/debug"), run.cell("s390x/debug")
    assert (run.code, statuses.pop("f[20]"), list(statuses.values())) == (3, "error", ["identical"] * 39), run
    assert "its kernel panicked (sysrq triggered crash)" in run.case("s390x/debug", "f[20]")["message"]
    assert (cell["backend"], cell["emulated"], cell["byte_order"]) == ("vm", True, "big")
    assert cell["traits"]["page_size"] == "4096" and cell["traits"]["kernel"].endswith("-s390x")


@pytest.mark.slow
def test_the_ssh_backend_works_with_a_big_endian_host_that_has_busybox_and_dropbear(project):
    files = {
        "main.c": '#include <stdio.h>\nint main(int n, char **v) { printf("%d\\n", 1 / 3.0 < n); return *v[1] - 48; }',
        "t.sh": "#!/bin/sh\n./program 0 | sed s/1/one/ && echo 2.5 >$XRUN_OUT/x.txt",
    }
    suite = command_suite(run={"script": "./t.sh", "fails": "./program 3"})
    with Session() as session:
        guest = Guest(session, Target(arch="s390x", backend="vm"), guest_kind("s390x"), {}).machine
        names = "$(busybox --list | grep -vx busybox)"
        guest.run_script(f"for name in {names}; do busybox ln -sf busybox /usr/bin/$name; done")
        login = guest.boot.destination
        keys = {name: getattr(login, name) for name in ("identity", "known_hosts", "ssh_config")}
        host = {"ssh": login.address, "emulated": True, "connect_timeout": 60, **keys}
        run = project.write(files).matrix({"s390x": host}, "release", k={"kernels": "bundled"}, p=suite)
        run = run.run("-k", "bf16_*", "-k", "script", "-k", "fails")
        with closing(SshMachine(login, Slots(1), session.stop, session.folder)) as afterwards:
            assert "BusyBox" in afterwards.run_script("tar --help 2>&1; :") and afterwards.keeps_shells
            assert afterwards.run_script("ls -A /tmp") == ""
    statuses, cell = run.statuses("s390x/release"), run.cell("s390x/release")
    assert (statuses.pop("script"), statuses.pop("fails")) == ("identical", "failed"), run
    assert len(statuses) == 19 and set(statuses.values()) <= {"identical", "close"}
    assert (cell["backend"], cell["emulated"], cell["byte_order"], cell["cpu"]) == ("ssh", True, "big", "")


def test_a_test_that_misses_a_tool_is_no_silent_pass_and_locales_work(project):
    need("perl")
    source = """
        #include <iconv.h>
        #include <locale.h>
        int main(void) { return !setlocale(LC_ALL, "C.UTF-8") || iconv_open("UTF-16LE", "UTF-8") == (iconv_t)-1; }
    """
    cmake = """
        cmake_minimum_required(VERSION 3.16)
        project(p C)
        enable_testing()
        add_executable(t main.c)
        add_test(NAME locale COMMAND t)
        add_test(NAME rejects COMMAND sh -c "$<TARGET_FILE:t> && perl -e 'exit 1'")
        set_tests_properties(rejects PROPERTIES WILL_FAIL TRUE)
        add_test(NAME loop COMMAND sh -c "./t; for n in `env perl -e 'print 1'`; do ./t; done")
    """
    run = project.write({"main.c": source, "CMakeLists.txt": cmake}).matrix(S390X, p={"cmake": "."}).run()
    assert run.statuses("s390x/debug") == {"locale": "identical", "rejects": "error", "loop": "identical"}, run
    (warning,) = run.remarks
    for text in (warning, run.case("s390x/debug", "rejects")["message"]):
        assert "runs perl, which the s390x guest lacks" in text


@pytest.mark.slow
def test_each_way_to_die_costs_one_sub_test_and_the_files_of_earlier_tests_stay(project):
    ways = {
        "Panics": PANIC,
        "Hangs": "system(\"echo -1 >/proc/sys/kernel/sched_rt_runtime_us; chrt -f 99 sh -c 'while :; do :; done'\")",
        "PowersOff": 'system("busybox poweroff -f")',
        "KillsAll": 'system("kill -9 -1")',
    }
    tests = "".join(
        f"TEST(T, {name}) {{ {only_in_a_guest(way)} }}\nTEST(T, After{name}) {{}}\n" for name, way in ways.items()
    )
    cmake = """
        cmake_minimum_required(VERSION 3.16)
        project(p CXX)
        find_package(GTest REQUIRED)
        add_executable(t t.cpp)
        target_link_libraries(t GTest::gtest_main)
        enable_testing()
        add_test(NAME writes COMMAND bash -c "echo kept >file")
        add_test(NAME t COMMAND t)
        add_test(NAME reads COMMAND grep kept file)
        set_tests_properties(t PROPERTIES DEPENDS writes)
        set_tests_properties(reads PROPERTIES DEPENDS t)
    """
    project.write({"t.cpp": f"#include <gtest/gtest.h>\n{tests}", "CMakeLists.txt": cmake})
    run = project.matrix(S390X, p={"cmake": ".", "packages": "libgtest-dev"}).run()
    expected = {f"t/T.{name}": "error" for name in ways} | {f"t/T.After{name}": "identical" for name in ways}
    # Those two start none of the project's programs, so their success counts as a skip.
    assert run.statuses("s390x/debug") == expected | {"writes": "skipped", "reads": "skipped"}, run
    for name, cause in zip(ways, ("panicked", "it hung", "shut itself down", "was killed"), strict=True):
        assert cause in run.case("s390x/debug", f"t/T.{name}")["message"]


@pytest.mark.slow
def test_a_guest_cannot_reach_this_machine_and_needs_no_ssh_program(project, tmp_path):
    project.env["PATH"] = path_without(tmp_path, "ssh")
    with socket.create_server(("127.0.0.1", 0)) as server:
        # Without `restrict`, QEMU leads 10.0.2.2 to this machine's loopback.
        script = f"[ $XRUN_ARCH != s390x ] || {{ command -v nc && ! nc -w 3 10.0.2.2 {server.getsockname()[1]}; }}"
        project.write({"main.c": "int main(void) { return 0; }"})
        run = project.matrix(S390X, p=command_suite(run=f"./program && {{ {script}; }}", compare="status")).run()
        assert run.code == 0, run
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_one_guest_serves_all_profiles_and_ends_with_the_run(project, ending):
    project.write({"main.c": f"#include <unistd.h>\nint main(void) {{ {only_in_a_guest('sleep(1000)')} }}"})
    process = project.matrix(S390X, ["debug", "release"], p=command_suite()).start("matrix.yaml", "-v")
    try:
        assert any("127.0.0.1" in line and "XRUN_OUT=" in line for line in process.stderr)
        (guest,) = guests_of(process)
        assert {each.laddr.ip for each in guest.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
        process.send_signal(ending)
        project.finish(process)
        wait_until(lambda: not guest.is_running() or guest.status() == psutil.STATUS_ZOMBIE, 20)
    finally:
        process.kill()


@pytest.mark.slow
@pytest.mark.parametrize("kind", GUEST_KINDS, ids=lambda kind: f"{kind.arch}-{kind.page_size}")
def test_the_bundled_suite_passes_in_every_guest(project, kind):
    target = {"arch": kind.arch, "backend": "vm", "page_size": kind.page_size}
    run = project.matrix({"guest": target}, "release").run()
    assert run.code == 0 and len(run.statuses("guest/release")) >= 200, run
    assert run.cell("guest/release")["traits"]["page_size"] == str(kind.page_size)


@pytest.mark.slow
def test_an_offset_that_suits_only_small_pages_is_found_and_explained(project):
    source = """
        #include <fcntl.h>
        #include <sys/mman.h>
        int main(int count, char **words) {
            void *mapped = mmap(0, 64, PROT_READ, MAP_PRIVATE, open("/bin/sh", O_RDONLY), 16384);
            if (mapped == MAP_FAILED) return 1;
            return 0;
        }
    """
    targets = {"ppc64le": None, "power": {"arch": "ppc64le", "backend": "vm"}}
    run = project.write({"main.c": source}).matrix(targets, p=command_suite()).run()
    assert run.red_cells() == {"power/debug"} and "suspected page-size: only with 64K pages" in run.stdout, run
    (found,) = json.loads(project.xrun("explain", project.out, "--json").stdout)
    assert (found["cause"], found["confidence"], found["source"]) == ("page-size", "confirmed", "main.c:5"), found
    done = project.xrun("repro", project.out, "power/debug", "run", "--bundle", project.folder.parent / "bundle")
    assert "it may need the kernel and the page size" in " ".join(done.stdout.split()), done


@pytest.mark.slow
def test_a_fault_that_needs_only_a_real_kernel_is_not_blamed_on_the_page_size(project):
    source = '#include <unistd.h>\nint main(void) { return access("/dev/inbox", F_OK) == 0; }'
    project.write({"main.c": source}).matrix({"ppc64le": {"backend": "vm"}}, p=command_suite())
    assert project.run().code == 1
    (found,) = json.loads(project.xrun("explain", project.out, "--json").stdout)
    assert {each["experiment"]: each["outcome"] for each in found["trials"]}["another page size"] == "ruled-out"
    assert found["cause"] != "page-size"


@pytest.mark.slow
def test_a_guest_runs_programs_with_the_compilers_own_libraries_and_sanitizers(project):
    project.write({"main.c": "#include <stdlib.h>\nint main(void) { return !malloc(8); }"})
    target = {"backend": "vm", "release": "trixie"}
    run = project.matrix({"s390x": target}, ["debug", "asan"], p=command_suite()).run()
    assert run.red_cells() == {"host/asan", "s390x/asan"} and run.cell("s390x/debug")["libc"] == "glibc 2.41", run
    assert "leaked" in run.case("s390x/asan", "run")["message"]


@pytest.mark.slow
def test_a_guest_that_dies_between_two_cases_is_a_warning(project):
    # xrun fetches each case's $XRUN_OUT with tar, once the case has ended.
    trap = "rm /bin/tar && printf '#!/bin/sh\\necho c >/proc/sysrq-trigger' >/bin/tar && chmod +x /bin/tar"
    suite = command_suite(run=f"./program && [ -e /dev/inbox ] && {trap}", compare="status")
    project.write({"main.c": "int main(void) { return 0; }"})
    matrix = {
        "targets": S390X,
        "profiles": "debug",
        "reference": "s390x",
        "suites": {"p": suite},
        "allow": "nothing-compared",
    }
    run = project.write({"matrix.yaml": matrix}).run()
    (warning,) = run.remarks
    assert "died between two cases" in warning and "panicked" in warning and "guest-restarted" in warning


def test_a_page_size_is_expected_in_vain_without_a_guest(project):
    project.write({"main.c": "int main(void) { return 0; }"})
    run = project.matrix({"s390x": {"expect": {"page_size": "64K"}}}, p=command_suite()).run()
    assert run.code == 3 and "found 4096, which is this machine's" in run.cell("s390x/debug")["error"]
