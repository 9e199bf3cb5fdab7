"""A mistake in a description exits 2 and shows the user's own line."""

import pytest

import xrun
from support import Project, need
from xrun.errors import Mistake

pytestmark = pytest.mark.xdist_group("kernel-mistakes")

HEAD = "import numpy as np\nfrom xrun import *\nX, Y = np.ones(4, np.float32), Out(np.float32, 4)\n"
FILES = 'sources=["f.c"], header="f.h"'
GOOD = 'yield Case("a", {"x": X, "y": Y})'

IN_THE_DECORATOR = [
    ('sources=["ff.c"], header="f.h"', "no file ff.c beside this file. Did you mean 'f.c'?"),
    ('sources=["f.c"]', "a prototype is required"),
    ('"f.c"', "takes keyword arguments"),
    ('source=["f.c"], header="f.h"', "no option 'source'. Did you mean 'sources'?"),
    ('sources=[3], header="f.h"', "`sources` must be a string or a list of strings"),
    ('sources=[Source("f.c", archs=["s390"])], header="f.h"', "Did you mean 's390x'?"),
    (f'{FILES}, needs=["svee"]', "unknown CPU feature 'svee'. Did you mean 'sve'?"),
    (f'{FILES}, archs="sparc"', "unknown architecture 'sparc'"),
    (f"{FILES}, align=48", "power of two"),
    (f"{FILES}, padding=-1", "`padding` must be"),
    (f'{FILES}, returns="flaot32"', "Did you mean 'float32'?"),
    (f'{FILES}, include_dirs=["nowhere"]', "no folder nowhere"),
    (f'{FILES}, language="rust"', "`language` is"),
    (f"{FILES}, function=len", "`function` must be the name of a C function"),
    (f"{FILES}, reference=np.sum", "`reference` must be the name of a C function"),
    (f'{FILES}, flags="-DA=\'b"', "cannot split"),
]
IN_A_CASE = [
    ('yield Case("a", {"x": [1.0], "y": Y})', "a list cannot be passed; use a number, a NumPy array"),
    ('yield Case("a", {"x": "UP", "y": Y})', "use Const"),
    ('yield Case("a", {"x": 2**64, "y": Y})', "does not fit any C integer"),
    ('yield Case("a", {"x": X.astype(np.longdouble), "y": Y})', "no element type"),
    ('yield Case("a", {"x": X, "y": Out(np.float32, -1)})', "Out takes"),
    ('yield Case("a", {"x": X, "y": Out(4, np.float32)})', "no element type '4'"),
    ('yield Case("a", {"x": X, "y": Out(np.float32, 2**40)})', "at most 8 GiB"),
    ('yield Case("a", {"x": InOut([1.0])})', "InOut takes a NumPy array"),
    ('yield Case("a", [X, Y])', "`args` must be a mapping"),
    ('yield Case("a", {"x": X})', "no output to compare"),
    ('yield Case("a", {"x": X, "y": Y}, expect={"yy": X})', "Did you mean 'y'?"),
    ('yield Case("a", {"x": X, "y": Y}, expect={"x": X})', "names 'x', which is not an output"),
    ('yield Case("a", {"x": X, "y": Y}, expect=X)', "`expect` must be a mapping"),
    ('yield Case("a", {"x": X, "y": Y}, expect={"y": X[:3]})', "shape (3,), and the output has (4,)"),
    ('yield Case("a", {"x": X, "y": Y}, expect={"y": None})', "it is None"),
    ('yield Case("a", {"x": X, "y": Y}, expect={"y": X * 1j})', "cannot be float32"),
    ('yield Case("a", {"y": Out(np.int8)}, expect={"y": 128})', "fit int8"),
    ('yield Case("a", {"y": Out(np.int8)}, expect={"y": 0.5})', "whole numbers"),
    ('yield Case("a", {"x": X, "y": Y}, tolerance=1e-6)', "must be a Tolerance"),
    ('yield Case("a", {"x": X, "y": Y}, tolerance=Tolerance(rtol=-1))', "rtol must be"),
    ('yield Case("a", {"x": X, "y": Y}, tolerance=Tolerance(atol=np.inf))', "atol must be"),
    ('yield Case("a", {"x": X, "y": Y}, tolerance=Tolerance(atol=X[:3]))', "`atol` has shape (3,)"),
    ('yield Case("a", {"x": X, "y": Y}, tolerance=Tolerance(cosine=0))', "cosine is a floor"),
    ('yield Case("a", {"x": X, "y": Y}, tolerance=Tolerance(ulps=1))', "ulps"),
    ('yield from [Case("a", {"y": Y})] * 2', "already a case named f[a]"),
    ('yield Case("a\\nb", {"y": Y})', "one line of printable text"),
    ("yield np.zeros(3).reshape(2)", "ValueError: cannot reshape"),
    ("yield undefined", "NameError"),
    ("yield (", "SyntaxError"),
    ("raise SystemExit(0)", "SystemExit"),
]


