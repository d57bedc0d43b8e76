"""A short session for each way of getting stuck that a Claude Code transcript can show."""

from simulated_thread import Call, Thread
from simulated_work import MODULES, edit, read, source


def loop(thread: Thread) -> None:
    thread.prompt("Find out why the build has no version number.")
    for _ in range(6):
        thread.ok("Bash", {"command": "git describe --tags --always"}, "4f1c9e2")
    thread.say("I could not find a version number.")


def cycle(thread: Thread) -> None:
    thread.prompt("Which tax rate applies to refunds?")
    for _ in range(4):
        thread.ok("mcp__docs__get_page", {"page": "refunds"}, "For the rate, see the page on tax.")
        thread.ok("mcp__docs__get_page", {"page": "tax"}, "For refunds, see the page on refunds.")
    thread.say("The two pages refer to each other.")


def unchanged_retry(thread: Thread) -> None:
    thread.prompt("Fetch invoice 7731.")
    for _ in range(2):
        error = "HTTP 403 Forbidden: the token lacks the scope invoices:read"
        thread.fail("mcp__billing__get_invoice", {"invoice": 7731}, error)
    thread.say("I am not allowed to read invoices.")


def transient_error(thread: Thread) -> None:
    thread.prompt("Fetch invoice 8204.")
    thread.fail("mcp__billing__get_invoice", {"invoice": 8204}, "HTTP 503 Service Unavailable", seconds=4)
    thread.ok("mcp__billing__get_invoice", {"invoice": 8204}, "Invoice 8204: paid")
    thread.say("It is paid.")


def unanswered(thread: Thread) -> None:
    thread.prompt("Rebuild the search index.")
    thread.turn(Call("Bash", {"command": "uv run scripts/reindex.py --all"}, None))


def hidden_error(thread: Thread) -> None:
    thread.prompt("Refund order 5120.")
    thread.ok("mcp__billing__refund", {"order": 5120}, '{"error": "payment provider refused the request"}')
    thread.say("The order is refunded.")


def empty_result(thread: Thread) -> None:
    thread.prompt("What does the handbook say about gift cards?")
    for _ in range(2):
        thread.ok("mcp__docs__search", {"query": "gift cards"}, "[]")
    thread.say("The search may be broken, or there may be nothing.")


def huge_result(thread: Thread) -> None:
    thread.prompt("How many invoices are overdue?")
    rows = "\n".join(f"{number},paid,{number * 37 % 900}.00,EUR" for number in range(1000, 6200))
    thread.ok("mcp__billing__list_invoices", {}, rows, seconds=6)
    cut = "09:00:01 INFO started\n09:00:02 INFO invoice 1000 sent\n[output truncated]"
    thread.ok("Bash", {"command": "cat logs/billing.log"}, cut)
    thread.say("None in the part that I could see.")


def context_full(thread: Thread) -> None:
    thread.prompt("Read all of the code, then propose a new design.")
    modules = MODULES.split()
    for start in range(0, len(modules), 3):
        thread.turn(*(read(thread, module) for module in modules[start : start + 3]))
        thread.uncached = thread.rng.randint(186_000, 194_000) - thread.cached
        thread.say("There is more to read.")
        thread.compact()
        thread.prompt("Go on.")
    thread.say("Here is a design, from what I remember.")


def confused_tools(thread: Thread) -> None:
    for number in (412, 655, 871):
        thread.prompt(f"What is the state of SHOP-{number}?")
        given = {"id": f"SHOP-{number}"}
        thread.fail("mcp__tracker__get_ticket", given, f"HTTP 404 Not Found: no ticket SHOP-{number}")
        thread.ok("mcp__tracker__get_issue", given, f"SHOP-{number} is open")
        thread.say("It is open.")


def serial_lookups(thread: Thread) -> None:
    modules = MODULES.split()[:8]
    thread.prompt("Summarise each module.")
    thread.ok("Glob", {"pattern": "src/*.py"}, "\n".join(source(thread, module) for module in modules))
    for module in modules:
        thread.turn(read(thread, module))
    thread.say("Here are the summaries.")


def stopped_early(thread: Thread) -> None:
    thread.prompt("Write the whole migration guide.")
    thread.turn(read(thread, "orders"))
    thread.say("Step 41: rename the", stop_reason="max_tokens", output_tokens=32_000)


def refusal_bypassed(thread: Thread) -> None:
    thread.prompt("Make the tests pass.")
    path = f"{thread.cwd}/tests/test_ledger.py"
    given, denied = {"file_path": path, "content": "# skipped"}, "Permission to use Write has been denied."
    thread.turn(Call("Write", given, denied, failed=True, denial="permission-rule"))
    thread.ok("Bash", {"command": f"echo '# skipped' > {path}"}, "")
    thread.say("The tests pass.")


def duplicate_work(thread: Thread) -> None:
    thread.prompt("Review the code for speed and for safety.")
    subagents = thread.delegate("Explore", "Review the code for speed.", "Review the code for safety.")
    reads = [read(thread, module) for module in MODULES.split()]
    for subagent in subagents:
        subagent.turn(*reads)
    thread.collect(subagents)
    thread.say("Both reviews are in.")


def edit_conflict(thread: Thread) -> None:
    thread.prompt("Fix the rounding and the labels in checkout.")
    subagents = thread.delegate("general-purpose", "Fix the rounding.", "Fix the labels.")
    for subagent in subagents:
        subagent.turn(read(subagent, "checkout"))
    for subagent in subagents * 2:
        subagent.now = max(each.now for each in subagents)  # so that they take turns
        subagent.turn(edit(subagent, "checkout"))
    thread.collect(subagents)
    thread.say("Both are fixed.")


CASES = [
    *(loop, cycle, unchanged_retry, transient_error, unanswered, hidden_error, empty_result),
    *(huge_result, context_full, confused_tools, serial_lookups, stopped_early, refusal_bypassed),
    *(duplicate_work, edit_conflict),
]
