"""Fills the templates, which escape every value. Transcript text comes here already masked."""

import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from retrykit.tables import counted

if TYPE_CHECKING:
    import jinja2


@dataclass(frozen=True, repr=False)
class Html:
    markup: str
    text: str = "(shown as HTML)"

    def __repr__(self) -> str:
        return self.text

    def __html__(self) -> str:
        """Tells a template not to escape it again."""
        return self.markup

    def _repr_html_(self) -> str:
        return draw("in_notebook", self).markup


def draw(part: str, *values: Any) -> Html:
    """One of the parts that the page and the notebooks share."""
    return Html(str(getattr(template("parts.html.j2").module, part)(*values)))


def template(name: str) -> "jinja2.Template":
    return _environment().get_template(name)


@cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("retrykit.views"),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update({f.__name__: f for f in (counted, cut, dollars, fenced, percent, spans)})
    return environment


def spans(sentence: str) -> list[tuple[str, str]]:
    """A sentence as pairs of prose and the text between the backticks after it, which is shown as code."""
    parts = re.split("`([^`]+)`", sentence)
    return list(zip(parts[::2], [*parts[1::2], ""], strict=True))


def fenced(text: str, language: str) -> str:
    """A block of Markdown whose fence is longer than any in the text, which therefore cannot close it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}"


def percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def dollars(amount: float) -> str:
    return "under $0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"
