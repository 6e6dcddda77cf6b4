"""projector_config.pbtxt, the list from which TensorBoard's projector finds a run's embeddings.

The records are the truth: each launch makes the list from them again. Its paths are relative, so
the folder can be moved.
"""

from __future__ import annotations

import operator
import time
from collections.abc import Container
from pathlib import Path

from sglog._util import atomic, log
from sglog.format import (
    Index,
    Position,
    Record,
    journal,
    layout,
    move_into,
    unnamed_label,
)

_HEADER = "# Written by sglog, from the run's records.\n"
_RECHECK_SECONDS = 2.0
# The projector's page puts a name into a URL unescaped, so these become characters that look alike.
_LOOK_ALIKES = {ord(sign): ord(sign) + 0xFEE0 for sign in "#%&+"}  # their full-width forms
_LOOK_ALIKES |= {code: 0x2400 + code for code in range(32)}  # the symbols for control characters


class ProjectorConfig:
    """Keeps the file up to date, on the writer thread. A run without embeddings has none."""

    def __init__(self, folder: Path, index: Index, supersedes: bool) -> None:
        """With `supersedes`, an embedding also replaces those of later steps."""
        self.to_come: Container[str] = ()
        """The names of the files that are still to be fetched from storage."""
        self._folder, self._supersedes = folder, supersedes
        self._records: list[Record] = []
        self._is_changed = self._lacks_files = False
        self._checked_at = 0.0
        if index.has_kind("embedding"):
            for record in journal.skim(folder, Position()):
                self.add(record)

    def add(self, record: Record) -> None:
        """List a record if it is an embedding, in place of its series' from the same step on."""
        if record.kind == "embedding":
            is_old = operator.ge if self._supersedes else operator.eq
            name, step = record.name, record.step
            kept = (r for r in self._records if r.name != name or not is_old(r.step, step))
            self._records = [*kept, record]
            self._is_changed = True

    def flush(self, force: bool) -> None:
        """Write the file if it is out of date. With `force`, look for missing files right now.

        An embedding is left out while a file of it is missing, as during a restore from storage:
        with one missing file, the projector shows no run at all.
        """
        is_time = force or time.monotonic() > self._checked_at + _RECHECK_SECONDS
        if self._is_changed or (self._lacks_files and is_time):
            self._update(expected=())

    def close(self) -> None:
        """List the embeddings that are still on their way too: they arrive after the last flush."""
        if self._lacks_files:
            self._update(self.to_come)

    def _update(self, expected: Container[str]) -> None:
        def is_whole(record: Record) -> bool:
            names = record.meta["files"].values()
            return all(name in expected or (self._folder / name).exists() for name in names)

        whole = list(filter(is_whole, self._records))
        self._write((_HEADER + "".join(map(_entry, whole))).encode())
        self._is_changed, self._lacks_files = False, len(whole) < len(self._records)
        self._checked_at = time.monotonic()

    def _write(self, text: bytes) -> None:
        path = self._folder / layout.PROJECTOR_CONFIG
        held = path.read_bytes() if path.exists() else b""
        if held.strip(b"\0") and not held.startswith(_HEADER.encode()):
            target = self._folder / layout.FILES / unnamed_label()
            move_into(self._folder, layout.PROJECTOR_CONFIG, target)
            log.warning("sglog: %s is sglog's, so yours is now in %s", path, target)
        if held != text:
            with atomic.replacing(path) as file:
                file.write(text)


def _entry(record: Record) -> str:
    """Return one embedding in protobuf's text format.

    It is written by hand because the module with the message's class imports TensorFlow, if any.
    """
    files, meta = record.meta["files"], record.meta
    name = f"{record.name.translate(_LOOK_ALIKES)}:{record.step:05d}"
    lines = [
        f"tensor_name: {_quoted(name)}",
        f"tensor_path: {_quoted(files['vectors.tsv'])}",
        f"tensor_shape: [{meta['vectors']}, {meta['dimensions']}]",
    ]
    if "metadata.tsv" in files:
        lines.append(f"metadata_path: {_quoted(files['metadata.tsv'])}")
    if "sprite.png" in files:
        path, side = _quoted(files["sprite.png"]), meta["thumbnail"]
        lines.append(f"sprite {{ image_path: {path} single_image_dim: [{side}, {side}] }}")
    return "embeddings {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _quoted(text: str) -> str:
    from google.protobuf import text_encoding

    return f'"{text_encoding.CEscape(text.encode(), False)}"'
