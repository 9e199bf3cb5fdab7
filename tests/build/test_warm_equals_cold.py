"""After any sequence of edits, a run with a used cache gives the result of one with an empty cache."""

import os
import random
import shutil

import pytest

import xrun
from support import need

VALUE_C = r"""
    #include "api.h"
    #include "quoted.h"
    #include <angled.h>
    #include <outside.h>
    #include <edited.h>
    #include <hidden.h>
    #if __has_include(<optional.h>)
    #include <optional.h>
    #else
    #define OPTIONAL 0
    #endif
    #if __has_include(<installed.h>)
    #include <installed.h>
    #else
    #define INSTALLED 0
    #endif
    __asm__(".section .rodata\nembedded: .incbin \"" TOP "data.bin\"\n.text");
    extern const char embedded[];
    long value(void) {
        const int parts[] = {
            QUOTED, ANGLED, OUTSIDE, OPTIONAL, EDITED, HIDDEN, INSTALLED,
            embedded[0], RESPONSE, FLAG, FLAVOUR, MORE, OWN};
        unsigned long sum = 0;
        for (unsigned index = 0; index < sizeof parts / sizeof *parts; index++) sum = sum * 31 + parts[index];
        return sum;
    }
"""
KERNEL = """
    from xrun import Case, kernel

    @kernel(sources="value.c", header="api.h", include_dirs=["early", "late"], returns="int64")
    def value(rng):
        yield Case("", {}, expect={"return": 0})
"""
CMAKE = """
    cmake_minimum_required(VERSION 3.18)
    project(p C)
    enable_testing()
    file(STRINGS setting.txt setting)
    set(CHOICE %d CACHE STRING "")
    if(EXISTS ${CMAKE_SOURCE_DIR}/switch.txt)
      math(EXPR setting "${setting} + 100")
    endif()
    file(GLOB extras extras/*.c)
    configure_file(config.h.in config.h)
    # It does not say that it reads table.txt.
    add_custom_command(OUTPUT made.h COMMAND sh ${CMAKE_SOURCE_DIR}/make.sh ${CMAKE_SOURCE_DIR}/table.txt)
    add_custom_target(counts ALL COMMAND sh -c "echo built >>count.txt" VERBATIM)
    add_library(lib value.c made.h)
    target_include_directories(lib PRIVATE early late ${CMAKE_BINARY_DIR})
    target_compile_options(lib PRIVATE @${CMAKE_SOURCE_DIR}/flags.txt "SHELL:-include config.h" "SHELL:-include made.h")
    target_compile_definitions(lib PRIVATE TOP="${CMAKE_SOURCE_DIR}/")
    add_executable(t main.c ${extras})
    target_link_libraries(t lib)
    add_test(NAME t COMMAND t)
"""
MAKEFILE = """\
FLAGS = -Iearly -Ilate @flags.txt -include config.h -include made.h -DTOP='""' -DCHOICE=%d
t: main.o value.o $(patsubst %%.c,%%.o,$(wildcard extras/*.c)) | count.txt
\t$(CC) $^ -o $@
%%.o: %%.c | made.h
\t$(CC) $(FLAGS) -c $< -o $@
made.h:
\tsh make.sh table.txt
count.txt:
\techo built >>count.txt
"""
CONFIGURE = """
    setting=$(cat setting.txt)
    [ ! -e switch.txt ] || setting=$((setting + 100))
    echo "#define MORE ($setting + 7 * CHOICE + 49 * 1$FOR_CMAKE + 343 * MADE)" >>config.h
"""
MESON = """
    project('p', 'c')
    fs = import('fs')
    top = meson.current_source_dir()
    setting = fs.read('setting.txt').strip().to_int() + (fs.exists('switch.txt') ? 100 : 0)
    configure_file(output: 'config.h', configuration: {'MORE': '(@0@ + 7 * %d + 343 * MADE)'.format(setting)})
    made = custom_target('made', output: 'made.h', command: ['sh', top / 'make.sh', top / 'table.txt'])
    extras = run_command('sh', '-c', 'ls extras/*.c', check: false).stdout().split()
    flags = ['@' + top / 'flags.txt', '-include', 'config.h', '-include', 'made.h', '-DTOP="' + top + '/"']
    test('t', executable('t', 'main.c', 'value.c', extras, made, c_args: flags, include_directories: ['early', 'late']))
"""
BUILD_FILES = {"cmake": ("CMakeLists.txt", CMAKE), "make": ("Makefile", MAKEFILE), "meson": ("meson.build", MESON)}
SUITES = {
    "kernels": {"kernels": "."},
    "cmake": {"cmake": "."},
    "meson": {"meson": "."},
    "make": {"configure": "sh configure", "build": "make", "incremental": True, "run": "./t"},
}
MAIN_C = r"""
    #include <stdio.h>
    #include <stdlib.h>
    #include "api.h"
    int main(void) {
        printf("%ld\n", value());
        fflush(stdout);
        /* All goes to stdout, since the order between it and stderr can vary. */
        system("exec 2>&1; cat count.txt; ls; echo left >left-by-the-test; rm -f config.h");
        return 1;
    }
"""


