"""Measures loading, the archive and each analysis function: python benchmarks/speed.py FOLDER

FOLDER holds Claude Code transcripts, ideally about 1 GB. Every run is a fresh process, imports
included, with the files in the page cache. The scaling test writes ten copies of FOLDER, or of
--tenth, to a scratch folder, and the last test a 2 GB file. With --real-use, FOLDER holds long
histories of Claude Code or Codex instead, which are enlarged to 2 GB and analysed step by step.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from retrykit.readers.files import opened

REAL_USE_BYTES = 2e9
IDS = re.compile(rb'"(?:toolu_|msg_|call_(?!id"))|"(?:sessionId|agentId)": ?"|-[0-9a-f]{12}(?=\\?")')
READ_BYTES = """
import pathlib
for path in pathlib.Path(source).rglob("*.jsonl"):
    with path.open("rb", buffering=0) as file:
        while file.read(2**20): pass
"""
LOAD = "import retrykit as rk; corpus = rk.load(source)"
ARCHIVE = "import retrykit as rk; corpus = rk.archive(folder, source)"
REPORT = "import retrykit as rk; rk.report(page, source)"
CAUSES = "import retrykit as rk; rk.causes(rk.load(folder))"
ANALYSES = [
    "rk.mark_retries(calls)",
    "rk.classify_errors(calls)",
    "rk.episodes(calls)",
    "rk.episodes(rk.classify_errors(rk.mark_retries(calls)))",
    "rk.recovery(calls)",
    "rk.compare_rules(calls)",
    "rk.retry_rates(calls)",
    "rk.compare(calls[::2], calls[1::2])",
    "rk.price(corpus.turns)",
    "rk.costs(corpus)",
    "rk.causes(corpus)",
    "rk.diagnose(corpus)",
    "rk.turn_log(corpus)",
    "rk.check_inputs(calls, [{'name': 'Read', 'input_schema': {'required': ['limit']}}])",
    "rk.mask(calls)",
]
# A first run on a sample keeps one-off imports out of the time, which would flatter the ratio.
ANALYSE = """
import time, retrykit as rk
for source in (rk.datasets.path("mixed-tools"), folder):
    corpus = rk.load(source); calls = corpus.calls
    start = time.perf_counter(); {}; seconds = time.perf_counter() - start
print(seconds)
"""
# One process, as in a notebook: a step gains from what the earlier ones have parsed.
STEPS = """
import json, time, retrykit as rk
seconds = {}
def timed(step, *args, **options):
    start = time.perf_counter(); result = step(*args, **options)
    seconds[step.__name__] = time.perf_counter() - start
    return result
