"""Tables and sentences for the notebooks. Every value is masked, then escaped."""

import html

from retrykit.analysis.masking.shown import shown_text
from retrykit.views.markup import Html, dollars, percent
from retrykit.views.tables import table

__all__ = ["Html", "dollars", "join", "percent", "say", "table"]


def say(sentence: str, *values: object) -> Html:
    """A paragraph. The sentence is trusted HTML; the values, which fill its `{}`, are not."""
    texts = [html.escape(shown_text(value)) if isinstance(value, str) else value for value in values]
    return Html(f"<p>{sentence.format(*texts)}</p>")


def join(*parts: Html) -> Html:
    return Html("".join(part.markup for part in parts))