class World:
    """A project whose result depends on many kinds of input, and the edits that can be made to them."""

    def __init__(self, project, kind, seed, monkeypatch):
        self.project, self.kind, self.random, self.patch = project, kind, random.Random(seed), monkeypatch
        self.outside, self.log = project.folder.parent / "outside", project.folder.parent / "compiler.log"
        self.serial = 10
        project.write({"api.h": "long value(void);\n", "early/keep.h": "", "late/keep.h": ""})
        project.write({"cc": f'#!/bin/sh\necho "$*" >>{self.log}\nexec gcc -DFLAVOUR=${{FLAVOUR:-0}} "$@"\n'})
        if kind != "kernels":
            config = "#define MORE (@setting@ + 7 * @CHOICE@ + 49 * 1$ENV{FOR_CMAKE} + 343 * MADE)\n"
            project.write({"config.h.in": config, "main.c": MAIN_C, "configure": CONFIGURE})
            if kind == "make":  # without a file of its configure step, all of such a build is made again
                project.write({"main.c": MAIN_C.replace("config.h", "main.o")})
            project.write({"make.sh": 'echo "#define MADE $(cat "$1")" >>made.h\n'})
            for edit in (self.change_setting, self.change_table, self.change_cached_default):
                edit()
        else:
            project.write({"value.py": KERNEL})
        for name in ("quoted", "angled", "edited", "hidden"):
            self.define(f"late/{name}.h", name)
        for edit in (self.change_source, self.change_data, self.change_response, self.change_flag, self.move_link):
            edit()

    def number(self):
        """Always of two digits, so that a file keeps its size."""
        self.serial = self.serial + 1 if self.serial < 99 else 10
        return self.serial

    def write(self, name, text):
        path = self.project.folder / name
        before = path.stat() if path.exists() else None
        self.project.write({name: text})
        if self.random.random() < 0.6:
            time = before.st_mtime_ns if before and self.random.random() < 0.5 else 10**18
            os.utime(path, ns=(time, time))

    def define(self, name, macro):
        self.write(name, f"#define {macro.upper()} {self.number()}\n")

    def change_source(self):
        self.write("value.c", VALUE_C.replace("OWN", str(self.number())))

    def change_header(self):
        name = self.random.choice(["quoted", "angled", "optional"])
        self.define(f"{self.random.choice(['.', 'early', 'late'])}/{name}.h", name)

    def edit_used_header(self):
        """`change_header` may pick a header that the compiler never reads. This edit matters with every seed."""
        self.define("late/edited.h", "edited")

    def hide_used_header(self):
        """A new header appears earlier in the search path, and no file that the compiler has read changes."""
        self.define("early/hidden.h", "hidden")

    def install_header(self):
        """A new header appears outside the project. Inside, any new file makes a scripted build start afresh."""
        self.define("../outside/current/installed.h", "installed")

    def remove_header(self):
        if headers := sorted(self.project.folder.glob("**/[qo]*.h")):
            self.random.choice(headers).unlink()

    def link_header(self):
        self.define(f"store/{(number := self.number())}.txt", "angled")
        (link := self.project.folder / "early/angled.h").unlink(missing_ok=True)
        link.symlink_to(f"../store/{number}.txt")

    def change_data(self):
        self.write("data.bin", chr(65 + self.number() % 26))

    def change_response(self):
        self.write("flags.txt", f"-DRESPONSE={self.number()}\n")

    def move_link(self):
        self.define(f"../outside/{(number := self.number())}/outside.h", "outside")
        (self.outside / "current").unlink(missing_ok=True)
        (self.outside / "current").symlink_to(str(number))

    def upgrade_outside(self):
        self.define("../outside/current/outside.h", "outside")

    def change_search_path(self):
        self.define(f"../outside/{(number := self.number())}/outside.h", "outside")
        self.patch.setenv("CPATH", self.random.choice([str(self.outside / str(number)), "/nowhere"]))

    def change_variable(self):
        self.patch.setenv(self.random.choice(["FLAVOUR", "FOR_CMAKE"]), str(self.number()))

    def change_flag(self):
        flags = [f"-DFLAG={self.random.randrange(2)}", "-isystem", str(self.outside / "current")]
        suite = SUITES[self.kind]
        flags += [] if self.kind != "kernels" else ["@flags.txt", "-DMORE=0", '-DTOP=""']
        self.project.matrix(
            {"host": {"compiler": "./cc", "pass_env": "FLAVOUR FOR_CMAKE"}}, mine=suite | {"flags": flags}
        )

    def change_nothing(self):
        os.utime(self.project.folder / "value.c")

    def change_setting(self):
        self.write("setting.txt", f"{self.number()}\n")

    def change_table(self):
        self.write("table.txt", f"{self.number()}\n")

    def change_cached_default(self):
        name, text = BUILD_FILES[self.kind]
        self.write(name, text % self.number())

    def toggle(self, name, text):
        if (self.project.folder / name).exists():
            (self.project.folder / name).unlink()
        else:
            self.write(name, text)

    def flip_switch(self):
        self.toggle("switch.txt", "")

    def flip_extra(self):
        text = (
            f'int puts(const char *);\n__attribute__((constructor)) static void f(void) {{ puts("{self.number()}"); }}'
        )
        self.toggle(f"extras/{self.random.randrange(2)}.c", text)

    def edits(self):
        edits = [self.change_source, self.change_data, self.change_response, self.change_flag, self.change_nothing]
        edits += [self.change_header, self.change_header, self.remove_header, self.link_header, self.move_link]
        edits += [self.upgrade_outside, self.change_search_path, self.change_variable]
        edits += [self.edit_used_header, self.hide_used_header, self.install_header]
        if self.kind != "kernels":
            edits += [self.change_setting, self.change_table, self.change_cached_default]
            edits += [self.flip_switch, self.flip_extra]
        return edits

    def run(self, cache):
        """The result, and whether value.c was compiled."""
        self.patch.setenv("XRUN_CACHE", str(cache))
        self.log.write_text("")
        (case,) = xrun.run(self.project.folder / "matrix.yaml", out=self.project.out).cases
        result = (case.status, case.printed, [output.digest for output in case.outputs])
        return result, "value.c" in self.log.read_text()


