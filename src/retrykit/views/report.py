"""A summary as one static page, or as Markdown for a pull request or for the user's own coding agent."""

from datetime import date

from retrykit.analysis.causes.subjects import code
from retrykit.analysis.masking.shown import shown
from retrykit.analysis.summary import Summary, failure_kinds, price_gaps
from retrykit.tables import Corpus
from retrykit.views import cards, sections
from retrykit.views.markup import template
from retrykit.views.tables import table


def as_page(corpus: Corpus, summary: Summary, warnings: list[str]) -> str:
    return template("page.html.j2").render(
        made=date.today(),
        summary=summary,
        sections=sections,
        what_was_read=sections.what_was_read(corpus, warnings),
        failures=sections.failures(failure_kinds(summary.calls)),
        changes=cards.changes(corpus, summary.calls, summary.changes, summary.across),
        cost_caveats=sections.cost_caveats(price_gaps(summary.turns)),
        runaways=table(summary.runaways.head(3), corpus=corpus),
    )


def as_agent_brief(corpus: Corpus, summary: Summary, warnings: list[str]) -> str:
    verdicts = shown(summary.verdicts).select("cause", "verdict", "summary").rows()
    return template("changes.md.j2").render(
        made=date.today(),
        summary=summary,
        warnings=warnings,
        verdicts=[(code(cause), verdict, code(counts)) for cause, verdict, counts in verdicts],
        changes=cards.as_markdown(summary.changes, summary.across),
        why_none=cards.why_none(corpus),
    )
