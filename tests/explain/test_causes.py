"""A program for each cause, and some that invite a wrong one. Their names say nothing, so nothing can key on them."""

import pytest

from support import FIXTURES, command_suite

pytestmark = pytest.mark.xdist_group("causes")

# program: the cell in which it fails, the cause, how sure xrun can be, and the line
TABLE = {
    "p01": ("s390x/debug", "byte-order", "confirmed", 9),
    "p02": ("aarch64/debug", "char-signedness", "confirmed", 6),
    "p03": ("armv7/debug", "word-size", "confirmed", 6),
    "p04": ("aarch64/debug", "long-double", "confirmed", 7),
    "p05": ("aarch64/release", "fma-contraction", "confirmed", 6),
    "p06": ("i686/release", "excess-precision", "confirmed", 6),
    "p07": ("x86_64/fast", "flush-to-zero", "confirmed", 6),
    "p08": ("x86_64/fast", "fast-math", "confirmed", 8),
    "p09": ("aarch64/debug", "reduced-precision", "suspected", 11),
    "p10": ("aarch64/debug", "float-to-int", "confirmed", 6),
    "p11": ("s390x/debug", "nan-bits", "suspected", 9),
    "p12": ("aarch64/debug", "signed-zero", "confirmed", 7),
    "p13": ("x86_64/release", "signed-overflow", "confirmed", 6),
    "p14": ("x86_64/release", "strict-aliasing", "confirmed", 7),
    "p15": ("x86_64/release", "uninitialised", "confirmed", 10),
    "p16": ("aarch64/debug", "out-of-bounds", "confirmed", 6),
    "p17": ("aarch64/debug", "misaligned-access", "suspected", 5),  # UBSan does not check an atomic's alignment
    "p18": ("x86_64/debug", "assertion", "confirmed", 6),
    "p19": ("x86_64/release", "assert-side-effect", "confirmed", 7),
    "p20": ("n1/debug", "illegal-instruction", "confirmed", 6),
    "p21": ("n1/debug", "cpu-feature", "confirmed", 8),
    "p22": ("aarch64/debug", "vector-length", "confirmed", 6),
    "p23": ("s390x/debug", "libm", "confirmed", 6),
    "p24": ("haswell/debug", "emulator", None, 7),  # confirmed only on a host that has no feature that QEMU lacks
    "p25": ("s390x/debug", "target-specific-code", "suspected", 10),
    "p26": ("aarch64/debug", "char-signedness", "confirmed", 6),
    "p27": ("i686/release", "uninitialised", "confirmed", 10),
    "p28": ("armv7/debug", "target-specific-code", "suspected", 8),
    "p29": ("x86_64/release", "misaligned-access", "confirmed", 7),
    "p30": ("aarch64/debug", "nan-bits", "suspected", 8),
}
TARGETS = {
    **dict.fromkeys(["x86_64", "aarch64", "s390x", "armv7", "i686"]),
    "n1": {"arch": "aarch64", "cpu": "neoverse-n1"},
    "haswell": {"arch": "x86_64", "cpu": "Haswell"},
}
PROFILES = {"debug": None, "release": None, "fast": {"flags": "-O2 -ffast-math"}}


@pytest.fixture(scope="module")
def explained(shared_project, explain_together):
    shared_project.copy(FIXTURES / "causes")
    suites = {name: command_suite(f"{name}.c", files=[f"{name}.c"]) for name in TABLE}
    # Each program runs in its failing cell and in one other.
    cells = {
        name: {"x86_64/debug", "x86_64/release" if cell == "x86_64/debug" else cell}
        for name, (cell, *_) in TABLE.items()
    }
    return explain_together(TARGETS, PROFILES, suites, cells)


@pytest.mark.parametrize("program", TABLE)
def test_each_program_gets_its_cause_and_line(explained, program):
    found = explained[1][program]
    cell, cause, confidence, line = TABLE[program]
    assert (found["cell"], found["case"]) == (cell, "run")
    assert (found["cause"], found["confidence"]) == (cause, confidence or found["confidence"]), found
    assert found["evidence"] and found["source"] == f"{program}.c:{line}"


def test_a_crash_gets_a_backtrace_and_leaves_no_core(explained):
    done, found = explained
    assert found["p18"]["backtrace"][0] == {"function": "blocks", "file": "p18.c", "line": 6}
    assert found["p20"]["backtrace"][0] == {"function": "main", "file": "p20.c", "line": 6}
    assert not list(done.folder.parent.rglob("*core*"))


def test_it_lists_what_it_ruled_out(explained):
    trials = {each["experiment"]: each["outcome"] for each in explained[1]["p25"]["trials"]}
    assert trials["ppc64 against ppc64le"] == "ruled-out"
    assert "confirmed" not in trials.values()


def test_the_run_and_its_reports_take_the_causes_in(explained):
    done, found = explained
    assert done.case("s390x/debug", "run", "p01")["explanation"]["evidence"] == found["p01"]["evidence"]
    assert done.results["verdict"] == "findings"
    for report in ("summary.md", "junit.xml"):
        assert "confirmed byte-order" in (done.folder / report).read_text()
