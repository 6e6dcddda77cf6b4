"""Opening the containers in what `log`, `add` and `add_scalars` are given, down to single values.

A leaf is a value that one `add_*` method takes whole. `dispatch` then says which method that is.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sglog._util import describe_value
from sglog._util.secrets import mask_tagged
from sglog.values import dispatch, foreign
from sglog.values.config_fields import fields_of
from sglog.values.frames import has_labels
from sglog.values.metrics import compute
from sglog.values.plain import is_collection, to_list, to_python, to_text
from sglog.values.tags import (
    MAX_DEPTH,
    Errors,
    flatten,
    join_key,
    known_tags,
    tagged_entries,
    to_tag,
)

MAX_CURVES = 10_000  # from one vector
MAX_LABELS = 1000  # a longer Series is a sample of data, whatever its labels
MAX_NUMBERED = 1024  # media in one list
_MAX_PARTS = 100_000  # of one value that is not a dict
_MAX_SHORT_LIST = 64  # as many as an optimizer has groups with a rate for each layer


def to_leaves(data: Any, *, as_curves: bool = False) -> tuple[dict[str, Any], Errors]:
    """Return the leaves of a dict, or of any container with named parts, by their tags.

    With `as_curves`, a vector gives a leaf for each element, and what is no number stays as it is.
    Raises TypeError or ValueError if `data` itself is bad.
    """
    if type(data) is dict:  # usually flat, with numbers under valid tags
        copy = data.copy()
        if _are_numbers(copy.values()) and known_tags(tuple(copy)):
            return copy, []
    elif not isinstance(data, Mapping):
        data = compute(data) if foreign.is_metric(data) else data
        data = named_parts(data, as_curves=True) or data
    walk = _Walk(only_numbers=as_curves)
    flat = flatten(data, walk.errors)
    if _are_numbers(flat.values()):
        return flat, walk.errors
    for tag, value in flat.items():
        if type(value) is float and tag not in walk.leaves:  # most values need no walk
            walk.leaves[tag] = value
        elif value is not None or as_curves:
            walk.add(tag, value)
    return walk.leaves, walk.errors


class ShortList(list[Any]):
    """A leaf of a few numbers in a plain list or tuple, which could also be meant as curves."""


def _is_short_list(value: Any) -> bool:
    is_short = isinstance(value, list | tuple) and 1 < len(value) <= _MAX_SHORT_LIST
    return is_short and all(map(_is_number, value))


def _are_numbers(values: Collection[Any]) -> bool:
    """Whether all are numbers or tensors without axes. Each type is looked at only once."""
    for kind in set(map(type, values)) - {float, int}:
        if (kind.__module__, kind.__name__) == ("torch", "Tensor"):
            tensors: list[Any] = [value for value in values if type(value) is kind]
            if any(tensor.ndim for tensor in tensors):
                return False
        elif not issubclass(kind, numbers.Number):
            return False
    return True


def _is_number(value: Any) -> bool:
    if type(value) in (float, int) or (foreign.is_plain_tensor(value) and not value.ndim):
        return True
    return isinstance(value, numbers.Number)


def _is_name(label: object, series: Any) -> bool:
    """Whether a Series' label names a group or a class, and is no row number, time or measure."""
    if isinstance(label, tuple):
        return all(_is_name(part, series) for part in label)
    return isinstance(label, str) or (isinstance(label, numbers.Integral) and has_labels(series))


