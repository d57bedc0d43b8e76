"""The promises of docs/architecture.md: which way imports go, and the names that are kept for good."""

import ast
import graphlib
import inspect
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import retrykit as rk
from retrykit import briefing, display

PACKAGE = Path(rk.__file__).parent
# Each may import only from itself and from those before it.
LAYERS = [
    *["frames", "inputs", "shell", "wordings", "signatures", "errors", "retries", "tables"],
    *["readers", "loading", "storage", "analysis", "symptoms", "views"],
    *["plots", "datasets", "display", "briefing", "pipeline"],
]
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}
}


def imports(module):
    """The package's modules that this one imports, also inside a function or only for its types."""
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0)
            for alias in node.names:
                full = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                package, _, name = full.partition(".")
                if package == "retrykit":
                    yield name if name in MODULES else name.rpartition(".")[0]


def layer(module):
    return module.partition(".")[0]


def test_imports_go_one_way():
    pairs = {(layer(module), layer(target)) for module in MODULES for target in imports(module)}
    assert {pair for pair in pairs if LAYERS.index(pair[1]) > LAYERS.index(pair[0])} == set()
    reading = {"readers", "loading", "storage"}
    assert {user for user, used in pairs if used in reading} == {*reading, "pipeline"}


def test_no_modules_import_each_other():
    graphlib.TopologicalSorter({module: set(imports(module)) for module in MODULES}).prepare()


def run(code, folder=None):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout.strip()


def test_heavy_libraries_wait_until_they_are_used():
    heavy = "genai_prices ipywidgets jinja2 jsonschema loky matplotlib pandas pooch scipy"
    code = f"import sys; from retrykit import *; print(set({heavy!r}.split()) & set(sys.modules))"
    assert run(code) == "set()"


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in project["dependencies"]}
    sources = "\n".join(path.read_text("utf-8") for path in MODULES.values())
    imported = set(re.findall(r"(?m)^ *(?:from (?=\S+ import )|import )(\w+)", sources))
    imported -= {*sys.stdlib_module_names, "compression", "retrykit"}
    assert imported == declared - {"pyarrow"}  # with which polars hands frames to pandas


def test_no_module_hides_a_function():
    assert {path.stem for path in PACKAGE.iterdir()} & set(rk.__all__) == {"datasets", "plots"}


def test_a_notebook_function_that_uses_the_package_can_be_sent_to_a_worker():
    code = """
import cloudpickle, retrykit as rk
count = cloudpickle.loads(cloudpickle.dumps(lambda path: rk.load(path).calls.height))
print(count(rk.datasets.path("mixed-tools")))
"""
    assert run(code) == "56"


SIGNATURES = """
.archive(folder, *sources, error_pattern=None, executor=None, infer_errors=False)
.causes(corpus, calls=None, across='project')
.check_inputs(calls, tools)
.classify_errors(calls, rules=())
.compare(before, after, by='tool', metric='fault_rate', *, match=None, cluster='session_id', \
better=None, confidence=0.95)
.compare_rules(calls, within=None)
.copy_notebooks(folder)
.costs(corpus, by='tool', calls=None, prices=None)
.diagnose(corpus, symptoms=None, *, calls=None, polling=(), now=None, **thresholds)
.episodes(calls, rule=None)
.explore(corpus, calls=None)
.from_calls(frame, *, error_pattern=None, infer_errors=False)
.from_messages(messages, *, error_pattern=None, infer_errors=False)
.load(*sources, error_pattern=None, executor=None, infer_errors=False)
.mark_causes(calls)
.mark_retries(calls, rule='intent', within=None)
.mask(frame)
.price(turns, prices=None)
.recovery(calls, rule=None)
.report(path, *sources, error_pattern=None, since=None)
.retry_rates(calls, by='tool', rule=None, *, cluster='session_id')
.show_episode(calls, thread_id, seq)
.triggers(calls)
.turn_log(corpus)
.datasets.copy_notebooks(folder)
.datasets.download(name)
.datasets.path(name)
.plots.before_after(comparison, ax=None)
.plots.error_classes(calls, ax=None)
.plots.rates(rates, metric='fault_rate', ax=None)
.plots.recovery(recovery, ax=None)
.plots.timeline(calls, ax=None)
.plots.trend(rates, metric='fault_rate', ax=None)
.briefing.as_markdown(causes, across='project')
.briefing.changes(corpus, calls, causes, across='project')
.briefing.chart(ax)
.briefing.cost_caveats(gaps)
.briefing.doubtful_results(calls, n=5)
.briefing.failure_kinds(calls)
.briefing.failures(kinds)
.briefing.fault_rates(summary)
.briefing.named(calls, column, words=None)
.briefing.other_causes(summary)
.briefing.overview(corpus)
.briefing.periods(corpora, split=None, **labels)
.briefing.price_gaps(priced)
.briefing.short_errors()
.briefing.sides(periods)
.briefing.slips(summary)
.briefing.spending(summary)
.briefing.summarise(corpus, *, since=None)
.briefing.verdicts(summary)
.briefing.with_cold_dollars(turns, prices=None)
.display.dollars(amount)
.display.join(*parts)
.display.percent(share)
.display.say(sentence, *values)
.display.table(frame, if_empty='Nothing to show.', *, corpus=None)
"""


