"""Every page and action in Chromium, at a desk and on a phone, with hostile names."""

import os
import shutil
import time
from contextlib import ExitStack

import pytest
from console.generated_site import ADDRESSES, KEYS
from monitoring.traffic import sweep, write
from playwright.sync_api import expect, sync_playwright

import botsieve
from botsieve.console.api import serving
from botsieve.console.site.routes import ROUTES
from botsieve.site_state.edits import Edits
from botsieve.site_state.marks import read_marks

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)
TYPED = "<img src=x onerror=alert(1)>\"'{{7*7}}"

# The lowest contrast of any text with what lies behind it, as WCAG 2 defines that.
CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((n) => n / 255)
    .map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, n) => sum + c * [0.2126, 0.7152, 0.0722][n], 0.05);
  const behind = (e) => { const colour = getComputedStyle(e).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : colour; };
  return Math.min(...[...document.querySelectorAll("body *:not(svg *)")]
    .filter((e) => [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim()))
    .map((e) => light(getComputedStyle(e).color) / light(behind(e)))
    .map((r) => Math.max(r, 1 / r)));
}"""
TOO_WIDE = "[document.documentElement, tabs].some((e) => e.scrollWidth > e.clientWidth)"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def visit(browser):
    """Log in, and check at the end that no script failed and nothing else was fetched."""
    faults = []
    with ExitStack() as stack:

        def opened(console, width=1280, path="", **options):
            size = {"width": width, "height": 800}
            context = browser.new_context(viewport=size, base_url=console.url, **options)
            page = stack.enter_context(context).new_page()
            page.on("pageerror", faults.append)
            page.on("dialog", faults.append)
            page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
            page.on("request", lambda r: r.url.startswith(console.url) or faults.append(r.url))
            page.goto(f"/{path}")
            page.get_by_label("Secret").fill(console.secret_file.read_text().strip())
            page.keyboard.press("Enter")
            page.wait_for_url(console.url + path)
            return page

        yield opened
    assert not faults


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).first.click()


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page(console, visit, state, ids, width, scheme):
    botsieve.mark(ids[22, 4444], "benign", state)
    botsieve.mark(ids[21, 6667], "mirai", state)
    page, alerts = (
        visit(console, width, color_scheme=scheme),
        botsieve.incidents(state, notices=True),
    )
    paths = [route[4:] for route in ROUTES if route.startswith("GET") and "{" not in route]
    paths += [f"/incidents/{alert.id}" for alert in alerts] + [f"/device?key={KEYS[2]}"]
    hostile = 0
    for path in (*paths, "/?view=all&severity=low", f"/?q={TYPED}"):
        assert page.goto(path).status == (404 if path == "/device" else 200)
        page.evaluate(
            "document.querySelectorAll('details').forEach((e) => (e.name = '', e.open = true))"
        )
        words = page.inner_text("main")
        hostile += "<img src=x onerror=alert(1)>" in words
        assert "\u202e" not in words and "\x1b" not in words
        assert page.locator("main img, main script").count() == 0
        for text, target in page.eval_on_selector_all("a", "all => all.map(a => [a.text, a.href])"):
            assert target.startswith(console.url) and "evil" not in text and "example" not in text
        assert not page.evaluate(TOO_WIDE), path
        assert page.evaluate(CONTRAST) >= 4.5, path
    assert hostile >= 12
    page.goto(f"/incidents/{ids[22, 4444]}")
    assert page.locator(".evidence li").count() == 1  # the name's semicolon makes no point
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(background[4:].split(",")[0]) < 128) == (scheme == "dark")


@pytest.mark.parametrize(("width", "scripts"), [(1280, True), (360, True), (360, False)])
def test_every_action_and_its_undoing(console, visit, state, ids, width, scripts):
    path = f"incidents/{ids[22, 4444]}"
    page, posted = visit(console, width, path, java_script_enabled=scripts), set()
    page.on(
        "request", lambda r: r.method == "POST" and posted.add(r.url.split("/")[-1].split("?")[0])
    )

    page.get_by_text("An attack", exact=True).click()
    page.get_by_label("Its name").fill(TYPED)
    press(page, "Confirm the attack")
    assert "<img" in read_marks(state)[0].verdict.label and "<img" in page.inner_text("#verdict")
    press(page, "Undo")
    page.get_by_text("A false alarm", exact=True).click()
    press(page, "Mark as a false alarm")
    assert read_marks(state)[0].benign
    press(page, "Undo the mark")
    assert not read_marks(state)

    page.get_by_text("Expected, for a time").click()
    page.get_by_text("This device, doing this").click()
    page.locator("[name=hours]").select_option("1 week")
    press(page, "Allow")
    (rule,) = Edits.read(state).rules
    assert rule.conditions["device"] == [KEYS[2]] and (rule.expires - rule.made).days == 7
    page.get_by_role("link", name="Decisions").click()
    press(page, "Undo")
    assert not Edits.read(state).rules

    page.goto(f"/{path}")
    page.get_by_label("Note").fill(f"{TYPED}\nsecond line")
    press(page, "Add the note")
    press(page, "Acknowledge")
    press(page, "Undo acknowledgement")
    record = [each.split("\n")[0] for each in page.locator("#record li").all_inner_texts()]
    assert [each.split()[0] for each in reversed(record)] == [
        "Alert:", "Confirmed", "Mark", "Marked", "Mark", "Allowed", "Allow", "Note",
        "Acknowledged", "Acknowledgement",
    ]  # fmt: skip
    assert f"{TYPED}\nsecond line" in page.inner_text("#record")

    page.get_by_role("link", name="boiler").click()
    page.get_by_label("Name").fill(TYPED)
    press(page, "Rename")
    assert page.inner_text("h1") == TYPED and Edits.read(state).names == {KEYS[2]: TYPED}
    press(page, "Undo")
    assert page.inner_text("h1") == "boiler"

    page.goto("/")
    page.get_by_text("Filters").click()
    with page.expect_navigation():
        page.get_by_label("Behaviour").select_option("New service in use")
        scripts or page.get_by_text("Apply").click()
    press(page, "Acknowledge these 4")
    assert "Nothing matches" in page.inner_text("main")
    press(page, "Undo")
    assert page.locator("[data-row]").count() == 4
    press(page, "Log out")
    assert "/login" in page.goto("/").url
    assert posted == {"logout", *(r.split("/")[-1] for r in ROUTES if r.startswith("POST"))}


def test_by_keyboard(console, visit, ids):
    page = visit(console)
    rows = page.locator("[data-row]")
    for key in "jjkj":
        page.keyboard.press(key)
    second = page.evaluate("document.activeElement.id")
    assert second == rows.nth(1).locator("a").first.get_attribute("id")
    with page.expect_navigation():
        page.keyboard.press("a")
    assert rows.count() == 5 and not page.locator(f"#{second}").count()
    with page.expect_navigation():
        page.keyboard.press("u")
    with page.expect_navigation():
        page.keyboard.type("/large\n")
    with page.expect_navigation():
        page.keyboard.type("j\n")
    assert page.url.endswith(ids[24, 443])
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == "A false alarm":
            break
    with page.expect_navigation():
        for key in "Enter", "Tab", "Enter":
            page.keyboard.press(key)
    assert "Marked as a false alarm." in page.inner_text("[role=status]")


def test_a_page_keeps_current_and_says_when_it_cannot(visit, state, ids, follow):
    log, _ = follow()
    with serving(state, 0) as console:
        page, other = visit(console), visit(console, path=f"incidents/{ids[20, 23]}")
        page.keyboard.press("j")
        other.get_by_label("Note").fill("half a thought")
        write(log, sweep(time.time() - 60, ADDRESSES[3]))
        expect(page.locator("[data-row]").first).to_contain_text("kitchen plug")
        expect(page.locator(f"#incident-{ids[20, 23]}")).to_be_focused()
        expect(page).to_have_title("(7) Incidents · botsieve")
        expect(other.locator("#tab-1")).to_have_text("Incidents 7")
        assert other.get_by_label("Note").input_value() == "half a thought"
        expect(page.locator("#lost")).to_be_hidden()
    expect(page.locator("#lost")).to_be_visible()
