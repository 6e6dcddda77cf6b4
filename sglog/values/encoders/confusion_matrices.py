"""The confusion_matrix kind: how often each true class got each prediction, and its picture."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sglog.values.archive import pack_archive
from sglog.values.arrays import Array, finite_part, snapshot
from sglog.values.charts.confusion_matrix import draw_confusion_matrix
from sglog.values.payload import Deferred, Encoded, Warnings
from sglog.values.pictures.layers import to_class_names

MAX_CLASSES = 2000
MAX_ELEMENTS = 2**28
_MANY_CLASSES = 200  # with another id as high as this, 255 is a class too


@dataclass(frozen=True)
class _Classes:
    """The class of each example: as ids, or as scores along `axis`."""

    values: Array
    axis: int | None = None

    @property
    def count(self) -> int:
        """How many classes the scores are for, or 0 for ids."""
        return 0 if self.axis is None else int(self.values.shape[self.axis])

    def ids(self) -> Array:
        """Return the ids as a flat array, with -1 where a score is NaN."""
        if self.axis is None:
            return self.values.ravel()
        has_nan = np.isnan(self.values).any(self.axis)
        return np.where(has_nan, -1, self.values.argmax(self.axis)).ravel()


def confusion_matrix_payload(
    labels: object, predictions: object, class_names: object = None
) -> Deferred:
    """Snapshot the true and the predicted classes, for another thread to count and draw."""
    names = _to_names(class_names)
    try:
        arrays = snapshot(labels, MAX_ELEMENTS), snapshot(predictions, MAX_ELEMENTS)
    except TypeError as error:
        raise TypeError(f"{error}; pass class ids, and their names as class_names") from None
    doubts = _check_multi_label(*arrays, len(names))
    truth, predicted = _pair_up(*arrays, may_be_binary=len(names) <= 2)
    true_ids = truth.ids()
    if truth.axis is not None:  # a one-hot label with no class is one to ignore
        true_ids[~truth.values.any(truth.axis).ravel()] = -1
    declared = max(truth.count, predicted.count)
    if names and not isinstance(class_names, Mapping):
        if declared > len(names):
            raise ValueError(f"expected {declared} class_names, one a score, got {len(names)}")
        declared = len(names)
    count = _class_count(true_ids, predicted, declared, max(names, default=0) + 1)
    texts = _distinct([names.get(number, str(number)) for number in range(count)])
    nbytes = true_ids.nbytes + predicted.values.nbytes
    return Deferred(
        "confusion_matrix", lambda: _encode(true_ids, predicted.ids(), texts, doubts), nbytes
    )


def is_ignored(labels: Array) -> Array:
    """Return where the labels have a value that training loops use for "no label"."""
    found: Array = (labels == -1) | (labels == -100) | (labels == 255)  # faster than `np.isin`
    return found


def _to_names(class_names: object) -> dict[int, str]:
    """Return the names by class id, from a list or a dict. An ignored label's name is dropped."""
    if class_names is None:
        return {}
    names = {key: name for key, name in to_class_names(class_names).items() if key >= 0}
    if max(names.keys() - {255}, default=0) < _MANY_CLASSES:
        names.pop(255, None)
    return names


def _distinct(names: list[str]) -> list[str]:
    """Add its id to a name that two classes have, as in ImageNet: a chart would merge them."""
    uses = collections.Counter(names)
    return [f"{name} ({at})" if uses[name] > 1 else name for at, name in enumerate(names)]


def _check_multi_label(labels: Array, predictions: Array, named: int) -> Warnings:
    """Refuse or doubt labels of 0 and 1 in which an example can have several classes.

    A binary mask has the same form, so the error says how to pass one. Predictions that are ids get
    only a warning: they could be those of a batch that happens to have no other class.
    """
    has_columns = labels.ndim > 1 and labels.shape[1] > 1 and labels.shape == predictions.shape
    if not has_columns or not ((labels == 0) | (labels == 1) | is_ignored(labels)).all():
        return {}
    are_scores = not _is_whole(predictions) or _are_whole_logits(labels, predictions)
    if any(_is_one_hot(labels, n) and (are_scores or _is_one_hot(predictions, n)) for n in (1, -1)):
        return {}
    advice = (
        "For class k of a multi-label task, pass labels[:, k] and predictions[:, k]. "
        "For a binary mask, flatten both"
    )
    if named == labels.shape[1] > 2 or (are_scores and not named and labels.ndim != 3):
        raise ValueError(
            f"expected one class for each example, got multi-label input of shape {labels.shape}. "
            f"{advice}"
        )
    is_binary = are_scores or ((predictions == 0) | (predictions == 1) | is_ignored(labels)).all()
    if labels.ndim == 3 or not is_binary or (named and named != labels.shape[1]):
        return {}  # a batch of masks, or classes that the names vouch for
    return {
        "multi-label": f"has labels of 0 and 1 of shape {labels.shape} that are not one-hot, and "
        f"pools all of them into two classes. {advice}"
    }


