"""Choosing which of a run's tags a command shows: by the user's globs, or by their names."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence

from sglog.reading.run import Run, did_you_mean

_RESULT = re.compile(r"(?i)(^|[^a-z])(val|valid|validation|eval|test|loss)($|[^a-z])")


def matches(glob: str, *names: str) -> bool:
    """Whether the glob matches any of the names."""
    # "loss[0]" must match itself.
    return any(name == glob or fnmatch.fnmatchcase(name, glob) for name in names)


def matching(globs: Iterable[str], tags: Mapping[str, str], what: str = "scalar") -> list[str]:
    """Return the names that match a glob, or whose tag does, in the order of the globs.

    `tags` has each name's tag. A glob that matches nothing may be misspelt, so it raises a
    ValueError that calls the names `what`.
    """
    chosen: list[str] = []
    for glob in globs:
        found = [name for name in sorted(tags) if matches(glob, name, tags[name])]
        if not found:
            raise ValueError(f"no {what} matches {glob!r}{did_you_mean(glob, tags)}")
        chosen += found
    return list(dict.fromkeys(chosen))


def tags_of(run: Run, kind: str | None = None) -> dict[str, str]:
    """Return the tag of each of a run's names, or of those of one kind.

    The two differ for a tag's second axis or kind, as in the name "loss (epoch)".
    """
    return {
        name: (run.scalars(name) if its_kind == "scalar" else run.media(name)).tag
        for name, its_kind in run.tags.items()
        if kind in (None, its_kind)
    }


def is_diagnostic(name: str) -> bool:
    """Whether the system monitor or `watch` logged this name. Those would crowd out the metrics."""
    return name.startswith(("system/", "gradients/", "parameters/", "norms/"))


def metrics_among(names: Sequence[str]) -> list[str]:
    """Return the names that are not diagnostics, or all of them if there are no others."""
    return [name for name in names if not is_diagnostic(name)] or list(names)


def is_result(name: str) -> bool:
    """Whether a scalar is named like a loss or a validation metric, rather than a learning rate."""
    return bool(_RESULT.search(name))
