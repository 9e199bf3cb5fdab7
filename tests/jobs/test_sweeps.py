"""Every bit pattern of an input, on a range that is small enough for a test."""

import json
import re

import numpy as np
import pytest

from support import Project, need

pytestmark = pytest.mark.xdist_group("sweeps")

FILES = {
    "api.h": """
        #include <stdint.h>
        typedef void conversion(int n, const float *x, uint16_t *y);
        conversion right, planted, ruined, crashes, skips;
        float nearly(uint16_t x);
    """,
    "api.c": """
        #include <assert.h>
        #include <string.h>
        #include "api.h"
        #define OTHER ((char)-1 > 0)
        #define EACH(name, statement) void name(int n, const float *x, uint16_t *y) { \\
            for (int i = 0; i < n; i++) { uint32_t bits; memcpy(&bits, x + i, 4); statement; } }
        EACH(right, y[i] = bits >> 7)
        EACH(planted, y[i] = (bits >> 7) + (OTHER && bits == 0x3f9abcde))
        EACH(ruined, y[i] = bits + OTHER)
        EACH(crashes, assert(!OTHER || bits != 0x3f9abcde); y[i] = bits == 0x3f000000 ? OTHER : 1)
        EACH(skips, if (bits != 0x3f9abcde) y[i] = 1)
        float nearly(uint16_t x) { return (x + 1) * (1 + OTHER * 0x1p-23f); }
    """,
    "api.py": """
        import numpy as np
        from xrun import Case, Out, Sweep, Tolerance, kernel

        def sweeping(name, stop=0x40000000):
            def cases(rng):
                args = {"n": 4096, "x": np.ones(4096, np.float32), "y": Out(np.uint16, 4096)}
                yield Case("sample", args | {"n": 0, "y": Out(np.uint16, 0)})
                yield Sweep("all", "x", args, start=0x3F000000, stop=stop)
            cases.__name__ = name
            kernel(sources="api.c", header="api.h", flags="-O2")(cases)

        for name in ("right", "planted", "crashes", "skips"):
            sweeping(name)
        sweeping("ruined", 2**32)

        @kernel(sources="api.c", header="api.h", returns=np.float32)
        def nearly(rng):
            yield Sweep("all", "x", {"x": np.uint16(0)}, tolerance=Tolerance(ulp=2))
    """,
}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    need("s390x-linux-gnu-gcc")
    project = Project(tmp_path_factory.mktemp("sweeps") / "project").write(FILES).matrix("s390x", mine={"kernels": "."})
    matrix = json.loads((project.folder / "matrix.yaml").read_text())
    known = [{"case": "crashes", "reason": "its one wrong element does not excuse its crash"}]
    return project, project.write({"matrix.yaml": matrix | {"known": known}}).run("--exhaustive")


def case_of(swept, kernel):
    return swept[1].case("s390x/debug", f"{kernel}[all]")


def test_sweeps_run_only_on_request(swept, tmp_path):
    run = swept[0].run(out=tmp_path / "plain")
    assert not run.red_cells() and not any("[all]" in name for name in run.statuses("s390x/debug"))


def test_agreement_is_stated_with_its_count(swept):
    assert case_of(swept, "right")["status"] == "identical"
    assert "all 16,777,216 float32 values from 0x3f000000 give the same bits as host/debug" in swept[1].stdout


def test_a_fault_at_one_pattern_is_named(swept):
    case = case_of(swept, "planted")
    assert (case["status"], case["outputs"][0]["mismatched"]) == ("differs", 1) and "x = 0x3f9abcde" in case["message"]
    assert 0x3F9ABCDE in np.load(swept[1].folder / case["inputs"]["x"]["file"]).view(np.uint32)


def test_it_stops_and_keeps_little_when_every_block_differs(swept):
    assert re.match(r"y: at least [\d,]+ of 3,238,002,688 elements differ", case_of(swept, "ruined")["message"])
    assert sum(path.stat().st_size for path in (swept[1].folder / "data").iterdir()) < 1 << 20


def test_a_crash_is_placed(swept):
    case = case_of(swept, "crashes")
    assert case["status"] == "crashed" and "among the patterns 0x3f9ab000 to 0x3f9abfff" in case["message"]


def test_an_element_that_no_cell_writes_does_not_agree(swept):
    assert "1 of 16,777,216 elements never written" in case_of(swept, "skips")["message"]


def test_a_scalar_is_swept_under_its_tolerance(swept):
    case = case_of(swept, "nearly")
    assert (case["status"], case["outputs"][0]["size"], case["outputs"][0]["max_ulp"]) == ("close", 65536, 2)


@pytest.mark.slow
def test_a_sweeps_finding_can_be_shrunk_and_explained(swept):
    project, run = swept
    done = project.xrun("repro", run.folder, "s390x/debug", "planted[all]", "--shrink")
    assert done.code == 1 and "1 non-zero element" in done.stdout and "(0x3f9abcde)" in done.stdout, done
    found = json.loads(project.xrun("explain", run.folder, "--json", "-k", "planted", "-k", "crashes").stdout)
    assert [(each["cause"], each["confidence"]) for each in found] == [("char-signedness", "confirmed")] * 2


def test_a_suites_cosine_does_not_excuse_a_sweep(project):
    need("s390x-linux-gnu-gcc")
    project.write(FILES).matrix("s390x", mine={"kernels": ".", "tolerance": {"cosine": 0.999}})
    assert project.run("--exhaustive", "-k", "planted").case("s390x/debug", "planted[all]")["status"] == "differs"
