"""The report in a real browser."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

import xrun
from support import command_suite, need
from xrun.reports.files import write_reports

pytestmark = pytest.mark.xdist_group("reports")


def test_it_opens_on_the_verdict_and_the_grid(opened, colourful):
    with opened(colourful.folder) as page:
        expect(page.locator("h1")).to_contain_text("Failed 4 findings")
        expect(page.locator("#grid")).to_be_in_viewport()
        expect(page.locator("#grid th.target")).to_have_text(["x86_64native", "s390xemulated", "absentemulated"])
        expect(page.locator("#grid tbody tr", has_text="k/near").locator(".square")).to_have_text(
            ["reference1", "close1", "error1"]
        )
        expect(page.locator("#margins tr", has_text="k/near")).to_contain_text("25%")
        expect(page.locator("#margins tr", has_text="k/near").locator(".group")).to_have_text(["A", "B"])
        expect(page.locator("#cells tr", has_text="Byte order")).to_contain_text("little big")


def test_a_cell_leads_to_its_cases_and_a_filter_has_an_address(opened, colourful):
    with opened(colourful.folder) as page:
        page.locator("#grid").get_by_role("link", name="s390x/debug", exact=True).click()
        expect(page.locator("#rows tbody tr")).to_have_count(6)
        page.get_by_label("Status").select_option("attention")
        expect(page.locator("#rows tbody tr")).to_have_count(4)
        page.get_by_label("Search").fill("sigabrt")
        expect(page.locator("#rows tbody tr")).to_have_count(1)
        place = page.url.partition("#")[2]
    with opened(colourful.folder, f"#{place}") as page:
        expect(page.locator("#rows tbody a")).to_have_text(["k: asserts[n=1]"])


def test_a_finding_shows_its_cause_bits_and_pictures_and_has_an_address(opened, colourful):
    with opened(colourful.folder) as page:
        page.locator("#findings").get_by_role("link", name="k: rows[").first.click()
        expect(page.locator("#view h2")).to_contain_text(colourful.markup)
        place = page.url.partition("#")[2]
    with opened(colourful.folder, f"#{place}") as page:
        for words in ("1.5 times the reference's", "only the last row (9)", "Largest relative error", "xrun repro"):
            expect(page.locator("#view")).to_contain_text(words)
        expect(page.locator(".heat figcaption")).to_contain_text("rows 9 and columns 0 to 11")
        expect(page.locator(".histogram tr").first).to_have_text("0108")
        (output,) = (each["outputs"][0] for each in colourful.results["cases"] if each["status"] == "differs")
        bits = f"{int(output['worst'][0]['got_bits'], 16):032b}"
        expect(page.locator(".elements tbody .bits").first.locator("span")).to_have_text([bits[0], bits[1:9], bits[9:]])


def test_an_explained_finding_shows_its_source_lines_with_both_values(opened, project):
    main = (
        '#include <stdio.h>\nint main(void) {\n  volatile char c = 200;\n  int n = c; /* <b> */\n  printf("%d", n);\n}'
    )
    profiles = {"debug": {"flags": "-fsigned-char"}, "other": {"flags": "-funsigned-char"}}
    need("g++", "gdb-multiarch")
    run = project.write({"main.c": main}).matrix("host", profiles, tool=command_suite()).run()
    assert project.xrun("explain", run.folder).code == 0
    with opened(run.folder, "#case?cell=host/other&suite=tool&case=run") as page:
        expect(page.locator("pre.source mark")).to_have_text("4    int n = c; /* <b> */")
        expect(page.locator("pre.source")).to_contain_text("^ 200 here, -56 with -fsigned-char")
        expect(page.locator("#view")).to_contain_text("First difference that matters: main.c:4, in main")


@pytest.mark.parametrize(
    ("place", "words"),
    [
        ("suite=k&case=asserts[n=1]", ["Assertion `!OTHER' failed", "Backtrace", "k/api.c:6"]),
        ("suite=broken&case=run", ["broken.c:2:2: error: #error <b>not here</b>", "Build log"]),
        ("suite=tool&case=a", ["\\x1b[2J \\x01 \\xff <script>"]),
        ("suite=tool&case=z", ["no such case"]),
    ],
)
def test_crashes_build_failures_and_output(opened, colourful, place, words):
    with opened(colourful.folder, f"#case?cell=s390x/debug&{place}") as page:
        for each in words:
            expect(page.locator("#view")).to_contain_text(each)
        assert page.title().startswith("Failed") and not page.locator("img").count()


def test_by_keyboard_alone(opened, colourful):
    with opened(colourful.folder) as page:
        page.keyboard.press("/")
        expect(page.get_by_label("Search")).to_be_focused()
        page.keyboard.type("sigabrt")
        for key in ["Tab"] * 4 + ["Enter"]:
            page.keyboard.press(key)
        expect(page.locator("#view h2")).to_have_text("crashed k: asserts[n=1]")
        expect(page.locator("#view h2")).to_be_focused()


def test_light_dark_and_narrow(opened, colourful):
    grounds = set()
    for scheme in ("light", "dark"):
        with opened(colourful.folder, color_scheme=scheme, viewport={"width": 380, "height": 700}) as page:
            grounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert len(grounds) == 2


@pytest.mark.slow
def test_a_hundred_thousand_cases(opened, colourful, tmp_path):
    results = xrun.load(colourful.folder)
    close, differs = (next(case for case in results.cases if case.status == each) for each in ("close", "differs"))
    results.folder, results.cases = tmp_path, []
    for n in range(100_000):
        case = close if n % 10 else differs
        output = replace(case.outputs[0], max_abs=n * 1.37e-9, max_rel=n * 0.71e-9, digest=f"{n:020}")
        results.cases.append(replace(case, case=f"{case.kernel}[n={n}]", outputs=[output]))
    write_reports(results)
    assert (tmp_path / "report.html").stat().st_size < 10e6 and (tmp_path / "summary.md").stat().st_size < 65_536
    with opened(tmp_path, "#cases?q=n%3D99999]") as page:
        expect(page.locator("#rows tbody a")).to_have_text(["near[n=99999]"], timeout=60_000)
