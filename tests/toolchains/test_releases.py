"""Targets whose tools come from Debian 13, on a host that has older ones and no container engine."""

import json
import subprocess

import pytest

from support import ROOT, command_suite, need
from xrun.platforms.arch import ARCHS
from xrun.toolchains.cpu_models import NEWER_MODELS, models_in

pytestmark = pytest.mark.xdist_group("releases")

NEW = {"release": "trixie", "backend": "local"}
RVV = {"arch": "riscv64", "vector_bits": [128, 256], **NEW}


@pytest.fixture(autouse=True)
def apt():
    need("apt-get")


@pytest.mark.slow
def test_the_bundled_rvv_loops_pass_at_two_lengths(project):
    rvv = RVV | {"expect": {"paths": {"dot": "rvv", "matmul_f32": "rvv"}}}
    run = project.matrix({"rvv": rvv}, "release").run("-k", "dot", "-k", "matmul_f32")
    assert run.code == 0, run
    for bits in (128, 256):
        cell = run.cell(f"rvv-{bits}/release")
        assert (cell["vector_bits"], cell["traits"]["release"], cell["libc"]) == (bits, "trixie", "glibc 2.41")
        assert " 14." in cell["compiler"] and "version 10." in cell["emulator"]
        assert len(run.statuses(cell["name"])) == 45


def test_an_rvv_loop_that_counts_on_its_tail_is_found(project):
    project.copy(ROOT / "kernels")
    source = project.folder / "linalg/linalg_rvv.c"
    source.write_text(source.read_text().replace("f32m1_tu(", "f32m1("))
    hiding = {**NEW, "arch": "riscv64", "cpu": "rv64,v=true,rvv_ta_all_1s=false"}
    run = project.matrix({"rvv": RVV, "hiding": hiding}, "release", k={"kernels": "."}).run("-k", "dot")
    assert run.red_cells() == {"rvv-128/release", "rvv-256/release"}, run
    assert {case["path"] for case in run.results["cases"] if case["cell"] == "hiding/release"} == {"rvv"}


def test_a_cpu_that_this_qemu_lacks_is_refused_with_the_release_that_has_it(project):
    need("aarch64-linux-gnu-gcc", "qemu-aarch64-static")
    project.write({"main.c": "int main(void) { return 0; }"})
    arm = {"arch": "aarch64", "qemu_release": "host", "cpu": ["neoverse-v1", "neoverse-v11"]}
    run = project.matrix({"arm": arm}, p=command_suite()).run()
    assert run.code == 3
    assert "trixie has it: give the target `qemu_release: trixie`" in run.cell("arm-neoverse-v1/debug")["error"]
    assert "Did you mean 'neoverse-v1'?" in run.cell("arm-neoverse-v11/debug")["error"]


@pytest.mark.slow
def test_the_list_of_newer_models_is_what_the_two_qemus_say(project, shared_cache):
    project.write({"main.c": "int main(void) { return 0; }"})
    assert project.matrix({"s390x": {"qemu_release": "trixie"}}, p=command_suite()).run().code == 0
    (newer,) = shared_cache.glob("tools/qemu-user-trixie-*/usr/bin")
    listed = json.loads(NEWER_MODELS.read_text())["trixie"]
    for arch in ARCHS.values():
        old, new = (
            models_in(subprocess.run([qemu, "-cpu", "help"], capture_output=True, text=True, timeout=30).stdout)
            for qemu in (f"qemu-{arch.qemu}-static", newer / f"qemu-{arch.qemu}")
        )
        assert sorted(new - old) == listed[arch.qemu]


@pytest.mark.slow
def test_the_bundled_suite_passes_with_newer_tools(project):
    graviton = {"arch": "aarch64", "cpu": "neoverse-v1", "expect": {"sve_bits": 256, "paths": {"dot": "sve"}}, **NEW}
    loongarch = {"backend": "local", "expect": {"features": "lasx", "vector_bits": 256}}
    targets = {"x86_64": NEW, "graviton3": graviton, "rvv": RVV, "loongarch64": loongarch}
    run = project.matrix(targets | {"clang": {"arch": "s390x", "compiler": "clang", **NEW}}, "release").run()
    assert run.code == 0 and {cell["libc"] for cell in run.results["cells"]} == {"glibc 2.41"}, run
    assert "clang version 19" in run.cell("clang/release")["compiler"] and not run.cell("x86_64/release")["emulated"]


