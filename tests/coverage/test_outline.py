"""The structure that `--coverage` finds in source files, and the table of targets that it suggests."""

import re
import shlex
import subprocess

import pytest

from support import need
from xrun.coverage.outline import outline_of
from xrun.coverage.reach import Advisor
from xrun.coverage.statements import executable_spans
from xrun.coverage.targets import known_targets, most_like
from xrun.platforms.arch import ARCHS

SOURCE = r"""/* #if in a comment
#endif */
const char *s = "/* no comment", *raw = R"x(
#if 0
)x";
#if defined(A) && \
    defined B /* a comment
                 of two lines */

int a = 1'000; // don't /*
#  ifndef C
#    error "only an error"
#  endif
#elif (D > 1)
/* only a comment */
#else
#define E \
    1
#endif
struct __attribute__((packed)) t { int x; };
int f(void)
{
    if (a) {
        return '}';
    } else {
    }
    return 0;
}"""


@pytest.mark.parametrize(
    "data", [SOURCE.encode(), b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode() + b" /* \xe9 */"]
)
def test_branches_and_blocks(data):
    outline = outline_of("a.cpp", data)
    assert [(each.first, each.last, each.condition) for each in outline.branches] == [
        (10, 10, "A && B"),
        (0, 0, "!C"),
        (0, 0, "D > 1"),
        (17, 18, "#else of D > 1"),
    ]
    assert outline.code == {3, 4, 5, 10, 17, 18, *range(20, 29)}
    assert executable_spans(outline.plain_text(set()), ()) == [(22, 28), (23, 25), (24, 24), (27, 27)]


@pytest.mark.parametrize("text", ["", "#endif\n#else\n}", "#if 1\n{ /* open", '#if\n"\n\\'])
def test_a_broken_file_has_an_outline(text):
    outline = outline_of("a.c", text.encode())
    assert len(outline.fingerprints()) == text.count("\n") + 1
    assert executable_spans(outline.plain_text(set()), ()) == []


@pytest.mark.parametrize(
    ("names", "is_specific", "targets"),
    [
        ("simd/vsx.c", True, ["ppc64le"]),
        ("fast.c <arm_neon.h>", True, ["aarch64"]),
        ("HAVE_AVX2", True, ["x86_64 with -march=x86-64-v3"]),
        ("USE_SSE2", True, []),
        ("_M_ARM64", True, []),
        ("alarm.c", False, []),
    ],
)
def test_names_suggest_a_target_that_the_run_lacks(names, is_specific, targets):
    reach = Advisor({}, [most_like("x86_64", {})]).reach(None, names)
    assert (reach.is_specific, reach.targets) == (is_specific, targets)


WITH_INSTALLED_COMPILER = [
    each for each in known_targets() if not each.release and not ARCHS[each.arch].default_release
]


@pytest.mark.parametrize("target", WITH_INSTALLED_COMPILER, ids=lambda target: target.name)
def test_the_macros_of_a_target_are_those_of_its_compiler(target):
    need(compiler := f"{ARCHS[target.arch].triplet}-gcc")
    argv = [compiler, *shlex.split(target.flags), "-dM", "-E", "-x", "c", "/dev/null"]
    printed = subprocess.run(argv, capture_output=True, text=True, check=True, timeout=60).stdout
    real = dict(re.findall(r"(?m)^#define (\w+) (.*)$", printed))
    listed = {name for each in known_targets() for name in each.macros}
    expected = {name: value for name, value in real.items() if name in listed} | {"__GNUC__": "12"}
    assert target.macros == expected
    assert most_like(target.arch, real) == target


def test_no_target_is_suggested_for_the_code_of_another_compiler():
    assert Advisor({}, []).reach(None, "ARCH_ARM32", "ARCH_ARM32 __GNUC__").targets == ["armv7"]
    assert Advisor({}, []).reach(None, "ARCH_ARM32", "ARCH_ARM32 _MSC_VER").targets == []


def test_statements_that_should_have_machine_code():
    labels = " ".join(f"case Kind::k{number}:" for number in range(60))
    executable = ["x[1].y = 2;", "*p += 1;", "n++;", "call(1);", f"{labels} return 1;", "if (a) b = 1;", "else c = 1;"]
    others = ["int x[2] = {1, 2};", "T *p;", "(void)x;", "assert(x);", "trace(x);", f"{labels} break;", "T (*f)(int);"]
    text = "\n".join(["void f() {", *executable, *others, "}"])
    assert executable_spans(text, {"trace"}) == [(1, 16), *((line, line) for line in range(2, 9))]
