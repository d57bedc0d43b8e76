"""Agent transcripts as DataFrames: which tool to fix first, what it costs, whether the fix worked."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from retrykit import datasets, plots
    from retrykit.archive import archive
    from retrykit.comparison import compare
    from retrykit.corpus import from_messages, load
    from retrykit.costs import costs
    from retrykit.datasets import copy_notebooks
    from retrykit.episodes import episodes, recovery
    from retrykit.errors import classify_errors
    from retrykit.explorer import explore, show_episode
    from retrykit.masking import mask
    from retrykit.prices import price
    from retrykit.rates import retry_rates
    from retrykit.retries import compare_rules, mark_retries
    from retrykit.symptoms import diagnose
    from retrykit.tables import Corpus
    from retrykit.turns import turn_log
    from retrykit.validation import check_inputs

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

_MODULES = {
    "archive": ["archive"],
    "comparison": ["compare"],
    "corpus": ["from_messages", "load"],
    "costs": ["costs"],
    "datasets": ["copy_notebooks"],
    "episodes": ["episodes", "recovery"],
    "errors": ["classify_errors"],
    "explorer": ["explore", "show_episode"],
    "masking": ["mask"],
    "prices": ["price"],
    "rates": ["retry_rates"],
    "retries": ["compare_rules", "mark_retries"],
    "symptoms": ["diagnose"],
    "tables": ["Corpus"],
    "turns": ["turn_log"],
    "validation": ["check_inputs"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}


class _Package(ModuleType):
    """Imports each name when it is first used, so that a load and its workers start quickly."""

    def __getattr__(self, name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"retrykit has no {name!r}; it has {', '.join(__all__)}.")
        module = import_module(f"retrykit.{_HOMES.get(name, name)}")
        return getattr(module, name) if name in _HOMES else module

    def __setattr__(self, name: str, value: object) -> None:
        # Importing the module `costs` must not hide the function `costs`.
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*__all__, *(name for name in vars(self) if name.startswith("__"))})


sys.modules[__name__].__class__ = _Package
