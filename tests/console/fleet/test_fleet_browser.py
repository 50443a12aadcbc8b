"""A federation's pages and actions in Chromium, at a desk and on a phone, with hostile names."""

import os
from urllib.parse import urlencode

import pytest
from console.fleet.generated_fleet import CLASS, LIAR, addresses
from console.test_browser import CONTRAST, TOO_WIDE, browser, visit  # noqa: F401
from deployment.rig import generated
from playwright.sync_api import expect

from botsieve.console.api import serving
from botsieve.deployment import admin

# ruff: noqa: F811

pytestmark = pytest.mark.slow
A_TABLE_SCROLLS = (
    "[...document.querySelectorAll('.scroll')].some((e) => e.scrollWidth > e.clientWidth)"
)


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_every_page(console, visit, width, scheme):
    page, hostile = visit(console, width, color_scheme=scheme), 0
    for number, (path, query) in enumerate(addresses()):
        assert page.goto(f"{path}?{urlencode(query)}").status == 200
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(
                path=f"{folder}/{width}-{number:02}.png", full_page=path in ("/", "/site")
            )
        assert not page.evaluate(TOO_WIDE) and not page.evaluate(A_TABLE_SCROLLS), path
        assert page.evaluate(CONTRAST) >= 4.5, path
        assert not page.locator(
            "main img, [onfocus], a:not([href^='/'], .skip), [href^='//']"
        ).count()
        assert not any("evil" in words for words in page.locator("a").all_inner_texts())
        text = page.inner_text("main")
        assert "\u202e" not in text
        hostile += CLASS in text
    assert hostile >= 10


def test_a_page_keeps_itself_current(console, visit, state):
    page = visit(console)
    expect(page.get_by_role("heading", name="Suspected of poisoning")).to_be_visible()
    admin.revoke(state, LIAR)
    expect(page.get_by_role("heading", name="Suspected of poisoning")).to_be_hidden()


def test_each_action_by_keyboard(rig, visit):
    rig.join("a"), rig.join(LIAR, generated(1, scan=CLASS))
    rig.train(3, min_sites=2)

    def reach(role, name):
        goal = page.get_by_role(role, name=name, exact=True).first
        for _ in range(60):
            page.keyboard.press("Tab")
            if goal.evaluate("(e) => e === document.activeElement"):
                with page.expect_navigation():
                    return page.keyboard.press("Enter")
        pytest.fail(f"Tab does not reach {name}")

    with serving(rig.folder, 0) as console:
        page = visit(console, 360, "sites")
        reach("link", f"View {LIAR}")
        for action, approved in ("Approve", [CLASS]), ("Withdraw", []):
            reach("link", f"{action}…: {CLASS}")
            assert rig.site(LIAR).approved != approved
            reach("button", action)
            assert rig.site(LIAR).approved == approved
            assert f"{CLASS} at {LIAR}" in page.get_by_role("status").inner_text()
        for role, answer, revoked in ("link", "Cancel", False), ("button", "Revoke", True):
            reach("link", "Revoke…"), reach(role, answer)
            assert rig.site(LIAR).revoked == revoked
        reach("link", "roll back"), reach("link", "Roll back to round 2")
        assert "It undoes 1 round," in page.inner_text("main")
        reach("button", "Roll back")
        assert rig.status.round == 2
