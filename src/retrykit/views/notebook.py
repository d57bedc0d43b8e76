"""Two aids to a notebook's output: a chart with a text for those who cannot see it, and short errors."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Chart:
    png: bytes
    alt: str
    width: int

    def __repr__(self) -> str:
        return self.alt

    def _repr_png_(self) -> tuple[str, dict[str, Any]]:
        return base64.b64encode(self.png).decode(), {"alt": self.alt, "width": self.width}


def chart(ax: "Axes") -> Chart:
    """A chart of `rk.plots` that has a line per row, with an alt text made of what it prints."""
    import matplotlib.pyplot as plt

    sides = [[label.get_text() for label in side.get_yticklabels()] for side in (ax, *ax.child_axes)]
    rows = "; ".join(" ".join(": ".join(row).split()) for row in zip(*sides, strict=True))
    alt = f"{ax.get_xlabel()}. {rows}." if ax.axison else ax.texts[0].get_text()
    figure, picture = plt.figure(ax.figure), io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    plt.close(figure)
    return Chart(picture.getvalue(), alt, round(100 * figure.get_figwidth()))


@contextmanager
def short_errors() -> Iterator[None]:
    """A wrong setting stops the notebook with its one sentence, in place of a traceback."""
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        lines = [str(error)]
        error._render_traceback_ = lambda: lines  # type: ignore[union-attr]
        raise
