"""What the reports say about single findings and known entries. The page is read in a real browser."""

import io
import shlex
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from math import nan

import pytest
from playwright.sync_api import expect

from large_records import kernel_case, output
from records import entry, record, unconcluded
from support import Project
from xrun.record.model import Explanation, Frame, Status, Suspicion
from xrun.record.verdict import conclude
from xrun.reports.html import html_report
from xrun.reports.markdown import markdown_report
from xrun.reports.terminal import Terminal, print_report

pytestmark = pytest.mark.xdist_group("reports")


def judged(name, *outputs, **fields):
    status = "differs" if any(each.problem for each in outputs) else "close"
    return kernel_case(name, status, outputs=list(outputs), message=outputs[0].problem, **fields)


def crash(name, **fields):
    return kernel_case(name, "crashed", signal="SIGSEGV", message="killed by SIGSEGV", **fields)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    wrong = output([1, 3], [1, 2])
    clues = [
        Suspicion(cause="unknown", basis="positions", evidence="only the last row"),
        Suspicion(cause="byte-order", basis="values", evidence="the bytes are reversed"),
    ]
    cause = Explanation(cause="byte-order", confidence="confirmed", evidence="the bytes are reversed")
    cases = [
        *(judged(f"dot[n={n}]", wrong) for n in range(18)),
        judged("dot_wide[n=1]", wrong),
        judged("nan[n=1]", output([1, nan], [1, 2], atol=0.1), output([1, 2.05], [1, 2], "z", atol=0.1)),
        judged("other_nan[n=1]", output([1, nan], [1, -nan]), path="neon_fp16"),
        judged("narrow[n=1]", output([0, 0.0010004], [0, 0], atol=0.001)),
        judged("swap[n=1]", wrong, suspected=clues, explanation=cause),
        crash("load[n=1]", backtrace=[Frame(function="read_header", file="io.c", line=7)]),
        crash("load[n=2]"),
        crash("store[n=1]"),
        crash("old[n=1]", known="upstream bug 7"),
    ]
    known = [entry(suite=["s*"], case=["old"], reason="upstream bug 7")]
    known[0].status, known[0].tolerance = [Status.CRASHED, Status.DIFFERS], {"ulp": 4}
    results = unconcluded(cases, known=known, folder=tmp_path_factory.mktemp("findings"))
    conclude(results)
    (results.folder / "report.html").write_text(html_report(results))
    return results


@pytest.fixture(scope="module")
def shared_page(opened, run):
    with opened(run.folder) as page:
        yield page


@pytest.fixture
def visit(shared_page):
    """Goes to a place in the run's report. All tests share one tab, since opening one takes most of a test's time."""

    def go(place):
        shared_page.evaluate("place => { location.hash = place }", place)
        return shared_page

    return go


def case_place(name):
    return f"case?cell=a/x&suite=s&case={name}"


def printed(results):
    print_report(Terminal(text := io.StringIO()), results)
    return text.getvalue()


def test_more_cases_opens_exactly_those_of_the_card(visit):
    page = visit("top")
    page.get_by_role("link", name="and 17 more cases").click()
    expect(page.locator("#rows tbody a")).to_have_text([f"dot[n={n}]" for n in range(18)])
    page.get_by_label("Only this finding: 18 cases in 1 cell").uncheck()
    expect(page.locator("#rows tbody a")).to_have_count(27)


def test_a_known_finding_keeps_its_status_and_its_entry_shows_every_key(visit):
    page = visit("top")
    expect(page.locator(".card .known")).to_have_text("known (crashed)")
    expect(page.locator("#grid .square.warn")).to_contain_text("(crashed)")
    expect(page.locator("#known td")).to_have_text(
        ["0", "upstream bug 7", "*", "s*", "old", "crashed, differs", "ulp=4", "excuses 1 finding"]
    )
    expect(visit("cases?status=crashed").locator("#rows .mark")).to_have_text(["crashed"] * 3 + ["known (crashed)"])
    expect(visit("cases?status=known").locator("#rows .mark")).to_have_text(["known (crashed)"])
    expect(visit(case_place("old[n=1]")).locator("#view h2")).to_have_text("known (crashed) s: old[n=1]")


