"""A square says what became of every one of its cases, in each report."""

import io
import random
import re
from collections import Counter

import pytest
from playwright.sync_api import expect

from records import record
from xrun.reports.files import write_reports
from xrun.reports.markdown import markdown_report
from xrun.reports.terminal import Terminal, print_report

pytestmark = pytest.mark.xdist_group("reports")


def one_square(counts, **fields):
    return record({f"s/{state}{number}": state for state, count in counts.items() for number in range(count)}, **fields)


def printed(results):
    print_report(Terminal(text := io.StringIO()), results)
    return text.getvalue()


def terminal_mark(results):
    return re.search(r"(?m)^s +\d+  (.*)$", printed(results))[1]


SQUARES = [
    ({"identical": 10}, {}, "same", "✓ 10 identical", "good", "Passed:"),
    ({"passed": 10}, {}, "pass", "✓ 10 passed", "good", "Passed:"),
    ({"close": 3, "identical": 7}, {}, "close", "✓ 3 close, 7 identical", "good", "Passed:"),
    ({"skipped": 9, "identical": 1}, {}, "skip 9+same 1", "◐ 9 skipped, 1 identical", "partial", "Passed:"),
    ({"identical": 10}, {"case": ["*"]}, "same~", "◐ 10 identical (filtered)", "partial", "Passed (filtered):"),
    ({"identical": 10}, {"target": ["a"]}, "same", "✓ 10 identical", "good", "Passed (filtered):"),
    ({"known": 1, "identical": 9}, {}, "known 1+same 9", "! 1 known, 9 identical", "warn", "Passed (with known"),
    (
        {"crashed": 2, "failed": 2, "identical": 1},
        {},
        "CRASH 2+FAIL 2+same 1",
        "**✗ 2 crashed, 2 failed, 1 identical**",
        "bad",
        "Failed:",
    ),
]


@pytest.mark.parametrize(("counts", "selection", "mark", "markdown", "tone", "verdict"), SQUARES)
def test_a_square_in_each_report(opened, tmp_path, counts, selection, mark, markdown, tone, verdict):
    results = one_square(counts, selection=selection, folder=tmp_path)
    assert terminal_mark(results) == mark and f"\n{verdict}" in printed(results)
    assert f"| `a/x` | {markdown} |" in markdown_report(results)
    write_reports(results)
    with opened(tmp_path) as page:
        expect(page.locator("#grid .mark")).to_have_text([f"{state}{count}" for state, count in counts.items()])
        expect(page.locator("#grid .square")).to_have_class(f"square {tone}")
        expect(page.locator("#grid .square")).to_have_css("border-style", "dashed" if tone == "partial" else "solid")
        expect(page.locator("header.good")).to_have_count(int(verdict == "Passed:"))


def test_the_numbers_of_any_square_are_those_of_its_cases():
    words = {"identical": "same", "reference": "ref", "skipped": "skip", "known": "known", "differs": "DIFF"}
    words |= {"crashed": "CRASH", "failed": "FAIL", "timeout": "HANG", "unbuilt": "UNBUILT", "error": "ERROR"}
    for seed in range(200):
        rng = random.Random(seed)
        counts = {state: rng.randint(1, 5) for state in rng.sample(sorted(words), rng.randint(2, 4))}
        results = one_square(counts)
        shown = Counter({word: int(count) for word, count in re.findall(r"(\w+) (\d)", terminal_mark(results))})
        assert shown == {words[state]: count for state, count in counts.items()}
        assert all(
            f"{count} {state}" in markdown_report(results).partition("| `a/x`")[2] for state, count in counts.items()
        )


def test_rows_with_long_names_stay_apart():
    long = "a_kernel_whose_name_goes_on_for_more_than_forty_letters"
    text = printed(record({f"s/{long}_f32[1]": "differs", f"s/{long}_f64[1]": "identical"}))
    assert re.search(r"_f32 +1  DIFF\n.*_f64 +1  same\n", text)
