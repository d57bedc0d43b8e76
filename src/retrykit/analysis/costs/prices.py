"""What each turn cost at list prices."""

import re
import warnings
from collections.abc import Mapping
from datetime import UTC, datetime, time
from numbers import Real
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from retrykit.analysis.arguments import as_polars
from retrykit.frames import Frame

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

Prices: TypeAlias = Mapping[str, Mapping[str, float]]

# Each kind of token, and the kind whose list price it has where the list names none of its own.
_KINDS = {
    "input": "input",
    "output": "output",
    "cache_read": "input",
    "cache_write": "input",
    "cache_write_1h": "cache_write",
}
_ITERATIONS = pl.List(pl.Struct({"model": pl.String} | {f"{kind}_tokens": pl.Float64 for kind in _KINDS}))
# Anthropic's surcharge on every token for keeping inference in the US, which genai-prices does not list.
_GEO_FACTOR = pl.when(inference_geo="us").then(1.1).otherwise(1.0)
# A Bedrock ARN, or the model's maker, as gateways write it. Anyone else may charge prices of their own.
_BEFORE_THE_NAME = r"^(?:arn:.*|anthropic|openai|google|gemini)/"
_PRICED_APART = {"fast", "batch", "flex", "priority"}  # speeds and tiers
_CONTEXT = pl.sum_horizontal(kind for kind in _KINDS if kind != "output")


def price(turns: Frame, prices: Prices | None = None) -> pl.DataFrame:
    """`turns`, a row per turn, plus `dollars`: null where the price or the tokens are unknown.

    These are list prices from genai-prices, offline, for each turn's date, size of context, speed,
    service tier and `inference_geo`. A turn with `iterations` costs what those do, each at its own model's
    price. `prices` goes first: for a model's exact name, dollars per million tokens of `input`, `output`
    and, if it used them, `cache_read`, `cache_write` and `cache_write_1h`.

    >>> turns = pl.DataFrame({"model": ["mine", "other"], "input_tokens": 500_000, "output_tokens": 100_000})
    >>> rk.price(turns, {"mine": {"input": 2, "output": 10}})["dollars"].to_list()
    [2.0, None]
    """
    turns = as_polars(turns, needs=["model", "input_tokens", "output_tokens"], name="turns")
    prices = _checked({} if prices is None else prices)
    requests = _requests(turns)
    models = requests["model"].drop_nulls().unique().sort()
    if prices and len(models) and prices.keys().isdisjoint(models):
        known = ", ".join(models)
        warnings.warn(f"No turn has a model that is named in prices; they have {known}.", stacklevel=2)
    dollars = pl.repeat(None, requests.height, dtype=pl.Float64, eager=True)
    for (model, speed, tier), usage in _usage(requests).group_by("model", "speed", "service_tier"):
        parts = (
            [_at_own_prices(usage, model, prices[model])]
            if model in prices
            else _at_list_prices(usage, model, speed, tier)
        )
        for part in parts:
            dollars.scatter(part["row"], part["dollars"])
    each = requests.select("turn", dollars=dollars)
    by_turn = (
        each.group_by("turn").agg(pl.sum("dollars"), unpriced=pl.col("dollars").null_count()).sort("turn")
    )
    return turns.with_columns(by_turn.select(pl.when(unpriced=0).then("dollars")))


def _requests(turns: pl.DataFrame) -> pl.DataFrame:
    """A row per request to a model, with the row number of its `turn`. Most turns are one request."""
    texts = ["model", "speed", "service_tier", "inference_geo", "iterations"]
    tokens = [f"{kind}_tokens" for kind in _KINDS]
    absent = {name: None for name in texts + tokens if name not in turns}
    at = pl.col("at").dt.convert_time_zone("UTC").dt.cast_time_unit("us") if "at" in turns else None
    turns = turns.with_columns(**absent).select(
        pl.col(texts).cast(pl.String),
        pl.col(tokens).cast(pl.Float64),
        at=pl.coalesce(at, datetime.now(UTC)),  # an undated turn is of today
        turn=pl.int_range(pl.len()),
    )
    each = pl.col("iterations").struct
    several = (
        turns.drop_nulls("iterations")
        .with_columns(pl.col("iterations").str.json_decode(_ITERATIONS))
        .explode("iterations")
        .with_columns(
            each.field(tokens),
            model=each.field("model").fill_null(pl.col("model")),
            speed=pl.when(each.field("model").is_null()).then("speed"),
        )
    )
    single = turns.filter(pl.col("iterations").is_null())
    return pl.concat([single.drop("iterations"), several.drop("iterations")])


