"""Stored runs: those of format version 1 must always open, and a damaged one gets a clear message."""

import json
import random

import pytest

import xrun
from support import FIXTURES
from xrun.errors import Mistake
from xrun.record import folder, history
from xrun.record.own_files import write_file
from xrun.reports.changes import compare_runs
from xrun.reports.files import write_reports


@pytest.fixture
def stored(project):
    """The fixture is what a release wrote. It is never made again, and never edited."""
    return project.copy(FIXTURES / "run-v1")


def test_version_1_opens_whole(stored, tmp_path):
    folder.write(xrun.load(stored.folder / "whole"), tmp_path)
    before, after = (json.loads((each / "results.json").read_text()) for each in (stored.folder / "whole", tmp_path))

    def kept(old, new):
        if isinstance(old, dict):
            return all(name in new and kept(value, new[name]) for name, value in old.items())
        return len(old) == len(new) and all(map(kept, old, new)) if isinstance(old, list) else old == new

    for cell in before["cells"]:  # it only repeated `vector_bits` and the feature
        assert cell.pop("sve_bits") == (cell["vector_bits"] if "sve" in cell["features"] else None)
    assert kept(before, after)


def test_version_1_is_reported_merged_and_compared(stored):
    report = stored.xrun("report", "whole")
    assert report.code == 0 and "Failed: " in report.stdout and (stored.folder / "whole/report.html").is_file()
    assert stored.xrun("merge", "shard-1", "shard-2", "--out", "merged").code == 1
    diff = stored.xrun("diff", "whole", "merged")
    assert diff.code == 0 and diff.stdout.startswith("No change")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[: len(text) // 2], "is damaged"),
        (lambda text: "[]", "no format version"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "format version 2, and this xrun reads up to 1"),
        (lambda text: text.replace('"differs"', '"fine"', 2), "is damaged at"),
        (lambda text: text.replace('"findings"', '"passed"'), "its verdict is `passed`, but"),
    ],
)
def test_a_damaged_or_newer_run(stored, change, words):
    path = stored.folder / "whole/results.json"
    path.write_text(change(path.read_text()))
    for command in (["report", "whole"], ["diff", "shard-1", "whole"], ["merge", "whole", "--out", "merged"]):
        run = stored.xrun(*command)
        assert run.code == 2 and words in run.stderr, run


def test_any_damaged_value_is_refused_or_reported(stored):
    path, rng = stored.folder / "whole/results.json", random.Random(0)
    text, sound, refused = path.read_text(), xrun.load(path), 0
    for _ in range(120):
        data = holder = json.loads(text)
        name = rng.choice(["cases", "cases", "cells", *data])
        while isinstance(inner := holder[name], dict | list) and inner and rng.random() < 0.9:
            holder, name = inner, rng.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
        holder[name] = rng.choice([None, "", "../x", -1, 0, 1e308, [], [[]], {}, {"a": "b"}])
        path.write_text(json.dumps(data))
        try:
            write_reports(damaged := xrun.load(path))
            compare_runs(sound, damaged)
        except Mistake:
            refused += 1
    assert 0 < refused < 120


def test_old_runs_are_pruned_and_named_ones_never(tmp_path, monkeypatch):
    monkeypatch.setenv("XRUN_CACHE", str(tmp_path))
    (matrix := tmp_path / "matrix.yaml").touch()
    made = [history.default_folder().with_name(name) for name in ("named", "other", *map(str, range(25)))]
    for each in made:
        folder.prepare(each, with_coverage=False)
        write_file(each, "results.json", "")
        history.remember(
            each, tmp_path / "other.yaml" if each.name == "other" else matrix, prunable=each.name != "named"
        )
    assert [each for each in made if each.exists()] == made[:2] + made[-20:]
    assert history.runs_of(matrix)[0] == made[-1]
