"""What a call can have that others of its tool lack: an argument, a flag, a file, a model or a label."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from retrykit.analysis.causes.subjects import arguments_in, called, code, flags_of
from retrykit.inputs import file_of, parse
from retrykit.shell import main_step, step_name, steps_of

# In the order of preference, where two set the same calls apart.
SENTENCES = {
    "json": "{name} holds JSON inside a string",
    "absent": "{name} is absent",
    "flag": "{name} is given",
    "present": "{name} is present",
    "type": "{name} is {type}",
    "value": "{name} is {value}",
    "program": "the command runs {value}",
    "file": "the file is {value}",
    "subagent": "a subagent makes the call",
    "column": "{name} is {value}",
}
_TYPES = {
    str: "text",
    bool: "a boolean",
    int: "a number",
    float: "a number",
    list: "a list",
    dict: "an object",
}
_OF_EVERY_COMMAND = ("command", "cmd", "commands", "script", "description", "workdir")
_CIRCUMSTANCES = "^(model|version|agent_type|label:.*)$"
USED_COLUMNS = ["input", "agent_id", _CIRCUMSTANCES]
_LONGEST_VALUE = 30


class Feature(NamedTuple):
    kind: str
    name: str = ""
    value: str = ""

    def in_words(self) -> str:
        return SENTENCES[self.kind].format(name=code(self.name), value=code(self.value), type=self.value)


def features(calls: pl.DataFrame, of_one_program: bool) -> dict[Feature, list[int]]:
    """Each feature of these calls' inputs, models, versions and labels, with the rows that have it."""
    rows: dict[Feature, list[int]] = defaultdict(list)
    row = pl.int_range(pl.len()).alias("row")
    by_input = calls.select("input", row).drop_nulls()
    for input, same in by_input.group_by("input").agg("row").iter_rows():
        for feature in set(_of_input(input, of_one_program)):
            rows[feature] += same
    for feature, having in list(rows.items()):
        if feature.kind == "present" and len(having) >= calls.height / 100:  # a rare one is not expected
            rows[Feature("absent", feature.name)] = list(set(by_input["row"]).difference(having))
    cells = calls.select(row, pl.col(_CIRCUMSTANCES).cast(pl.String)).unpivot(index="row").drop_nulls()
    for column, value, same in cells.group_by("variable", "value").agg("row").iter_rows():
        rows[Feature("column", column.removeprefix("label:"), value)] = same
    rows[Feature("subagent")] = calls["agent_id"].is_not_null().arg_true().to_list()
    return rows


def _of_input(input: str, of_one_program: bool) -> Iterator[Feature]:
    steps = steps_of(input)
    for step in [main_step(steps)] if steps and of_one_program else steps:
        yield Feature("program", value=step_name(step))
        yield from (Feature("flag", flag) for flag in flags_of(step))
    if not steps and (file := file_of(input)):
        yield Feature("file", value=re.split(r"[/\\]", file)[-1])
    for name, value in arguments_in(called("", input)[1]):
        if steps and name in _OF_EVERY_COMMAND:
            continue
        yield Feature("present", name)
        yield Feature("type", name, _TYPES.get(type(value), "null"))
        if isinstance(value, str):
            if value.lstrip()[:1] in ("[", "{") and isinstance(parse(value), list | dict):
                yield Feature("json", name)
            if len(value) <= _LONGEST_VALUE and value.isprintable():
                yield Feature("value", name, f'"{value}"')
        elif value is not None and not (value and isinstance(value, list | dict)):
            yield Feature("value", name, str(value).lower())
