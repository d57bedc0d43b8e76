"""Pairs the calls and results that one file holds of one thread."""

from collections import Counter, defaultdict
from collections.abc import Collection

from retrykit.readers.rows import OUTCOME, Call, Result

Pairs = tuple[list[Result | None], list[Result]]


def pair(calls: Collection[Call], results: Collection[Result]) -> Pairs:
    """Each call's first result or None, and the other results: later ones, and those with no call here."""
    outcomes = [result for result in results if result.standing == OUTCOME]
    if outcomes:
        answers, strays = pair(calls, [result for result in results if result.standing != OUTCOME])
        return answers, strays + outcomes
    by_id = {result.call_id: result for result in results}
    if len(by_id) < len(results) or len({call.call_id for call in calls}) < len(calls):
        return _pair_reused_ids(calls, results)
    answers = [by_id.pop(call.call_id, None) for call in calls]
    return answers, list(by_id.values())


def _pair_reused_ids(calls: Collection[Call], results: Collection[Result]) -> Pairs:
    """A result belongs to the latest unanswered call with its id or, if it came early, to the next."""
    surplus = Counter(result.call_id for result in results) - Counter(call.call_id for call in calls)
    waiting: defaultdict[str, list[list[Call]]] = defaultdict(list)  # id -> turns -> their open calls
    early: dict[str, Result] = {}
    answers: dict[str, Result] = {}
    strays = []
    rows: list[Call | Result] = [*calls, *results]
    for row in sorted(rows, key=lambda row: row.position):
        turns = waiting[row.call_id]
        if isinstance(row, Call):
            if row.call_id in early:
                answers[row.key] = early.pop(row.call_id)
            elif turns and turns[-1][0].turn_key == row.turn_key:
                turns[-1].append(row)
            else:
                turns.append([row])
        elif turns:
            answers[turns[-1].pop(0).key] = row  # siblings are answered in their order
            if not turns[-1]:
                turns.pop()
        elif surplus[row.call_id] > 0 or row.returned_at is None:  # a log without times is in order
            surplus[row.call_id] -= 1
            strays.append(row)
        else:
            early[row.call_id] = row
    return [answers.get(call.key) for call in calls], [*strays, *early.values()]
