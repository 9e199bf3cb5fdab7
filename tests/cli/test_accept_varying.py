"""An accepted failure stays accepted while some of its values vary, and the other values still count."""

import pytest

from support import need

TABLE = "for n in $(seq 30); do echo size $n: $(($$ + n)) GFLOPS, error $((n == 17 ? $(./t) : 0)); done"
SCRIPTS = {
    "table": TABLE,
    "log": f"({TABLE}) > log",
    "appended": "echo seed $$ error $(./t) >> appended",
    "clock": "echo at $(date +%s): error $(./t)",
    "archive": "echo $$ | gzip > noise.gz; ./t > errors",
}


@pytest.fixture(autouse=True)
def tools():
    need("gcc", "make")


def printing(error):
    return {"t.c": f'#include <stdio.h>\nint main(void) {{ puts("{error}"); }}'}


def accepted(project, scripts):
    runs = {name: f"{script}; false" for name, script in scripts.items()} | {"fine": "./t"}
    project.write(printing(1)).matrix("x86_64", p={"build": "make t", "run": runs, "compare": "status"})
    assert project.xrun("accept", project.run().folder, "--reason", "old").code == 0
    return project


def new_findings(run):
    return sorted(case["case"] for case in run.results["cases"] if case["status"] == "failed" and "known" not in case)


def test_a_worse_value_shows_beside_those_that_vary(project):
    assert (same := accepted(project, SCRIPTS).run()).code == 0, same
    assert new_findings(worse := project.write(printing(2)).run()) == sorted(SCRIPTS), worse


def test_a_second_accept_makes_room_for_many_values_that_vary(project):
    speeds = "for a in a b c d e; do for b in a b c d e; do echo $a$b: $$ GFLOPS; done; done; echo error $(./t)"
    run = accepted(project, {"speeds": speeds}).run()
    assert run.code == 1 and "so many of its values vary" in " ".join(run.stdout.split()), run
    assert project.xrun("accept", run.folder, "--reason", "old").code == 0
    assert (same := project.run()).code == 0, same
    worse = project.write(printing(2)).run()
    assert worse.code == 1 and "fails in another way" in " ".join(worse.stdout.split()), worse


def test_a_file_that_varies_may_also_have_another_size(project):
    noise = 'printf "%0$(cat width)d" $$'
    scripts = {
        "binary": f"({noise}; head -c 1 /dev/zero) > noise; ./t",
        "long": f"(yes | head -c 70000; {noise}) > long; ./t",
    }
    accepted(project.write({"width": "10"}), scripts)
    assert (same := project.write({"width": "11"}).run()).code == 0, same
    assert new_findings(worse := project.write(printing(2)).run()) == sorted(scripts), worse
