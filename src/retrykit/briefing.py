"""The opening of the notebooks on a user's own corpus: what was read, and what to fix first."""

import os
import re
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from retrykit import datasets
from retrykit.analysis.comparison import compare
from retrykit.analysis.episodes import episodes
from retrykit.analysis.masking import mask_text
from retrykit.analysis.prices import price
from retrykit.display import Html, dollars, join, percent, say, table
from retrykit.errors import IS_STOPPED
from retrykit.tables import Corpus, counted
from retrykit.views.episode import GREEN, RED, as_code, plain, shown_fields

_MADE_UP = {
    "simulated": "<b>Simulated data.</b> Its faults were planted: it says nothing about any real agent.",
    **dict.fromkeys(
        ["parameter-shape", "mixed-tools", "enumeration"],
        "<b>Reconstructed data.</b> Its text is invented: it is no evidence about real agents.",
    ),
}
_REMEDIES = {
    "stale_read": "Have the agent read a file just before it edits, and look for formatters that rewrite it.",
    "edit_mismatch": "Ask for short, unique quotations, taken from a fresh read.",
    "too_large": "Page or cut the result by default, and say in the description how to ask for a part.",
    "invalid_input": "Describe the field with an example, or accept the form that the model keeps sending.",
    "harness": "The tool's own machinery broke: check its installation and its server.",
    "transient": "Retry inside the tool, with backoff, so that the model never sees this.",
    "auth": "Mend the credentials or rights: no retry will.",
    "not_found": "Tell the agent what exists and where, or suggest near matches in the error.",
    "command_failed": "Put the command that works in the agent's instructions, or in a script.",
}
_RESAMPLES = 1000


def overview(corpus: Corpus) -> Html:
    """What was read, whether it is real, and what it cannot tell."""
    calls, files = corpus.calls, [Path(path).resolve() for path in corpus.turns["path"].drop_nulls().unique()]
    labels = {
        label
        for name, label in _MADE_UP.items()
        if any(file.is_relative_to(datasets.path(name)) for file in files)
    }
    parts = [_box(say(label), "230,159,0") for label in sorted(labels)]
    days = corpus.turns["at"].drop_nulls().dt.date().cast(pl.String)
    period = f", from {days.min()!s} to {days.max()!s}" if len(days) else ", with no times recorded"
    sessions = counted(calls["session_id"].n_unique(), "session")
    read = f"<b>{counted(calls.height, 'tool call')}</b> in {sessions}{period}."
    source = Path(*os.path.commonprefix([file.parts for file in files])).name  # noqa: RUF071 (of parts)
    if source:
        read += " They were read from <code>{0}</code>."
    if calls.is_empty():
        read = "<b>No tool calls</b> were found, so there is nothing to measure."
    elif calls.filter("answered")["is_error"].has_nulls():
        read += (
            f" <b>The log does not say whether {calls['is_error'].null_count():,} of them failed.</b> Set"
            " ERROR_PATTERN to match an error, such as ^Error."
        )
    if problems := corpus.problems.height:
        read += f" Lines or files that could not be read: {problems:,}, the commonest cause being “{{1}}”."
    causes = corpus.problems["reason"].mode().sort()
    return join(*parts, say(read, source, causes.first() or ""))


def findings(corpus: Corpus, calls: pl.DataFrame, rates: pl.DataFrame, costs: pl.DataFrame) -> Html:
    """The answer in a few sentences, from classified calls and their rates and costs by tool."""
    errors, faults = int(rates["errors"].sum()), int(rates["faults"].sum())
    if calls["is_error"].count() == 0:
        return say("No call has a known outcome, so no tool can be ranked.")
    if errors == 0:
        return say("No call is known to have failed, so there is nothing to fix.")
    stopped = calls.select(IS_STOPPED.sum()).item()
    checks = counted(errors - faults - stopped, "failed check")
    kinds = say(
        f"{counted(errors, 'call')} failed: <b>{counted(faults, 'fault')}</b> that someone could fix, "
        f"{stopped:,} refused or cancelled, and {checks} such as a red test."
    )
    if faults == 0:
        return kinds
    return join(kinds, _first_place(calls, rates), _best_target(calls, rates), _bill(corpus.turns, costs))


