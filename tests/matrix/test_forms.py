"""Files as people really write them give the same cells."""

import json

import jsonschema
import pytest
import yaml

from support import ROOT
from xrun.matrix.cells import suite_in
from xrun.suites.kinds import json_schema, load_matrix

PLAIN = """\
targets:
  x86_64:
  aarch64: {cpu: neoverse-n1}
profiles:
  debug:
  fast: {flags: -O3 -DNDEBUG}
suites:
  tool: {run: ./tool, tolerance: {rtol: 0.0001}}
"""
SPELLINGS = {
    "exponent": PLAIN.replace("0.0001", "1e-4"),
    "flags as a list": PLAIN.replace("-O3 -DNDEBUG", "[-O3, -DNDEBUG]"),
    "flags as one item": PLAIN.replace("-O3 -DNDEBUG", "[-O3 -DNDEBUG]"),
    "an alias for the architecture": PLAIN.replace("{cpu:", "{arch: ARM64, cpu:"),
    "merge keys": "x-arm: &arm {cpu: neoverse-n1}\n" + PLAIN.replace("{cpu: neoverse-n1}", "{<<: *arm}"),
    "a list of targets": PLAIN.replace("  x86_64:\n  aarch64:", "  - x86_64\n  - aarch64:"),
    "comments, marks and trailing tabs": "---\n# ours\n" + PLAIN.replace("debug:\n", "debug:\t\n") + "...\n",
    "named commands": PLAIN.replace("./tool", "{run: ./tool}"),
}
FORMS = {name: text.encode() for name, text in SPELLINGS.items()} | {
    "CRLF": PLAIN.replace("\n", "\r\n").encode(),
    "BOM": PLAIN.encode("utf-8-sig"),
    "UTF-16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.fixture
def load(tmp_path):
    def loaded(text, **options):
        (tmp_path / "matrix.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_matrix(tmp_path / "matrix.yaml", **options)

    return loaded


def names(cells):
    return [cell.name for cell in cells]


@pytest.mark.parametrize("form", FORMS)
def test_the_same_matrix(load, form):
    matrix = load(FORMS[form])
    assert [(cell.name, cell.arch.name, cell.cpu, cell.profile.flags) for cell in matrix.cells] == [
        ("x86_64/debug", "x86_64", "", ("-O0", "-g")),
        ("x86_64/fast", "x86_64", "", ("-O3", "-DNDEBUG")),
        ("aarch64/debug", "aarch64", "neoverse-n1", ("-O0", "-g")),
        ("aarch64/fast", "aarch64", "neoverse-n1", ("-O3", "-DNDEBUG")),
    ]
    assert (matrix.suites["tool"].tolerance.rtol, matrix.suites["tool"].run) == (1e-4, {"run": "./tool"})


def test_one_name_may_stand_for_a_list_and_a_host_is_added(load):
    matrix = load("targets: S390X\nprofiles: release\n")
    assert (names(matrix.cells), matrix.reference.name) == (["host/release", "S390X/release"], "host/release")
    assert (matrix.cells[1].cpu, list(matrix.suites)) == ("max", ["bundled"])


def test_yaml_guesses_no_types(load):
    (cell, _) = load("targets: {host: {env: {A: no, B: 12.10, C: 0o7, D: }}}").cells
    assert cell.env() == {"A": "no", "B": "12.10", "C": "0o7", "D": ""}


def test_a_cpu_on_the_hosts_architecture_means_qemu(load):
    matrix = load("targets: {old: {arch: host, cpu: max}}\nprofiles: debug")
    assert [(cell.name, cell.emulated) for cell in matrix.cells] == [("host/debug", False), ("old/debug", True)]


def test_exclude_and_overrides(load):
    matrix = load("""
        targets: [x86_64, aarch64]
        exclude: [{target: arm64, profile: release}, {target: x86_64, profile: release, suite: b}]
        suites:
          a: {run: ./a, flags: -DA, timeout: 5, overrides: {target: "aarch*", flags: -DB, timeout: 9}}
          b: {run: ./b}
    """)
    assert names(matrix.cells_of("a")) == ["x86_64/debug", "x86_64/release", "aarch64/debug"]
    assert names(matrix.cells_of("b")) == ["x86_64/debug", "aarch64/debug"]
    suites = [suite_in(cell, matrix.suites["a"]) for cell in matrix.cells[1:]]
    assert [(suite.flags, suite.timeout) for suite in suites] == [(("-DA",), 5), (("-DA", "-DB"), 9)]


def test_the_backend_option_decides_only_for_auto(load):
    text = "targets: {x86_64: , aarch64: {backend: local}, s390x: {ssh: big}}\nprofiles: debug"
    assert [cell.backend for cell in load(text, backend="docker").cells] == ["docker", "local", "ssh"]


def test_the_stored_schema_is_the_models():
    assert json.loads((ROOT / "matrix.schema.json").read_text()) == json_schema(), "xrun schema >matrix.schema.json"


@pytest.mark.parametrize(
    "path", [ROOT / "matrix.yaml", *sorted(ROOT.glob("examples/*/*.yaml"))], ids=lambda p: p.parent.name
)
def test_the_schema_accepts_every_shipped_matrix(path):
    assert load_matrix(path).cells
    jsonschema.validate(yaml.safe_load(path.read_text()), json_schema())


@pytest.mark.parametrize("text", ["targets: {s390x: {cpus: max}}", "target: s390x", "targets: [s390x]\nknown: [{}]"])
def test_the_schema_refuses_mistakes(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), json_schema())
