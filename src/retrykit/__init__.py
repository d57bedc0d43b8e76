"""Agent transcripts as DataFrames: which tool to fix first, what it costs, whether the fix worked."""

from retrykit import datasets, plots
from retrykit.archive import archive
from retrykit.comparison import compare
from retrykit.corpus import from_messages, load
from retrykit.costs import costs
from retrykit.datasets import copy_notebooks
from retrykit.episodes import episodes, recovery
from retrykit.errors import classify_errors
from retrykit.explorer import explore, show_episode
from retrykit.inputs import check_inputs
from retrykit.masking import mask
from retrykit.prices import price
from retrykit.rates import retry_rates
from retrykit.retries import compare_rules, mark_retries
from retrykit.symptoms import diagnose
from retrykit.tables import Corpus
from retrykit.turns import turn_log

__all__ = [
    "Corpus",
    "archive",
    "check_inputs",
    "classify_errors",
    "compare",
    "compare_rules",
    "copy_notebooks",
    "costs",
    "datasets",
    "diagnose",
    "episodes",
    "explore",
    "from_messages",
    "load",
    "mark_retries",
    "mask",
    "plots",
    "price",
    "recovery",
    "retry_rates",
    "show_episode",
    "turn_log",
]
