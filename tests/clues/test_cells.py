"""The matrix points at a cause only when its cells set that cause apart."""

import pytest

from xrun.clues.cells import add_suspicions
from xrun.platforms.arch import ARCHS
from xrun.record.model import CaseResult, CellResult, OutputResult, Results, Status, Verdict

CPUS = {
    "sve128": {"vector_bits": 128, "features": ["sve"]},
    "sve256": {"vector_bits": 256, "features": ["sve"]},
    "bf16": {"features": ["bf16"]},
    "4k": {"traits": {"l1_cache": "4096", "cores": "2"}},
    "16k": {"traits": {"l1_cache": "16384", "cores": "2"}},
    "64k": {"traits": {"l1_cache": "65536", "cores": "2"}},
    "small-pages": {"traits": {"page_size": "4096"}},
    "large-pages": {"traits": {"page_size": "65536"}},
    "rvv128": {"vector_bits": 128, "features": ["rvv"]},
    "rvv256": {"vector_bits": 256, "features": ["rvv"]},
    "sve512": {"vector_bits": 512, "features": ["sve"], "traits": {"l1_cache": "65536"}},
}


def cell(name):
    target, _, profile = name.partition("/")
    arch, profile = ARCHS.get(target, ARCHS["aarch64"]), profile or "debug"
    return CellResult(
        name=name, target=target, profile=profile, arch=arch.name, backend="local", emulated=target != "x86_64",
        byte_order=arch.byte_order, word_size=arch.bits, assertions=profile != "release", optimised=profile != "debug",
        **CPUS.get(target, {}),
    )  # fmt: skip


def suspicion(bad, good, status=Status.DIFFERS, against="expect", digest=str):
    cases = [
        CaseResult(
            cell=name,
            suite="s",
            case="c",
            status=status if name in bad.split() else Status.IDENTICAL,
            outputs=[
                OutputResult(name="y", against=against, digest=digest(name), problem="x" if name in bad.split() else "")
            ],
        )
        for name in (*bad.split(), *good.split())
    ]
    cells = [cell(case.cell) for case in cases]
    results = Results(
        version=1, verdict=Verdict.FINDINGS, complete=True, seed=0, selection={}, cells=cells, cases=cases,
        reference="x86_64",
    )  # fmt: skip
    add_suspicions(results)
    (found,) = cases[0].suspected
    return found.cause, found.evidence


@pytest.mark.parametrize(
    ("bad", "good", "cause", "words"),
    [
        ("s390x", "x86_64 aarch64", "unknown", "one architecture does not set that apart"),
        ("s390x ppc64", "x86_64 aarch64", "byte-order", "only big-endian"),
        ("ppc64", "x86_64 ppc64le", "byte-order", "only big-endian"),
        ("s390x", "x86_64 ppc64", "unknown", "only on s390x"),
        ("armv7 i686", "x86_64 s390x", "word-size", "only 32-bit"),
        ("sve128", "x86_64 sve256", "vector-length", "only with 128-bit vectors"),
        ("bf16", "x86_64 aarch64", "cpu-feature", "only on CPUs with bf16"),
        ("s390x/release s390x/relassert", "s390x/debug", "unknown", "only optimised"),
        ("s390x/release", "s390x/relassert", "assert-side-effect", "only without assertions"),
        ("x86_64", "aarch64 s390x", "unknown", "the host is the odd one out"),
        ("x86_64 s390x", "", "unknown", "it fails in every cell"),
    ],
)
def test_what_the_cells_support(bad, good, cause, words):
    found = suspicion(bad, good)
    assert found[0] == cause and words in found[1], found


@pytest.mark.parametrize(
    ("bad", "good", "evidence"),
    [
        ("64k", "4k 16k", "only where l1_cache is 65536 rather than 4096 and 16384; it passes on 4k and 16k"),
        ("64k sve512", "x86_64", "only on 64k and sve512 where l1_cache is 65536 rather than unreported"),
        ("64k 16k", "4k", "only on 64k and 16k"),
    ],
)
def test_a_trait_that_only_the_failing_cells_share(bad, good, evidence):
    assert suspicion(bad, good) == ("unknown", evidence)


def test_a_trait_that_a_passing_cell_has_too_is_no_clue():
    assert suspicion("64k", "4k sve512") == ("unknown", "only on 64k")


def test_a_page_size_is_a_cause_only_beside_a_passing_cell_that_has_another():
    assert suspicion("large-pages", "small-pages") == ("page-size", "only with 64K pages; it passes with 4K")
    assert suspicion("large-pages", "aarch64")[0] == "unknown"


def test_risc_v_vectors_have_a_length_too():
    assert suspicion("rvv256", "rvv128") == ("vector-length", "only with 256-bit vectors; it passes with 128")


def test_a_known_cause_comes_before_a_trait():
    assert suspicion("sve512", "sve128")[0] == "vector-length"


def test_a_crash_with_assertions_only():
    assert suspicion("aarch64/relassert", "aarch64/release", Status.CRASHED)[0] == "assertion"


def test_all_others_agree_against_the_host():
    _, evidence = suspicion("aarch64 s390x", "x86_64", against="x86_64", digest=lambda name: str(name == "x86_64"))
    assert "the reference may be the wrong one" in evidence