def mistake_in(project, text):
    matrix = {"targets": ["host"], "suites": {"mine": {"kernels": "."}}}
    project.write({"matrix.yaml": matrix, "f.c": "", "f.h": "", "f.py": text})
    with pytest.raises(Mistake) as caught:
        xrun.run(project.folder / "matrix.yaml", out=project.out)
    assert not project.out.exists()
    return str(caught.value)


@pytest.mark.parametrize(("options", "words"), IN_THE_DECORATOR)
def test_in_the_decorator(project, options, words):
    said = mistake_in(project, f"{HEAD}@kernel({options})\ndef f(rng):\n    {GOOD}\n")
    assert "f.py:4: " in said and words in said and said.endswith(f"4 | @kernel({options})")


@pytest.mark.parametrize(("line", "words"), IN_A_CASE)
def test_in_a_case(project, line, words):
    said = mistake_in(project, f"{HEAD}@kernel({FILES})\ndef f(rng):\n    {line}\n")
    assert "f.py:6: " in said and words in said and said.endswith(f"6 | {line}")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"@kernel({FILES})\ndef f():\n    {GOOD}", "def f(rng)"),
        (f"@kernel({FILES})\ndef f(rng):\n    yield from ()", "f yields no cases"),
        (f"@kernel({FILES})\ndef f(rng):\n    pass", "f must yield its cases"),
        (f"@kernel({FILES})\ndef f(rng):\n    yield {{}}", "yielded a dict, not a Case"),
        (f"@kernel({FILES})\ndef f(rng):\n    {GOOD}\n" * 2, "already a kernel named 'f', at f.py:4"),
        (f"@kernel\ndef f(rng):\n    {GOOD}", "takes keyword arguments"),
        ("", "has no kernels"),
        # Kernels that a loop makes share a line, and one of two with the same name must not vanish.
        (f"for n in (1, 2):\n  @kernel({FILES})\n  def f(rng, n=n):\n    {GOOD}", "already a kernel named 'f'"),
    ],
)
def test_in_the_function(project, text, words):
    assert words in mistake_in(project, f"{HEAD}{text}\n")


def test_a_description_may_import_another(project):
    need("gcc")
    project.write(
        {
            "matrix.yaml": {"targets": ["host"], "profiles": "debug", "suites": {"mine": {"kernels": "."}}},
            "first.py": f'{HEAD}@kernel(header="stdlib.h", returns=np.int32)\ndef abs(rng):\n'
            '    yield Case("", {"x": -1}, expect={"return": 1})\n',
            "second.py": "import xrun\nimport first\n",
        }
    )
    results = xrun.run(project.folder / "matrix.yaml", out=project.out)
    assert [(case.case, case.status) for case in results.cases] == [("abs", "identical")]


