"""What a scalar's name says of it: whether it is a result, and whether low or high is good."""

from __future__ import annotations

import re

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


def is_diagnostic(name: str) -> bool:
    """Whether the system monitor or `watch` logged this name. Those would crowd out the metrics."""
    return name.startswith(("system/", "gradients/", "parameters/", "norms/"))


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
