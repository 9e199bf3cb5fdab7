"""An incremental command suite builds again only what it must, whatever its Makefile forgets to say."""

import re

import pytest

from support import need

MAIN = """\
#include <stdio.h>
#include "config.h"
int other(void);
int main(void) { printf("%d %d %d", other(), SETTING, EXTRA); return 1; }
"""
FILES = {
    "Makefile": "EXTRA = 0\nt: main.o other.o\n\t$(CC) $^ -o $@\n%.o: %.c\n\t$(CC) -DEXTRA=$(EXTRA) -c $< -o $@\n",
    "configure": '#!/bin/sh\necho "#define SETTING $(cat setting)" >>config.h\n',
    "setting": "1",
    "main.c": MAIN,
    "other.c": '#include "other.h"\nint other(void) { return OTHER; }',
    "other.h": "#define OTHER 1",
}
SUITE = {"configure": "./configure", "build": "make", "incremental": True, "run": "./t", "compare": "status"}


@pytest.fixture
def built(project):
    """Writes files, runs the suite, and returns what its program printed and which steps ran."""
    need("gcc", "make", "strace")
    project.write(FILES).matrix("host", p=SUITE)

    def run(files=None):
        for name, text in (files or {}).items():
            (project.folder / name).write_text(text)
        done = project.run()
        case, log = done.case("host/debug", "run"), done.build_log("host/debug")
        steps = re.findall(r"(?m)^\$ \./(configure)|-c (\w+)\.c", log)
        return case.get("printed") or case["status"], list(map("".join, steps))

    return run


def test_only_what_an_edit_reaches_runs_again(built):
    assert built() == ("1 1 0", ["configure", "main", "other"])
    assert built() == ("1 1 0", [])
    assert built({"other.h": "#define OTHER 2"}) == ("2 1 0", ["other"])
    assert built({"other.h": "#error slip"}) == ("unbuilt", ["other"])
    assert built({"other.h": "#define OTHER 3"}) == ("3 1 0", ["other"])
    assert built({"Makefile": FILES["Makefile"].replace("= 0", "= 4")}) == ("3 1 4", ["main", "other"])
    assert built({"setting": "5"}) == ("3 5 4", ["configure", "main", "other"])


@pytest.mark.parametrize(
    "makefile",
    [
        FILES["Makefile"].replace("= 0", "= $(shell cat extra)"),
        FILES["Makefile"].replace("= 0", "= $(shell cat extra | tee copy)"),
        FILES["Makefile"].replace("EXTRA = 0", "include made.mk") + "made.mk:\n\tsed 's/^/EXTRA = /' extra >$@\n",
        FILES["Makefile"].replace("-DEXTRA=$(EXTRA)", "-include made.h")
        + "main.o other.o: stamp\nstamp:\n\tsed 's/^/#define EXTRA /' extra >made.h\n\ttouch $@\n",
        FILES["Makefile"].replace("-DEXTRA=$(EXTRA)", "-include made.h")
        + "main.o other.o: made.h\nmade.h: extra\n\tsed 's/^/#define EXTRA /' extra >>$@\n",
    ],
    ids=["shell", "shell that writes", "included", "stamp", "appends"],
)
def test_an_input_that_make_would_miss_or_get_wrong(built, makefile):
    assert built({"Makefile": makefile, "extra": "6\n"})[0] == "1 1 6"
    assert built({"extra": "7\n"})[0] == "1 1 7"
    assert built() == ("1 1 7", [])


@pytest.mark.slow
def test_a_recipe_that_fails_after_it_has_made_its_target(built):
    makefile = FILES["Makefile"].replace("-o $@\n%", "-o $@\n\tgrep -q good verdict\n%")
    assert built({"Makefile": makefile, "verdict": "bad"})[0] == "unbuilt"
    assert built()[0] == "unbuilt"
    assert built({"verdict": "good"})[0] == "1 1 0"
    assert built({"verdict": "bad"})[0] == "unbuilt"


def test_a_recipe_that_always_runs_and_adds_to_its_file(built):
    makefile = FILES["Makefile"].replace("other.o\n", "other.o | count\n", 1).replace("-DEXTRA=$(EXTRA)", "@flags")
    makefile += "main.o other.o: | count\ncount:\n\ttest -s flags || printf -- -DEXTRA= >flags; printf 1 >>flags\n"
    assert built({"Makefile": makefile})[0] == "1 1 1"
    assert built({"other.h": "#define OTHER 2", "main.c": MAIN + "\n"})[0] == "2 1 1"


def test_a_suite_that_does_not_say_so_is_built_every_time(project, built):
    project.matrix("host", p=SUITE | {"incremental": False})
    assert built() == built() == ("1 1 0", ["configure", "main", "other"])
