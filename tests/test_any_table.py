"""The recipes of docs/any-table.md, on the frameworks' own objects and on a real file."""

import inspect
import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from test_docs import PAGES, name, samples

import retrykit as rk

PAGE = (Path(__file__).parent.parent / "docs/any-table.md").read_text("utf-8")
SAMPLES = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def recipes():
    names = {}
    exec("\n".join(SAMPLES), names)
    return names


def test_each_recipe_is_short():
    assert [len(sample.splitlines()) <= 15 for sample in SAMPLES] == [True] * 4


@pytest.mark.slow
def test_langchain(recipes):
    from langchain_core.messages import AIMessage, HumanMessage
    from langchain_core.tools import ToolException, tool

    @tool
    def weather(city: str) -> str:
        """The weather in a city."""
        if city == "Olso":
            raise ToolException("No such city: Olso")
        return "Sunny"

    weather.handle_tool_error = True
    messages = [HumanMessage("Oslo and Lyon?")]
    for cities in (["Olso", "Lyon"], ["Oslo"]):
        calls = [{"id": f"call_{n}", "name": "weather", "args": {"city": c}} for n, c in enumerate(cities)]
        messages.append(AIMessage("", tool_calls=calls))
        messages += map(weather.invoke, messages[-1].tool_calls)
    calls = rk.mark_retries(recipes["from_langchain"](messages).calls)
    assert calls.select("error_text", "is_retry").rows() == [
        ("No such city: Olso", False),
        (None, False),
        (None, True),
    ]
    assert recipes["from_langchain"](messages[:1]).calls.is_empty()
    unanswered, whole = messages[:2], messages  # with the same ids of calls
    sessions = recipes["from_langchain"](unanswered, whole).sessions
    assert sessions.select("session_id", "calls", "errors").rows() == [("0", 2, None), ("1", 3, 1)]


@pytest.mark.slow
def test_pydantic_ai(recipes):
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.models.test import TestModel

    agent, answers = Agent(TestModel()), ["Sunny", "Rain", None]

    @agent.tool_plain
    def weather(city: str) -> str:
        if (answer := answers.pop()) is None:
            raise ModelRetry("The station is busy")
        return answer

    runs = [agent.run_sync(question).all_messages() for question in ("Oslo?", "Lyon?")]
    calls = recipes["from_pydantic_ai"](*runs).calls
    assert calls["session_id"].to_list() == ["0", "0", "1"]
    assert rk.episodes(calls).select("error_text", "outcome").rows() == [("The station is busy", "recovered")]


def test_a_router(recipes, corpus_folder):
    corpus = rk.load(corpus_folder.parent / "corpus-extra/openai-chat")
    calls = recipes["behind_the_router"](corpus).calls
    assert (corpus.calls["tool"].n_unique(), calls["tool"].n_unique(), calls.height) == (2, 126, 814)
    assert calls["is_error"].sum() >= 118  # those that say isError


def given_pandas(function):
    def convert(value):
        return value.to_pandas() if isinstance(value, pl.DataFrame) else value

    def call(*arguments, **keywords):
        result = function(
            *map(convert, arguments), **{key: convert(value) for key, value in keywords.items()}
        )
        return pl.from_pandas(result) if hasattr(result, "iloc") else result

    return call


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(samples, PAGES)), ids=name)
def test_every_sample_runs_when_its_frames_are_pandas(page, tmp_path, monkeypatch, scratch_home):
    shutil.copytree(rk.datasets.path("simulated"), scratch_home / ".claude/projects")
    monkeypatch.chdir(tmp_path)
    for owner, names in ((rk, rk.__all__), (rk.plots, rk.plots.__all__), (rk.Corpus, ["label"])):
        for each in names:
            if inspect.isfunction(function := getattr(owner, each)):
                monkeypatch.setattr(owner, each, given_pandas(function))
    exec("\n".join(samples(page)), {})
