"""Plants secrets in inputs and in the errors that repeat them, and looks for them in all that is shown."""

import html
import json
import random
import re
import string
from datetime import timedelta
from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl
import pytest
from builder import START, Session, load
from matplotlib.text import Text

import retrykit as rk
from retrykit import display


def bash(command):
    return "Bash", {"command": command}


# The call, with § for the secret, and its error. The retry that works has another secret.
CASES = {
    "run as a program": (*bash("DB_PASSWORD= § ./migrate"), "Exit code 127\nbash: §: command not found"),
    "glued to a flag": (*bash("mysqldump -p§ shop"), "Exit code 2\nmysqldump: unknown option '-p§'"),
    "taken for a file": (*bash("deploy --token § up"), "Exit code 1\ncat: §: No such file or directory"),
    "in a URL": (*bash("psql postgres://shop:§@db/orders"), "Exit code 2\npsql: error: could not parse §"),
    "a field named pwd": ("mcp__db__login", {"user": "ann", "pwd": "§"}, "Login with § was refused"),
    "a nested field": ("mcp__db__open", {"to": {"apiKey": "§"}, "again": "§"}, "Unknown field `§`"),
    "named only by the error": (*bash("vaultctl open §"), "Exit code 1\nError: bad password: '§'"),
    "refused": (*bash("curl -u ann:§ example.com"), "Permission to use Bash with § has been denied."),
}
NAMING_IT = {"named only by the error": {"command": "vaultctl open --token §"}}  # in the retry
KEY_IN_A_PATH = ("WebFetch", {"url": "https://rpc.example.com/v3/§/blocks"}, "404 for url: /v3/§/blocks")
TOOLS = [
    {"name": name, "input_schema": {"additionalProperties": {"type": "null"}}} for name in ("login", "open")
]


def passwords(chance):
    """Random letters and digits, short parts, and punctuation."""

    def letters(length):
        return "".join(chance.choices(string.ascii_letters + string.digits, k=length))

    words = ["".join(chance.choice(kind) for kind in ("bdlmr", "aiou", "lmnr", "aiou")) for _ in range(3)]
    return [letters(18), "-".join(words), f"{letters(5)}!{chance.randrange(10**4, 10**5)}+{letters(5)}"]


def keys(chance):
    return [
        "".join(chance.choices(letters, k=32)) for letters in (string.hexdigits[:16], string.ascii_letters)
    ]


def filled(input, secret):
    return json.loads(json.dumps(input, ensure_ascii=False).replace("§", secret))


FIRST, *OTHERS = [*CASES, "a key in a path"]


@pytest.fixture(scope="module", params=[FIRST, *(pytest.param(n, marks=pytest.mark.slow) for n in OTHERS)])
def planted(request):
    """A corpus in which each pair of secrets has three sessions, and all the secrets."""
    tool, input, error = CASES.get(request.param, KEY_IN_A_PATH)
    make, chance = passwords if request.param in CASES else keys, random.Random(request.param)
    pairs, sessions = list(zip(make(chance), make(chance), strict=True)), []
    for day, (wrong, right) in enumerate(pairs * 3):
        failing, working = filled(input, wrong), filled(NAMING_IT.get(request.param, input), right)
        session = Session(f"s{day}", start=START + timedelta(days=day)).prompt()
        for _ in range(4):  # enough for a loop
            session.call(tool, failing, error=error.replace("§", wrong))
        sessions.append(session.call(tool, working, result=f"Took {right} in place of {wrong}").say())
    return load(*sessions), [secret for pair in pairs for secret in pair]


def leaks(outputs, secrets):
    """For each output that has five characters of a secret, the text around them."""
    pieces = [re.escape(secret[at : at + 5]) for secret in secrets for at in range(len(secret) - 4)]
    texts = {name: html.unescape(re.sub(r"base64,[\w+/=]+", "", text)) for name, text in outputs.items()}
    found = {name: re.search("|".join(pieces), text) for name, text in texts.items()}
    return {name: at.string[max(at.start() - 60, 0) : at.end() + 30] for name, at in found.items() if at}


def as_text(frame):
    """Without the hashes, which might hold five characters of a key by chance."""
    return frame.select(pl.exclude("^.*_hash(es)?$")).write_json()


def test_the_search_finds_every_secret_in_the_calls(planted):
    corpus, secrets = planted
    assert all(leaks({"calls": as_text(corpus.calls)}, [secret]) for secret in secrets)


def test_tables_after_masking(planted):
    corpus, secrets = planted
    calls = rk.mark_causes(rk.classify_errors(rk.mark_retries(corpus.calls)))
    early, late = calls.filter(pl.col("session_id") < "s3"), calls.filter(pl.col("session_id") >= "s3")
    tables = {
        "marked calls": calls,
        "episodes": rk.episodes(calls),
        "recovery": rk.recovery(calls),
        "compare_rules": rk.compare_rules(calls),
        "turn_log": rk.turn_log(corpus),
        "retry_rates": rk.retry_rates(corpus.calls, by="program"),
        "price": rk.price(corpus.turns),
        "compare by cause": rk.compare(early, late, by="cause"),
    }
    for by in ("program", "cause", "error_signature"):
        tables[f"costs by {by}"] = rk.costs(corpus, by=by)
        tables[f"costs of marked calls by {by}"] = rk.costs(corpus, by=by, calls=calls)
    outputs = {name: as_text(rk.mask(table)) for name, table in tables.items()}
    outputs["pandas"] = as_text(pl.from_pandas(rk.mask(calls.to_pandas())))
    outputs["unmarked calls"] = as_text(rk.mask(corpus.calls))
    assert leaks(outputs, secrets) == {}


