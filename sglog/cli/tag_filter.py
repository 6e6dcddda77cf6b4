"""Arguments that several commands share: which run, and which of its tags."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence

from sglog.reading.run import Run, did_you_mean

_RESULT = re.compile(r"(?i)(^|[^a-z])(val|valid|validation|eval|test|loss)($|[^a-z])")


def matches(glob: str, *names: str) -> bool:
    # "loss[0]" must match itself.
    return any(name == glob or fnmatch.fnmatchcase(name, glob) for name in names)


def matching(globs: Iterable[str], tags: Mapping[str, str], what: str = "scalar") -> list[str]:
    """The names that match, or whose tag does, in the order of the globs.

    A glob that matches nothing is an error: it may be misspelt.
    """
    chosen: list[str] = []
    for glob in globs:
        found = [name for name in sorted(tags) if matches(glob, name, tags[name])]
        if not found:
            raise ValueError(f"no {what} matches {glob!r}{did_you_mean(glob, tags)}")
        chosen += found
    return list(dict.fromkeys(chosen))


def tags_of(run: Run, kind: str | None = None) -> dict[str, str]:
    """By name. The two differ for a tag's second axis or kind, as in "loss (epoch)"."""
    return {
        name: (run.scalars(name) if its_kind == "scalar" else run.media(name)).tag
        for name, its_kind in run.tags.items()
        if kind in (None, its_kind)
    }


def is_diagnostic(name: str) -> bool:
    """Whether the system monitor or `watch` logged it. These would crowd out the metrics."""
    return name.startswith(("system/", "gradients/", "parameters/", "norms/"))


def metrics_among(names: Sequence[str]) -> list[str]:
    return [name for name in names if not is_diagnostic(name)] or list(names)


def is_result(name: str) -> bool:
    """Whether it is named like a loss or a validation metric, rather than a learning rate."""
    return bool(_RESULT.search(name))
