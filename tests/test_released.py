"""What users copied from the release, read from git, runs unchanged on today's library and data."""

import re
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest
from cells import code_cells, run

import retrykit as rk

RELEASE = "b86fde1"
pytestmark = pytest.mark.slow


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=Path(__file__).parent.parent, encoding="utf-8")


try:
    FILES = git("ls-tree", "-r", "--name-only", RELEASE).splitlines()
except (FileNotFoundError, subprocess.CalledProcessError):
    pytest.skip(f"needs git and a clone that holds the commit {RELEASE}", allow_module_level=True)

PAGES = git("grep", "--name-only", "^```python", RELEASE, "--", "*.md").replace(f"{RELEASE}:", "").split()
NOTEBOOKS = [name for name in FILES if name.endswith(".ipynb")]


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("RETRYKIT_SOURCE", "RETRYKIT_ERROR_PATTERN"):
        monkeypatch.delenv(name, raising=False)
    with pl.Config():  # the notebooks change how tables are printed
        yield


def test_the_whole_release_is_found():
    assert "README.md" in PAGES
    assert len(NOTEBOOKS) == 8


@pytest.mark.parametrize("page", PAGES)
def test_released_samples_run(page, scratch_home):
    shutil.copytree(rk.datasets.path("simulated"), scratch_home / ".claude/projects")
    names = {}
    for sample in re.findall(r"^```python\n(.*?)^```", git("show", f"{RELEASE}:{page}"), re.S | re.M):
        run(sample, names)


@pytest.mark.parametrize("notebook", NOTEBOOKS)
def test_released_notebooks_run(notebook):
    """Numbers may have been corrected since, but a check still holds and a table still has rows."""
    names = {}
    for cell in code_cells(git("show", f"{RELEASE}:{notebook}")):
        value = run(cell["source"], names)
        results = [output["data"] for output in cell["outputs"] if output["output_type"] == "execute_result"]
        stored = "".join(results[0]["text/plain"]) if results else ""
        if stored == "True":
            assert value is True, cell["source"]
        if isinstance(value, pl.DataFrame):
            had_rows = "<td>" in "".join(results[0]["text/html"])
            assert value.height or not had_rows, cell["source"]
