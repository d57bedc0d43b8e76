"""Checks the intervals against a known truth: `python benchmarks/coverage.py [repeats]`.

Each scenario is simulated many times over, as calls, and goes through `retry_rates` and `compare`.
"""

import sys
from typing import NamedTuple

import numpy as np
import polars as pl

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


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    results = [measure(scenario, repeats) for scenario in SCENARIOS + HARD]
    with pl.Config(
        tbl_rows=-1, tbl_formatting="MARKDOWN", tbl_hide_column_data_types=True, float_precision=1
    ):
        print(pl.DataFrame(results).with_columns(pl.col(pl.Float64) * 100))
    if missed := [result["scenario"] for result in results[: len(SCENARIOS)] if not on_target(result)]:
        sys.exit(f"Off target: {', '.join(missed)}")
