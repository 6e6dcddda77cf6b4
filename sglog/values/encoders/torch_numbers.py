"""Reading histograms, PR curves, meshes and metadata as torch's `SummaryWriter` takes them."""

from __future__ import annotations

import dataclasses
import functools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sglog.values import binning
from sglog.values.arrays import snapshot
from sglog.values.encoders.pr_curves import curve_payload
from sglog.values.foreign import is_data_frame, is_tensor
from sglog.values.payload import Deferred, Encoded
from sglog.values.scalars import to_float

_PR_ROWS = ("tp", "fp", "tn", "fn", "precision", "recall")


@functools.cache
def default_bins() -> list[float]:
    """Return the edges that torch means by `bins="tensorflow"`: 10% apart, from 1e-12 to 1e20."""
    positive = np.cumprod([1e-12, *[1.1] * 773]).tolist()
    return [*(-edge for edge in reversed(positive)), 0.0, *positive]


def to_bins(bins: Any, max_bins: int | None, usual_edges: list[float]) -> tuple[Any, int | None]:
    """Return the `bins` to count in, and the `max_bins` that is left to apply after that."""
    size = _group_size(len(usual_edges) - 1, max_bins)
    if not (isinstance(bins, str) and bins == "tensorflow"):
        return bins, max_bins
    is_plain = size == 1 and usual_edges is default_bins()  # the rule then skips the empty ends
    return bins if is_plain else _merged_edges(usual_edges, max_bins), None


def _group_size(count: int, max_bins: object) -> int:
    """Return how many neighbours torch merges, to bring `count` bins down to about `max_bins`."""
    if max_bins is None:
        return 1
    if not isinstance(max_bins, numbers.Integral) or int(max_bins) < 1:
        raise ValueError(f"expected max_bins to be a count of at least 1, got {max_bins!r}")
    return max(1, count // int(max_bins))


def _merged_edges(edges: Sequence[float], max_bins: object) -> list[float]:
    """Return the edges that are left once neighbouring bins are merged."""
    return [*edges[: -1 : _group_size(len(edges) - 1, max_bins)], edges[-1]]


def as_torchs_histogram(histogram: Encoded, max_bins: object) -> Encoded:
    """Merge a histogram's bins, and cut them to the range of its values, as torch shows it."""
    value = histogram.value
    starts = np.arange(0, len(value["counts"]), _group_size(len(value["counts"]), max_bins))
    counts = np.add.reduceat(value["counts"], starts)
    if not counts.any():
        return histogram
    first, last = np.flatnonzero(counts)[[0, -1]]
    edges = _merged_edges(value["edges"], max_bins)[first : last + 2]
    cut = [max(edges[0], value["min"]), *edges[1:-1], min(edges[-1], value["max"])]
    kept = {"edges": cut, "counts": counts[first : last + 1].tolist()}
    return dataclasses.replace(histogram, value=value | kept)


def raw_histogram_payload(statistics: Sequence[object], limits: object, counts: object) -> Encoded:
    """Return the payload for ready-made bins, which are given by their upper edges.

    `statistics` are the minimum, maximum, count, sum and sum of squares of the values.
    """
    low, high, count, total, squares = map(to_float, statistics)
    uppers, filled = (snapshot(part).astype(np.float64).ravel() for part in (limits, counts))
    if len(uppers) != len(filled) or not len(filled):
        raise ValueError(
            f"expected an upper limit for each count, got {len(uppers)} and {len(filled)}; "
            "of numpy's edges, pass edges[1:]"
        )
    if not np.isfinite([low, high, count, *filled]).all():  # as when training has diverged
        return Encoded("histogram", binning.histogram(np.full(1, np.nan), 1))
    first, last = np.flatnonzero(filled)[[0, -1]] if filled.any() else (0, 0)
    edges = np.array([low, *uppers[first:last].clip(low, high), high])
    known = binning.Statistics(round(count), low, high, total, squares, non_finite=0)
    filled = filled if (filled % 1).any() else filled.astype(np.int64)
    return Encoded("histogram", binning.to_record_value(known, edges, filled[first : last + 1]))


def raw_pr_curve_payload(rows: Sequence[object]) -> Deferred:
    """Snapshot a ready-made curve: its four counts, precision and recall at each threshold."""
    arrays = [np.nan_to_num(snapshot(row).astype(np.float64).ravel()) for row in rows]
    if len(lengths := {len(array) for array in arrays}) > 1 or 0 in lengths:
        raise ValueError(f"expected six lists of one length, got {[len(a) for a in arrays]}")
    columns = dict(zip(_PR_ROWS, arrays, strict=True))
    return Deferred("pr_curve", lambda: curve_payload(columns, {}), 6 * arrays[0].nbytes)


def mesh_batches(*parts: object) -> list[Any]:
    """Snapshot a mesh's vertices, colours and faces, each of shape (B, N, 3) or None."""
    arrays = [None if part is None else snapshot(part) for part in parts]
    batches = [array[None] if array is not None and array.ndim == 2 else array for array in arrays]
    shapes = [batch.shape for batch in batches if batch is not None]
    if batches[0] is None or any(len(shape) != 3 or shape[0] != shapes[0][0] for shape in shapes):
        raise ValueError(f"expected vertices, colors and faces of shape (B, N, 3), got {shapes}")
    return batches


def metadata_columns(metadata: Any, header: Sequence[object] | None) -> Any:
    """Return an embedding's labels, or its rows under a header, as `add_embedding` takes them."""
    if metadata is None or isinstance(metadata, Mapping | str) or is_data_frame(metadata):
        return metadata
    rows = metadata.tolist() if hasattr(metadata, "tolist") else metadata
    if header is None or not len(header):
        return [_cell(row) for row in rows]
    names = [str(name) for name in header]
    if len(set(names)) < len(names) or any(len(row) != len(names) for row in rows):
        raise ValueError(f"expected a distinct name in metadata_header for each column: {names}")
    return {name: [_cell(row[number]) for row in rows] for number, name in enumerate(names)}


def _cell(value: Any) -> str:
    return str(value.tolist() if is_tensor(value) else value)  # "3", where torch has "tensor(3)"