def named_parts(value: Any, as_curves: bool) -> Mapping[Any, Any] | None:
    """Return the parts of a mapping, a record or a Series with labels, and else None."""
    if foreign.is_series(value):
        labels = (
            list(value.index) if len(value) <= (MAX_CURVES if as_curves else MAX_LABELS) else []
        )
        are_names = as_curves or all(_is_name(label, value) for label in labels)
        is_usable = labels and are_names and len(set(labels)) == len(labels)
        return dict(value.items()) if is_usable else None
    if foreign.is_instance(value, "numpy", "void") and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    if isinstance(value, tuple) and (names := getattr(type(value), "__match_args__", ())):
        return dict(zip(names, value, strict=False))  # also what `torch.max` returns
    if (fields := None if foreign.wandb_type(value) else fields_of(value)) is not None:
        if isinstance(value, Mapping):
            return fields
        return {name: part for name, part in fields.items() if str(name)[:1] != "_"}
    return dict(value) if foreign.is_keyed(value) and not foreign.is_omegaconf(value) else None


class _EndlessError(Exception):
    """Ends the walk through one value, from any depth."""


class _Walk:
    """Gathers the leaves of one call. A bad value costs only itself."""

    def __init__(self, only_numbers: bool) -> None:
        self.leaves: dict[str, Any] = {}
        self.errors: Errors = []
        self._only_numbers = only_numbers
        self._visits = 0

    def add(self, tag: str, value: Any) -> None:
        """Add the leaves of one of the call's values. One that has no end adds none."""
        count, self._visits = len(self.leaves), 0
        try:
            self._visit_all([(tag, value)], 0, self._only_numbers)
        except _EndlessError:
            while len(self.leaves) > count:
                self.leaves.popitem()
            message = f"got a value that contains itself, or has over {_MAX_PARTS:,} parts"
            self.errors.append((tag, ValueError(message)))

    def _visit_all(self, values: Iterable[tuple[str, Any]], depth: int, as_curves: bool) -> None:
        for tag, value in values:
            self._visits += 1
            if depth > MAX_DEPTH or self._visits > _MAX_PARTS:
                raise _EndlessError
            try:
                self._visit(tag, value, depth + 1, as_curves)
            except (TypeError, ValueError) as error:
                self.errors.append((tag, error))

    def _visit(self, tag: str, value: Any, depth: int, as_curves: bool) -> None:
        if _is_number(value):
            self._keep(tag, value)
        elif foreign.is_metric(value):
            self._visit_all([(tag, _result_of(value))], depth, as_curves=True)
        elif foreign.is_missing(value):
            if self._only_numbers or not (value is None or to_text(value)):  # None, or no date
                self._keep(tag, value)
        elif (text := to_text(value)) is not None:
            self._keep(tag, value if self._only_numbers else mask_tagged(tag, text))
        elif foreign.is_instance(value, "torch", "Size") and not as_curves:
            self._keep(tag, str(list(value)))
        elif dispatch.media_method(value):
            self._keep(tag, value)
        elif (parts := named_parts(value, as_curves)) is not None:
            if not parts and not isinstance(value, Mapping):
                raise TypeError(f"expected a value to log, got an empty {type(value).__name__}")
            self._visit_all(list(tagged_entries(parts, f"{tag}/", self.errors)), depth, as_curves)
        elif foreign.is_array(value):
            self._visit_array(tag, value, depth, as_curves)
        elif as_curves and isinstance(value, set | frozenset) and len(value) > 1:
            raise TypeError("expected a vector, got a set, which has no order; pass a list")
        elif not as_curves and _is_short_list(value):
            self._keep(tag, ShortList(value))
        elif is_collection(value):
            self._visit_list(tag, to_list(value), depth, as_curves)
        elif hasattr(type(value), "as_py"):  # one of Arrow's scalars
            self._visit_all([(tag, value.as_py())], depth, as_curves)
        else:
            self._keep(tag, value)

    def _visit_array(self, tag: str, array: Any, depth: int, as_curves: bool) -> None:
        if not _holds_numbers(array) and (plain := to_python(array)) is not array:
            return self._visit_all([(tag, plain)], depth, as_curves)
        shape = dispatch.shape_of(array) if as_curves else ()
        if math.prod(shape) <= 1:
            self._keep(tag, array)
        elif max(shape) == math.prod(shape):
            _check_curves(max(shape))
            # Elements of a CUDA tensor are fetched without waiting for the GPU.
            is_on_gpu = foreign.is_tensor(array) and array.is_cuda and not array.is_sparse
            items = array.detach().flatten() if is_on_gpu else _snapshot(array).ravel().tolist()
            self._visit_elements(tag, items, depth)
        elif len(shape) == 2 and not self._only_numbers:  # a metric's matrix
            self._keep(tag, [dict(enumerate(row)) for row in _snapshot(array).tolist()])
        else:
            raise ValueError(
                f"expected one number or a vector, got {describe_value(array)}; reduce it, or use "
                "add_histogram"
            )

    def _visit_list(self, tag: str, items: Sequence[Any], depth: int, as_curves: bool) -> None:
        if not items:
            if self._only_numbers:
                self._keep(tag, items)
            return
        methods = {"add_scalar"} if self._only_numbers else dispatch.item_methods(items)
        if methods == {dispatch.ROW} or (len(items) > 1 and methods <= dispatch.PICTURES):
            self._keep(tag, items)
        elif len(items) == 1:
            self._visit_all([(tag, items[0])], depth, as_curves)
        elif methods <= dispatch.NUMBERS:
            if as_curves:
                _check_curves(len(items))
                self._visit_elements(tag, items, depth)
            else:
                self._keep(tag, items)
        elif methods <= {"add_text", "add_scalar"}:
            self._keep(tag, _as_lines(tag, items))
        elif len(items) > MAX_NUMBERED:
            raise ValueError(f"expected at most {MAX_NUMBERED:,} media, got {len(items):,}")
        else:
            numbered = [(to_tag(f"{tag}_{number}"), item) for number, item in enumerate(items)]
            self._visit_all(numbered, depth, as_curves)

    def _visit_elements(self, tag: str, items: Iterable[Any], depth: int) -> None:
        named = [(join_key(f"{tag}/", number), item) for number, item in enumerate(items)]
        self._visit_all(named, depth, as_curves=True)

    def _keep(self, tag: str, value: object) -> None:
        if tag in self.leaves:
            raise ValueError(f"two values both get the tag {tag!r}; rename one")
        self.leaves[tag] = value


