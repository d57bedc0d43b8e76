"""JupyterLab as `make lab` starts it, in a real browser. `make test-browser` runs this."""

import os
import shutil
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import retrykit as rk

pytestmark = pytest.mark.browser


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
    # -o: this environment is ready, so make need not build one.
    make = ["make", "-f", Path(__file__).parent.parent / "Makefile", "-o", f"{sys.prefix}/.has-notebooks"]
    server = psutil.Popen([*make, "lab", f"VENV={sys.prefix}", f"LAB_FLAGS={' '.join(flags)}"], cwd=tmp_path)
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


def test_run_all_and_click_through_to_an_episode(lab, page, tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=120_000)
    page.goto(lab)
    expect(page.get_by_text("| Idle")).to_be_visible()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text("Run All Cells", exact=True).click()

    lists = page.locator(".widget-select select")
    expect(lists).to_have_count(3)
    tools, signatures, episodes = lists.all()
    episode = page.locator(".widget-html-content")
    tools.get_by_role("option", name="mcp__tracker__search_issues").click()
    expect(episode).to_contain_text("created_after")
    tools.get_by_role("option", name="Edit:").click()
    signatures.get_by_role("option", name="edit_mismatch").first.click()
    expect(episode).to_contain_text("old_string")
    chosen = episodes.get_by_role("option").nth(1)
    chosen.click()
    expect(episode).to_contain_text(chosen.inner_text().split("·")[1].strip())  # its file and line

    expect(page.get_by_text("| Idle")).to_be_visible()
    expect(page.locator(".jp-OutputArea [data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    episode.scroll_into_view_if_needed()
    page.screenshot(path=tmp_path / "explorer.png")
