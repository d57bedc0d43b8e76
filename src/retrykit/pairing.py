"""Pairs the calls and results that one file holds of one thread."""

from collections import defaultdict
from collections.abc import Collection

from retrykit.readers.rows import Call, Result


def pair(calls: Collection[Call], results: Collection[Result]) -> tuple[list[Result | None], list[Result]]:
    """Each call's result or None, and the results that found no call here."""
    first_results = {result.call_id: result for result in reversed(list(results))}
    call_ids = {call.call_id for call in calls}
    if len(call_ids) == len(calls):
        strays = [result for result in results if result.call_id not in call_ids]
        if len(first_results) == len(results):
            return [first_results.get(call.call_id) for call in calls], strays
    return _pair_reused_ids(calls, results)


def _pair_reused_ids(
    calls: Collection[Call], results: Collection[Result]
) -> tuple[list[Result | None], list[Result]]:
    """A result belongs to the latest unanswered call with its id or, if it came early, to the next."""
    waiting: defaultdict[str, list[list[Call]]] = defaultdict(list)  # id -> turns -> their open calls
    early: dict[str, Result] = {}
    answers: dict[str, Result] = {}
    rows: list[Call | Result] = [*calls, *results]
    for row in sorted(rows, key=lambda row: row.place):
        turns = waiting[row.call_id]
        if isinstance(row, Call):
            if row.call_id in early:
                answers[row.key] = early.pop(row.call_id)
            if turns and turns[-1][0].turn_key == row.turn_key:
                turns[-1].append(row)
            else:
                turns.append([row])
        elif turns:
            answers[turns[-1].pop(0).key] = row  # siblings are answered in their order
            if not turns[-1]:
                turns.pop()
        else:
            early.setdefault(row.call_id, row)
    return [answers.get(call.key) for call in calls], list(early.values())
