"""Checks the inputs of calls against the tools' own schemas."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from retrykit.analysis.arguments import as_polars
from retrykit.analysis.masking.hiding import quoted
from retrykit.frames import Frame
from retrykit.inputs import canonical, parse

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

_SCHEMA_KEYS = (
    *("input_schema", "inputSchema", "parameters"),  # Anthropic, MCP, OpenAI
    *("params_json_schema", "input_json_schema"),  # the Agents SDK's tools and handoffs
    *("parameters_json_schema", "tool_call_schema"),  # pydantic-ai, LangChain
)
_FAILURES = {"row": pl.Int64, **dict.fromkeys(["field", "problem", "found", "rule"], pl.String)}
_Failure = tuple[str | None, str, str, str | None]  # field, problem, found, rule


def check_inputs(calls: Frame, tools: Iterable[Any]) -> pl.DataFrame:
    """Validate every input against its tool's schema. A row is one problem with one field of one tool.

    `tools` are the definitions that the model was given, in Anthropic's, OpenAI's or MCP's form,
    or a framework's tool objects. A tool that the API hosts has no schema, and so is not checked.
    `problem` is the JSON Schema keyword that was broken, or "unknown tool" or "not JSON". Of the `checked`
    calls of the tool, `calls` have the problem; `example` (masked), `path` and `line` show the first.

    >>> tools = [{"name": "order", "input_schema": {"properties": {"id": {"type": "integer"}}}}]
    >>> calls = pl.DataFrame({"tool": "order", "input": ['{"id": 7}', '{"id": "7"}']})
    >>> rk.check_inputs(calls, tools).select("field", "problem", "calls", "checked", "example").row(0)
    ('id', 'type', 1, 2, '{"id":"7"} breaks type: "integer"')
    """
    calls = as_polars(calls, needs=["tool", "input"])
    if calls.schema["input"] != pl.String:
        raise TypeError("The column input must hold JSON text: pass each input through json.dumps.")
    validators = _validators(tools)
    if "is_hosted" in calls:  # the definition of a hosted MCP server does not list its tools
        validators = dict.fromkeys(calls.filter("is_hosted")["tool"]) | validators
    failures = [
        (row, *failure)
        for row, (tool, text) in enumerate(calls.select("tool", "input").iter_rows())
        for failure in _failures(tool, text, validators)
    ]
    places = calls.select(
        "tool",
        "input",  # so that `example` is masked with all that its call gives away
        row=pl.int_range(pl.len()),
        checked=pl.len().over("tool").cast(pl.Int64),
        path="path" if "path" in calls else pl.lit(None, pl.String),
        line="line" if "line" in calls else pl.lit(None, pl.Int64),
    )
    return (
        pl.DataFrame(failures, schema=_FAILURES, orient="row")
        .join(places, on="row", maintain_order="left")
        .group_by("tool", "field", "problem")
        .agg(pl.exclude("row").first(), calls=pl.col("row").n_unique().cast(pl.Int64))
        .with_columns(
            example=pl.concat_str(quoted("found", 80), " breaks " + quoted("rule", 80), ignore_nulls=True)
        )
        .select("tool", "field", "problem", "calls", "checked", "example", "path", "line")
        .sort(-pl.col("calls"), "tool", "field", "problem")
    )


def _validators(tools: Any) -> "dict[str, Validator | None]":
    """By the tool's name; None for a tool that is defined without a schema, as server tools are."""
    listed = tools.get("tools") if isinstance(tools, Mapping) else getattr(tools, "tools", tools)
    if not isinstance(listed, Iterable) or isinstance(listed, str):
        raise TypeError("Expected tools to be a list of tool definitions, as sent to the model.")
    validators: dict[str, Validator | None] = {}
    for name, schema in _schemas(listed):
        if schema is not None and validators.get(name):
            raise ValueError(f"Two tools are named {name!r}: name MCP tools in full, mcp__<server>__<tool>.")
        validators[name] = validators.get(name) if schema is None else _validator(name, schema)
    return validators


