"""A trait that xrun has never heard of is stored, merged, shown and compared."""

import json

import junitparser

from records import record
from xrun.record import folder
from xrun.record.merge import merged
from xrun.reports.changes import ToolChange, compare_runs
from xrun.reports.html import html_report
from xrun.reports.junit import junit_report
from xrun.reports.tables import probes


def run_with(traits, **fields):
    """Return a run of two cells, of which the second has these traits."""
    results = record({"s/a": "reference identical"}, **fields)
    for cell in results.cells:
        cell.compiler = "gcc"
    results.cells[1].traits = traits
    return results


def test_a_field_comes_before_an_entry_of_traits():
    cell = run_with({"page_size": "4096", "arch": "other", "vector_bits": "128"}).cells[1]
    names = ("arch", "vector_bits", "page_size", "absent", "with_remarks_of")
    assert [cell.trait(name) for name in names] == ["x86_64", None, "4096", None, None]


def test_traits_are_written_only_where_there_are_some(tmp_path):
    folder.write(run_with({"page_size": "4096"}), tmp_path)
    without, having = json.loads((tmp_path / "results.json").read_text())["cells"]
    assert "traits" not in without and having["traits"] == {"page_size": "4096"}
    assert [cell.traits for cell in folder.read(tmp_path).cells] == [{}, {"page_size": "4096"}]


def test_a_merge_keeps_traits(tmp_path):
    (tmp_path / "matrix.yaml").touch()
    shards = [run_with({"page_size": "4096"}, selection={"shard": f"{n}/2"}, folder=tmp_path) for n in (1, 2)]
    assert merged(shards, tmp_path / "merged").cells[1].traits == {"page_size": "4096"}


def test_a_trait_has_a_row_and_hides_no_other():
    results = run_with({"page_size": "4096", "architecture": "gfx90a"})
    rows = probes(results.cells)
    assert rows["Page size"] == ["", "4096"] and "Page size" in html_report(results)
    assert (rows["Architecture"], rows["Architecture (architecture)"]) == (["x86_64"] * 2, ["", "gfx90a"])


def test_a_trait_is_a_junit_property():
    xml = junitparser.JUnitXml.fromstring(junit_report(run_with({'a "<name>"': "<&>", "seed": "other"})).encode())
    stated = {each.name: each.value for each in list(xml)[1].properties()}
    assert (stated['a "<name>"'], stated["seed"]) == ("<&>", "0")


def test_a_changed_trait_is_a_change_of_machine_and_no_regression():
    found = compare_runs(run_with({"page_size": "4096"}), run_with({"page_size": "65536"}))
    assert (found.tools, found.regressions) == ([ToolChange("b/x", "Page size", "4096", "65536")], 0)
