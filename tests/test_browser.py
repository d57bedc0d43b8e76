"""The explorer under `make lab`, and the page of `make report`, in a real browser: `make test-browser`."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import retrykit as rk

pytestmark = pytest.mark.browser

ROOT = Path(__file__).parent.parent
# -o: this environment is ready, so make need not build one.
MAKE = ["make", "-f", ROOT / "Makefile", "-o", f"{sys.prefix}/.has-notebooks", f"VENV={sys.prefix}"]


@pytest.fixture
def lab(tmp_path):
    rk.copy_notebooks(tmp_path / "notebooks")  # JupyterLab saves what it runs
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = [
        f"--no-browser --allow-root --ip=127.0.0.1 --port={port} --IdentityProvider.token=test",
        "--LabApp.news_url=None --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    server = psutil.Popen([*MAKE, "lab", f"LAB_FLAGS={' '.join(flags)}"], cwd=tmp_path)
    try:
        for _ in range(600):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/lab/tree/04-your-corpus.ipynb?token=test"
    finally:
        for process in [*server.children(recursive=True), server]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    found = map(shutil.which, [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"])
    chromium = next(filter(None, found), None)
    assert chromium, "Put Chromium on PATH, or its path in CHROMIUM."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page(viewport={"width": 1400, "height": 1000})
        browser.close()


def test_run_all_and_click_through_to_what_changed(lab, page, tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=120_000)
    page.goto(lab)
    expect(page.get_by_text("| Idle")).to_be_visible()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text("Run All Cells", exact=True).click()
    expect(page.get_by_text("| Busy")).to_be_visible()
    expect(page.get_by_text("| Idle")).to_be_visible()

    lists = page.locator(".widget-select select")
    expect(lists).to_have_count(3)
    causes, messages, calls = lists.all()
    episode = page.locator(".widget-html-content")
    expect(episode).to_contain_text("created_after")
    expect(page.locator(".jp-OutputArea article")).to_have_count(5)
    causes.get_by_role("option", name="Text to replace is not in the file").click()
    expect(messages).to_contain_text("Edit: String to replace not found")
    expect(episode).to_contain_text("old_string")
    chosen = calls.get_by_role("option").nth(1)
    chosen.click()
    expect(episode).to_contain_text(chosen.inner_text().split("·")[1].strip())  # its file and line
    causes.get_by_role("option", name="python").first.click()
    expect(episode.locator("mark")).to_have_text(["python", "-m", "uv", "run"])
    failed, *_, retry = (mark.bounding_box() for mark in episode.locator("mark").all())
    assert failed["y"] == retry["y"]
    assert failed["x"] < retry["x"]

    expect(page.locator(".jp-OutputArea [data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    episode.scroll_into_view_if_needed()
    page.screenshot(path=tmp_path / "explorer.png")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    settings = [f"SOURCE={rk.datasets.path('simulated')}", "SINCE=2026-08-03"]
    subprocess.run([*MAKE, "report", *settings], cwd=folder, check=True)
    return (folder / "reports" / "report.html").as_uri()


def test_the_page_opens_with_verdicts_and_sets_a_failure_beside_what_worked(page, report):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(report)
    assert fetched == [report]
    assert page.locator("h2").first.inner_text().startswith("Since 2026-08-03")
    assert page.get_by_text("better", exact=True).first.is_visible()
    card = page.locator("article").filter(has_text="Program not found: python")
    failed, worked = (
        card.get_by_text(re.compile(f"^Bash {end}")).bounding_box() for end in ("failed", "worked")
    )
    assert failed["y"] == worked["y"]
    assert failed["x"] < worked["x"]
    card.locator("[style*='user-select']").click()
    assert page.evaluate("getSelection().toString()").startswith("`python` may not be on the PATH")


@pytest.mark.parametrize(("scheme", "text"), [("light", "rgb(0, 0, 0)"), ("dark", "rgb(255, 255, 255)")])
def test_the_page_reads_on_a_phone_in_either_theme(page, report, scheme, text):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme=scheme)
    page.goto(report)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert max(table.bounding_box()["width"] for table in page.locator("table").all()) < 390
    assert page.locator("article code").first.evaluate("code => getComputedStyle(code).color") == text
