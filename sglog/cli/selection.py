"""The runs that the locations on a command line stand for, and short names for them."""

from __future__ import annotations

from pathlib import Path

from sglog.reading.search import Found, find_runs
from sglog.reading.source import Source

RUNS_HELP = "a run folder, s3://bucket/prefix/name or a TensorBoard folder; or a folder of runs"
ALL_HELP = "include the earlier runs under previous/"


def named_runs(locations: list[str], with_previous: bool) -> dict[str, Found]:
    """Return the runs at and below each location, each once, by a name that no other has.

    A location without any is returned as it is, so that opening it says what it lacks.
    """
    by_url: dict[str, tuple[str, Found]] = {}
    for location in locations:
        root = Source.at(location)
        typed = Path(location).as_posix() if root.folder else root.url
        for found in find_runs(root, with_previous) or [Found("", root)]:
            path = f"{typed}/{found.path}" if found.path else found.name if typed == "." else typed
            by_url.setdefault(found.source.url, (path, found))
    names = _without_common_folders([path for path, _ in by_url.values()])
    if len(set(names)) < len(names):  # as when "." holds a run of its own name
        names = list(by_url)
    return {name: found for name, (_, found) in zip(names, by_url.values(), strict=True)}


def _without_common_folders(paths: list[str]) -> list[str]:
    parts = [path.split("/") for path in paths]
    while all(len(item) > 1 and item[0] == parts[0][0] for item in parts):
        parts = [item[1:] for item in parts]
    return ["/".join(item) for item in parts]
