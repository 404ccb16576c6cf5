"""The pages in Chromium, on a phone and on a desk."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import fairshift
from tests.deploy.harness import require
from tests.support.tables import applicants

pytestmark = pytest.mark.slow
SCREENS = {"phone": {"width": 375, "height": 667}, "desktop": {"width": 1280, "height": 720}}
NO_CALLS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
MARKUP = "<img src=x onerror=alert(1)>"
LONG = "Universitätsklinikum_Schleswig_Holstein_Campus_Lübeck"

HIDDEN_ROW_NAMES = """() => [...document.querySelectorAll(".scroll")].flatMap(frame => {
    frame.scrollLeft = frame.scrollWidth;
    const view = frame.getBoundingClientRect();
    return [...frame.querySelectorAll("tbody th:first-child")].map(name => {
        const box = (name.querySelector(".part > span") ?? name).getBoundingClientRect();
        const covers = frame.scrollLeft && !name.matches(".part") && box.width > view.width / 2;
        const lost = box.left < view.left - 1 || box.right > view.right + 1;
        return lost || covers ? name.innerText : "";
    }).filter(Boolean);
})"""
CLIPPED_LABELS = """() => [...document.querySelectorAll("figure > svg text")].filter(text => {
    const box = text.getBoundingClientRect(), frame = text.closest("svg").getBoundingClientRect();
    return box.left < frame.left - 2 || box.right > frame.right + 2;
}).map(text => text.textContent)"""
OVERPRINTED_HEADERS = """() => [...document.querySelectorAll("thead th")]
    .filter(cell => cell.scrollWidth > cell.clientWidth + 1).map(cell => cell.innerText)"""
BROKEN_FLAGS = """() => [...document.querySelectorAll(".command span, .word")]
    .filter(word => word.innerText.startsWith("--"))
    .filter(word => word.offsetHeight > 1.5 * parseFloat(getComputedStyle(word).lineHeight))
    .map(word => word.innerText)"""
TOUCHING_LIMITS = """() => [...document.querySelectorAll("td .bar .limit")].filter(line => {
    const text = document.createRange(), cell = line.closest("td");
    text.selectNodeContents(cell.firstChild);
    return line.getBoundingClientRect().top < text.getBoundingClientRect().bottom + 1;
}).length"""


@pytest.fixture(scope="module")
def browser():
    program = require("chromium")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=NO_CALLS.split())
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    home = tmp_path_factory.mktemp("reports")
    rows = applicants(2400, groups=(1, 2)).rename(columns={"degree": MARKUP})
    rows["city"] = rows["city"].replace({"Tromso": LONG})
    rows["skill"] += (rows["city"] == LONG) * (2 * rows["sex"] - 3)
    rows["salary"] = (rows["skill"] * 3e5 + 2e6).round()
    rows.assign(risk=rows["skill"].rank(pct=True)).to_csv(home / "scored.csv", index=False)
    rows.to_csv(file := home / "applicants.csv", index=False)
    roles = {"label": "hired", "positive": "yes", "sensitive": ["sex", "years:12"], "site": "city"}
    quick = roles | {"engine": "stacked", "rounds": 4}
    limited = {"method": "rule", "budget": "dp=0.1", "hold_out": LONG}
    compared = {"methods": ["fedavg"], "hold_out": "each", "seeds": 1, "jobs": 1}
    fairshift.train(file, out=home / "run", **quick, **limited)
    fairshift.compare(file, out=home / "comparison", **quick, **compared)
    fairshift.audit(
        home / "scored.csv", out=home / "audit", score="risk", budget="eo=0.05", **roles
    )
    earlier = fairshift.audit(
        rows, score="skill", threshold=0, budget=["dp=0.3", "ppv=0.5"], out=home / "first", **roles
    )
    later = rows.assign(skill=rows["skill"] + rows["sex"] - 1)
    fairshift.audit(later, against=earlier, label="hired", site="city", out=home / "drift")
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1/finished", home / "format 1")
    fairshift.write_report(home / "format 1")
    return home


@pytest.fixture
def visit(browser, reports):
    """A page may ask for nothing but itself, and raise no error."""
    context, events = browser.new_context(offline=True), []

    def open_page(name, screen):
        page, address = context.new_page(), (reports / name / "report.html").as_uri()
        page.set_viewport_size(SCREENS[screen])
        page.on("request", lambda asked: asked.url == address or events.append(asked.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert events == []


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("name", ["run", "audit", "drift", "comparison", "format 1"])
def test_a_page_fits_its_screen_and_answers_on_the_first(visit, name, screen):
    page, size = visit(name, screen), SCREENS[screen]
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
    answer = page.locator(".verdict > p").first
    box = answer.bounding_box()
    assert box["y"] + box["height"] <= size["height"]
    assert page.evaluate(HIDDEN_ROW_NAMES) == []
    assert page.evaluate(CLIPPED_LABELS) == []
    assert page.evaluate(OVERPRINTED_HEADERS) == page.evaluate(BROKEN_FLAGS) == []
    assert page.evaluate(TOUCHING_LIMITS) == 0
    assert "`" not in page.locator("main").inner_text()
    assert page.locator("script, img").count() == 0


def test_a_runs_wide_table_scrolls_on_a_phone(visit):
    frame = visit("run", "phone").locator("#sites .scroll")
    assert frame.evaluate("frame => frame.scrollWidth > frame.clientWidth")


def test_a_comparisons_rows_fit_a_phone_with_all_their_labels_and_named_figures(visit):
    frame = visit("comparison", "phone").locator(".scroll").last
    assert frame.evaluate("frame => frame.scrollWidth <= frame.clientWidth")
    assert frame.locator("tbody th").first.inner_text().split() == ["Bergen", "fedavg"]
    name = "cell => getComputedStyle(cell, '::before').content"
    assert frame.locator("td").last.evaluate(name) == '"EO gap"'


def test_one_click_selects_a_whole_command_and_names_stay_text(visit):
    page = visit("run", "desktop")
    command = page.locator("#repeat .command")
    command.click()
    assert page.evaluate("getSelection().toString()").strip() == command.inner_text()
    assert MARKUP in page.locator("#drivers").inner_text()


def test_the_keyboard_reaches_a_command(visit):
    page = visit("run", "desktop")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.className") == "command"


def test_a_comparisons_gaps_are_on_a_phones_first_screen(visit):
    box = visit("comparison", "phone").locator("#verdict td").first.bounding_box()
    size = SCREENS["phone"]
    assert box["x"] + box["width"] <= size["width"]
    assert box["y"] + box["height"] <= size["height"]
