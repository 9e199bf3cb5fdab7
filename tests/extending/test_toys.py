"""A new suite kind and a new backend each take one file and an entry in a list, and all of xrun then has them."""

import subprocess
import sys
from pathlib import Path

import pytest

import support
from support import command_suite, need

EXPRESSIONS = {"width": "sizeof(int)", "sign": "(char)-1", "place": 'getenv("ON_THE_BOARD") != 0', "typo": "1 +"}


@pytest.fixture
def toys(project, monkeypatch, tmp_path):
    need("s390x-linux-gnu-gcc", "qemu-s390x-static")
    monkeypatch.setattr(support, "XRUN", [sys.executable, str(Path(__file__).with_name("xrun_with_toys.py"))])
    project.env["XRUN_CACHE"] = str(tmp_path / "cache")  # one test cleans it
    return project.matrix({"s390x": {"backend": "board"}}, toy={"expressions": EXPRESSIONS})


def test_run_report_repro_and_explain(toys, tmp_path):
    done = toys.run()
    assert done.code == 1, done
    expected = {"width": "identical", "sign": "differs", "place": "differs", "typo": "unbuilt"}
    assert done.statuses("s390x/debug") == expected
    assert (done.cell("s390x/debug")["backend"], done.cell("s390x/debug")["host"]) == ("board", "the-board")
    assert done.results["suites"][0]["kind"] == "toy"

    report = toys.xrun("report", toys.out)
    assert report.code == 0 and "sign" in report.stdout and "255" in report.stdout, report
    assert all("sign" in (toys.out / name).read_text() for name in ("report.html", "junit.xml"))

    again = toys.xrun("repro", toys.out, "s390x/debug", "sign", "--bundle", bundle := tmp_path / "bundle")
    assert again.code == 1 and "was tried, and reproduces the finding" in again.stdout, again
    script = ["sh", bundle / "reproduce.sh"]
    assert subprocess.run(script, capture_output=True, timeout=120).returncode == 1
    source = bundle / "source/main.c"
    source.write_text(source.read_text().replace("(char)", "(signed char)"))
    assert subprocess.run(script, capture_output=True, timeout=120).returncode == 0

    toys.xrun("explain", toys.out, "-k", "sign")
    tried = {trial["experiment"] for trial in done.case("s390x/debug", "sign")["explanation"]["trials"]}
    assert "other CPU models" in tried and "the other sign of char" not in tried


def test_a_built_in_kind_on_the_toy_backend_with_doctor_and_clean(toys):
    source = '#include <stdlib.h>\nint main(void) { return getenv("ON_THE_BOARD") ? 7 : 0; }'
    toys.write({"main.c": source}).matrix({"s390x": {"backend": "board"}}, tool=command_suite(compare="status"))
    assert "the first run makes the board's folder" in toys.xrun("doctor").stdout
    done = toys.run()
    assert done.red_cells() == {"s390x/debug"} and done.case("s390x/debug", "run")["exit_code"] == 7, done
    assert "the-board" in toys.xrun("doctor").stdout
    assert "1 board folder" in toys.xrun("clean").stdout


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ({"expresions": {"a": "1"}}, "Did you mean 'expressions'?"),
        ({"expressions": {"a": "1"}, "tests": "a"}, "`tests` has no use in a toy suite"),
        ({"timeout": 1}, "needs `kernels`, `cmake`, `meson`, `autotools`, `pytest`, `run` or `expressions`"),
    ],
)
def test_mistakes_name_its_keys(toys, suite, message):
    done = toys.matrix("s390x", toy=suite).run()
    assert done.code == 2 and message in done.stderr, done
