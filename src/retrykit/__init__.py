"""Agent transcripts as DataFrames: which tool to fix first, what it costs, whether the fix worked."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from retrykit import datasets, plots
    from retrykit.analysis.causes.assignment import mark_causes
    from retrykit.analysis.causes.contrasts import triggers
    from retrykit.analysis.causes.ranking import causes
    from retrykit.analysis.costs.detours import costs
    from retrykit.analysis.costs.prices import price
    from retrykit.analysis.costs.timing import turn_log
    from retrykit.analysis.episodes import episodes, recovery
    from retrykit.analysis.masking.hiding import mask
    from retrykit.analysis.stats.comparison import compare
    from retrykit.analysis.stats.rates import retry_rates
    from retrykit.analysis.validation import check_inputs
    from retrykit.datasets import copy_notebooks
    from retrykit.errors import classify_errors
    from retrykit.pipeline import archive, from_calls, from_messages, load, report
    from retrykit.retries import compare_rules, mark_retries
    from retrykit.symptoms import diagnose
    from retrykit.tables import Corpus
    from retrykit.views.episode import show_episode
    from retrykit.views.explorer import explore

__all__ = [
    "Corpus",
    "archive",
    "causes",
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
    "from_calls",
    "from_messages",
    "load",
    "mark_causes",
    "mark_retries",
    "mask",
    "plots",
    "price",
    "recovery",
    "report",
    "retry_rates",
    "show_episode",
    "triggers",
    "turn_log",
]

_MODULES = {
    "analysis.causes.contrasts": ["triggers"],
    "analysis.causes.ranking": ["causes"],
    "analysis.causes.assignment": ["mark_causes"],
    "analysis.stats.comparison": ["compare"],
    "pipeline": ["archive", "from_calls", "from_messages", "load", "report"],
    "analysis.costs.detours": ["costs"],
    "datasets": ["copy_notebooks"],
    "analysis.episodes": ["episodes", "recovery"],
    "errors": ["classify_errors"],
    "views.episode": ["show_episode"],
    "views.explorer": ["explore"],
    "analysis.masking.hiding": ["mask"],
    "analysis.costs.prices": ["price"],
    "analysis.stats.rates": ["retry_rates"],
    "retries": ["compare_rules", "mark_retries"],
    "symptoms": ["diagnose"],
    "tables": ["Corpus"],
    "analysis.costs.timing": ["turn_log"],
    "analysis.validation": ["check_inputs"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}


def __getattr__(name: str) -> object:
    """Imports each name when it is first used, so that a load and its workers start quickly."""
    if name not in __all__:
        raise AttributeError(f"retrykit has no {name!r}; it has {', '.join(__all__)}.")
    module = import_module(f"retrykit.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
