"""Results that vary by themselves must confirm no other cause."""

import json

import pytest

from support import command_suite

SUM = """
    #include <stdio.h>
    int main(void) {
        const float parts[3] = {1e8f, -1e8f, 1};
        float sum = 0;
    #pragma omp parallel for reduction(+ : sum) num_threads(3)
        for (int i = 0; i < 3; i++) sum += parts[i];
        printf("%g\\n", sum);
    }
"""


def with_a_finding(project):
    """Run until the threads' order has differed between two cells, or between two runs."""
    for _ in range(20):
        if project.run("--repeat", "20").code == 1:
            return json.loads(project.xrun("explain", "--json").stdout)
    pytest.fail("the threads always finished in the same order")


@pytest.mark.slow
@pytest.mark.usefixtures("explain")
def test_a_sum_in_the_order_that_threads_finish(project):
    project.write({"main.c": SUM}).matrix(["x86_64", "aarch64"], "release", tool=command_suite(flags="-fopenmp"))
    for found in with_a_finding(project):
        assert (found["cause"], found["confidence"]) == ("nondeterministic", "confirmed"), found
        assert found["source"] in ("main.c:5", "main.c:6", "main.c:7")


@pytest.mark.slow
@pytest.mark.usefixtures("explain")
def test_a_race_between_openmp_threads(project):
    main = SUM.replace("reduction(+ : sum) ", "").replace("sum += parts[i]", "sum = parts[i]")
    project.write({"main.c": main}).matrix("host", tool=command_suite(flags="-fopenmp"))
    (found,) = with_a_finding(project)
    assert (found["cause"], found["confidence"], found["source"]) == ("data-race", "confirmed", "main.c:6"), found


def test_a_result_that_changes_by_itself(project, explain):
    main = '#include <stdio.h>\n#include <unistd.h>\nint main(void) { printf("%d\\n", (int)getpid()); }'
    project.write({"main.c": main}).matrix("host", ["debug", "release"], tool=command_suite())
    (found,) = explain()
    assert (found["cause"], found["confidence"], found["source"]) == ("nondeterministic", "confirmed", "main.c:3")


def test_a_report_on_other_code_is_not_why_a_result_varies(project, explain):
    main = """
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        int main(void) {
            volatile char *name = malloc(5);
            name[5] = 0;

            srand(getpid());
            printf("%d\\n", rand());
        }
    """
    project.write({"main.c": main}).matrix("host", ["debug", "release"], tool=command_suite())
    (found,) = explain()
    assert (found["cause"], found["source"]) == ("nondeterministic", "main.c:8"), found
    assert [(each["cause"], each["confidence"]) for each in found["also"]] == [("out-of-bounds", "suspected")]


def test_the_number_of_threads(project, explain):
    main = """
        #include <omp.h>
        #include <stdio.h>
        int main(void) {
            int done[12] = {0}, count = 0;
        #pragma omp parallel
            for (int i = 0, share = 12 / omp_get_num_threads(); i < share; i++)
                done[omp_get_thread_num() * share + i] = 1;
            for (int i = 0; i < 12; i++) count += done[i];
            printf("%d\\n", count);
        }
    """
    profiles = {name: {"env": {"OMP_NUM_THREADS": count}} for name, count in (("debug", "2"), ("five", "5"))}
    project.write({"main.c": main}).matrix("host", profiles, tool=command_suite(flags="-fopenmp"))
    (found,) = explain()
    assert (found["cause"], found["confidence"]) == ("thread-count", "confirmed"), found


@pytest.mark.slow
def test_a_pass_with_the_same_programs_proves_nothing(project, explain, tmp_path):
    """The test passes whenever the build had the experiment's flag, which leaves this program as it was."""
    run = "./program && { [ $XRUN_ARCH = x86_64 ] || grep -q '^xrun_extra=.*ffp-contract' ../bin/xrun-gcc; }"
    project.write({"main.c": "int main(void) { return 0; }"})
    project.matrix(["x86_64", "aarch64"], "release", tool=command_suite(run=run, compare="status"))
    (found,) = explain("--budget", "8")
    trial = next(each for each in found["trials"] if each["experiment"] == "-ffp-contract=off")
    assert trial["outcome"] == "inconclusive" and "the very same programs" in trial["detail"]
