import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import driftline
from driftline.adapters import report
from driftline.adapters.files.writing import write_atomically
from driftline.evaluation.compare import Comparison, RankedStrategy
from tests.report.runs import MARKUP, drifting

pytestmark = pytest.mark.browser

INKED = """canvas => canvas.getContext('2d')
    .getImageData(0, 0, canvas.width, canvas.height).data.some(value => value > 0)"""


def saved(folder, html):
    write_atomically(str(folder / "index.html"), html)
    return (folder / "index.html").as_uri()


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_the_report_fits_the_screen_and_shows_markup_as_text(visit, tmp_path, width, scheme):
    page = report.backtest_page("data", drifting(), [MARKUP])
    page.title = f"</title>{MARKUP}"
    tab = visit(saved(tmp_path, report.render(page)), width, scheme)
    assert (tab.inner_text("h1"), tab.inner_text(".note")) == (page.headline, MARKUP)
    assert tab.title().startswith(page.title)
    assert MARKUP in tab.locator(".name").all_text_contents()
    assert tab.locator("img").count() == 0
    assert tab.locator("article").count() == len(drifting().drifts) > 0
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    red = tab.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 50) == (scheme == "dark")

    tab.locator("summary").first.click()
    tab.wait_for_selector("details[open] canvas[width]")
    assert all(canvas.evaluate(INKED) for canvas in tab.locator("canvas:visible").all())
    tab.locator(".strip").first.hover()
    assert "Rows" in tab.inner_text(".reading")


def test_comparisons_and_drift_searches_are_drawn(visit, tmp_path):
    result = drifting()
    ranked = [RankedStrategy(name, {}, 0.1, (0, 1), (0, 1), 1.0, result) for name in ("A", MARKUP)]
    page = report.compare_page("data", Comparison("MAE", result.rows, result.rows, ranked, {}))
    tab = visit(saved(tmp_path, report.render(page)))
    assert MARKUP in tab.locator(".key").all_text_contents()
    assert f"2. {MARKUP}" in tab.locator("td").all_inner_texts()

    page = report.detect_page("data", result.stealthy.engine.timeline, [])
    tab = visit(saved(tmp_path, report.render(page)))
    assert tab.inner_text("h1") == "No drifts in 6,000 rows."
    assert (tab.locator(".strip").count(), tab.locator("canvas").count()) == (4, 0)


def test_a_notebook_shows_the_page_in_a_frame(visit, tmp_path):
    tab = visit(saved(tmp_path, report.notebook_html(drifting())))
    assert tab.frame_locator("iframe").locator("canvas").first.evaluate(INKED)


def test_the_dashboard_follows_the_loop_and_says_when_it_cannot(visit, tmp_path):
    stealthy = driftline.Stealthy("linear", "inactive")
    saved(tmp_path, report.render(report.live_page(stealthy, "live")))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        tab = visit(f"http://127.0.0.1:{server.server_port}/")
        assert tab.inner_text("h1").startswith("No prediction")
        saved(tmp_path, report.render(report.live_page(drifting().stealthy, "live")))
        tab.wait_for_selector("h1:has-text('wrong on')")
        server.shutdown()
    tab.wait_for_selector(".badge:has-text('Not connected')")
