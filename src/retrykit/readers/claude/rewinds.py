"""Finds the calls that a person took out of the model's view, by going back to an earlier prompt."""

from collections import defaultdict

from retrykit.readers.rows import Thread


class Rewinds:
    """A prompt that replaces an earlier one has the same parent line."""

    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        self.calls_before: defaultdict[str | None, dict[str, int]] = defaultdict(dict)  # by parent and stamp
        self.hidden: list[range] = []
        self.last_line: str | None = None
        self.left_at: str | None = None  # the last line before a rewind that no response has followed yet

    def prompt(self, parent: str | None, stamp: str, previous: str | None) -> None:
        siblings, made = self.calls_before[parent], len(self.thread.calls)
        if siblings and previous and stamp not in siblings:  # else it is history written again
            self.hidden.append(range(next(reversed(siblings.values())), made))
            self.left_at = previous
        siblings.setdefault(stamp, made)

    def response(self, parent: str | None) -> None:
        """A response that goes on from the old branch, or from none, shows that nothing was rewound."""
        if parent in (None, self.left_at):
            self.hidden.pop()
        self.left_at = None

    def mark(self) -> None:
        calls = list(self.thread.calls.values())
        for span in self.hidden:
            for number in span if span.stop < len(calls) else ():
                calls[number].rewound_by = calls[number].rewound_by or calls[span.stop].key
