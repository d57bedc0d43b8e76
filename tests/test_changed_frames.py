"""A frame that the user changed is taken at its word by every function alike, or refused by all."""

import polars as pl
import pytest
from builder import Session, load
from hypothesis import given, settings
from hypothesis import strategies as st

import retrykit as rk

CLASS = pl.col("error_class")


@pytest.fixture(scope="module")
def corpus():
    def session(name):
        return (
            Session(name)
            .prompt()
            .call("Read", {"file_path": "/a/b.py"}, error="File does not exist.")
            .call("Read", {"file_path": "/a/c/b.py"})
            .call("Edit", {"file_path": "/a/c/b.py"}, error="String to replace not found in file.")
            .call("Edit", {"file_path": "/a/c/b.py"})
            .call("Bash", {"command": "pytest"}, error="Exit code 1\n1 failed, 2 passed in 0.1s")
            .call("Bash", {"command": "git push"}, error="This command requires approval")
            .say()
        )

    return load(*map(session, "abc"))


@pytest.fixture(scope="module")
def calls(corpus):
    return rk.classify_errors(rk.mark_retries(corpus.calls))


def relabel(old, new):
    return lambda calls: calls.with_columns(CLASS.replace(old, new))


CHANGES = {
    "not_found is blocked": relabel("not_found", "blocked"),
    "not_found is a check": relabel("not_found", "check_failed"),
    "a check is a fault": relabel("check_failed", "red_tests"),
    "Edit never fails": lambda calls: calls.with_columns(pl.col("is_error") & (pl.col("tool") != "Edit")),
    "all errors are faults": lambda calls: calls.with_columns(is_fault="is_error"),
    "a text named prompt": lambda calls: calls.with_columns(prompt=pl.lit("Fix the build")),
    "through pandas": lambda calls: pl.from_pandas(calls.to_pandas()),
    "overlap": lambda calls: pl.concat([calls, calls.head(3)]),
    "a success is a fault": lambda calls: calls.with_columns(is_fault=pl.lit(True)),
}


def fault_counts(corpus, calls):
    """How many faults each function sees, or "refused"."""
    counters = [
        lambda: rk.retry_rates(calls)["faults"].sum(),
        lambda: rk.costs(corpus, calls=calls)["faults"].sum(),
        lambda: rk.episodes(calls)["is_fault"].sum(),
        lambda: round(
            rk.compare(calls.clear(), calls, by=None).select(pl.col("after") * pl.col("calls_after")).item()
        ),
        lambda: rk.causes(corpus, calls).filter(CLASS != "blocked")["failures"].sum() + blocked_faults(calls),
    ]
    counts = set()
    for count in counters:
        try:
            counts.add(count())
        except ValueError:
            counts.add("refused")
    return counts


def blocked_faults(calls):
    by_class = rk.retry_rates(calls, by="error_class")
    return by_class.filter(error_class="blocked")["faults"].sum()


@pytest.mark.parametrize(
    ("change", "faults"), list(zip(CHANGES, [3, 3, 9, 3, 12, 6, 6, "refused", "refused"], strict=True))
)
@pytest.mark.slow
def test_each_change_is_taken_at_its_word(corpus, calls, change, faults):
    assert fault_counts(corpus, CHANGES[change](calls)) == {faults}


@pytest.mark.slow
@settings(max_examples=12)
@given(changes=st.lists(st.sampled_from(list(CHANGES)), min_size=2, max_size=4))
def test_all_agree_or_all_refuse(corpus, calls, changes):
    for change in changes:
        calls = CHANGES[change](calls)
    assert len(fault_counts(corpus, calls)) == 1


@pytest.mark.parametrize("dropped", ["error_text", "input", "result_preview", "error_signature", "denial"])
@pytest.mark.slow
def test_faults_stay_as_given_without_a_column_that_classed_them(corpus, calls, dropped):
    changed = CHANGES["all errors are faults"](calls).drop(dropped)
    counts = [rk.retry_rates(changed)["faults"], rk.costs(corpus, calls=changed)["faults"]]
    assert [each.sum() for each in (*counts, rk.causes(corpus, changed)["failures"])] == [12, 12, 12]


def test_a_cleared_error_has_no_retry(calls):
    cleared = CHANGES["Edit never fails"](calls)
    assert rk.retry_rates(cleared).filter(tool="Edit").select("errors", "faults", "retries").row(0) == (
        0,
        0,
        0,
    )
    assert "Edit" not in rk.episodes(cleared)["tool"]
