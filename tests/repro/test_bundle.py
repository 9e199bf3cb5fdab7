"""A bundle reproduces its finding somewhere else, without xrun, and stops doing so once the code is fixed."""

import os
import shutil
import subprocess

import pytest

from support import FIXTURES, ROOT, command_suite, need, path_without


@pytest.fixture
def bundled(project, tmp_path):
    """Writes a bundle, and takes away the project, the run, Python and xrun."""
    need("aarch64-linux-gnu-g++", "s390x-linux-gnu-g++", "qemu-s390x-static")
    tools = path_without(tmp_path, "python")

    def bundle(cell, case, *options):
        assert project.run("-t", cell.partition("/")[0], "-p", cell.partition("/")[2]).code == 1
        done = project.xrun("repro", cell, case, "--bundle", tmp_path / "written", *options)
        assert "was tried, and reproduces the finding" in done.stdout, done
        folder = (tmp_path / "written").rename(tmp_path / "else where")
        shutil.rmtree(project.folder)
        shutil.rmtree(project.out)
        for name in ("reproduce.sh", "REPORT.md"):
            assert not any(
                private in (folder / name).read_text() for private in (str(tmp_path), os.environ["XRUN_CACHE"])
            )

        def script():
            argv = ["sh", folder / "reproduce.sh"]
            return subprocess.run(argv, env={"PATH": tools}, capture_output=True, text=True, timeout=600)

        assert (done := script()).returncode == 1 and "Reproduced" in done.stdout, done
        return folder, script

    return bundle


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_shrunk_kernel(project, bundled):
    project.xrun("init")
    replace_in(project.folder / "kernels/scale.c", "a *", "(a + ((char)-1 > 0)) *")
    project.write({"kernels/private.txt": "not for strangers"})
    folder, script = bundled("s390x/release", "scale[n=4096]", "--shrink")
    report = (folder / "REPORT.md").read_text()
    assert all(words in report for words in ("scale[n=1]", "s390x-linux-gnu-gcc", "qemu-s390x version", "ULP"))
    assert (folder / "inputs/x.npy").is_file() and not list(folder.rglob("private.txt"))
    replace_in(folder / "source/kernels/scale.c", "(char)", "(signed char)")
    assert script().returncode == 0


def test_a_crash(project, bundled):
    project.copy(ROOT / "examples/debug-assertion")
    folder, script = bundled("aarch64/debug", "matvec_s8[m=4,k=16]")
    assert "Assertion `p->type == F32' failed" in script().stderr and "#0 " in (folder / "REPORT.md").read_text()


@pytest.mark.parametrize("case", ["far", "wrong", "status"])
def test_a_make_project(project, bundled, case):
    suite = {"build": "make", "run": f"./tool {case}", "outputs": {"*.bf16": "bfloat16"} if case == "wrong" else {}}
    project.copy(FIXTURES / "commands").matrix("s390x", tool=suite)
    folder, script = bundled("s390x/debug", "run")
    replace_in(folder / "source/tool.c", "(char)", "(signed char)")
    assert script().returncode == 0


def test_a_cmake_test_that_a_script_starts(project, bundled):
    project.copy(FIXTURES / "ctest-rules").matrix("s390x", rules={"cmake": ".", "tests": "by_script"})
    folder, script = bundled("s390x/debug", "by_script")
    replace_in(folder / "source/tool.c", "!*(const char *)&one", "!one")
    assert script().returncode == 0


def test_a_kernel_that_is_linked_to_a_cmake_project(project, bundled):
    project.copy(ROOT / "examples/cmake-googletest")
    suite = {"kernels": "tests/kernels", "cmake": ".", "link": "quant", "options": "-DBUILD_TESTING=OFF"}
    project.matrix("s390x", api=suite)
    assert "wrong as reported" in bundled("s390x/debug", "dequantise[n=256]")[1]().stdout


@pytest.mark.parametrize("fault", ["for (;;) {}", "no_such_name;"])
@pytest.mark.slow
def test_a_hang_and_a_compile_error(project, bundled, fault):
    project.write({"main.c": f"int main(void) {{\n#ifdef __s390x__\n{fault}\n#endif\n}}"})
    project.matrix({"s390x": {"timeout": 2}}, tool=command_suite())
    folder, script = bundled("s390x/debug", "run")
    replace_in(folder / "source/main.c", fault, "")
    assert script().returncode == 0


