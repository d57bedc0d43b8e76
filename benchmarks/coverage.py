"""Checks the intervals against a known truth: `python benchmarks/coverage.py [repeats]`.

Each scenario is simulated many times over, as calls or runs, and goes through `retry_rates` and `compare`.
The tables are of sessions, a shifting mix of people, paired tasks, and the weekly check.
"""

import sys
from typing import NamedTuple

import numpy as np
import polars as pl
import statsmodels.api as sm
from scipy import stats

import retrykit as rk

FIX = 0.2  # the planted fix leaves this share of the faults


class Scenario(NamedTuple):
    name: str
    sessions: int = 30  # on each side
    calls: int = 25  # in the median session
    spread: float = 0.6  # of the logarithm of a session's size
    rate: float = 0.1
    correlation: float = 0.05  # between two calls of a session
    shared: float = 0.0  # the share of sessions that lie on both sides


SCENARIOS = [
    Scenario("5 sessions", sessions=5),
    Scenario("10 sessions", sessions=10),
    Scenario("30 sessions"),
    Scenario("200 sessions", sessions=200, calls=10),
    Scenario("sessions all alike", correlation=0),
    Scenario("sessions differ widely", correlation=0.2),
    Scenario("very unequal sizes", calls=12, spread=1.4),
    Scenario("like the public sample", sessions=60, calls=8, spread=1.4, rate=0.03),
    Scenario("two calls a session", sessions=100, calls=2, spread=0),
    Scenario("rare errors", rate=0.01, correlation=0.01),
    Scenario("a tool that often fails", sessions=15, calls=10, rate=0.4),
    Scenario("half on both sides", correlation=0.2, shared=0.5),
    Scenario("all on both sides", correlation=0.2, shared=1),
]
# Where the method is known to miss its mark.
HARD = [
    Scenario("3 sessions", sessions=3),
    Scenario("5 that differ widely", sessions=5, correlation=0.2),
    Scenario("errors in a few bursts", sessions=20, rate=0.03, correlation=0.3),
    Scenario("hardly an error", sessions=10, rate=0.003, correlation=0),
]


def measure(scenario: Scenario, repeats: int, seed: int = 0) -> dict[str, object]:
    """How often the intervals hold the truth, `compare` cries wolf, and it finds the planted fix."""
    random = np.random.default_rng(seed)
    shape = (repeats, scenario.sessions)
    kept = np.arange(scenario.sessions) < scenario.shared * scenario.sessions

    def session_rates() -> np.ndarray:
        if scenario.correlation == 0:
            return np.full(shape, scenario.rate)
        strength = 1 / scenario.correlation - 1
        return random.beta(scenario.rate * strength, (1 - scenario.rate) * strength, shape)

    def calls(rates: np.ndarray, sessions: np.ndarray) -> pl.DataFrame:
        sizes = np.ceil(scenario.calls * random.lognormal(0, scenario.spread, shape)).astype(int)
        repeat, session = np.divmod(np.repeat(np.arange(sizes.size), sizes.ravel()), scenario.sessions)
        failed = random.random(len(repeat)) < rates[repeat, session]
        names = pl.Series(sessions.astype(str))
        frame = pl.DataFrame({"repeat": repeat, "session_id": names[session], "is_error": failed})
        # With marks and classes already there, only the statistics are left to run.
        blank = dict.fromkeys(["tool", "error_class", "error_signature", "retry_seq"])
        return frame.with_columns(is_fault="is_error", is_retry=False, **blank)

    first, ids = session_rates(), np.arange(scenario.sessions)
    second, later_ids = np.where(kept, first, session_rates()), np.where(kept, ids, ids + len(ids))
    before = calls(first, ids)
    rates = rk.retry_rates(before, by="repeat")
    unchanged = rk.compare(before, calls(second, later_ids), by="repeat")
    fixed = rk.compare(before, calls(second * FIX, later_ids), by="repeat")

    truth, change = pl.lit(scenario.rate), pl.lit(scenario.rate * (FIX - 1))
    binomial = 1.96 * (truth * (1 - truth) / pl.col("calls")).sqrt()  # Wilson's interval, as a test
    return {
        "scenario": scenario.name,
        "coverage": rates.select(truth.is_between("fault_rate_low", "fault_rate_high").mean()).item(),
        "if_binomial": rates.select(((pl.col("fault_rate") - truth).abs() <= binomial).mean()).item(),
        "false_alarms": unchanged["verdict"].is_in(["better", "worse"]).mean(),
        "change_coverage": fixed.select(change.is_between("low", "high").mean()).item(),
        "fix_found": (fixed["verdict"] == "better").mean(),
    }


