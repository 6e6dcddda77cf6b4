"""Choosing which of a run's tags a command shows: by the user's globs, or by their names."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Mapping, Sequence

from sglog._util import did_you_mean, metric_names
from sglog.reading.run import Run

_IN_SUMMARY = ". It is in the summary, which `sglog ls --summary GLOB` shows"


def matches(glob: str, *names: str) -> bool:
    """Whether the glob matches any of the names."""
    # "loss[0]" must match itself.
    return any(name == glob or fnmatch.fnmatchcase(name, glob) for name in names)


def chosen(globs: Iterable[str], tags: Mapping[str, str]) -> list[str]:
    """Return the names that match a glob, or whose tag does, in the order of the globs.

    `tags` has each name's tag.
    """
    found = (name for glob in globs for name in sorted(tags) if matches(glob, name, tags[name]))
    return list(dict.fromkeys(found))


def matching(
    globs: Sequence[str], tags: Mapping[str, str], what: str = "scalar", summary: Iterable[str] = ()
) -> list[str]:
    """Return what `chosen` does, if each glob matches.

    One that matches nothing may be misspelt, so it raises a ValueError that calls the names `what`.
    If it is among the keys in `summary`, the message says so instead of suggesting another name.
    """
    for glob in globs:
        if not chosen([glob], tags):
            is_in_summary = any(matches(glob, key) for key in summary)
            hint = _IN_SUMMARY if is_in_summary else did_you_mean(glob, tags)
            raise ValueError(f"no {what} matches {glob!r}{hint}")
    return chosen(globs, tags)


def tags_of(run: Run, kind: str | None = None) -> dict[str, str]:
    """Return the tag of each of a run's names, or of those of one kind.

    The two differ for a tag's second axis or kind, as in the name "loss (epoch)".
    """
    return {
        name: (run.scalars(name) if its_kind == "scalar" else run.media(name)).tag
        for name, its_kind in run.tags.items()
        if kind in (None, its_kind)
    }


def metrics_among(names: Sequence[str]) -> list[str]:
    """Return the names that are not diagnostics, or all of them if there are no others."""
    return [name for name in names if not metric_names.is_diagnostic(name)] or list(names)