def public(module):
    values = {name: getattr(module, name) for name in getattr(module, "__all__", vars(module))}
    own = module.__name__ if not hasattr(module, "__all__") else "retrykit"
    return {
        name: value
        for name, value in values.items()
        if inspect.isfunction(value) and value.__module__.startswith(own) and not name.startswith("_")
    }


def signature(function):
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(bare))


def test_public_functions():
    found = [
        f"{module.__name__.removeprefix('retrykit')}.{name}{signature(function)}"
        for module in (rk, rk.datasets, rk.plots, briefing, display)
        for name, function in sorted(public(module).items())
    ]
    assert found == SIGNATURES.split("\n")[1:-1]
    assert set(rk.__all__) - set(public(rk)) == {"Corpus", "datasets", "plots"}


@pytest.mark.parametrize("module", [rk, rk.datasets, rk.plots])
def test_public_functions_have_examples(module):
    assert [name for name, function in public(module).items() if ">>>" not in function.__doc__] == []


COLUMNS = {
    "calls": "format path line result_line project session_id thread_id agent_id agent_type "
    "parent_call_id seq tool_seq turn prompt call_id tool server input answered is_error "
    "error_text exit_code denial result_preview result_bytes result_hash called_at "
    "returned_at model version",
    "turns": "path line project session_id thread_id turn prompt prompted_at requested_at at model "
    "stop_reason calls result_messages after_compaction input_tokens output_tokens "
    "cache_read_tokens cache_write_tokens cache_write_1h_tokens",
    "problems": "path line reason",
    "mark_retries": "is_retry retry_rule retry_seq",
    "classify_errors": "error_class is_fault error_signature",
    "price": "dollars",
    "compare": "tool before after difference low high verdict calls_before calls_after sessions_before "
    "sessions_after",
    "check_inputs": "tool field problem calls checked example path line",
    "causes": "cause error_class tools failures sessions spread first_seen last_seen status failed_dollars "
    "detour_dollars worked worked_in remedy path line unpriced_share slip trigger",
    "triggers": "cause trigger failures calls other_failures other_calls sessions",
    "mark_causes": "program cause slip",
    "compare_rules": "rule retries after_no_error",
    "episodes": "path line project session_id thread_id seq tool error_class is_fault error_signature "
    "error_text attempts turns outcome last_seq failed_input working_input changes",
    "recovery": "attempt episodes unknown recovered recovery_rate recovery_rate_low recovery_rate_high",
    "retry_rates": "tool sessions calls unknown errors faults retries error_rate error_rate_low "
    "error_rate_high fault_rate fault_rate_low fault_rate_high retry_rate retry_rate_low "
    "retry_rate_high note",
    "costs": "tool faults failed_tokens failed_dollars failed_model_seconds failed_tool_seconds "
    "detour_turns detour_tokens detour_dollars detour_model_seconds detour_tool_seconds "
    "unpriced_share",
    "diagnose": "symptom thread_id tool path line count evidence advice",
    "turn_log": "thread_id turn stop_reason tools input_hashes errors unknown model_seconds tool_seconds "
    "context_tokens output_tokens running_tokens path line",
}


@pytest.fixture(scope="module")
def tables():
    corpus = rk.load(rk.datasets.path("simulated"))
    calls = corpus.calls
    return {
        **{name: getattr(corpus, name) for name in ("calls", "turns", "problems")},
        "mark_retries": rk.mark_retries(calls).drop(calls.columns),
        "classify_errors": rk.classify_errors(calls).drop(calls.columns),
        "mark_causes": rk.mark_causes(rk.classify_errors(calls)).drop(rk.classify_errors(calls).columns),
        "price": rk.price(corpus.turns).drop(corpus.turns.columns),
        "compare": rk.compare(calls[::2], calls[1::2]),
        "check_inputs": rk.check_inputs(calls, [{"name": "Read", "input_schema": {"required": ["limit"]}}]),
        **{
            f.__name__: f(calls)
            for f in (rk.compare_rules, rk.episodes, rk.recovery, rk.retry_rates, rk.triggers)
        },
        **{f.__name__: f(corpus) for f in (rk.causes, rk.costs, rk.diagnose, rk.turn_log)},
    }


def test_columns(tables):
    """New columns go last."""
    released = {name: columns.split() for name, columns in COLUMNS.items()}
    assert {name: table.columns[: len(released[name])] for name, table in tables.items()} == released


def test_every_table_goes_to_pandas_and_back_and_to_csv(tables):
    for table in tables.values():
        assert_frame_equal(pl.from_pandas(table.to_pandas(use_pyarrow_extension_array=True)), table)
        assert pl.read_csv(table.write_csv().encode(), infer_schema=False).shape == table.shape
