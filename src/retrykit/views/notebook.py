"""Two aids to a notebook's output: a chart with a text for those who cannot see it, and short errors."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def chart(ax: "Axes") -> Any:
    """A chart of `rk.plots` that has a line per row, with an alt text made of what it prints."""
    import matplotlib.pyplot as plt
    from IPython.display import Image

    sides = [[label.get_text() for label in side.get_yticklabels()] for side in (ax, *ax.child_axes)]
    rows = "; ".join(" ".join(": ".join(row).split()) for row in zip(*sides, strict=True))
    alt = f"{ax.get_xlabel()}. {rows}." if ax.axison else ax.texts[0].get_text()
    figure, picture = plt.figure(ax.figure), io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    plt.close(figure)
    return Image(picture.getvalue(), alt=alt, width=round(100 * figure.get_figwidth()))  # type: ignore[no-untyped-call]


@contextmanager
def short_errors() -> Iterator[None]:
    """A wrong setting stops the notebook with its one sentence, in place of a traceback."""
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        lines = [str(error)]
        error._render_traceback_ = lambda: lines  # type: ignore[union-attr]
        raise
