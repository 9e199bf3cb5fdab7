"""A program for each cause, and some that invite a wrong one. Their names say nothing, so nothing can key on them."""

import json

import pytest

from support import FIXTURES, Project, need

pytestmark = [pytest.mark.xdist_group("causes"), pytest.mark.slow]

# program: the cell in which it fails, the cause, and how sure xrun can be
TABLE = {
    "p01": ("s390x/debug", "byte-order", "confirmed"),
    "p02": ("aarch64/debug", "char-signedness", "confirmed"),
    "p03": ("armv7/debug", "word-size", "confirmed"),
    "p04": ("aarch64/debug", "long-double", "confirmed"),
    "p05": ("aarch64/release", "fma-contraction", "confirmed"),
    "p06": ("i686/release", "excess-precision", "confirmed"),
    "p07": ("x86_64/fast", "flush-to-zero", "confirmed"),
    "p08": ("x86_64/fast", "fast-math", "confirmed"),
    "p09": ("aarch64/debug", "reduced-precision", "suspected"),
    "p10": ("aarch64/debug", "float-to-int", "confirmed"),
    "p11": ("s390x/debug", "nan-bits", "suspected"),
    "p12": ("aarch64/debug", "signed-zero", "confirmed"),
    "p13": ("x86_64/release", "signed-overflow", "confirmed"),
    "p14": ("x86_64/release", "strict-aliasing", "confirmed"),
    "p15": ("x86_64/release", "uninitialised", "confirmed"),
    "p16": ("aarch64/debug", "out-of-bounds", "confirmed"),
    "p17": ("aarch64/debug", "misaligned-access", "suspected"),  # UBSan does not check an atomic's alignment
    "p18": ("x86_64/debug", "assertion", "confirmed"),
    "p19": ("x86_64/release", "assert-side-effect", "confirmed"),
    "p20": ("n1/debug", "illegal-instruction", "confirmed"),
    "p21": ("n1/debug", "cpu-feature", "confirmed"),
    "p22": ("aarch64/debug", "vector-length", "confirmed"),
    "p23": ("s390x/debug", "libm", "confirmed"),
    "p24": ("haswell/debug", "emulator", None),  # confirmed only on a host that has no feature that QEMU lacks
    "p25": ("s390x/debug", None, "suspected"),
    "p26": ("aarch64/debug", "char-signedness", "confirmed"),
    "p27": ("i686/release", "uninitialised", "confirmed"),
    "p28": ("armv7/debug", "unknown", "suspected"),
    "p29": ("x86_64/release", "misaligned-access", "confirmed"),
    "p30": ("aarch64/debug", "nan-bits", "suspected"),
}
TARGETS = {
    **dict.fromkeys(["x86_64", "aarch64", "s390x", "armv7", "i686"]),
    "n1": {"arch": "aarch64", "cpu": "neoverse-n1"},
    "haswell": {"arch": "x86_64", "cpu": "Haswell"},
}
PROFILES = {"debug": None, "release": None, "fast": {"flags": "-O2 -ffast-math"}}


@pytest.fixture(scope="module")
def explained(tmp_path_factory):
    need("gdb-multiarch", "powerpc64-linux-gnu-gcc")
    project = Project(tmp_path_factory.mktemp("causes") / "project").copy(FIXTURES / "causes")
    exclude = []
    for name, (cell, *_) in TABLE.items():
        kept = {cell, "x86_64/debug", *(["x86_64/release"] if cell == "x86_64/debug" else [])}
        for target in TARGETS:
            if profiles := [profile for profile in PROFILES if f"{target}/{profile}" not in kept]:
                exclude.append({"suite": name, "target": target, "profile": profiles})
    suites = {name: {"build": f"$CC $CFLAGS {name}.c -o program $LDFLAGS -lm", "run": "./program"} for name in TABLE}
    matrix = {"targets": TARGETS, "profiles": PROFILES, "suites": suites, "exclude": exclude}
    assert project.write({"matrix.yaml": matrix}).run().code == 1
    done = project.xrun("explain", project.out, "--json")
    assert done.code == 0, done
    return done, {each["suite"]: each for each in json.loads(done.stdout)}


@pytest.mark.parametrize("program", TABLE)
def test_each_program_gets_its_cause(explained, program):
    found = explained[1][program]
    cell, cause, confidence = TABLE[program]
    assert (found["cell"], found["case"]) == (cell, "run")
    assert (found["cause"], found["confidence"]) == (cause or found["cause"], confidence or found["confidence"]), found
    assert found["evidence"]


def test_a_sanitizer_gives_the_line(explained):
    assert explained[1]["p10"]["source"] == "p10.c:6"
    assert explained[1]["p13"]["source"] == "p13.c:6"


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