def shortlist(calls: pl.DataFrame, rates: pl.DataFrame, costs: pl.DataFrame) -> Html:
    """A card for each of the first five tools, bar those with under a tenth of the first one's faults."""
    faults = pl.col("faults")
    leaders = rates.filter(faults > 0, faults >= faults.max() / 10).head(5)
    if leaders.is_empty():
        return say("<i>No tool is known to have a fault.</i>")
    found = episodes(calls).filter("is_fault")
    rows = leaders.join(costs, on="tool", maintain_order="left").iter_rows(named=True)
    return join(*(_card(rank, row, calls, found) for rank, row in enumerate(rows, 1)))


def _first_place(calls: pl.DataFrame, rates: pl.DataFrame) -> Html:
    """Who leads, and how firmly: the share of resamples of the sessions in which they lead outright."""
    leaders = rates.filter(pl.col("faults") > 0).select("tool", "faults").rows()
    lead = "<b><code>{}</code> ranks first</b>, with {:,} of the faults"
    lead += "; <code>{}</code> follows with {:,}. " if len(leaders) > 1 else ". "
    names = [value for leader in leaders[:2] for value in leader]
    sessions = calls["session_id"].n_unique()
    if sessions < 5 or leaders[0][1] < 5:
        return say(lead + "That is too little data for a firm ranking.", *names)
    faults = calls.select(
        session=pl.col("session_id").rank("dense") - 1,
        tool=pl.col("tool").replace_strict(rates["tool"], range(rates.height)),
    ).filter(calls["is_fault"])
    counts = np.zeros((sessions, len(leaders) + 1))
    np.add.at(counts, (faults["session"].to_numpy(), faults["tool"].to_numpy()), 1)
    # RandomState draws the same numbers in every release of numpy.
    totals = np.random.RandomState(0).multinomial(sessions, [1 / sessions] * sessions, _RESAMPLES) @ counts
    held = int((totals[:, 0] > totals[:, 1:].max(axis=1)).sum())
    verdict = "is firm" if held >= 0.95 * _RESAMPLES else "may be chance"
    return say(
        f"{lead}The lead {verdict}: it holds in {held:,} of {_RESAMPLES:,} resamples of the sessions.", *names
    )


def _best_target(calls: pl.DataFrame, rates: pl.DataFrame) -> Html:
    """The one error whose fix would remove most faults, which need not be the first tool's."""
    errors = _signatures(calls)
    recurring = errors.filter(pl.col("sessions") > 1)
    if recurring.is_empty():
        return say("No fault has come up in more than one session.")
    top, first = recurring.row(0, named=True), rates["tool"][0]
    sentence = (
        "<b>The best single target is in <code>{0}</code></b>: <code>{1}</code>, "
        f"{top['faults']:,} times in {top['sessions']:,} sessions."
    )
    if top["tool"] != first and (spread := errors.filter(tool=first).height) > 1:
        sentence += f" The faults of <code>{{2}}</code> are spread over {spread:,} messages."
    return say(sentence, top["tool"], top["error_signature"], first)


def _bill(turns: pl.DataFrame, costs: pl.DataFrame) -> Html:
    if costs["detour_dollars"].count() == 0:
        return say("The cost in dollars is unknown: the log lacks tokens, or its models have no list price.")
    priced = price(turns)["dollars"]
    lost, spent = float(costs["detour_dollars"].sum()), float(priced.sum())
    tool, dearest = costs.select("tool", "detour_dollars").row(0)
    sentence = (
        f"The faults' detours cost <b>{dollars(lost)}</b> at list prices, out of {dollars(spent)} for all "
        f"turns. Those of <code>{{}}</code> cost most, {dollars(dearest)}."
    )
    if unpriced := priced.null_count():
        sentence += (
            f" These sums leave out the {percent(unpriced / len(priced))} of turns that have no price."
        )
    return say(sentence + _undercount(turns, spent), tool)