def on_target(result: dict[str, object]) -> bool:
    return 0.92 <= result["coverage"] <= 0.99 and result["false_alarms"] <= 0.07


class Team(NamedTuple):
    """People with rates of their own, whose shares of the sessions differ between the sides."""

    name: str
    people: int
    fix: float  # the share of the faults that it leaves; chosen so that it is found about half the time
    sessions: int = 12  # of the median person, on each side
    shift: float = 0.7  # the spread of the logarithm of that number
    fewest: int = 3
    calls: int = 8
    spread: float = 0.5
    rate: float = 0.1  # of the median person
    correlation: float = 0.05
    uneven: float = 0.0  # how much the fix's effect differs between people, as a spread of logarithms
    lead: int = 1  # the first person has this many times the sessions


TEAMS = [
    Team("2 people", 2, fix=0.5, sessions=20),
    Team("3 people", 3, fix=0.5),
    Team("5 people", 5, fix=0.6),
    Team("10 people", 10, fix=0.65, sessions=8),
    Team("20 people", 20, fix=0.75, sessions=6),
    Team("one does most of the work", 5, fix=0.6, sessions=5, lead=12),
    Team("the fix helps some more", 5, fix=0.5, uneven=0.7),
    Team("rare faults", 5, fix=0.3, sessions=20, rate=0.01, correlation=0.01),
]
# Where the plain interval fails, so that its power is no yardstick.
HARD_TEAMS = [
    Team("very unequal sessions", 5, fix=0.5, calls=6, spread=1.4),
    Team("often one session a side", 10, fix=0.5, sessions=2, fewest=1),
    Team("faults in a few bursts", 3, fix=0.3, rate=0.03, correlation=0.3),
    Team("hardly a fault", 3, fix=0.2, sessions=6, rate=0.003, correlation=0.001),
]


class Evaluation(NamedTuple):
    """The same tasks, which differ in length and difficulty, run on both sides."""

    name: str
    tasks: int
    runs: int
    fix: float
    calls: int = 5  # in the median run; with 0, a run only passes or fails
    rate: float = 0.2
    correlation: float = 0.15  # between two trials of a task


EVALUATIONS = [
    Evaluation("10 tasks, 1 run", 10, 1, fix=0.25),
    Evaluation("10 tasks, 5 runs", 10, 5, fix=0.55),
    Evaluation("30 tasks, 1 run", 30, 1, fix=0.55),
    Evaluation("30 tasks, 3 runs", 30, 3, fix=0.75),
    Evaluation("100 tasks, 1 run", 100, 1, fix=0.75),
    Evaluation("100 tasks, 5 runs", 100, 5, fix=0.9, calls=3),
    Evaluation("rare errors, 30 tasks, 2 runs", 30, 2, fix=0.15, rate=0.03, correlation=0.05),
    *(
        Evaluation(f"passing, {tasks} tasks × {runs}", tasks, runs, fix, calls=0, rate=0.5, correlation=0.3)
        for tasks, runs, fix in [(10, 1, 0.2), (10, 5, 0.55), (30, 3, 0.7), (100, 1, 0.75), (100, 5, 0.88)]
    ),
]


def scattered(random: np.random.Generator, rates: np.ndarray, correlation: float) -> np.ndarray:
    """Rates that vary around these."""
    strength = 1 / correlation - 1
    return random.beta(rates * strength + 1e-9, (1 - rates) * strength + 1e-9)