def _result_of(metric: Any) -> Any:
    result = compute(metric)
    if type(result) in (tuple, list) and any(getattr(part, "ndim", 0) for part in result):
        raise TypeError(
            f"expected a metric that gives numbers, got {type(metric).__name__}, which gives "
            "several arrays; log its plot(), or use add_pr_curve"
        )
    return result


def _holds_numbers(array: Any) -> bool:
    """Whether an array's elements are numbers, and not texts, dates, records or other objects."""
    if foreign.is_tensor(array) or not hasattr(array, "__array__"):
        return True
    import numpy as np

    dtype: Any = getattr(array, "dtype", None)
    if not hasattr(dtype, "kind"):  # a library with types of its own
        converted = np.asarray(array)
        if converted.ndim > len(getattr(array, "shape", converted.shape)):  # of records, or lists
            return False
        dtype = converted.dtype
    return dtype.kind in "biufcm" or (dtype.kind == "V" and not dtype.names)  # as JAX's bfloat16


def _snapshot(array: object) -> Any:
    from sglog.values.arrays import snapshot

    return snapshot(array)


def _check_curves(count: int) -> None:
    if count > MAX_CURVES:
        raise ValueError(
            f"expected a vector of at most {MAX_CURVES:,} numbers, got {count:,}; use add_histogram"
        )


def _as_lines(tag: str, items: Sequence[Any]) -> str:
    """Return a line for each item. Items that have several lines get a blank one between them."""
    texts = [
        str(to_python(item)) if (text := to_text(item)) is None else mask_tagged(tag, text)
        for item in items
    ]
    return ("\n\n" if any("\n" in text for text in texts) else "\n").join(texts)