def _pair_up(labels: Array, predictions: Array, may_be_binary: bool) -> tuple[_Classes, _Classes]:
    """Work out from the shapes and the values which of the two hold ids, and which scores."""
    if labels.squeeze().shape == predictions.squeeze().shape:
        predictions = predictions.reshape(labels.shape)
        are_scores = not _is_whole(predictions) or _are_whole_logits(labels, predictions)
        for axis in (1, -1) if labels.ndim > 1 else ():
            if _is_one_hot(labels, axis) and (are_scores or _is_one_hot(predictions, axis)):
                return _Classes(labels, axis), _Classes(predictions, axis)
        if not are_scores:
            return _Classes(labels), _Classes(predictions)
        if not (may_be_binary and ((labels == 0) | (labels == 1) | is_ignored(labels)).all()):
            raise ValueError(
                "expected one class for each example, with predictions that are class ids or have "
                "a score per class; got one fraction for each label, which suits only two classes"
            )
        return _Classes(labels), _binary(predictions)
    if (found := _class_axis(predictions.shape, labels.shape)) is not None:
        return _Classes(labels), _Classes(predictions, found)
    if (found := _class_axis(labels.shape, predictions.shape)) is not None:
        if labels.size and not 0 <= labels.min() <= labels.max() <= 1:
            raise ValueError("expected one-hot labels, got scores; labels come before predictions")
        return _Classes(labels, found), _Classes(predictions)
    raise ValueError(
        "expected a class id or a score per class for each label, got labels of shape "
        f"{labels.shape} and predictions of shape {predictions.shape}"
    )


def _class_axis(scores: tuple[int, ...], ids: tuple[int, ...]) -> int | None:
    """Return the axis that only the scores have: the second, as in torch, the last or the first."""
    wanted = [length for length in ids if length != 1]
    for axis in (1, len(scores) - 1, 0):
        if 0 <= axis < len(scores) and scores[axis] > 1:
            rest = scores[:axis] + scores[axis + 1 :]
            if [length for length in rest if length != 1] == wanted:
                return axis
    return None


def _is_whole(values: Array) -> bool:
    return values.dtype.kind != "f" or bool((values == np.floor(values)).all())


def _are_whole_logits(labels: Array, values: Array) -> bool:
    """Whether floats for binary labels cannot be ids. In bfloat16, any from 128 up is whole."""
    if values.dtype.kind != "f" or not ((labels == 0) | (labels == 1) | is_ignored(labels)).all():
        return False
    return bool((((values < 0) | (values >= MAX_CLASSES)) & ~is_ignored(labels)).any())


def _is_one_hot(values: Array, axis: int) -> bool:
    """Whether the values add up to 1 along an axis, as smoothed labels also do. A few may be 0."""
    if values.shape[axis] < 2 or not values.size or not 0 <= values.min() <= values.max() <= 1:
        return False
    sums = values.sum(axis, dtype=np.float32)
    return bool(sums.mean() > 0.5 and np.allclose(sums[sums > 0], 1, atol=0.01))


def _binary(scores: Array) -> _Classes:
    """Take one score for each example as the probability or the logit of class 1."""
    _, low, high = finite_part(scores)
    threshold = np.full_like(scores, 0.5 if low >= 0 and high <= 1 else 0)
    return _Classes(np.stack([threshold, scores]), 0)


def _class_count(labels: Array, predicted: _Classes, declared: int, at_least: int) -> int:
    """Check the ids, and return the number of classes: `declared`, or else what the ids need."""
    is_kept = ~is_ignored(labels)
    ids = {"labels": labels[is_kept]}
    if predicted.axis is None:
        ids["predictions"] = predicted.ids()[is_kept]
    highest = max((_highest_id(name, part, declared) for name, part in ids.items()), default=0)
    count = declared or max(highest + 1, at_least, 2)
    if not declared and _MANY_CLASSES < count <= 255 and (labels == 255).any():
        count = 256
    if count > 255 and predicted.axis is None:  # then 255 is a label like any other
        count = max(count, 1 + _highest_id("predictions", predicted.ids()[labels == 255], declared))
    if count > MAX_CLASSES:
        raise ValueError(f"expected at most {MAX_CLASSES:,} classes, got {count:,}")
    return count


def _highest_id(name: str, ids: Array, classes: int) -> int:
    if not ids.size:
        return 0
    if not _is_whole(ids) or not 0 <= ids.min() <= ids.max() < np.inf:
        with np.errstate(invalid="ignore"):
            wrong = ids[(ids < 0) | (ids % 1 != 0)][0]
        raise ValueError(f"expected {name} that are class ids, from 0, got {wrong}")
    if (highest := int(ids.max())) >= (classes or MAX_CLASSES):
        limit = f"{classes}, the number of classes" if classes else f"{MAX_CLASSES:,}, the limit"
        raise ValueError(f"expected {name} below {limit}, got {highest}")
    return highest


def _encode(labels: Array, predictions: Array, names: list[str], doubts: Warnings) -> Encoded:
    count = len(names)
    is_labelled = (labels >= 0) & (labels < count)
    kept = is_labelled & (predictions >= 0)
    cells = labels[kept].astype(np.int64) * count + predictions[kept].astype(np.int64)
    counts = np.bincount(cells, minlength=count**2).reshape(count, count)
    missing = np.count_nonzero(is_labelled) - len(cells)
    warnings = {"NaN": f"leaves out {missing:,} predictions that are NaN"} if missing else {}
    if count <= 255 and not counts[1:].any() and (labels == 255).any():
        warnings["ignored"] = (
            "ignores the label 255, which leaves only class 0. If it is the other class, "
            "pass labels > 0"
        )
    return draw_confusion_matrix(counts, names).encode(
        "confusion_matrix",
        extra_files={"data.npz": pack_archive({"counts": counts, "class_names": names}, True)},
        warnings=warnings | doubts,
    )
