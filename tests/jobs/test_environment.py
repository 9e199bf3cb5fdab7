"""Builds and tests get a clean environment, and no secret is stored."""

import base64
import subprocess

import pytest

from support import command_suite, need
from xrun.matrix.secrets import looks_secret, without_secrets
from xrun.passed import Hider, Passed
from xrun.repro.private import private_files

SECRET = "s3cr3t-Value-0123456789"
ONE_KERNEL = """
    from xrun import Case, kernel

    @kernel(sources="one.c", header="one.h", returns="int32")
    def one(rng):
        yield Case("", {}, expect={"return": 1})
"""
PRINTS = """
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **names) {
    while (*++names) printf("%s=%s\\n", *names, getenv(*names) ? getenv(*names) : "(unset)");
    return getenv("PROJECT_MODE") == NULL;
}
"""


def holders_of(text, *folders):
    return [
        path.name
        for each in folders
        for path in each.rglob("*")
        if path.is_file() and text.encode() in path.read_bytes()
    ]


def test_only_what_the_matrix_asks_for_is_passed_on(project):
    names = "GTEST_FILTER LANG OMP_NUM_THREADS LIB_A LIB_B OTHER TZ https_proxy"
    suite = command_suite(run=f"./program {names}", pass_env=["LIB_*", "NONE_*"])
    suite["build"] = f'test -z "$OMP_NUM_THREADS" && test "$LIB_A" = a && {suite["build"]}'
    project.write({"main.c": PRINTS}).matrix("host", t=suite)
    project.env = dict.fromkeys([*names.split(), "PROJECT_MODE", "CFLAGS"], "x") | {"LIB_A": "a"}
    run = project.run()
    printed = dict(line.split("=") for line in run.case("host/debug", "run")["printed"].splitlines())
    assert {name: value for name, value in printed.items() if value != "(unset)"} == {
        "LIB_A": "a",
        "LIB_B": "x",
        "TZ": "UTC",
        "https_proxy": "x",
    }
    (note,) = (line for line in run.stdout.splitlines() if "did not get" in line)
    assert all(name in note for name in ("CFLAGS", "GTEST_FILTER", "OMP_NUM_THREADS", "PROJECT_MODE")), note
    assert "OTHER" not in note and "LIB_A" not in note and not run.remarks


def test_a_passed_path_does_not_cost_the_cache(project, tmp_path):
    need("cmake", "ninja")
    text = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()\nadd_executable(t main.c)\n"
    text += "target_include_directories(t PRIVATE $ENV{DEP_ROOT})\nadd_test(NAME t COMMAND t)\n"
    project.write({"CMakeLists.txt": text, "main.c": '#include "dep.h"\nint main(void) { return 0; }'})
    project.matrix("host", p={"cmake": ".", "pass_env": "DEP_ROOT"})
    (tmp_path / "dep.h").touch()
    project.env = {"DEP_ROOT": str(tmp_path), "NINJA_STATUS": "%p "}
    assert project.run().compiled("host/debug") == ["main"]
    project.env["JOB_NUMBER"] = "2"
    assert (run := project.run()).code == 0 and run.compiled("host/debug") == [], run


def test_a_build_cannot_reach_the_repository_around_the_cache(project):
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True, timeout=30)
    suite = command_suite(compare="status")
    suite["build"] = f"! git rev-parse --show-toplevel && {suite['build']}"
    project.write({"main.c": "int main(void) { return 0; }"}).matrix("host", t=suite)
    project.env = {"XRUN_CACHE": ".cache", "GIT_DIR": str(project.folder / ".git")}
    assert (run := project.run()).code == 0, run


@pytest.mark.parametrize("written", [SECRET, '"s3cr3t-\\x56alue-\\\n        0123456789"'], ids=["plain", "escaped"])
def test_a_secret_under_env(project, tmp_path, written):
    matrix = f"""
        targets: host
        profiles: debug
        suites:
          t:
            build: $CC main.c -o program
            run: printf %s "$API_TOKEN" | base64; printf '%.15s\\n' "$API_TOKEN"; ./program API_TOKEN DB_PASSWORD
            env:
              DB_PASSWORD: 4711
              API_TOKEN: VALUE  # it was {SECRET}
    """
    project.write({"main.c": PRINTS, "matrix.yaml": matrix.replace("VALUE", written.replace("\n", "\n" + " " * 12))})
    run = project.run()
    assert run.code == 1 and "API_TOKEN=${API_TOKEN}" in run.case("host/debug", "run")["printed"], run
    done = project.xrun("repro", project.out, "host/debug", "run", "--bundle", tmp_path / "bug")
    assert "reproduces the finding" in done.stdout and "API_TOKEN=${API_TOKEN}" in done.stdout, done
    for form in (SECRET[:15], "0123456789", base64.b64encode(SECRET.encode()).decode()[:20], ": 4711"):
        assert not holders_of(form, project.out, tmp_path / "bug"), form
    assert project.xrun("accept", project.out, "--reason", "old").code == 3  # its only case is now known
    assert "seen:" in (text := (project.folder / "matrix.yaml").read_text()) and "withheld" not in text