@pytest.mark.slow
def test_a_native_project_gets_the_releases_libraries_and_diff_shows_their_versions(project, tmp_path):
    cmake = """
        cmake_minimum_required(VERSION 3.16)
        project(p C)
        find_package(ZLIB REQUIRED)
        add_executable(t main.c)
        target_link_libraries(t ZLIB::ZLIB)
        enable_testing()
        add_test(NAME t COMMAND t)
    """
    source = "#include <zlib.h>\n#include <string.h>\nint main(void) { return strcmp(zlibVersion(), ZLIB_VERSION); }"
    project.write({"CMakeLists.txt": cmake, "main.c": source})
    suite = {"cmake": ".", "packages": "zlib1g-dev"}
    old = project.matrix({"x86_64": None}, p=suite).run(out=tmp_path / "old")
    new = project.matrix({"x86_64": NEW}, p=suite).run()
    assert (old.code, new.code) == (0, 0), new
    shown = " ".join(project.xrun("diff", old.folder, new.folder).stdout.split())
    assert all(word in shown for word in ("trixie", "14.2.0", "glibc 2.41", "zlib1g-dev", "1:1.3.")), shown


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"cpu": "Haswell"}, {"compiler": "clang"}], ids=str)
def test_a_native_program_is_itself_and_loads_the_projects_own_library(project, keys):
    # The compiler's tree has a libz.so.1 too.
    files = {
        "z.c": 'const char *zlibVersion(void) { return "own"; }',
        "main.c": """
            #include <string.h>
            #include <unistd.h>
            const char *zlibVersion(void);
            int main(void) {
                char self[4096] = "";
                return readlink("/proc/self/exe", self, sizeof self - 1) < 0 || strstr(self, "/ld-") ||
                       strcmp(zlibVersion(), "own");
            }
        """,
    }
    build = "$CC -Werror -fPIC -c z.c && $CC -shared z.o -Wl,-soname,libz.so.1 -o libz.so.1"
    suite = {"build": f"{build} && $CC main.c libz.so.1 -Wl,-rpath,$PWD -o t", "run": "./t", "compare": "status"}
    run = project.write(files).matrix({"new": {"arch": "x86_64", **NEW, **keys}, "host": None}, p=suite).run("--strict")
    assert run.code == 0 and run.cell("new/debug")["libc"] == "glibc 2.41", run


@pytest.mark.slow
def test_a_native_target_does_not_use_this_machines_libraries(project):
    project.write({"main.c": "int zlibVersion(void);\nint main(void) { return !zlibVersion(); }"})
    direct = "$CC main.c $(/usr/bin/gcc -print-file-name=libz.so.1) -o program"
    suites = {"direct": command_suite(build=direct), "asks": command_suite(build="pkg-config zlib && " + direct)}
    run = project.matrix({"new": {"arch": "x86_64", **NEW}}, **suites).run()
    assert [run.case("new/debug", "run", name)["status"] for name in suites] == ["error", "unbuilt"], run


def test_link_time_optimisation_works_through_a_static_library(project):
    project.write({"f.c": "int f(void) { return 0; }", "main.c": "int f(void);\nint main(void) { return f(); }"})
    build = "$CC $CFLAGS -c f.c && $AR rcs libf.a f.o && $CC $CFLAGS main.c libf.a -o program"
    run = project.matrix({"riscv64": NEW}, "hardened", p=command_suite(build=build)).run()
    assert run.code == 0, run


def explained(project, source, target, profile="debug"):
    project.write({"main.c": source}).matrix({"t": target}, profile, p=command_suite())
    assert (run := project.run()).code == 1, run
    (found,) = json.loads(project.xrun("explain", project.out, "--json").stdout)
    return found, {each["experiment"]: each["outcome"] for each in found["trials"]}


@pytest.mark.slow
def test_explain_blames_the_compiler_and_not_qemu(project):
    source = '#include <stdio.h>\nint main(void) { printf("%d\\n", __GNUC__ >= 14); }'
    found, trials = explained(project, source, {"arch": "aarch64", **NEW})
    assert (trials["another release's compiler"], trials["another release's QEMU"]) == ("confirmed", "ruled-out")
    assert found["cause"] == "compiler" and "fails with GCC 14" in found["evidence"], found
    bundle = project.folder.parent / "bundle"
    assert (
        "tried with the tools of trixie"
        in project.xrun("repro", project.out, "t/debug", "run", "--bundle", bundle).stdout
    )
    with_older_tools = subprocess.run(["sh", bundle / "reproduce.sh"], capture_output=True, text=True, timeout=120)
    assert with_older_tools.returncode == 2 and "reported with version 14." in with_older_tools.stdout


@pytest.mark.slow
def test_explain_blames_qemu_and_not_the_compiler(project):
    # QEMU has passed this system call on since version 9.2.
    source = """
        #include <fcntl.h>
        #include <linux/openat2.h>
        #include <stdio.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(void) {
            struct open_how how = {.flags = O_RDONLY};
            printf("%d\\n", syscall(SYS_openat2, AT_FDCWD, ".", &how, sizeof how) >= 0);
        }
    """
    target = {"arch": "aarch64", "cpu": "cortex-a53", "qemu_release": ["host", "trixie"]}
    found, _ = explained(project, source, target)
    assert (found["cell"], found["cause"], found["confidence"]) == ("t-host/debug", "emulator", "confirmed"), found
    assert "fails under QEMU 7.2" in found["evidence"] and "passes under QEMU 10" in found["evidence"]
