"""The report of a run with 24 cells, in a real browser: what stays in view, and getting around by keyboard."""

import pytest
from playwright.sync_api import expect

from large_records import KERNELS, MANY_PROFILES, MANY_TARGETS, large_run
from xrun.reports.html import html_report

pytestmark = pytest.mark.xdist_group("reports")

PHONE, LAPTOP, DESKTOP = ({"width": width, "height": 700} for width in (390, 1280, 1920))
# Whether an element is what one sees at both of its ends, so that it is neither off screen nor covered.
IS_SEEN = """element => {
    const { left, right, top, bottom } = element.getBoundingClientRect();
    const points = [[left + 3, top + 3], [right - 3, bottom - 3]];
    return points.every(([x, y]) => element.contains(document.elementFromPoint(x, y)));
}"""


@pytest.fixture(scope="module")
def profiles():
    return html_report(large_run(MANY_PROFILES))


@pytest.fixture(scope="module")
def targets():
    return html_report(large_run(MANY_TARGETS))


@pytest.fixture(scope="module")
def tab(opened, tmp_path_factory):
    folder = tmp_path_factory.mktemp("blank")
    (folder / "report.html").touch()
    with opened(folder) as page:
        yield page, folder / "report.html"


@pytest.fixture
def show(tab):
    """Loads a report into a window of some size. All tests share one tab, since opening one is slow."""
    page, file = tab

    def load(report, window):
        file.write_text(report)
        page.set_viewport_size(window)
        page.goto(file.as_uri())
        return page

    return load


def is_seen(locator):
    return locator.evaluate(IS_SEEN)


def scroll(page, table, left=0, down=0):
    """Scroll to a place within a table, and wait until the page has been drawn."""
    page.locator(table).evaluate(
        """(table, [left, down]) => {
            table.parentElement.scrollLeft = left;
            scrollBy(0, table.getBoundingClientRect().top - 100 + down);
            return new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
        }""",
        [left, down],
    )


def test_the_target_and_the_headings_stay_in_view(show, profiles):
    page = show(profiles, PHONE)
    scroll(page, "#grid", left=10_000, down=900)
    assert is_seen(page.locator("#grid .target > span", has_text="s390x"))
    assert is_seen(page.locator("#grid").get_by_label("s390x/release_clang_18"))
    assert not is_seen(page.locator("#grid .target > span", has_text="x86_64"))


def test_a_wide_window_shows_all_cells(show, profiles):
    page = show(profiles, DESKTOP)
    expect(page.locator("#grid thead a")).to_have_count(24)
    assert is_seen(page.locator("#grid thead a").first) and is_seen(page.locator("#grid thead a").last)
    expect(page.locator(".frame:has(#grid) .pager")).to_be_hidden()


def test_a_table_that_is_cut_says_what_lies_beyond(show, targets):
    page = show(targets, LAPTOP)
    pager = page.locator(".frame:has(#grid) .pager")
    expect(pager).to_contain_text("Cells 1 to")
    expect(pager.locator("button").last).to_contain_text("more → 1 failing")
    for _ in range(3):
        pager.locator("button").last.dispatch_event("click")
    expect(pager).to_contain_text("to 24 of 24")
    expect(pager).not_to_contain_text("failing")
    assert is_seen(page.locator("#grid thead a").last)


def test_a_phone_shows_whole_names_and_the_values_of_the_cells(show, targets):
    page = show(targets, PHONE)
    names = page.locator("#grid tbody th a")
    expect(names).to_have_text(KERNELS)
    assert names.evaluate_all("all => all.every(a => a.scrollWidth <= a.parentElement.clientWidth)")
    for left in (0, 700):
        scroll(page, "#cells table", left)
        for fact in ("Compiler", "Image digest"):
            assert is_seen(page.locator("#cells tr", has_text=fact).locator("td div"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_keys_move_through_the_grid_and_the_focus_is_never_hidden(show, profiles):
    page = show(profiles, PHONE)
    focused = page.locator(":focus")
    page.locator("#grid .square").first.focus()
    for keys, row, column in [
        (["End", *["ArrowDown"] * 12], 12, 23),
        (["ArrowLeft"] * 6, 12, 17),
        (["ArrowUp"] * 10, 2, 17),
        (["Home", "ArrowRight", "ArrowRight"], 2, 1),
    ]:
        for key in keys:
            page.keyboard.press(key)
        assert focused.get_attribute("title").startswith(f"{KERNELS[row]} in {MANY_PROFILES[column]}:")
        assert is_seen(focused)
    page.keyboard.press("Tab")
    expect(page.locator("#grid :focus")).to_have_count(0)
    scroll(page, "#grid", left=120)
    page.keyboard.press("Shift+Tab")
    assert is_seen(page.locator("#grid .square:focus"))


def test_back_returns_to_the_place_the_focus_and_the_rows(show, targets):
    place = "[scrollY, document.getElementById('grid').parentElement.scrollLeft, document.activeElement.href]"
    page = show(targets, LAPTOP)
    page.locator("#grid .square").last.focus()
    in_grid = page.evaluate(place)
    page.keyboard.press("/")
    page.locator("button.more").click()
    page.locator("#rows tbody a").nth(300).focus()
    in_list = page.evaluate(place)
    page.keyboard.press("Enter")
    expect(page.locator(".siblings")).to_be_visible()
    page.go_back()
    expect(page.locator("#rows tbody tr")).to_have_count(400)
    assert page.evaluate(place) == in_list and in_list[0] > 5000
    page.go_back()
    expect(page.locator("#grid")).to_be_visible()
    assert page.evaluate(place) == in_grid and all(in_grid)