def _undercount(turns: pl.DataFrame, spent: float) -> str:
    """A warning, if it matters, that turns with no stop reason may hold placeholders for output tokens."""
    turns = turns.drop_nulls("output_tokens")
    unfinished, output = pl.col("stop_reason").is_null(), pl.col("output_tokens")
    share, usual = turns.select(share=unfinished.mean(), usual=output.filter(~unfinished).mean()).row(0)
    warning = (
        f" <b>The dollars may be too low</b>: {share:.0%} of turns were logged with no stop reason, and their"
        " count of output tokens can be a placeholder."
    )
    if usual is None:
        return warning
    filled = pl.when(unfinished).then(output.clip(lower_bound=round(usual))).otherwise(output)
    likely = float(price(turns.with_columns(filled))["dollars"].sum())
    matters = likely > 1.05 * spent
    return f"{warning} With the usual output, the total would be {dollars(likely)}." if matters else ""


def _signatures(calls: pl.DataFrame) -> pl.DataFrame:
    keys = ["tool", "error_class", "error_signature"]
    counts = (
        calls.filter("is_fault")
        .group_by(keys)
        .agg(faults=pl.len(), sessions=pl.n_unique("session_id"), last_seen=pl.max("called_at").dt.date())
    )
    return counts.sort("faults", "sessions", *keys, descending=[True, True, False, False, False])


def _card(rank: int, row: dict[str, Any], calls: pl.DataFrame, found: pl.DataFrame) -> Html:
    own = calls.filter(tool=row["tool"])
    errors, hit = _signatures(own), own.filter("is_fault")["session_id"].n_unique()
    rate, low, high = (percent(row[f"fault_rate{end}"]) for end in ("", "_low", "_high"))
    facts = (
        f"<b>{counted(row['faults'], 'fault')}</b>, or <b>{rate}</b> of its calls that ran (95% interval: "
        f"{low} to {high}), in {hit:,} of the {counted(row['sessions'], 'session')} that used it. "
        f"{row['note'] or ''} {_drift(own)}"
    )
    parts = [
        say('<b style="font-size:17px">{}. <code>{}</code></b>', rank, row["tool"]),
        say(f"{facts}<br>{_cost(row)}"),
        table(errors.head(4).select("faults", "sessions", "last_seen", "error_class", "error_signature")),
    ]
    if (rest := errors[4:]).height:
        parts.append(
            say(f"<i>And {rest['faults'].sum():,} more, with {counted(rest.height, 'other message')}.</i>")
        )
    if errors["faults"][0] > 1 and (remedy := _REMEDIES.get(errors["error_class"][0])):
        parts.append(say("<b>For the first of these:</b> {} {}", remedy, _absence(errors, own)))
    return _box(join(*parts, _case(errors, found, calls)), "0,114,178", tint=0)


def _absence(errors: pl.DataFrame, calls: pl.DataFrame) -> str:
    """A caution if the commonest error has stayed away where its former rate would have brought five."""
    last, faults = errors.select("last_seen", "faults").row(0)
    since = int((calls["called_at"].dt.date() > last).sum()) if last else 0
    if faults * since < 5 * (calls.height - since):
        return ""
    return f"But it may be gone already: it is in none of the {counted(since, 'call')} since."


def _drift(calls: pl.DataFrame) -> str:
    """Nobody should be sent to fix what has been fixed, so say if the rate has clearly moved."""
    late = pl.col("called_at") > pl.col("called_at").median()
    moved = compare(calls.filter(~late), calls.filter(late)).filter(
        pl.col("verdict").is_in(["better", "worse"])
    )
    return "".join(
        f"<b>It has been getting {verdict}</b>: {percent(before)} in the earlier half of its calls, "
        f"{percent(after)} in the later."
        for verdict, before, after in moved.select("verdict", "before", "after").rows()
    )


