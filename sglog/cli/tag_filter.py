"""Choosing which of a run's tags a command shows: by the user's globs, or by their names."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence

from sglog.reading.run import Run, did_you_mean

BOOKKEEPING = 4
"""The `interest` from which a scalar says nothing about how good the model is."""
_EVALUATION = {"val", "valid", "validation", "eval", "test", "dev"}
_LOWER_IS_BETTER = {"loss", "losses", "error", "err", "perplexity", "ppl", "nll", "bpb", "bpc"}
_LOWER_IS_BETTER |= {"mse", "rmse", "mae", "wer", "cer", "fid"}
_HIGHER_IS_BETTER = {"accuracy", "acc", "top1", "top5", "f1", "auc", "auroc", "precision", "recall"}
_HIGHER_IS_BETTER |= {"ap", "map", "iou", "miou", "dice", "bleu", "rouge", "psnr", "ssim", "reward"}
_COUNTERS = {"lr", "learning", "momentum", "epoch", "step", "scale", "norm", "weight", "seen"}
_TIMING = {"time", "timer", "timing", "runtime", "duration", "elapsed", "eta", "latency", "speed"}
_TIMING |= {"second", "seconds", "sec", "ms", "throughput", "fps", "flos", "flops", "mfu", "memory"}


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


def matching(globs: Sequence[str], tags: Mapping[str, str], what: str = "scalar") -> list[str]:
    """Return what `chosen` does, if each glob matches.

    One that matches nothing may be misspelt, so it raises a ValueError that calls the names `what`.
    """
    for glob in globs:
        if not chosen([glob], tags):
            raise ValueError(f"no {what} matches {glob!r}{did_you_mean(glob, tags)}")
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


def is_diagnostic(name: str) -> bool:
    """Whether the system monitor or `watch` logged this name. Those would crowd out the metrics."""
    return name.startswith(("system/", "gradients/", "parameters/", "norms/"))


def metrics_among(names: Sequence[str]) -> list[str]:
    """Return the names that are not diagnostics, or all of them if there are no others."""
    return [name for name in names if not is_diagnostic(name)] or list(names)


def interest(name: str) -> int:
    """Return how soon to show a scalar, by its name, from 0 for a validation loss or accuracy.

    Other losses and accuracies come next. The learning rate, counters and timings come last.
    """
    words = _words(name)
    if words & _TIMING or is_diagnostic(name):
        return BOOKKEEPING + 1
    if words & (_LOWER_IS_BETTER | _HIGHER_IS_BETTER) and not words & {"scale", "weight"}:
        return 0 if words & _EVALUATION else 1
    return BOOKKEEPING if words & _COUNTERS else 2 if words & _EVALUATION else 3


def best_mode(name: str) -> str | None:
    """Return "min" for a name like a loss's, "max" for one like an accuracy's, and else None."""
    words = _words(name) if interest(name) <= 1 else set()
    if words & {"neg", "negative"}:
        return None
    return "min" if words & _LOWER_IS_BETTER else "max" if words & _HIGHER_IS_BETTER else None


def _words(name: str) -> set[str]:
    """Return the words of a name such as "valLoss" or "metrics/mAP50", with and without digits."""
    spellings = (name, re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name))
    patterns = ("[a-z]+", "[a-z0-9]+")
    return {word for text in spellings for p in patterns for word in re.findall(p, text.lower())}
