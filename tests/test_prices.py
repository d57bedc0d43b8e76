from datetime import UTC, datetime
from itertools import product

import polars as pl
import pytest
from builder import Session
from genai_prices import Usage, calc_price
from genai_prices.data import providers

import retrykit as rk

COLUMNS = [
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
]


def turns(*rows):
    return pl.DataFrame(rows, schema=["model", *COLUMNS], orient="row")


def priced_alone(model, at, fresh, output, read, written, hour):
    usage = Usage(
        input_tokens=fresh + read + written,
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=hour,
    )
    try:
        found = calc_price(usage, model, genai_request_timestamp=at)
    except LookupError:
        return None
    return None if found.model_price.input_mtok is None else float(found.total_price)


def test_every_tier_date_and_hour_agrees_with_pricing_each_turn_alone():
    models = [
        m.id for p in providers if p.id in ("anthropic", "openai", "google", "deepseek") for m in p.models
    ]
    times = [datetime(2025, 5, 1, 3, tzinfo=UTC), datetime(2026, 9, 1, 17, tzinfo=UTC)]
    usages = [(10_000, 700, 150_000, 40_000, 9_000), (10_001, 700, 150_000, 40_000, 0), (300_000, 5, 0, 0, 0)]
    rows = [(model, at, *usage) for model, at, usage in product(models, times, usages)]
    expected = [priced_alone(*row) for row in rows]
    assert sum(dollars is not None for dollars in expected) > 500
    frame = pl.DataFrame(rows, schema=["model", "at", *COLUMNS], orient="row")
    assert rk.price(frame)["dollars"].to_list() == pytest.approx(expected)


def test_a_bedrock_name_has_bedrocks_price():
    name = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    listed = calc_price(Usage(input_tokens=1000), name, provider_id="aws").total_price
    assert rk.price(turns((name, 1000, 0, 0, 0, 0)))["dollars"].item() == pytest.approx(float(listed))


def test_what_is_unknown_is_null():
    frame = turns(
        ("no-such-model", 1, 1, 0, 0, 0),
        (None, 1, 1, 0, 0, 0),
        ("claude-haiku-4-5", None, None, None, None, None),
        ("claude-haiku-4-5", 1_000_000, 0, None, None, None),
    )
    assert rk.price(frame.to_pandas())["dollars"].to_list() == [None, None, None, 1.0]
    assert rk.price(frame.clear())["dollars"].dtype == pl.Float64


def test_own_prices_go_first():
    rates = {"input": 1, "output": 10, "cache_read": 0.1, "cache_write": 2, "cache_write_1h": 4}
    frame = turns(("claude-haiku-4-5", 1_000_000, 100_000, 10_000_000, 750_000, 250_000))
    assert rk.price(frame, {"claude-haiku-4-5": rates})["dollars"].item() == pytest.approx(5)


@pytest.mark.parametrize("prices", [{"mine": 3}, {"mine": {"inptu": 3}}, {"mine": {"input": -1}}, [3, 15]])
def test_misshapen_prices_are_refused(prices):
    with pytest.raises(ValueError, match="per million tokens"):
        rk.price(turns(("mine", 1, 1, 0, 0, 0)), prices)


def test_a_kind_of_token_with_no_price_is_not_free():
    with pytest.raises(ValueError, match="Add cache_read"):
        rk.price(turns(("mine", 1, 1, 500, 0, 0)), {"mine": {"input": 3, "output": 15}})


def test_a_real_project_costs_what_ccusage_says(corpus_folder):
    corpus = rk.load(corpus_folder / "claude-code" / "handgemacht-ai__claude-code-log")
    assert round(rk.price(corpus.turns)["dollars"].sum(), 2) == 33.42


def dollars(usage, model, prices=None):
    session = Session(model=model, start=datetime(2026, 11, 1, tzinfo=UTC))
    return rk.price(session.say(usage=usage).load().turns, prices)["dollars"].item()


def test_speed_and_service_tier():
    usage = {"input_tokens": 1_000_000, "output_tokens": 0}
    ways = [
        {},
        {"speed": "fast"},
        {"service_tier": "batch"},
        {"speed": "standard", "service_tier": "standard"},
    ]
    assert [dollars(usage | way, "claude-opus-4-8") for way in ways] == [5, 10, 2.5, 5]


def test_a_speed_with_no_listed_price_is_not_given_the_standard_one():
    usage = {"input_tokens": 100_000, "output_tokens": 0}
    assert dollars(usage, "claude-haiku-4-5") == pytest.approx(0.1)
    assert dollars(usage | {"speed": "fast"}, "claude-haiku-4-5") is None


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-4-5", "openai/gpt-5", "gemini/gemini-2.5-pro"])
def test_a_name_may_start_with_its_maker(name):
    usage, model = {"input_tokens": 1000, "output_tokens": 10}, name.partition("/")[2]
    assert dollars(usage, name) == dollars(usage, model) > 0
    assert dollars(usage, f"reseller/{model}") is None


def test_each_iteration_has_its_own_model_and_context():
    own = {"type": "message", "input_tokens": 150_000, "output_tokens": 0}
    advisor = {"type": "advisor_message", "model": "mine", "input_tokens": 1_000_000, "output_tokens": 0}
    usage = {"input_tokens": 300_000, "output_tokens": 0, "iterations": [own, advisor, own]}
    # Neither request reached the dearer tier above 200,000 tokens.
    assert dollars(usage, "claude-sonnet-4-5", {"mine": {"input": 7}}) == pytest.approx(0.9 + 7)
    assert dollars(usage, "claude-sonnet-4-5") is None
    assert Session().say(usage=usage).load().turns["last_input_tokens"].item() == 150_000


def test_a_bedrock_arn_has_the_price_of_its_model():
    usage, model = {"input_tokens": 1000, "output_tokens": 10}, "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    account = "arn:aws:bedrock:us-east-1:123456789012"
    assert dollars(usage, f"{account}:inference-profile/{model}") == dollars(usage, model) > 0
    assert dollars(usage, f"{account}:application-inference-profile/a1b2c3") is None


def test_inference_in_the_us_costs_a_tenth_more_for_every_token():
    usage = {"input_tokens": 1000, "output_tokens": 100, "cache_read_input_tokens": 9000, "speed": "fast"}
    anywhere = dollars(usage | {"inference_geo": "global"}, "claude-opus-4-8")
    assert anywhere == dollars(usage, "claude-opus-4-8")
    assert dollars(usage | {"inference_geo": "us"}, "claude-opus-4-8") == pytest.approx(1.1 * anywhere)


@pytest.mark.parametrize(
    ("model", "tier", "ratio"),
    [
        ("claude-haiku-4-5", "batch", 0.5),
        ("gpt-5", "flex", 0.5),
        ("gpt-5", "priority", 2),
        ("gpt-5", "auto", 1),
    ],
)
@pytest.mark.parametrize("year", [2025, 2027])
def test_a_tier_counts_also_before_the_day_that_it_was_listed(model, tier, ratio, year):
    frame = turns((model, 1000, 10, 0, 0, 0), (model, 0, 0, 0, 0, 0))
    frame = frame.with_columns(at=datetime(year, 11, 1, tzinfo=UTC))
    found = rk.price(frame.with_columns(service_tier=pl.lit(tier)))["dollars"]
    assert found.to_list() == pytest.approx([ratio * rk.price(frame)["dollars"][0], 0])