def _cost(row: dict[str, Any]) -> str:
    def figure(kind: str) -> str:
        amount, tokens, seconds = (row[f"{kind}_{unit}"] for unit in ("dollars", "tokens", "model_seconds"))
        parts = [
            "" if amount is None else f"<b>{dollars(amount)}</b>",
            "" if tokens is None else f"{tokens:,.0f} tokens",
            "" if seconds is None else f"{seconds:,.0f} s of the model's time",
        ]
        return ", ".join(filter(None, parts))

    if not figure("failed"):
        return "The log does not say what they cost."
    unpriced = (
        f" ({percent(row['unpriced_share'])} of its turns have no price)" if row["unpriced_share"] else ""
    )
    return f"The failed attempts: {figure('failed')}.<br>The whole detour: {figure('detour')}{unpriced}."


def _case(errors: pl.DataFrame, found: pl.DataFrame, calls: pl.DataFrame) -> Html:
    """A failed input beside the one that worked: the shortest pair of the commonest error that has one."""
    size = pl.col("failed_input").str.len_bytes() + pl.col("working_input").str.len_bytes()
    cases = found.join(errors.with_row_index("rank"), on=["tool", "error_class", "error_signature"])
    if cases.is_empty():
        return join()
    unchanged = pl.col("failed_input") == pl.col("working_input")  # a correction teaches more
    order = [pl.col("outcome") != "recovered", "rank", unchanged, size, "thread_id", "seq"]
    case = cases.sort(order).row(0, named=True)
    failed = _input("Failed", case["failed_input"], case["working_input"], RED)
    if case["outcome"] != "recovered":
        worked = say("<i>No retry of these faults is known to have worked.</i>")
    elif case["working_input"] == case["failed_input"]:
        inside = pl.col("seq").is_between(case["seq"], case["last_seq"], closed="none")
        between = calls.filter(inside, thread_id=case["thread_id"], is_error=False)["tool"]
        after = (
            f" Called in between: {', '.join(between.unique(maintain_order=True))}." if len(between) else ""
        )
        worked = _box(say("<b>Worked</b><br>The same input, sent again.{}", after), GREEN)
    else:
        worked = _input("Worked", case["working_input"], case["failed_input"], GREEN)
    # From below the folder that all share: enough to find the file, and no home folder in the page.
    folders = [Path(path).parent.parts for path in calls["path"].drop_nulls().unique()]
    shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (of parts, not characters)
    file = case["path"] and "/".join(Path(case["path"]).parts[shared:])
    error = " ".join(mask_text(case["error_text"] or "").split())
    grid = "display:grid;grid-template-columns:1fr 1fr;gap:8px"
    return join(
        Html(f"<p><b>One case:</b> {as_code(error, 400)}</p>"),
        Html(f'<div style="{grid}">{join(failed, worked).markup}</div>'),
        say('<small style="opacity:.7">{}</small>', plain(file, case["line"])),
    )


def _input(title: str, text: str, other: str | None, colour: str) -> Html:
    others = dict(shown_fields(other))
    fields = "".join(
        f"<br><b>{as_code(name)}</b> {_marking_change(value, others.get(name, value), colour)}"
        for name, value in shown_fields(text)
    )
    return _box(Html(f'<p style="line-height:1.3"><b>{title}</b>{fields}</p>'), colour)


def _marking_change(value: str, other: str, colour: str) -> str:
    """A value as code, with the words tinted that differ from the other's, if it is a short line."""
    if value == other or len(value) > 400 or "\n" in value:
        return as_code(value)
    words, others = (re.findall(r"[\w-]+|.", text[:400]) for text in (value, other))
    pieces = [
        (as_code("".join(words[start:end])), change != "equal")
        for change, start, end, _, _ in SequenceMatcher(None, words, others, autojunk=False).get_opcodes()
        if end > start
    ]
    tint = f'<span style="background:rgba({colour},.3)">'
    return "".join(f"{tint}{piece}</span>" if differs else piece for piece, differs in pieces)


def _box(content: Html, colour: str, tint: float = 0.09) -> Html:
    style = f"border-left:3px solid rgb({colour});background:rgba({colour},{tint});padding:4px 12px"
    margin = f"margin:{4 if tint else 22}px 0"
    return Html(f'<div style="{style};{margin};min-width:0;overflow-wrap:anywhere">{content.markup}</div>')