def test_a_value_that_only_looks_like_a_secret_can_be_allowed(project):
    suite = command_suite(run="./program SORT_KEY", env={"SORT_KEY": "surname"}, allow="stored-secret")
    project.write({"main.c": PRINTS}).matrix("host", t=suite).run()
    assert {"matrix.yaml", "results.json"} <= set(holders_of("surname", project.out))


def test_a_secret_in_the_name_of_a_test(project, tmp_path):
    need("cmake", "ninja")
    text = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()\nadd_executable(t main.c)\n"
    text += "add_test(NAME login_$ENV{LICENCE} COMMAND t $ENV{LICENCE})\n"
    project.write({"CMakeLists.txt": text, "main.c": PRINTS}).matrix("host", p={"cmake": ".", "pass_env": "LICENCE"})
    project.env = {"LICENCE": SECRET}
    assert project.run().statuses("host/debug") == {"login_${LICENCE}": "failed"}
    done = project.xrun("repro", project.out, "host/debug", "login_${LICENCE}", "--bundle", tmp_path / "bug")
    assert done.code == 1 and "reproduces the finding" in done.stdout, done
    assert project.run("--failed").statuses("host/debug") == {"login_${LICENCE}": "failed"}
    assert not holders_of(SECRET, project.out, tmp_path / "bug")


@pytest.mark.parametrize("kind", ["command", "kernels"])
def test_a_compiler_gets_the_targets_variables_whatever_it_is_asked(project, kind):
    compiler = '#!/bin/sh\n[ "$LICENCE_KEY" = open-sesame-123 ] && exec gcc "$@"'
    kernel = {"one.c": "int one(void) { return 2; }", "one.h": "int one(void);", "k.py": ONE_KERNEL}
    project.write({"cc": compiler, "main.c": "int main(void) { return 1; }", **kernel})
    project.env["LICENCE_KEY"] = "open-sesame-123"
    suite = {"kernels": "."} if kind == "kernels" else {"build": "$CC main.c -o t", "run": "./t"}
    run = project.matrix({"host": {"compiler": str(project.folder / "cc"), "pass_env": "LICENCE_KEY"}}, s=suite).run()
    assert run.code == 1, run
    repro = project.xrun("repro", "host/debug", "one" if kind == "kernels" else "run")
    assert repro.code == 1 and "open-sesame" not in repro.stdout + repro.stderr, repro


@pytest.mark.parametrize(
    "value",
    [
        f"jdbc:postgresql://db.invalid/x?user=bob&password={SECRET}",
        f"Server=x;Password={SECRET};Pooling=true",
        f"-H 'X-Auth: Bearer {SECRET}'",
        f'{{"user": "bob", "secret": "{SECRET}", "region": "somewhere"}}',
    ],
)
def test_a_password_inside_a_value_is_a_secret_of_its_own(value):
    assert looks_secret("CONNECTION", value)
    assert Hider([Passed("CONNECTION", value, secret=True)]).hidden(f"bad: {SECRET}") == "bad: ${CONNECTION}"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.yaml", f"db:\n  password: {SECRET}\n"),
        ("config.json", f'{{"host": "db", "password": "{SECRET}"}}'),
        ("compose.yml", f"environment:\n  - POSTGRES_PASSWORD={SECRET}\n"),
        ("local_settings.py", f'PASSWORD = "{SECRET}"\n'),
    ],
)
def test_a_file_that_sets_a_password_stays_out_of_a_bundle(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert list(private_files({name: tmp_path / name}, [])) == [name]


def test_a_secret_is_found_in_pythons_escapes_and_a_token_by_its_form():
    value = 'Tr0ub\\4d"ör3'
    hider = Hider([Passed("P", value, secret=True)])
    assert hider.hidden(f"{value!r} {value.encode()!r}") == "'${P}' b'${P}'"
    name = f"test_login[{value.encode('unicode_escape').decode()}]"
    assert "Tr0ub" not in hider.hidden_in_name(name) and hider.revealed_in_name(hider.hidden_in_name(name)) == name
    assert looks_secret("SHOP", "sk_live_" + "a" * 24) and not looks_secret("SHOP", "skeleton_live")


def test_a_secret_is_found_as_bash_quotes_it():
    value, script = "ab'Xy$7z!K", 'set -x; : "$P"; set +x; printf "%q\\n" "$P"; declare -p P'
    printed = subprocess.check_output(["bash", "-c", script], env={"P": value}, stderr=subprocess.STDOUT, timeout=30)
    hidden = Hider([Passed("P", value, secret=True)]).hidden(printed.decode())
    assert hidden.count("${P}") == 3 and "Xy" not in hidden


def test_a_secret_in_a_comment_of_the_matrix_is_not_stored():
    text = f"env:\n  # API_TOKEN: {SECRET}\n  # NOTE: any size works\n  SIZE: 4\n"
    assert without_secrets(text, []) == text.replace(SECRET, "...")
