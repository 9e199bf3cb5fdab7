"""CHECK patterns, held to LLVM's own FileCheck."""

import random
import subprocess

import pytest

from support import need
from xrun.errors import Mistake
from xrun.suites.project.directives import first_mismatch, read_directives

LLVM = "FileCheck-14"
TABLE = [
    ("CHECK: sum\nCHECK-NOT: nan", "sum = nan", False),
    ("CHECK-NOT: 1", "1", False),
    ("CHECK: sum\nCHECK-NOT: {{nan$}}", "sum = nano", True),
    ("CHECK-DAG: b\nCHECK-DAG: a\nCHECK-NOT: nan", "a b nan", False),
    ("CHECK-LABEL: f\nCHECK-NOT: nan", "f\nnan", False),
    ("CHECK-NOT: error\nCHECK: 0 errors", "0 errors\n", True),
    ("CHECK: COMPUTED CHECKSUM ok\nCHECK: done", "COMPUTED CHECKSUM bad\ndone\n", False),
    ("CHECK-NOT: RUNTIME CHECK failed\nCHECK: done", "RUNTIME CHECK failed\ndone\n", False),
    ("COM: CHECK: absent\nCHECK: a", "a", True),
    ("CHECK-NOT: {{sum (nan|inf)}}", "sum \t nan\n", False),
    ("CHECK-NOT: sum\tnan", "sum nan\n", False),
    ("CHECK: a\nCHECK-NEXT: b", "a", False),
    ("CHECK: a\nCHECK-NEXT: b\nCHECK-NOT: nan", "a\nb nan b\n", False),
    ("CHECK: a\nCHECK-NEXT: b", "a b\nb\n", False),
    ("CHECK: a\nCHECK-EMPTY:\n", "a", False),
    ("CHECK: a\nCHECK-SAME: {{^}}b", "ab", True),
    ("CHECK: [[N:[0-9]+]] x\nCHECK: [[N]] y", "12 x\n13 y\n", False),
    ("CHECK: [[#%x,AT:]] x\nCHECK-NOT: [[#AT]]", "1f x\n1f\n", False),
    ("CHECK: a\r\nCHECK-NEXT: {{b$}}\r\n", "a\r\nb\r\n", True),
    ("CHECK: a\nCHECK-NOT: nan", "a \udcff nan", False),
    ("CHECK-COUNT-2: a\nCHECK-NOT: a", "a a a", False),
]


def encoded(text):
    return text.encode(errors="surrogateescape")


def matches(patterns, output):
    return not first_mismatch(encoded(patterns), encoded(output), "t.check")


def llvm_matches(folder, patterns, output):
    need(LLVM)
    (folder / "t.check").write_bytes(encoded(patterns))
    done = subprocess.run(
        [LLVM, "--allow-empty", folder / "t.check"], input=encoded(output), capture_output=True, timeout=60
    )
    assert done.returncode in (0, 1), done.stderr
    return done.returncode == 0


@pytest.mark.parametrize(("patterns", "output", "verdict"), TABLE)
def test_the_verdict_is_llvms(tmp_path, patterns, output, verdict):
    assert matches(patterns, output) == verdict
    assert llvm_matches(tmp_path, patterns, output) == verdict


def test_random_patterns_get_llvms_verdict(tmp_path):
    rng, verdicts = random.Random(0), []
    kinds = ["", "", "-NEXT", "-SAME", "-NOT", "-NOT", "-DAG", "-DAG", "-LABEL", "-COUNT-2", "-EMPTY"]
    words = ["a", "b", "c", "a b", "ab", "{{[ab]}}", "{{^}}a", "b{{$}}", "{{.*}}c", "{{a|c}} b"]
    for _ in range(400):
        chosen = [rng.choice(["", "-LABEL"]), *rng.choices(kinds, k=rng.randint(1, 4))]
        patterns = "".join(f"CHECK{kind}: {'' if kind == '-EMPTY' else rng.choice(words)}\n" for kind in chosen)
        patterns = rng.choice(["", "", "CHECK-NOT: c\n", "CHECK-DAG: b\n"]) + patterns
        output = "".join(rng.choices(["a", "b", "c", "a b", " ", "\t ", "\n", "\n"], k=rng.randint(0, 30)))
        verdicts.append(matches(patterns, output))
        assert verdicts[-1] == llvm_matches(tmp_path, patterns, output), (patterns, output)
    assert 30 < sum(verdicts) < 370


def test_a_mismatch_names_its_line_in_both_files():
    found = first_mismatch(b"\xef\xbb\xbfCHECK: a\n\nCHECK-NOT: nan\n", b"a\nb\nnan", "t.check")
    assert found == "t.check:3: `CHECK-NOT: nan` matches line 3 of stdout"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("CHECK-NOT nan", "would check nothing"),
        ("// CHECK-NOTT: nan", "would check nothing"),
        ("CHECK_NOT: nan", "would check nothing"),
        ("CHECK-not: nan", "would check nothing"),
        ("CHECK : b", "would check nothing"),
        ("CHECK:", "empty check string"),
        ("CHECK-NEXT: b", "needs a CHECK line"),
        ("CHECK-NOT: {{(}}", "Malformed"),
        ("CHECK: {{a", "no }}"),
        ("CHECK: [[#ROWS+1]]", "expressions"),
        ("CHECK: [[#ROWS:5]]", "expressions"),
        ("CHECK-LABEL: [[N:a]]", "cannot define"),
    ],
)
def test_mistakes_name_their_line(line, words):
    with pytest.raises(Mistake, match=f"t.check:2: .*{words}"):
        read_directives(f"CHECK-NOT: a\n{line}\n".encode(), "t.check")


def test_prose_and_other_prefixes_are_passed_over():
    text = b"The CHECK-NOT below is for NaN.\nCHECK-ARM: x\nCOM: CHECK-NOT nan\nCHECK: a\n"
    assert [each.source_line for each in read_directives(text, "t")] == [4]