corpus = timed(rk.load, source, infer_errors=True)
timed(rk.mark_retries, corpus.calls); timed(rk.mark_causes, corpus.calls); timed(rk.diagnose, corpus)
print(json.dumps(seconds))
"""


class Run(NamedTuple):
    seconds: float
    mebibytes: float  # the peak of its largest process

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.mebibytes:6.0f} MiB"


def run(*command: str | Path) -> tuple[Run, str]:
    start, peak, family = time.perf_counter(), 0, []
    process = psutil.Popen(
        [sys.executable, "-Wignore", *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    for tick in range(sys.maxsize):
        if tick % 25 == 0:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children()]
        for member in family:
            with suppress(psutil.NoSuchProcess):  # the workers end before the parent is at its largest
                peak = max(peak, member.memory_info().rss)
        with suppress(subprocess.TimeoutExpired):
            output, errors = process.communicate(timeout=0.02)
            break
    if process.returncode:
        sys.exit(errors.decode())
    return Run(time.perf_counter() - start, peak / 2**20), output.decode()


def code(text: str, **paths: Path) -> list[str]:
    return ["-c", "".join(f"{name} = {str(path)!r}\n" for name, path in paths.items()) + text]


def race(commands: dict[str, list[str]], rounds: int) -> dict[str, Run]:
    """Median time and highest memory. Taking turns, after a round to warm up, evens out a noisy machine."""
    laps = [{name: run(*command)[0] for name, command in commands.items()} for _ in range(rounds + 1)][1:]
    results = {
        name: Run(
            statistics.median(lap[name].seconds for lap in laps), max(lap[name].mebibytes for lap in laps)
        )
        for name in commands
    }
    for name, result in results.items():
        print(f"{name:24}{result}", flush=True)
    return results


def cold_load(source: Path, peer: Path | None, scratch: Path, rounds: int) -> None:
    commands = {
        "load": code(LOAD, source=source),
        "only reading the bytes": code(READ_BYTES, source=source),
        "unchanged archive": code(ARCHIVE, source=source, folder=scratch / "archive"),
        "archive, then causes": code(CAUSES, folder=scratch / "archive"),
        "report": code(REPORT, source=source, page=scratch / "report.html"),
    }
    results = race(commands | ({"peer": [str(peer), str(source)]} if peer else {}), rounds)
    for name, result in results.items() if peer else ():
        print(f"{name} / peer: {result.seconds / results['peer'].seconds:.2f}")


def enlarge(source: Path, target: Path, copies: int) -> Path:
    """Unpacked copies of the transcripts, each with ids of its own, so that it counts."""
    for path in source.rglob("*.jsonl*"):
        pieces = IDS.sub(b"\\g<0>\x02", unpacked(path)).split(b"\x02")
        for number in range(copies):
            copy = target / f"{number}" / str(path.relative_to(source)).removesuffix(".zst")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes((b"x%d" % number).join(pieces))
    return target


def unpacked(path: Path) -> bytes:
    with opened(str(path)) as source:
        return source.stream.read()


def real_use(histories: Path, scratch: Path, rounds: int) -> None:
    size = sum(len(unpacked(path)) for path in histories.rglob("*.jsonl*"))
    copies = round(REAL_USE_BYTES / size)
    source = enlarge(histories, scratch / "real", copies) if copies > 1 else histories
    print(f"Real use, {size * max(copies, 1) / 1e9:.1f} GB")
    laps = [json.loads(run(*code(STEPS, source=source))[1]) for _ in range(rounds)]
    for name in laps[0]:
        print(f"{name:24}{statistics.median(lap[name] for lap in laps):6.2f} s", flush=True)
    race({"report": code(REPORT, source=source, page=scratch / "report.html")}, rounds)


def scaling(small: Path, scratch: Path) -> None:
    enlarge(small, scratch / "large", 10)
    sources = {"1x": small, "10x": scratch / "large"}
    print_growth(
        "rk.load(source)", *race({size: code(LOAD, source=s) for size, s in sources.items()}, 1).values()
    )
    for size, source in sources.items():
        run(*code(ARCHIVE, source=source, folder=scratch / size))
    for analysis in ANALYSES:
        best = []
        for size in sources:
            runs = [run(*code(ANALYSE.format(analysis), folder=scratch / size)) for _ in range(3)]
            best.append(min(whole._replace(seconds=float(output)) for whole, output in runs))
        print_growth(analysis, *best)


def print_growth(name: str, small: Run, large: Run) -> None:
    growth = f"time x{large.seconds / small.seconds:4.1f}, memory x{large.mebibytes / small.mebibytes:4.1f}"
    print(f"{name[:56]:56}{small} ->{large}  {growth}", flush=True)


def progress_file(scratch: Path) -> None:
    progress = {
        "type": "progress",
        "sessionId": "s",
        "data": {"type": "bash_progress", "output": "line\n" * 300},
    }
    filler = f"{json.dumps(progress)}\n" * 198
    with (scratch / "progress.jsonl").open("w") as file:
        for n in range(2 * 10**9 // len(filler)):
            use = {"id": f"msg_{n}", "content": [{"type": "tool_use", "id": f"toolu_{n}", "name": "Bash"}]}
            result = {"content": [{"type": "tool_result", "tool_use_id": f"toolu_{n}", "content": "ok"}]}
            for kind, message in (("assistant", use), ("user", result)):
                print(json.dumps({"type": kind, "sessionId": "s", "message": message}), file=file)
            file.write(filler)
    loaded, _ = run(
        *code(f"{LOAD}; assert corpus.calls.height == {n + 1}", source=scratch / "progress.jsonl")
    )
    print(f"2 GB of progress lines  {loaded}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", type=Path, help="a script to race, which takes the folder as its argument")
    parser.add_argument("--tenth", type=Path, help="a smaller folder to start the scaling test from")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--race-only", action="store_true", help="leave out the scaling and 2 GB tests")
    parser.add_argument("--real-use", action="store_true", help="run only the test of real use")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.real_use:
            real_use(arguments.folder, Path(scratch), arguments.rounds)
        else:
            cold_load(arguments.folder, arguments.peer, Path(scratch), arguments.rounds)
        if not (arguments.race_only or arguments.real_use):
            scaling(arguments.tenth or arguments.folder, Path(scratch))
            progress_file(Path(scratch))
