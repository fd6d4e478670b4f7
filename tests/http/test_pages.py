"""The API page and the dashboard, in a browser that can reach nothing but the server."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.http.servers import LIGHT, events

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium"),
]
PATIENCE_MS = 120_000


def test_both_pages_work_offline_behind_a_token(start):
    server = start(*LIGHT, "--token", "s3cret")
    server.http.auth = ("", "s3cret")
    server.post("/predict", events(321))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(http_credentials={"username": "me", "password": "s3cret"})
        page.set_default_timeout(PATIENCE_MS)
        problems = []
        page.on("pageerror", problems.append)
        page.route(
            lambda url: not url.startswith(server.url),
            lambda route: (problems.append(route.request.url), route.abort()),
        )

        page.goto(f"{server.url}/docs")
        page.get_by_text("Predict one event").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        answer = page.locator(".live-responses-table")
        expect(answer).to_contain_text("model_version", timeout=PATIENCE_MS)

        page.goto(server.url)
        expect(page.locator("body")).to_contain_text("322", timeout=PATIENCE_MS)
        server.post("/predict", events(335, 400))
        expect(page.locator("body")).to_contain_text("657", timeout=PATIENCE_MS)
        browser.close()
    assert problems == []
