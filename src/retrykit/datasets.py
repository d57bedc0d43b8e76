"""The sample data and notebooks that come with the package, and the article's original sessions."""

import os
from pathlib import Path

# A wheel carries data/ and notebooks/ inside the package; a checkout has them at its root.
_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]

_FILES = {
    "parameter-shape": "parameter-shape.jsonl",
    "mixed-tools": "mixed-tools.jsonl",
    "enumeration": "enumeration.jsonl",
    "simulated": "simulated",
    "baseline": "baseline.csv",
    "accuracy": "accuracy.csv",
    "bashkit-runs": "bashkit-runs.csv",
    "bashkit-calls": "bashkit-calls.csv",
}
_REPOSITORY = "https://raw.githubusercontent.com/frederick-douglas-pearce/claude-code-sessions"
_COMMITS = {
    "parameter-shape": "e451847627e4475501d383e11566b3fc212828c3",
    "mixed-tools": "66bd2c3513f89f0e1444acaee030b1f7743f2d0e",
}


def path(name: str) -> Path:
    """Where a bundled data set is. The transcripts are for `load`, the tables for `pl.read_csv`.

    - "parameter-shape", "mixed-tools": reconstructions of the article's two sessions
    - "enumeration": five look-ups in a row, written from the article's description
    - "simulated": a folder of simulated sessions with planted faults; no evidence about real agents
    - "baseline": counts measured on ten public histories, a row per history, session and tool
    - "accuracy": the retry rules scored against model-labelled failures
    - "bashkit-runs", "bashkit-calls": a real before and after, published by Everruns; counts and classes

    >>> rk.load(rk.datasets.path("parameter-shape")).calls.height
    18
    """
    if name not in _FILES:
        raise ValueError(f"No data set {name!r}: choose from {', '.join(_FILES)}.")
    return _ROOT / "data" / _FILES[name]


def download(name: str) -> Path:
    """Fetch the original of "parameter-shape" or "mixed-tools" from GitHub, and say where it is.

    It is fetched once, at a pinned commit, into the user's cache folder. Its author states no licence
    for it, which is why the package holds a reconstruction instead.

    >>> corpus = rk.load(rk.datasets.download("mixed-tools"))  # doctest: +SKIP
    """
    import pooch

    if name not in _COMMITS:
        raise ValueError(f"No original of {name!r} is published: choose from {', '.join(_COMMITS)}.")
    url = f"{_REPOSITORY}/{_COMMITS[name]}/fixtures/sanitized/retry-rate-{name}.jsonl"
    cache = pooch.os_cache("retrykit") / _COMMITS[name]
    try:
        return Path(pooch.retrieve(url, None, fname=_FILES[name], path=cache, downloader=_fetch_transcript))
    except OSError as error:  # which includes every error of requests
        raise OSError(
            f"Could not download the original of {name!r}: check the connection, or use the reconstruction, "
            f"rk.datasets.path({name!r}).\nCause: {error}"
        ) from None


def _fetch_transcript(url: str, temporary: str, _: object) -> None:
    """No checksums are published, so at least keep a network's log-in page out of the cache."""
    import pooch

    pooch.HTTPDownloader(timeout=30)(url, temporary, None)
    if not Path(temporary).read_bytes().startswith(b"{"):
        raise OSError("the reply is no transcript")


def copy_notebooks(folder: str | os.PathLike[str]) -> list[Path]:
    """Copy the notebooks into `folder`, and list those written. A file already there is left as it is.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rk.copy_notebooks(folder)[0].name, rk.copy_notebooks(folder)
    ('01-worked-example.ipynb', [])
    """
    target = Path(folder).expanduser()
    target.mkdir(parents=True, exist_ok=True)
    written = []
    for notebook in sorted((_ROOT / "notebooks").glob("*.ipynb")):
        try:
            with (target / notebook.name).open("xb") as copy:
                copy.write(notebook.read_bytes())
        except FileExistsError:
            continue
        written.append(target / notebook.name)
    return written
