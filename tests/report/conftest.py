import os
import shutil

import pytest

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("install Chromium to test the report in a browser (apt install chromium)")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test on any script error or request for something else."""
    problems, tabs = [], []

    def visit(url, width=1280, scheme="light"):
        tab = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
        tabs.append(tab)
        tab.set_default_timeout(120_000)
        tab.on("pageerror", problems.append)
        tab.on("console", lambda line: "Content Security" in line.text and problems.append(line))
        tab.on("request", lambda request: request.url != url and problems.append(request.url))
        tab.goto(url)
        return tab

    yield visit
    for tab in tabs:
        tab.close()
    assert problems == []
