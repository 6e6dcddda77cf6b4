"""Joining two copies of an append-only log, when one of them is stale or damaged."""

from __future__ import annotations

import io
import json
from collections import Counter

from sglog.format import layout, tfrecord


def merge_logs(name: str, stored: bytes, local: bytes) -> bytes:
    """Return the log that has every sound entry of both copies, those of `stored` first.

    As a rule one copy extends the other, and is returned. An entry is a line, or one of
    TensorBoard's events.
    """
    if local.startswith(stored):
        return local
    if stored.startswith(local):
        return stored
    merged = _sound_entries(name, stored)
    unmatched = Counter(merged)
    for entry in _sound_entries(name, local):
        if unmatched[entry]:
            unmatched[entry] -= 1
        else:
            merged.append(entry)
    # If the local copy has them all, the stored one is damaged, and its gaps would spoil the order.
    return b"".join(merged) if unmatched.total() else local


def _sound_entries(name: str, data: bytes) -> list[bytes]:
    if layout.holds_events(name):
        batches = tfrecord.read_batches(io.BytesIO(data), len(data), damaged=[])
        return [tfrecord.frame(payload) for _, payloads in batches for payload in payloads]
    lines = [line + b"\n" for line in data.removesuffix(b"\n").split(b"\n")]
    if layout.SEGMENT.fullmatch(name):  # a whole record can follow a stretch of zeros
        return list(filter(_is_json, (line.rpartition(b"\0")[2] for line in lines)))
    return [line for line in lines if b"\0" not in line]


def _is_json(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (RecursionError, ValueError):
        return False