def test_tables_that_come_masked(planted):
    corpus, secrets = planted
    tables = {
        "causes": rk.causes(corpus),
        "mark_causes": rk.mark_causes(corpus.calls).select("program", "cause"),
        "diagnose": rk.diagnose(corpus),
        "check_inputs": rk.check_inputs(corpus.calls, TOOLS),
        "triggers": rk.triggers(corpus.calls),
    }
    assert tables["causes"].height
    assert leaks({name: as_text(table) for name, table in tables.items()}, secrets) == {}


def shown_by(widget):
    """All that a widget and its children show."""
    children = list(getattr(widget, "children", ()))
    return [
        *(repr(getattr(widget, name, "")) for name in ("value", "options", "description")),
        *(text for child in children for text in shown_by(child)),
    ]


def lists_in(widget):
    own = [widget] if hasattr(widget, "options") else []
    return own + [found for child in getattr(widget, "children", ()) for found in lists_in(child)]


def test_the_explorer_and_episodes(planted):
    corpus, secrets = planted
    explorer, outputs = rk.explore(corpus), {}
    for number, choices in enumerate(lists_in(explorer)):
        for index in range(min(len(choices.options), 3)):
            choices.index = index
            outputs[f"explorer {number}.{index}"] = " ".join(shown_by(explorer))
    assert outputs
    for thread, seq in (
        corpus.calls.filter(pl.col("session_id") < "s3", seq=3).select("thread_id", "seq").rows()
    ):
        view = rk.show_episode(corpus.calls, thread, seq)
        outputs[f"episode {thread}"] = repr(view) + view._repr_html_()
    outputs["table"] = display.table(rk.episodes(corpus.calls))._repr_html_()
    assert leaks(outputs, secrets) == {}


@pytest.mark.slow
def test_charts(planted):
    corpus, secrets = planted
    calls = rk.mark_retries(corpus.calls)
    charts = [
        rk.plots.rates(rk.retry_rates(calls, by="program")),
        rk.plots.error_classes(calls),
        rk.plots.timeline(calls.filter(session_id="s0")),
    ]
    labels = " ".join(text.get_text() for ax in charts for text in ax.figure.findobj(Text))
    plt.close("all")
    assert leaks({"charts": labels}, secrets) == {}


@pytest.mark.parametrize("name", ["report.html", "changes.md"])
def test_reports(planted, tmp_path, name):
    corpus, secrets = planted
    assert leaks({name: rk.report(tmp_path / name, corpus).read_text("utf-8")}, secrets) == {}


@pytest.mark.parametrize("name", ["report.html", "changes.md"])
def test_a_report_names_nobody_and_its_cases_can_be_found(tmp_path, name):
    home, projects = "/Users/annlee", tmp_path / "projects"
    for day in range(6):
        client = ("acme", "zenith")[day % 2]
        session = Session(f"s{day}", start=START + timedelta(days=day), cwd=f"{home}/clients/{client}/shop")
        session.prompt().call("Read", {"file_path": f"{home}/plan.md"}, error="File does not exist.")
        session.call("mcp__crm__find", {"who": "bo.ek@example.org"}, error="No contact 'bo.ek@example.org'")
        session.call(*bash("li\u202ent"), error="Exit code 127\nbash: li\u202ent: command not found")
        session.say().write(projects / f"-Users-annlee-clients-{client}-shop/s{day}.jsonl")
    page = html.unescape(rk.report(tmp_path / name, projects).read_text("utf-8"))
    assert re.findall(".{0,40}(?:annlee|acme|zenith|bo\\.ek|\u202e).{0,20}", page) == []
    assert re.search(r"\*/s\d\.jsonl", page)


def test_a_secret_that_an_earlier_call_set_is_hidden_where_it_has_no_name(tmp_path):
    secret, sessions = "blue-fish-lamp", []
    for day in range(4):
        session = Session(f"s{day}", start=START + timedelta(days=day)).prompt()
        session.call(*bash(f"export DB_PASSWORD={secret}"))
        for _ in range(5):
            session.call("Read", {"file_path": "a.py"})
        sessions.append(
            session.call(*bash(secret), error=f"Exit code 127\nbash: {secret}: command not found")
        )
    corpus = load(*sessions)
    outputs = {
        "page": rk.report(tmp_path / "report.html", corpus).read_text("utf-8"),
        "causes": as_text(rk.causes(corpus)),
        "explorer": " ".join(shown_by(rk.explore(corpus))),
    }
    assert leaks(outputs, [secret]) == {}


@pytest.mark.parametrize(
    "words",
    ["mysqldump --password § shop", "curl -u ann:§ example.com", "docker login -p §", "sshpass -p § ssh db"],
)
def test_a_command_given_as_a_list_is_masked(words):
    given, masked = ({"command": words.replace("§", value).split()} for value in ("Zq7vKp2xWm9r", "[masked]"))
    assert json.loads(rk.mask(pl.DataFrame({"input": [json.dumps(given)]})).item()) == masked


def test_homes_in_other_places_name_nobody():
    texts = [
        "-data-home-jdoe-shop/a.jsonl",
        "/scratch/users/jdoe/a",
        "/home/1234567/a",
        "got 'jdoe@box.(none)'",
    ]
    page = display.table(pl.DataFrame({"text": texts}))._repr_html_()
    assert re.findall("jdoe|1234567", page) == []


def test_every_public_function_is_searched_or_shows_no_transcript():
    loading = {"Corpus", "archive", "copy_notebooks", "datasets", "from_calls", "from_messages", "load"}
    used = set(re.findall(r"\brk\.(\w+)", Path(__file__).read_text("utf-8")))
    assert set(rk.__all__) - used <= loading
