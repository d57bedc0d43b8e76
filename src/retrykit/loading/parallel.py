"""Reads many files side by side."""

import gc
import os
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from retrykit.loading.facts import Facts, concatenate, tabulate
from retrykit.readers import File, read_file

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

BYTES_PER_PROCESS = 64 * 2**20  # less than this is read in the time that a process takes to start
BYTES_PER_BATCH = 16 * 2**20
_PACKED, _PACKING_RATIO = (".gz", ".zst"), 5

Batch = list[File]
Progress = Generator[tuple[int, Facts], None, None]  # each batch's number and facts, as it is done


def read_files(files: Sequence[File], executor: Executor | None = None) -> Facts:
    """The facts of the files, in the same order however they were read."""
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError("executor is a concurrent.futures.Executor; from Dask, client.get_executor().")
    batches = _batches(files)
    total = _weight(files)
    if executor is None and total < 2 * BYTES_PER_PROCESS:
        return concatenate([read_batch(batch) for batch in batches])

    from tqdm.auto import tqdm

    done: dict[int, Facts] = {}
    work = _on_executor(batches, executor) if executor else _on_all_cores(batches, total // BYTES_PER_PROCESS)
    with (
        closing(work),
        tqdm(desc="Reading", total=total, unit="B", unit_scale=True, delay=2, leave=False) as bar,
    ):
        for number, facts in work:
            done[number] = facts
            bar.update(_weight(batches[number]))
    return concatenate([done[number] for number in sorted(done)])


def read_batch(batch: Batch) -> Facts:
    return tabulate(map(read_file, batch))


def _batches(files: Sequence[File]) -> list[Batch]:
    batches: list[Batch] = []
    room = 0
    for file in files:
        if room <= 0:
            batches.append([])
            room = BYTES_PER_BATCH
        batches[-1].append(file)
        room -= _weight([file])
    return batches


def _weight(files: Sequence[File]) -> int:
    return sum(file.size * (_PACKING_RATIO if file.path.endswith(_PACKED) else 1) for file in files)


def _on_executor(batches: list[Batch], executor: Executor) -> Progress:
    futures = _submitted(batches, executor)
    try:
        for future in as_completed(futures):
            facts = future.result()
            for path in facts.files.filter(facts.files["is_transcript"].is_null())["path"]:
                if os.access(path, os.R_OK):
                    raise OSError(f"A worker cannot read {path}: all must see the files at the same paths.")
            yield futures[future], facts
    finally:
        for future in futures:
            future.cancel()


def _on_all_cores(batches: list[Batch], most: int) -> Progress:
    from multiprocessing import Pipe, current_process

    import loky

    workers = min(loky.cpu_count(), most, len(batches))
    # A worker of Dask or multiprocessing may have no children, and its fellows use the other cores.
    if workers == 1 or current_process().daemon:
        yield from enumerate(map(read_batch, batches))
        return
    lifeline, held = Pipe(duplex=False)
    with lifeline, held:
        pool = loky.ProcessPoolExecutor(
            workers, initializer=_serve_until_orphaned, initargs=(lifeline,), env={"POLARS_MAX_THREADS": "1"}
        )
        futures = _submitted(batches, pool)
        try:
            yield from ((futures[future], future.result()) for future in as_completed(futures))
        finally:
            pool.shutdown(kill_workers=True)


def _submitted(batches: list[Batch], executor: Executor) -> dict[Future[Facts], int]:
    """The heaviest go first, so that no core is left with a huge file at the end."""
    by_weight = sorted(enumerate(batches), key=lambda numbered: -_weight(numbered[1]))
    return {executor.submit(read_batch, batch): number for number, batch in by_weight}


def _serve_until_orphaned(lifeline: "Connection") -> None:
    """The pipe closes when the parent dies, however it dies, on every platform."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # an interrupt is the parent's to handle
    gc.freeze()  # neither what was imported nor the rows need be searched for garbage again and again
    gc.set_threshold(100_000)
    threading.Thread(target=watch, daemon=True).start()
