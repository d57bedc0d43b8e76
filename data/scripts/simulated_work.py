"""The tasks of an ordinary simulated session, and how each goes wrong. Every rate here is made up."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from simulated_thread import Call, Thread

FIXED_ON = datetime(2026, 8, 3, tzinfo=UTC)
SEARCH = "mcp__tracker__search_issues"
DATE_MISTAKES_BEFORE, DATE_MISTAKES_AFTER = 0.40, 0.02  # the planted fault: all else stays the same

MODULES = "basket catalog checkout coupons invoices ledger orders payments refunds reviews shipping stock"
VERBS = "apply build check export format load merge parse round sort split update"
NOUNS = "address balance batch currency discount label limit receipt status summary total weight"

Mistake = tuple[dict[str, Any], str]  # the wrong arguments (None is left out), and the error they get


def refusal(text: str) -> str:
    return f"<tool_use_error>{text}</tool_use_error>"


def pick(thread: Thread, words: str) -> str:
    return thread.rng.choice(words.split())


def function(thread: Thread) -> str:
    return f"{pick(thread, VERBS)}_{pick(thread, NOUNS)}"


def source(thread: Thread, module: str) -> str:
    return f"{thread.cwd}/src/{module}.py"


def read(thread: Thread, module: str, **window: int) -> Call:
    text = f"1\tdef {function(thread)}(order):"
    return Call("Read", {"file_path": source(thread, module), **window}, text)


def edit(thread: Thread, module: str) -> Call:
    old = f"{pick(thread, NOUNS)} = {function(thread)}({pick(thread, NOUNS)})"
    change = {"old_string": old, "new_string": f"{old} or {pick(thread, NOUNS)}"}
    return Call(
        "Edit", {"file_path": source(thread, module), **change}, "The file has been updated.", seconds=2
    )


def attempt(
    thread: Thread, right: Call, rate: float, mistakes: list[Mistake], look: Callable[[], None] | None = None
) -> None:
    """Make a call, perhaps after some of these mistakes. One makes the next likelier; a few give up."""
    for wrong, error in thread.rng.sample(mistakes, len(mistakes)):
        if not thread.fails(rate):
            break
        given = {name: value for name, value in (right.input | wrong).items() if value is not None}
        thread.fail(right.tool, given, error, min(right.seconds, 0.6))
        if thread.chance(0.12):
            return
        if look:
            look()
        rate = max(rate, 0.22)
    thread.turn(right)


def look_around(thread: Thread, module: str) -> None:
    """Search, then read what was found: alone, or side by side with other files."""
    name, path = function(thread), source(thread, module)
    thread.ok("Grep", {"pattern": f"def {name}", "path": "src"}, f"Found 1 file\n{path}")
    if thread.chance(0.3):
        others = thread.rng.sample([other for other in MODULES.split() if other != module], 2)
        reads = [read(thread, each) for each in (module, *others)]
        if thread.fails(0.08):
            guide = {"file_path": f"{thread.cwd}/docs/conventions.md"}  # as if an instruction named it
            reads[0] = Call("Read", guide, "File does not exist.", failed=True)
            reads[1:] = [
                r._replace(result=refusal("Sibling tool call errored"), failed=True) for r in reads[1:]
            ]
            thread.turn(*reads)
            reads = [read(thread, other) for other in others]
        thread.turn(*reads)
        return
    start = thread.rng.randint(20, 400)
    shape = "The parameter `offset` type is expected as `number` but provided as `array`"
    invalid = refusal(f"InputValidationError: Read failed due to the following issue:\n{shape}")
    mistakes: list[Mistake] = [
        ({"offset": [start, start + 80]}, invalid),
        ({"file_path": f"{thread.cwd}/{module}.py"}, "File does not exist."),
    ]
    attempt(thread, read(thread, module, offset=start, limit=80), 0.04, mistakes)


def change(thread: Thread, module: str) -> None:
    right = edit(thread, module)
    if thread.chance(0.03):
        thread.rejected("Edit", right.input)
        thread.prompt("Not there. Change the caller instead.")
        right = edit(thread, module)
    old = right.input["old_string"]
    misquoted, short = old.replace(" = ", "="), old.split(" = ")[1]
    twice = "Found 2 matches of the string to replace, but replace_all is false."
    mistakes: list[Mistake] = [
        ({"old_string": misquoted}, refusal(f"String to replace not found in file.\nString: {misquoted}")),
        ({"old_string": short}, refusal(f"{twice}\nString: {short}")),
        ({}, refusal("File has been modified since read, either by the user or by a linter.")),
    ]
    attempt(thread, right, 0.09, mistakes, look=lambda: thread.turn(read(thread, module)))


def run_tests(thread: Thread, module: str) -> None:
    tests = f"tests/test_{module}.py"
    command = {"command": f"uv run pytest {tests} -q"}
    if thread.fails(0.07):
        bare = {"command": f"python -m pytest {tests} -q"}
        thread.fail("Bash", bare, "Exit code 127\nbash: python: command not found")
    for _ in range(3):
        if not thread.fails(0.25):
            break
        report = f"FAILED {tests}::test_{function(thread)} - AssertionError\n1 failed, 11 passed in 2.31s"
        thread.fail("Bash", command, f"Exit code 1\n{report}", seconds=5)
        thread.turn(edit(thread, module))
    thread.ok("Bash", command, f"12 passed in {thread.rng.uniform(1, 4):.2f}s", seconds=5)


def search_tracker(thread: Thread) -> None:
    """Until the fix, nothing tells the model how `created_after` is to be written."""
    days = thread.rng.randint(7, 60)
    since = datetime.fromordinal(thread.now.toordinal() - days)
    query = " ".join(pick(thread, words) for words in (MODULES, VERBS, NOUNS))
    number = thread.rng.randint(100, 900)
    right = Call(
        SEARCH, {"query": query, "created_after": f"{since:%Y-%m-%d}"}, f"#{number} {query}", seconds=0.9
    )
    error = "MCP error -32602: Invalid arguments for tool search_issues: `created_after` is not a valid date"
    dates = (f"{days} days ago", f"{since:%m/%d/%Y}", f"-{days}d")
    rate = DATE_MISTAKES_BEFORE if thread.now < FIXED_ON else DATE_MISTAKES_AFTER
    attempt(thread, right, rate, [({"created_after": date}, error) for date in dates])
    if thread.chance(0.4):
        issue = Call("mcp__tracker__get_issue", {"id": f"SHOP-{number}"}, f"Open: {query}", seconds=0.5)
        attempt(thread, issue, 0.05, [({"id": number}, f"HTTP 404 Not Found: no issue {number}")])


def fix_bug(thread: Thread) -> None:
    module = pick(thread, MODULES)
    thread.prompt(f"The {pick(thread, NOUNS)} is wrong in {module}. See if it is known, and fix it.")
    search_tracker(thread)
    thread.ok("Bash", {"command": f"git log --oneline -3 src/{module}.py"}, f"Add {function(thread)}")
    look_around(thread, module)
    for _ in range(thread.rng.randint(1, 2)):
        change(thread, module)
    run_tests(thread, module)


def add_feature(thread: Thread) -> None:
    module, name = pick(thread, MODULES), function(thread)
    thread.prompt(f"Add {name} to {module}, with a test.")
    subagents = thread.delegate("Explore", f"Find where {module} would call {name}.")
    look_around(subagents[0], module)
    subagents[0].ok("Bash", {"command": f"git log --oneline -S {name}"}, f"Drop the old {name}")
    search_tracker(subagents[0])
    thread.collect(subagents)
    thread.turn(read(thread, module))
    change(thread, module)
    test = {"file_path": f"{thread.cwd}/tests/test_{name}.py", "content": f"def test_{name}(): ..."}
    thread.ok("Write", test, "File created successfully.", seconds=2)
    run_tests(thread, name)


def answer_question(thread: Thread) -> None:
    table, column = pick(thread, MODULES), pick(thread, NOUNS)
    thread.prompt(f"How does {column} vary in {table}, and has anyone reported it?")
    sql = f"select {column}, count(*) from {table} group by 1"
    rows = f"{thread.rng.randint(2, 40)} rows"
    query = Call("mcp__warehouse__run_query", {"sql": sql, "schema": "shop"}, rows, seconds=3)
    mistakes: list[Mistake] = [
        ({"schema": None}, "Query failed: invalid value for search_path"),
        ({"sql": sql.replace(column, f"{column}_id")}, f'Query failed: column "{column}_id" does not exist'),
    ]
    attempt(thread, query, 0.12, mistakes)
    search_tracker(thread)


def release(thread: Thread) -> None:
    """The release tool never breaks: its only errors are the person saying no."""
    branch = function(thread).replace("_", "-")
    thread.prompt(f"Push {branch} and release it.")
    if thread.chance(0.12):
        denied = "Permission to use Bash with command git rebase main has been denied."
        thread.turn(
            Call("Bash", {"command": "git rebase main"}, denied, failed=True, denial="permission-rule")
        )
    push = Call("Bash", {"command": f"git push -u origin {branch}"}, f"{branch} -> {branch}", seconds=2)
    error = f"Exit code 128\nfatal: The current branch {branch} has no upstream branch."
    attempt(thread, push, 0.12, [({"command": "git push"}, error)])
    given = {"branch": branch, "environment": "production"}
    if thread.chance(0.45):
        thread.rejected("mcp__deploy__release", given)
        thread.prompt("Staging first, please.")
        given = given | {"environment": "staging"}
    thread.ok("mcp__deploy__release", given, f"Released {branch}.", seconds=30)


def ordinary_session(thread: Thread) -> None:
    tasks = thread.rng.choices([fix_bug, add_feature, answer_question], [5, 2, 3], k=thread.rng.randint(2, 5))
    for task in tasks + [release] * thread.chance(0.6):
        task(thread)
        thread.say("Done.")