PROTOTYPES = {
    # kernel: its C parameters, its arguments, and what is said on x86_64 and on i686
    "other_float": ("const double *x, float *y", '"x": X, "y": Y', "array of float32, but parameter 1", ...),
    "other_sign": ("const int *x, float *y", '"x": X.astype("u4"), "y": Y', "an array of uint32", ...),
    "too_large": ("unsigned char n, float *y", '"n": 256, "y": Y', "256, which does not fit", ...),
    "negative": ("unsigned long n, float *y", '"n": -1, "y": Y', "-1, which does not fit", ...),
    "fraction": ("int n, float *y", '"n": 1.5, "y": Y', "1.5, which does not fit", ...),
    "overflows": ("float a, float *y", '"a": 1e39, "y": Y', "1e+39, which does not fit", ...),
    "swapped": ("int n, float *y", '"y": Y, "n": 4', "parameter 1 of swapped is int", ...),
    "null_number": ("int n, float *y", '"n": None, "y": Y', "is None", ...),
    "too_few": ("int n, float *y", '"y": Y', "too few arguments", ...),
    "too_many": ("float *y", '"y": Y, "n": 1', "too many arguments", ...),
    "variadic": ("float *y, ...", '"y": Y, "n": 1', "no full prototype", ...),
    "bad_const": ("int n, float *y", '"n": Const("NOPE"), "y": Y', "NOPE", ...),
    "wide_scalar": ("unsigned long n, float *y", '"n": 2**32, "y": Y', "", "long unsigned int on i686"),
    "wide_array": ("const long *x, float *y", '"x": X.astype("i8"), "y": Y', "", "long int * on i686"),
    "fine": ("double a, float *y", '"a": 1, "y": Y', "", ""),
}


@pytest.fixture(scope="module")
def misfits(tmp_path_factory):
    need("i686-linux-gnu-gcc", "qemu-i386-static")
    described = [(name, FILES, each[1]) for name, each in PROTOTYPES.items()]
    described += [
        ("undeclared", FILES, '"y": Y'),
        ("no_header", 'sources=["f.c"], header="g.h"', '"y": Y'),
        ("void_result", f'{FILES}, function="fine", returns=np.float32', '"a": 1, "y": Y'),
    ]
    body = "{ for (int i = 0; i < 4; i++) y[i] = 1; }"
    files = {
        "matrix.yaml": {"targets": ["x86_64", "i686"], "profiles": "debug", "suites": {"mine": {"kernels": "."}}},
        "f.h": "".join(f"void {name}({each[0]});\n" for name, each in PROTOTYPES.items()),
        "f.c": "".join(f"void {name}({each[0]}) {body}\n" for name, each in PROTOTYPES.items()),
        "f.py": HEAD
        + "".join(
            f'@kernel({options})\ndef {name}(rng):\n    yield Case("", {{{args}}}, expect={{"y": 1}})\n'
            for name, options, args in described
        ),
    }
    return Project(tmp_path_factory.mktemp("misfits") / "project").write(files).run()


@pytest.mark.parametrize("name", PROTOTYPES)
def test_arguments_meet_each_targets_own_prototype(misfits, name):
    wide, narrow = PROTOTYPES[name][2:]
    for cell, words in (("x86_64/debug", wide), ("i686/debug", wide if narrow is ... else narrow)):
        case = misfits.case(cell, name)
        assert case["status"] == ("error" if words else "identical")
        assert words in case["message"] and case["message"].startswith("f.py:" if words else "")


def test_a_misfit_is_a_mistake_and_no_finding(misfits):
    assert (misfits.code, misfits.results["verdict"]) == (2, "mistake"), misfits
    for name, words in (
        ("undeclared", "A prototype is required, and f.h must give it"),
        ("no_header", "the header g.h was not found"),
        ("void_result", "void"),
    ):
        case = misfits.case("x86_64/debug", name)
        assert case["status"] == "error" and words in case["message"]
