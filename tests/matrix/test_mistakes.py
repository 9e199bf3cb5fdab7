"""A mistake names its file, its line and its cause."""

import pytest

from xrun.errors import Mistake
from xrun.suites.kinds import load_matrix

HEAD = "targets: [x86_64, s390x]\n"
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 8)}]\n" for n in range(1, 9)
)
MISTAKES = {
    "unknown key": (HEAD + "profile: debug", 2, "unknown key 'profile'. Did you mean 'profiles'?"),
    "unknown inner key": ("targets:\n  s390x:\n    flgs: -O2", 3, "Did you mean 'flags'?"),
    "duplicate key": (
        "targets:\n  s390x:\n  aarch64:\n  s390x:",
        4,
        "duplicate key 's390x'; it is first given on line 2",
    ),
    "duplicate item": ("targets:\n  - s390x\n  - s390x", 3, "duplicate name 's390x'"),
    "tab": ("targets:\n\ts390x:", 2, "a tab"),
    "no-break space": ("targets:\n\u00a0 s390x:", 2, "no-break space"),
    "unknown architecture": ("targets:\n  - x86_64\n  - arch64", 3, "Did you mean 'aarch64'?"),
    "unknown profile": (HEAD + "profiles: [debug, relase]", 2, "Did you mean 'release'?"),
    "unknown feature": ("targets:\n  aarch64:\n    expect: {features: [avx2]}", 3, "aarch64 has no feature 'avx2'"),
    "idle exclude": (HEAD + "exclude:\n  - {target: s390}", 3, "matches nothing: there is no target 's390'. Did you"),
    "exclude of all": (HEAD + "exclude:\n  - {target: '*'}", 2, "leaves nothing to run"),
    "idle override": (HEAD + "suites:\n  a:\n    run: x\n    overrides: [{profile: dbg}]", 5, "matches nothing"),
    "no such reference": (HEAD + "reference: x86_64/debg", 2, "Did you mean 'x86_64/debug'?"),
    "missing folder": (HEAD + "suites:\n  a: {kernels: nowhere}", 3, "there is no folder"),
    "no kind": (
        HEAD + "suites:\n  a: {build: make}",
        3,
        "needs `kernels`, `cmake`, `meson`, `autotools`, `pytest` or `run`",
    ),
    "key of another kind": (HEAD + "suites:\n  a:\n    kernels: bundled\n    tests: x", 5, "has no use in a kernels"),
    "split flag": (HEAD + "profiles:\n  p: {ldflags: [-Wl,-z,now]}", 3, "Put the whole flag in quotes"),
    "bad number": (HEAD + "suites:\n  a: {run: x, timeout: soon}", 3, "`timeout` must be a number, not 'soon'"),
    "bad tolerance": (HEAD + "suites:\n  a: {run: x, tolerance: {rtol: .nan}}", 3, "rtol"),
    "bad pattern": (HEAD + "suites:\n  a: {run: x, ignore: '('}", 3, "not a regular expression"),
    "known without a reason": (HEAD + "known:\n  - {case: x}", 3, "`reason` is missing"),
    "known error": (HEAD + "known:\n  - {status: error, reason: r}", 3, "unknown finding 'error'"),
    "bare star": (HEAD + "known:\n  - {cell: *, reason: r}", 3, "needs quotes"),
    "code in a package name": (HEAD + "suites:\n  a: {run: x, packages: ['x;id']}", 3, "not a Debian package name"),
    "code in an image name": ('targets:\n  s390x: {image: "a\\nRUN id"}', 2, "not the name of a container image"),
    "an option for a host": ("targets:\n  s390x: {ssh: -oProxyCommand=id}", 2, "not an SSH address"),
    "empty": ("# nothing yet\n", 1, "the file is empty"),
    "no mapping": ("- s390x", 1, "a matrix is a mapping"),
    "too deep": ("targets: " + "[" * 600 + "]" * 600, 1, "limit of 20 levels"),
    "alias bomb": (BOMB, 1, "limit of 200000 values"),
    "alias loop": ("targets: &a [*a]", 1, "refers to itself"),
    "too many aliases": ("x: &a 1\ny: [" + "*a, " * 1001 + "]", 2, "limit of 1000"),
    "too many cells": ("targets:\n" + "".join(f"  t{n}: {{arch: s390x}}\n" for n in range(257)), 1, "the limit is 512"),
}


def refusal(path):
    with pytest.raises(Mistake) as caught:
        load_matrix(path)
    return str(caught.value)


@pytest.mark.parametrize("name", MISTAKES)
def test_line_and_cause(tmp_path, name):
    text, line, cause = MISTAKES[name]
    (path := tmp_path / "matrix.yaml").write_text(text)
    message = refusal(path)
    assert message.startswith(f"{path}:{line}: ") and cause in message, message


def test_files_that_cannot_be_read(tmp_path):
    path = tmp_path / "matrix.yaml"
    assert "no such file" in refusal(path)
    path.write_bytes(b"targets: s390x\n# caf\xe9\n")
    assert "matrix.yaml:2: this is not UTF-8" in refusal(path)
    path.write_text("#" * 3_000_000)
    assert "at most 2048 KiB" in refusal(path)


@pytest.mark.parametrize("target", ["{ssh: 'me:hunter2@big'}", "{ssh: big, password: hunter2}"])
def test_a_password_is_refused_and_not_repeated(tmp_path, target):
    (path := tmp_path / "matrix.yaml").write_text(f"targets:\n  s390x: {target}")
    assert "does not belong in a matrix" in (message := refusal(path)) and "hunter2" not in message


def test_a_mistake_exits_2_before_anything_is_made(project, tmp_path):
    project.env["XRUN_CACHE"] = str(tmp_path / "cache")
    run = project.write({"matrix.yaml": "targets: [s390]"}).run()
    assert (run.code, run.stdout) == (2, "") and "matrix.yaml:1: unknown architecture 's390'" in run.stderr
    assert not run.folder.exists() and not (tmp_path / "cache").exists()