def test_too_much_memory(project, bundled):
    source = """
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        int main(void) { memset(malloc(200 << 20), 1, 200 << 20); sleep(30); }
    """
    project.write({"main.c": source}).matrix("s390x", tool=command_suite(memory="64MiB"))
    folder, script = bundled("s390x/debug", "run")
    replace_in(folder / "source/main.c", "memset(malloc(200 << 20), 1, 200 << 20); sleep(30);", "")
    assert script().returncode == 0


def test_secrets_stay_out_or_are_named(project, tmp_path):
    private = {
        ".env": "A=made-up-1",
        "deploy/.env.production": "A=made-up-2",
        "deploy/server.pem": "-----BEGIN EC PRIVATE " + "KEY-----\nmade-up-3",
        "deploy/credentials.json": '{"a": "made-up-4"}',
        "settings.ini": "[db]\ndb_password = made-up-5",
        ".aws/config": "made-up-6",
        "notes": "made-up-7",
    }
    ordinary = {
        "token.c": "int token;",
        "secret_sharing.h": "#define PASSWORD_LENGTH 8",
        "tokens.txt": "key: value\ntoken = word",
        "public.pem": "-----BEGIN CERTIFICATE-----",
        "ci.yml": "API_TOKEN: ${{ secrets.API_TOKEN }}\npersist-credentials: false",
    }
    project.write({"main.c": "int main(void) { return 3; }"} | private | ordinary)
    (project.folder / ".netrc").symlink_to("notes")
    other = command_suite(env={"OTHER_TOKEN": "made-up-8"})
    project.matrix("host", tool=command_suite(env={"API_TOKEN": "made-up-9"}), other=other).run()
    done = project.xrun("repro", project.out, "host/debug", "tool/run", "--bundle", folder := tmp_path / "bundle")
    assert "was tried, and reproduces" in done.stdout, done
    assert "This needs the variable API_TOKEN" in script_of(folder).stdout
    assert {str(path.relative_to(folder / "source")) for path in (folder / "source").rglob("*")} == {
        "main.c",
        *ordinary,
    }
    assert not [path for path in folder.rglob("*") if path.is_file() and "made-up" in path.read_text()]
    report = (folder / "REPORT.md").read_text()
    assert all(f"  {name} (" in done.stdout and f"\n{name}\n" in report for name in [*private, ".netrc", "matrix.yaml"])


READS_DATA = """
#include <stdio.h>
int main(int count, char **words) {
    if (!fopen(words[1], "r")) return 1;
    return puts("wrong digest") > 0;
}
"""


def script_of(folder):
    return subprocess.run(["sh", folder / "reproduce.sh"], capture_output=True, text=True, timeout=600)


def test_only_the_reported_failure_counts_as_reproduced(project, tmp_path):
    project.write({"main.c": READS_DATA, "vectors.json": {"derive_key": "00112233445566778899"}, ".env": "A=1"})
    project.matrix("host", t=command_suite(run="./program vectors.json")).run()
    done = project.xrun("repro", "host/debug", "run", "--bundle", folder := tmp_path / "bug")
    assert "reproduces the finding" in done.stdout and not (folder / "source/.env").exists(), done
    (folder / "work.backup").mkdir()
    assert script_of(folder).returncode == 1 and (folder / "work.backup").exists()
    (folder / "source/vectors.json").unlink()
    assert (tried := script_of(folder)).returncode == 2 and "not as was reported" in tried.stdout, tried


def test_a_file_that_is_left_out_and_needed(project, tmp_path):
    project.write({"main.c": READS_DATA.replace('puts("wrong digest") > 0', "1"), "test.key": "data"})
    project.matrix("host", t=command_suite(run="./program test.key")).run()
    done = project.xrun("repro", "host/debug", "run", "--bundle", folder := tmp_path / "bug")
    assert "does not work without test.key" in done.stdout and "reproduces" not in done.stdout, done
    assert script_of(folder).returncode == 2
    shutil.copy(project.folder / "test.key", folder / "source")
    assert script_of(folder).returncode == 1


def test_another_error_of_the_compiler_is_not_the_reported_one(project, tmp_path):
    project.write({"main.c": "int main(void) { return unknown; }"}).matrix("host", t=command_suite()).run()
    done = project.xrun("repro", "host/debug", "run", "--bundle", folder := tmp_path / "bug")
    assert "reproduces the finding" in done.stdout, done
    (folder / "source/main.c").unlink()
    assert script_of(folder).returncode == 2
