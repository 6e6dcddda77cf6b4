"""The pr_curve kind: a binary classifier's counts at evenly spaced thresholds, and their picture.

The numbers are those of `torch.utils.tensorboard`: a score counts as positive from its threshold
up, and the precision is 0 where nothing does.
"""

from __future__ import annotations

import numbers

import numpy as np

from sglog.values.arrays import Array, finite_part, snapshot
from sglog.values.charts.pr_curve import draw_pr_curve
from sglog.values.encoders.confusion_matrices import MAX_ELEMENTS, is_ignored
from sglog.values.payload import Deferred, Encoded, Warnings

MAX_THRESHOLDS = 1001
_ROUNDING = 1e-6  # a probability may be this far outside 0 to 1
_SMALLEST_COUNT = 1e-7  # torch's, in place of a division by zero


def pr_curve_payload(
    labels: object, scores: object, num_thresholds: object = 127, weights: object = None
) -> Deferred:
    """Snapshot binary labels and their scores, for another thread to count and draw."""
    if not isinstance(num_thresholds, numbers.Integral) or not (
        2 <= (count := int(num_thresholds)) <= MAX_THRESHOLDS
    ):
        raise ValueError(
            f"expected num_thresholds from 2 to {MAX_THRESHOLDS:,}, got {num_thresholds!r}"
        )
    truth, given = np.atleast_1d(snapshot(labels, MAX_ELEMENTS), snapshot(scores, MAX_ELEMENTS))
    has_pairs = given.shape == (*truth.shape[:1], 2, *truth.shape[1:])
    if not has_pairs and truth.squeeze().shape != given.squeeze().shape:
        raise ValueError(
            f"expected a score for each label, got labels of shape {truth.shape} and scores of "
            f"shape {given.shape}; for class k of several, pass labels == k and scores[:, k]"
        )
    _check_labels(truth)
    if given.dtype.kind != "f" and truth.dtype.kind == "f" and ((truth > 0) & (truth < 1)).any():
        raise ValueError("expected labels of 0 or 1, got fractions; labels come before scores")
    weighting = None if weights is None else _to_weights(weights, truth.shape)

    def encode() -> Encoded:
        chances, warnings = _probabilities(given, has_pairs)
        return _encode(truth.ravel(), chances.ravel(), weighting, count, warnings)

    nbytes = truth.nbytes + given.nbytes + (0 if weighting is None else weighting.nbytes)
    return Deferred("pr_curve", encode, nbytes)


def _check_labels(labels: Array) -> None:
    if labels.size and not 0 <= labels.min() <= labels.max() <= 1:
        others = labels[~((labels >= 0) & (labels <= 1))]
        if (wrong := others[~is_ignored(others)]).size:
            raise ValueError(
                f"expected labels of 0 or 1, got {wrong[0]}; labels come before scores, and for "
                "class k of several, pass labels == k"
            )


def _to_weights(weights: object, shape: tuple[int, ...]) -> Array:
    array = snapshot(weights, MAX_ELEMENTS)
    if array.size and not 0 <= array.min() <= array.max() < np.inf:
        raise ValueError("expected weights that are finite and not negative")
    if array.squeeze().shape not in ((), tuple(length for length in shape if length != 1)):
        raise ValueError(f"expected one weight, or the labels' shape {shape}, got {array.shape}")
    return array.ravel()


def _probabilities(scores: Array, has_pairs: bool) -> tuple[Array, Warnings]:
    """Return the probability of the positive class, with a warning if the scores were logits."""
    _, low, high = finite_part(scores)
    if scores.dtype.kind != "f":
        scores = scores.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        if low >= -_ROUNDING and high <= 1 + _ROUNDING:
            return (scores[:, 1] if has_pairs else scores).clip(0, 1), {}
        logits = scores.astype(np.float64)
        logits = logits[:, 1] - logits[:, 0] if has_pairs else logits
        warning = f"has scores from {low:g} to {high:g}, which are taken for logits"
        warnings = {"logits": f"{warning}. Pass probabilities to choose the scale"}
        return 1 / (1 + np.exp(-logits)), warnings


def _encode(
    labels: Array, scores: Array, weights: Array | None, count: int, warnings: Warnings
) -> Encoded:
    is_labelled, is_missing = (labels >= 0) & (labels <= 1), np.isnan(scores)
    kept = is_labelled & ~is_missing
    if missing := np.count_nonzero(is_labelled & is_missing):
        warnings["NaN"] = f"leaves out {missing:,} scores that are NaN"
    positive = labels[kept].astype(np.float64)
    if not is_labelled.all() and positive.size and positive.min() == positive.max():
        warnings["ignored"] = (
            f"ignores the label {labels[~is_labelled][0]}, which leaves only one class. "
            "If it is the other class, pass labels > 0"
        )
    weight = 1.0 if weights is None else np.broadcast_to(weights, labels.shape)[kept]
    buckets = np.floor(scores[kept] * (count - 1)).astype(np.intp)
    tp, fp = (
        np.bincount(buckets, share * weight, count)[::-1].cumsum(dtype=np.float64)[::-1]
        for share in (positive, 1 - positive)
    )
    precision = tp / np.maximum(_SMALLEST_COUNT, tp + fp)
    recall = tp / max(_SMALLEST_COUNT, tp[0])
    columns = {
        "tp": tp,
        "fp": fp,
        "tn": fp[0] - fp,
        "fn": tp[0] - tp,
        "precision": precision,
        "recall": recall,
    }
    return curve_payload(columns, warnings)


def curve_payload(columns: dict[str, Array], warnings: Warnings) -> Encoded:
    """Draw a curve from its "tp", "fp", "tn", "fn", "precision" and "recall" at each threshold."""
    tp, fp, precision, recall = (columns[name] for name in ("tp", "fp", "precision", "recall"))
    columns = {"thresholds": np.arange(len(tp)) / max(1, len(tp) - 1), **columns}
    average = float(-np.diff(recall, append=0) @ precision)
    title = f"Average precision {average:.3f}" if tp[0] else "No positive examples"
    shown = tp + fp > 0
    canvas = draw_pr_curve(precision[shown].tolist(), recall[shown].tolist(), title)
    value = {name: column.tolist() for name, column in columns.items()}
    return canvas.encode("pr_curve", value=value, warnings=warnings)
