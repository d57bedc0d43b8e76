"""Set-up shared by the tests and the docstring examples."""

import os
from pathlib import Path

import polars as pl
import pytest
from hypothesis import settings

import retrykit as rk

collect_ignore = ["tests/spans/record.py"]  # a script, which needs the instrumentors installed

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "corpus_folder" in getattr(item, "fixturenames", ()):
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory, monkeypatch):
    """No test may see the transcripts of whoever runs it."""
    home = tmp_path_factory.mktemp("home")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / ".claude"))
    return home


@pytest.fixture(autouse=True, scope="session")
def example_names(doctest_namespace):
    doctest_namespace.update(rk=rk, pl=pl)


@pytest.fixture(scope="session")
def corpus_folder():
    if not os.environ.get("RETRYKIT_CORPUS"):
        pytest.skip("RETRYKIT_CORPUS names no folder of real transcripts")
    return Path(os.environ["RETRYKIT_CORPUS"]).resolve()


@pytest.fixture(scope="session")
def real(corpus_folder):
    with pytest.warns(UserWarning, match="corpus.problems"):
        return rk.load(corpus_folder / "claude-code")