# Every seed makes every kind of edit. Further seeds only try other orders, time stamps and headers.
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))]
# Meson builds go through the same code for Ninja as those of CMake.
KINDS = [pytest.param(kind, marks=[pytest.mark.slow] if kind == "meson" else []) for kind in SUITES]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_warm_run_gives_the_result_of_a_cold_one(project, tmp_path, monkeypatch, kind, seed):
    need("gcc", "strace", "cmake", "ninja", "make", "meson")
    world = World(project, kind, seed, monkeypatch)
    edits = world.edits()
    world.random.shuffle(edits)
    results, reused = [world.run(tmp_path / "warm")[0]], 0
    for done, edit in enumerate(edits, 1):
        edit()
        warm, compiled = world.run(tmp_path / "warm")
        cold, _ = world.run(tmp_path / "cold")
        shutil.rmtree(tmp_path / "cold")
        assert warm == cold, [each.__name__ for each in edits[:done]]
        assert cold[0] in ("differs", "failed", "unbuilt")
        results.append(warm)
        reused += not compiled
        if cold[0] == "unbuilt":  # so that the other edits are not wasted on a project that does not build
            world.define("late/quoted.h", "quoted")
    assert len(set(map(repr, results))) > len(edits) // 2, "the edits must matter"
    assert reused, "a cache that is never used would pass too"