def _usage(requests: pl.DataFrame) -> pl.DataFrame:
    """The requests that can be priced, with each token under one kind only."""
    cached = {kind: pl.col(f"{kind}_tokens").fill_null(0) for kind in _KINDS if kind.startswith("cache")}
    cached["cache_write"] = (cached["cache_write"] - cached["cache_write_1h"]).clip(lower_bound=0)
    return requests.select(
        "model",
        pl.col("speed", "service_tier").fill_null("standard"),
        "at",
        geo_factor=_GEO_FACTOR,
        row=pl.int_range(pl.len()),
        input="input_tokens",
        output="output_tokens",
        **cached,
    ).drop_nulls()


def _checked(prices: Prices) -> Prices:
    def valid(rates: object) -> bool:
        return isinstance(rates, Mapping) and all(
            kind in _KINDS and isinstance(rate, Real) and float(rate) >= 0 for kind, rate in rates.items()
        )

    if not isinstance(prices, Mapping) or not all(map(valid, prices.values())):
        raise ValueError(
            "prices gives dollars per million tokens, as in {'my-model': {'input': 3, 'output': 15}}; "
            f"the kinds of token are {', '.join(_KINDS)}."
        )
    return prices


def _at_own_prices(usage: pl.DataFrame, model: str, rates: Mapping[str, float]) -> pl.DataFrame:
    if missing := [kind for kind in _KINDS if kind not in rates and usage[kind].sum()]:
        raise ValueError(f"Add {', '.join(missing)} to the prices of {model!r}: its turns use such tokens.")
    return usage.with_columns(
        dollars=pl.sum_horizontal(pl.col(kind) * float(rates.get(kind, 0)) for kind in _KINDS) / 1e6
    )


def _at_list_prices(usage: pl.DataFrame, model: str, speed: str, tier: str) -> list[pl.DataFrame]:
    """One model's turns with their dollars, in a part for each price list that it has had."""
    from genai_prices import Usage, calc_price
    from genai_prices.types import TimeOfDateConstraint

    model = re.sub(_BEFORE_THE_NAME, "", model)
    on_bedrock = re.match(r"(?:[\w-]+\.)?anthropic\.", model)  # a form of name that only Bedrock uses
    try:
        listed = calc_price(Usage(), model, provider_id="aws" if on_bedrock else None).model
    except LookupError:
        return []
    offered = {way for variant in listed.price_variants or [] for way in variant.when.values()}
    if _PRICED_APART.intersection([speed, tier]) - offered:
        return []
    # Looking a price up is slow, and only off-peak prices change within a day.
    dated = listed.prices if isinstance(listed.prices, list) else []
    has_off_peak = any(isinstance(each.constraint, TimeOfDateConstraint) for each in dated)
    times = usage["at"].dt.truncate("1m" if has_off_peak else "1d")
    context = {"speed": speed, "service_tier": tier, "processing": tier}
    tariffs = {at: listed.get_prices(at, context) for at in times.unique()}
    keys = [hash(tuple(map(id, vars(tariff).values()))) for tariff in tariffs.values()]  # copies share rates
    in_force = times.replace_strict(list(tariffs), keys)
    factor = pl.col("geo_factor") * _factor_before_listing(listed, context)
    return [
        usage.filter(in_force == key).with_columns(dollars=_dollars(tariff) * factor)
        for key, tariff in dict(zip(keys, tariffs.values(), strict=True)).items()
        if tariff.input_mtok is not None
    ]


def _factor_before_listing(listed: "ModelInfo", context: dict[str, str]) -> pl.Expr:
    """genai-prices lists a tier, such as batch, from the day on which it checked the price.

    Before that day, the tier is taken to have stood in the same ratio to the standard price.
    """
    variants = [each for each in listed.price_variants or [] if each.when.items() <= context.items()]
    days = [getattr(each.constraint, "start_date", None) for each in variants]
    if not days or None in days:
        return pl.lit(1.0)
    first = datetime.combine(min(filter(None, days)), time(), UTC)
    ratio = _dollars(listed.get_prices(first, context)) / _dollars(listed.get_prices(first))
    return pl.when(pl.col("at") < first).then(ratio.fill_nan(1)).otherwise(1.0)


def _dollars(tariff: "ModelPrice") -> pl.Expr:
    """What genai-prices works out for one turn, as an expression for all of them at once."""
    from genai_prices.types import TieredPrices

    def rate(key: str, default: pl.Expr) -> pl.Expr:
        listed = getattr(tariff, key)
        if not isinstance(listed, TieredPrices):
            return default if listed is None else pl.lit(float(listed))
        reached = [
            pl.when(_CONTEXT.gt(tier.start)).then(float(tier.price)) for tier in reversed(listed.tiers)
        ]
        return pl.coalesce(*reached, float(listed.base))

    free = pl.lit(0.0)
    rates: dict[str, pl.Expr] = {}
    for kind, fallback in _KINDS.items():
        rates[kind] = rate(f"{kind}_mtok", rates.get(fallback, free))
    tokens = pl.sum_horizontal(pl.col(kind) * rates[kind] for kind in _KINDS)
    return tokens / 1e6 + rate("requests_kcount", free) / 1e3