def test_an_entry_that_was_filtered_out_is_not_called_unused(opened, tmp_path):
    known = [entry(cell=["z/*"]), entry(case=["other"]), entry(cell=["b/*"], case=["gone"])]
    fields = {"selection": {"target": ["a", "b"]}, "matrix_cells": ["a/x", "b/x", "z/x"]}
    (tmp_path / "report.html").write_text(html_report(record({"s/t": "reference close"}, known=known, **fields)))
    with opened(tmp_path) as page:
        states = page.locator("#known td:last-child")
        expect(states).to_have_text(["not checked: this run is filtered"] * 2 + ["matches no finding"])
        expect(page.locator(".warning")).to_have_count(1)
        expect(page.locator("h1")).to_contain_text("Passed")


def test_an_output_that_fails_by_nan_has_no_share_and_no_cosine(visit):
    row = visit(case_place("nan[n=1]")).locator("section", has_text="All outputs").locator("tbody tr").first
    expect(row.locator("td")).to_have_text(
        ["y", "2 \N{MULTIPLICATION SIGN} float64", "expected", "atol=0.1", "NaN or infinity", "-", "-", "-", "-"]
    )
    expect(visit("cases?row=nan").locator("#rows td:nth-child(4)")).to_have_text("NaN or infinity")


def test_a_close_without_an_error_says_that_it_is_another_nan(visit, run):
    words = "very error is 0, and the only difference is another NaN (its sign or payload)"
    expect(visit("cases?row=other_nan").locator("#rows")).to_contain_text(words)
    expect(visit(case_place("other_nan[n=1]")).locator("#view > div > p", has_text=words)).to_be_visible()
    assert words in printed(run) and printed(run).count("every error is 0") == 1


def test_an_error_just_over_its_bound_is_shown_over_it(visit, run):
    page = visit(case_place("narrow[n=1]"))
    expect(page.locator("tr", has_text="Largest absolute").locator("td")).to_contain_text(["0.0010004", "0.001"])
    expect(page.locator("#view tr", has_text="Tolerance used")).to_contain_text("1.0004 times")
    for text in (printed(run), markdown_report(run)):
        assert "abs 0.0010004" in text and "1.0004 times the tolerance" in text


def test_a_cosine_just_under_its_floor_is_shown_under_it():
    problem = output([1, 1e-5], [1, 0], cosine=0.99999999999).problem
    assert problem == "cosine similarity 0.9999999999 is below 0.99999999999"


def test_search_finds_causes_statuses_reasons_frames_and_code_paths(visit):
    page = visit("cases")
    for words, name in [
        ("byte-order", "swap[n=1]"),
        ("crashed store", "store[n=1]"),
        ("upstream", "old[n=1]"),
        ("read_header io.c:7", "load[n=1]"),
        ("neon_fp16", "other_nan[n=1]"),
    ]:
        page.get_by_label("Search").fill(words)
        expect(page.locator("#rows tbody a")).to_have_text([name])
        expect(page.locator("#rows tbody")).to_contain_text(words.split()[0])


def test_an_explained_finding_keeps_its_clues(visit, run):
    lines = ["Confirmed byte-order: the bytes are reversed", "Clue: only the last row"]
    expect(visit("top").locator(".card", has_text="swap").locator(".cause")).to_have_text(lines)
    expect(visit(case_place("swap[n=1]")).locator("#view section").first.locator("p")).to_have_text(lines)
    assert "clue: only the last row" in printed(run) and "clue: only the last row" in markdown_report(run)


def test_a_second_crash_of_a_kind_points_to_the_first(visit):
    backtrace = visit(case_place("store[n=1]")).locator("#view section", has_text="Backtrace")
    expect(backtrace).to_contain_text("None was taken")
    expect(backtrace.locator("a")).to_have_count(0)
    visit(case_place("load[n=2]")).get_by_role("link", name="s: load[n=1] in a/x").click()
    expect(backtrace).to_contain_text("read_header")


@pytest.fixture
def served(colourful):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=colourful.folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_command_on_a_served_page_works(opened, colourful, served):
    def copied():
        page.get_by_role("button", name="Copy").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        return shlex.split(page.evaluate("navigator.clipboard.readText()"))

    permissions = ["clipboard-read", "clipboard-write"]
    with opened(served, "#case?cell=s390x/debug&suite=tool&case=a", permissions=permissions) as page:
        expect(page.locator("#view")).to_contain_text("Download that folder. Then run the command inside it")
        command = copied()
        page.get_by_label("Run folder").fill("my runs/it's")
        assert copied() == ["xrun", "repro", "my runs/it's", "s390x/debug", "tool/a"]
    again = Project(colourful.folder).xrun(*command[1:])
    assert again.code == 1 and "FAILED tool: a" in again.stdout