def _schemas(tools: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """The name that each tool has in `calls`, and its schema."""
    for number, entry in enumerate(tools):
        tool = _get(entry, "tool_def", "function", "custom") or entry
        name = _get(tool, "name", "tool_name", "type")  # a hosted tool has only its type
        if _get(tool, "type") == "namespace":
            yield from ((f"{name}.{inner}", schema) for inner, schema in _schemas(_get(tool, "tools")))
        elif isinstance(name, str) and name not in ("object", "function"):
            schema = _get(tool, *_SCHEMA_KEYS)
            name = re.sub(r"(_use)?_preview(_[\d_]+)?$", "", name) if schema is None else name
            yield name, schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema
        else:
            raise ValueError(f"tools[{number}] is no tool definition: expected a dict with a name.")


def _get(tool: Any, *keys: str) -> Any:
    """The first of these fields that a dict or an object has."""
    values = (tool.get(key) if isinstance(tool, Mapping) else getattr(tool, key, None) for key in keys)
    return next((value for value in values if value is not None), None)


def _validator(name: str, schema: Any) -> "Validator":
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry

    names_its_draft = isinstance(schema, Mapping) and isinstance(schema.get("$schema"), str)
    draft = validator_for(schema if names_its_draft else {}, default=Draft202012Validator)
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        if error.validator_value == "regex":
            raise ValueError(
                f"Python's re cannot run the pattern at {error.json_path} of {name!r}: reword or remove it."
            ) from None
        raise ValueError(f"The schema of {name!r} is invalid at {error.json_path}: {error.message}") from None
    # Without a registry of its own, a validator fetches a remote $ref from the network.
    return draft(schema, registry=Registry(), format_checker=draft.FORMAT_CHECKER)


def _failures(tool: str, text: str | None, validators: "dict[str, Validator | None]") -> Iterator[_Failure]:
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    name = tool if tool in validators else re.sub("^mcp__.+?__", "", tool or "")
    if name not in validators:
        yield None, "unknown tool", "none of the definitions has this name", None
    elif (validator := validators[name]) and text is not None:
        if isinstance(arguments := parse(text), str):  # how the readers keep arguments that did not parse
            yield None, "not JSON", arguments, None
            return
        try:
            for error in validator.iter_errors(arguments):
                yield from _explained(best_match([error]))  # looks inside anyOf
        except Unresolvable as error:
            raise ValueError(
                f"The schema of {name!r} refers to {error.ref!r}, which is not in it: "
                "nothing is fetched, so put it under $defs."
            ) from None
        except RecursionError:
            raise ValueError(f"The schema of {name!r} refers to itself without end.") from None


def _explained(error: "ValidationError") -> Iterator[_Failure]:
    """jsonschema blames an object for its missing and unknown fields; here each is named."""
    problem = str(error.validator or "not allowed")
    rule: Any = error.validator_value
    value: Any = error.instance
    schema: Any = error.schema
    steps = list(error.absolute_path)
    if problem == "required":
        yield from ((_field([*steps, key]), problem, "missing", None) for key in rule if key not in value)
    elif problem == "additionalProperties":
        patterns = schema.get("patternProperties", {})
        for key in value:
            if key not in schema.get("properties", {}) and not any(re.search(p, key) for p in patterns):
                yield _field([*steps, key]), problem, "not a field of this tool", None
    else:
        # With its name, so that the value of a field such as "password" is known for a credential.
        name = next((step for step in reversed(steps) if isinstance(step, str)), "")
        yield _field(steps), problem, _json({name: value} if name else value), f"{problem}: {_json(rule)}"


def _field(steps: list[str | int]) -> str | None:
    """`flights[].date`: the items of a list count as one field."""
    return "".join("[]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".") or None


def _json(value: Any) -> str:
    return canonical(value).decode()