def sides(cells: np.ndarray, units: int, events: np.ndarray, sizes: np.ndarray) -> list[pl.DataFrame]:
    """The calls before and after of sessions whose `cells` number their repeat, person or task, and side."""
    session = np.repeat(np.arange(len(sizes)), sizes)
    place = np.arange(len(session)) - (sizes.cumsum() - sizes)[session]
    repeat, unit = np.divmod(cells[session] // 2, units)
    columns = {"repeat": repeat, "unit": unit, "session_id": session, "is_error": place < events[session]}
    calls, late = pl.DataFrame(columns), cells[session] % 2 == 1
    return [calls.filter(~late), calls.filter(late)]


def simulate_team(team: Team, fix: float, repeats: int, random: np.random.Generator) -> tuple:
    """The calls of both sides, the true change at the matched mix, and the plain stratified t interval."""
    shape = (repeats, team.people)
    old = np.minimum(team.rate * random.lognormal(0, 0.7, shape), 0.6)
    rates = np.stack([old, old * fix ** random.lognormal(0, team.uneven, shape)], axis=2)
    counts = team.sessions * random.lognormal(0, team.shift, rates.shape)
    counts[:, 0] *= team.lead
    counts = np.maximum(counts.round().astype(int), team.fewest)
    cells = np.repeat(np.arange(counts.size), counts.ravel())
    sizes = np.ceil(team.calls * random.lognormal(0, team.spread, len(cells))).astype(int)
    events = random.binomial(sizes, scattered(random, rates.ravel()[cells], team.correlation))

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(cells, values).reshape(counts.shape)

    trials, freedom = total(sizes), np.maximum(counts - 1, 1)
    means = total(events) / trials
    weights = trials.prod(axis=2, keepdims=True) / trials.sum(axis=2, keepdims=True)
    weights /= weights.sum(axis=1, keepdims=True)
    parts = total((events - means.ravel()[cells] * sizes) ** 2) * (weights / trials) ** 2 * counts / freedom
    variance = parts.sum(axis=(1, 2))
    welch = variance**2 / np.maximum((parts**2 / freedom).sum(axis=(1, 2)), 1e-300)
    margin = stats.t.ppf(0.975, np.maximum(welch, 1)) * np.sqrt(variance)
    truth, change = ((weights * np.diff(values)).sum(axis=(1, 2)) for values in (rates, means))
    return sides(cells, team.people, events, sizes), truth, (change - margin, change + margin)


def simulate_evaluation(design: Evaluation, fix: float, repeats: int, random: np.random.Generator) -> tuple:
    """The calls of both sides, the true change over all such tasks, and the plain paired t interval."""
    old = scattered(random, np.full((repeats, design.tasks), design.rate), design.correlation)
    rates = np.stack([old, old * fix], axis=2)
    cells = np.repeat(np.arange(rates.size), design.runs)
    lengths = design.calls * random.lognormal(0, 0.4, old.size)[cells // 2]
    sizes = np.maximum(np.ceil(lengths * random.lognormal(0, 0.4, len(cells))).astype(int), 1)
    events = random.binomial(sizes, scattered(random, rates.ravel()[cells], 0.02))
    trials, hits = (np.bincount(cells, values).reshape(rates.shape) for values in (sizes, events))
    totals = trials.sum(axis=1, keepdims=True)
    means = hits.sum(axis=1, keepdims=True) / totals
    pairs = np.diff((hits - means * trials) / totals)[..., 0]  # linearised, since tasks differ in length
    margin = stats.t.ppf(0.975, design.tasks - 1) * stats.sem(pairs, axis=1) * design.tasks
    change, truth = np.diff(means).ravel(), np.full(repeats, design.rate * (fix - 1))
    return sides(cells, design.tasks, events, sizes), truth, (change - margin, change + margin)


def measure_change(design: Team | Evaluation, repeats: int, seed: int = 0) -> dict[str, object]:
    """As `measure`, for `match` or `cluster`, beside the plain t interval and `compare` with neither."""
    random = np.random.default_rng(seed)
    is_team = isinstance(design, Team)
    simulate, option = (simulate_team, "match") if is_team else (simulate_evaluation, "cluster")

    def compare(calls: list[pl.DataFrame], **options: str) -> pl.DataFrame:
        return rk.compare(*calls, by="repeat", metric="error_rate", **options).sort("repeat")

    same, _, (same_low, same_high) = simulate(design, 1, repeats, random)
    fixed, truth, (low, high) = simulate(design, design.fix, repeats, random)
    found, alarms = compare(fixed, **{option: "unit"}), ["better", "worse"]
    result = {
        "scenario": design.name,
        "coverage": ((found["low"] <= pl.Series(truth)) & (pl.Series(truth) <= found["high"])).mean(),
        "false_alarms": compare(same, **{option: "unit"})["verdict"].is_in(alarms).mean(),
        "fix_found": (found["verdict"] == "better").mean(),
        "t_coverage": np.mean((low <= truth) & (truth <= high)),
        "t_false_alarms": np.mean((same_low > 0) | (same_high < 0)),
        "t_fix_found": np.mean(high < 0),
    }
    if is_team:
        return result | {"pooled_false_alarms": compare(same)["verdict"].is_in(alarms).mean()}
    return result | {"unpaired_fix_found": (compare(fixed)["verdict"] == "better").mean()}


def change_on_target(result: dict[str, object]) -> bool:
    is_honest = result["coverage"] >= 0.93 and result["false_alarms"] <= 0.07
    return is_honest and result["fix_found"] >= result["t_fix_found"] - 0.05


def measure_weeks(tools: list[int], comparisons: int, seed: int = 0) -> pl.DataFrame:
    """How often the weekly check of docs/statistics.md raises any alarm, in weeks when nothing changed."""
    random = np.random.default_rng(seed)
    rates = np.minimum(0.08 * random.lognormal(0, 0.8, (comparisons, 3, 1)), 0.6).repeat(2, axis=2)
    counts = 1 + random.poisson([12, 3] * random.lognormal(0, 0.6, rates.shape))  # a month, then a week
    cells = np.repeat(np.arange(counts.size), counts.ravel())
    sizes = np.ceil(3 * random.lognormal(0, 0.8, len(cells))).astype(int)
    calls = sides(cells, 3, random.binomial(sizes, scattered(random, rates.ravel()[cells], 0.05)), sizes)

    def alarms(confidence: float) -> pl.Series:
        found = rk.compare(*calls, by="repeat", metric="error_rate", match="unit", confidence=confidence)
        return found.filter(verdict="worse")["repeat"]

    uncorrected = alarms(0.95)
    return pl.DataFrame(
        {
            "tools": count,
            "weeks": comparisons // count,
            "false_alarms": (alarms(1 - 0.05 / count) // count).n_unique() * count / comparisons,
            "if_each_at_95": (uncorrected // count).n_unique() * count / comparisons,
        }
        for count in tools
    )


def against_statsmodels(seed: int = 0) -> pl.DataFrame:
    """A matched and a paired comparison of a cost per run, beside the same regressions in statsmodels."""
    random = np.random.default_rng(seed)
    rows = []
    for option, counts in [("match", [30, 6, 9, 40, 14, 12]), ("cluster", [3] * 40)]:
        unit, late = np.divmod(np.repeat(np.arange(len(counts)), counts), 2)
        # The rarer side of each person varies more, so that the floor of pooled variance is not reached.
        noise = random.normal(size=len(unit)) / np.repeat(counts, counts)
        cost = unit + late * random.normal(-0.2, 0.05, len(counts))[unit] + noise
        runs = pl.DataFrame({"session_id": np.arange(len(unit)), "unit": unit, "cost": cost})
        ours = rk.compare(runs.filter(late == 0), runs.filter(late == 1), metric="cost", **{option: "unit"})
        if option == "match":
            levels = np.eye(unit.max() + 1)[unit]
            fit = sm.OLS(cost, np.column_stack([late, levels])).fit(cov_type="HC2", use_t=True)
        else:
            robust = {"cov_type": "cluster", "cov_kwds": {"groups": unit}, "use_t": True}
            fit = sm.OLS(cost, np.column_stack([late, np.ones(len(unit))])).fit(**robust)
        rows.append((option, "retrykit", *ours.select("difference", "low", "high").row(0)))
        rows.append((option, "statsmodels", fit.params[0], *fit.conf_int()[0]))
    return pl.DataFrame(rows, schema=["option", "by", "difference", "low", "high"], orient="row")


def agrees(results: pl.DataFrame) -> bool:
    """The same estimate, and widths within 6%: statsmodels counts the degrees of freedom more generously."""
    ours, theirs = (results.filter(by=name) for name in ("retrykit", "statsmodels"))
    widths = [side["high"] - side["low"] for side in (ours, theirs)]
    return np.allclose(ours["difference"], theirs["difference"]) and np.allclose(*widths, rtol=0.06)


def show(table: pl.DataFrame, scale: int = 100, digits: int = 1) -> None:
    style = {"tbl_formatting": "MARKDOWN", "tbl_hide_column_data_types": True, "tbl_width_chars": 200}
    with pl.Config(tbl_rows=-1, tbl_cols=-1, fmt_str_lengths=40, float_precision=digits, **style):
        print(table.with_columns(pl.col(pl.Float64) * scale), flush=True)


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    missed = []
    for function, is_met, usual, hard, times in [
        (measure, on_target, SCENARIOS, HARD, repeats),
        (measure_change, change_on_target, TEAMS, HARD_TEAMS, repeats // 2),
        (measure_change, change_on_target, EVALUATIONS, [], repeats // 2),
    ]:
        results = [function(scenario, times) for scenario in usual + hard]
        show(pl.DataFrame(results))
        missed += [result["scenario"] for result in results[: len(usual)] if not is_met(result)]
    show(weekly := measure_weeks([1, 5, 20, 60], 6 * repeats))
    missed += ["the weekly check"] if weekly["false_alarms"].max() > 0.05 else []
    show(checked := against_statsmodels(), scale=1, digits=4)
    missed += [] if agrees(checked) else ["statsmodels"]
    if missed:
        sys.exit(f"Off target: {', '.join(missed)}")
