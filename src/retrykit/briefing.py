"""The frames and views of notebooks 04 and 05, so that a copy of one imports no inner module."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from retrykit import datasets
from retrykit.analysis.costs.caches import with_cold_dollars
from retrykit.analysis.periods import Periods, named, periods
from retrykit.analysis.summary import failure_kinds, price_gaps, summarise
from retrykit.analysis.unflagged import doubtful_results
from retrykit.display import say
from retrykit.tables import Corpus
from retrykit.views.cards import as_markdown, changes
from retrykit.views.markup import Html
from retrykit.views.sections import (
    cost_caveats,
    failures,
    fault_rates,
    other_causes,
    slips,
    spending,
    verdicts,
    what_was_read,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "as_markdown",
    "changes",
    "chart",
    "cost_caveats",
    "doubtful_results",
    "failure_kinds",
    "failures",
    "fault_rates",
    "named",
    "other_causes",
    "overview",
    "periods",
    "price_gaps",
    "short_errors",
    "sides",
    "slips",
    "spending",
    "summarise",
    "verdicts",
    "with_cold_dollars",
]

_MADE_UP = {
    "simulated": "Simulated data. Its faults were planted: it says nothing about any real agent.",
    **dict.fromkeys(
        ["parameter-shape", "mixed-tools", "enumeration"],
        "Reconstructed data. Its text is invented: it is no evidence about real agents.",
    ),
}


def overview(corpus: Corpus) -> Html:
    """What was read, whether it is real, and what it cannot tell."""
    return what_was_read(corpus, made_up(corpus))


def sides(periods: Periods) -> Html:
    """Where the calls were split, how many are on each side, and how they will be compared."""
    words = {"match": "matched by", "cluster": "paired by"}
    how = " and ".join(f"{words[option]} {name}" for option, name in periods.design.items())
    before, after = map(len, periods.calls)
    sentence = "Split at <b>{0}</b>: " if periods.split else ""
    sentence += f"{before:,} calls before and {after:,} after. Comparisons are <b>{{1}}</b>."
    if periods.unplaced:
        sentence += f" {periods.unplaced:,} are left out, with no time or version to split by: see AFTER."
    return say(sentence, str(periods.split), how or "neither matched nor paired")


def made_up(corpus: Corpus) -> list[str]:
    """A warning for each kind of sample data in the corpus."""
    files = corpus.turns["path"].drop_nulls().unique()
    names = [name for name in _MADE_UP if files.str.starts_with(str(datasets.path(name))).any()]
    return sorted({_MADE_UP[name] for name in names})


@dataclass(frozen=True, repr=False)
class _Picture:
    png: bytes
    alt: str
    width: int

    def __repr__(self) -> str:
        return self.alt

    def _repr_png_(self) -> tuple[bytes, dict[str, object]]:
        return self.png, {"alt": self.alt, "width": self.width}


def chart(ax: "Axes") -> _Picture:
    """A chart of `rk.plots` that has a line per row, with an alt text made of what it prints."""
    import matplotlib.pyplot as plt

    sides = [[label.get_text() for label in side.get_yticklabels()] for side in (ax, *ax.child_axes)]
    rows = "; ".join(" ".join(": ".join(row).split()) for row in zip(*sides, strict=True))
    alt = f"{ax.get_xlabel()}. {rows}." if ax.axison else ax.texts[0].get_text()
    figure, picture = plt.figure(ax.figure), io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    plt.close(figure)
    return _Picture(picture.getvalue(), alt, round(100 * figure.get_figwidth()))


@contextmanager
def short_errors() -> Iterator[None]:
    """A wrong setting stops the notebook with its one sentence, in place of a traceback."""
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        lines = [str(error)]
        error._render_traceback_ = lambda: lines  # type: ignore[union-attr]
        raise
