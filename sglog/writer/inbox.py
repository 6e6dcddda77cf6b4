"""How other processes log to a run: they append calls to files that the run's writer reads.

Files need no connection, never block the sender, and keep the calls if the run has closed.

A sender can end without notice, and the writer polls each file five times a second. So the writer
seals a file that has stopped growing, by appending a mark, and deletes it. Only the lines before
the seal are recorded. A sender that finds the seal before its line writes it again to a new file.
"""

from __future__ import annotations

import base64
import collections
import dataclasses
import io
import json
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sglog._util import load_json, write_json
from sglog.format import layout
from sglog.values import Call, Deferred, Encoded, Payload, PendingScalar

_FILE_BYTES = 4 * 2**20
_SEAL = b"\0\n"  # JSON has no NUL, so this also ends a line that a kill has torn
_IDLE_SECONDS = 2.0
_OFFSETS = "read.json"
_UPLOAD = b'"upload"\n'
_FILE_FIELDS = ("other_formats", "extra_files")  # of `Encoded`


class InboxSender:
    """Appends one process's calls to the inbox of a run. Any thread may use it."""

    def __init__(self, folder: Path, run_id: str) -> None:
        self._folder = folder / layout.INBOX
        self._run_id = run_id
        self._lock = threading.RLock()
        self._start_file()

    def _start_file(self) -> None:
        self._path = self._folder / f"{self._run_id}.{time.time_ns()}.{os.getpid()}.jsonl"
        self._size, self._written_at = 0, time.monotonic()

    def send(self, call: Call) -> None:
        """Encode a call's values on this thread, and append it. Raises OSError if that fails."""
        values = [(tag, _pack(payload)) for tag, payload in call.values]
        self._append(json.dumps([values, call.axis, call.step, call.time, call.source]).encode())

    def request_upload(self) -> None:
        """Ask the process that holds the run to upload, once it has written the earlier calls."""
        self._append(_UPLOAD.rstrip())

    def is_recorded(self) -> bool:
        """Whether the writer has acknowledged all that was sent. It reads older files first."""
        offsets = load_json(self._folder / _OFFSETS, dict[str, int]) or {}
        return not self._path.exists() or offsets.get(self._path.name, 0) >= self._size

    def _append(self, line: bytes) -> None:
        with self._lock:
            # Well before the seal is due: on NFS, two machines' appends can overwrite each other.
            is_idle = time.monotonic() - self._written_at > _IDLE_SECONDS / 2
            if is_idle or self._size > _FILE_BYTES:
                self._start_file()
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                while not self._write(line + b"\n"):
                    self._start_file()
            except OSError:
                self._start_file()  # nothing may follow a torn line
                raise
            self._size += len(line) + 1
            self._written_at = time.monotonic()

    def _write(self, line: bytes) -> bool:
        """Append a line. Returns False if it came after a seal, and so will not be recorded."""
        with io.FileIO(self._path, "a+") as file:
            start = _append_to(file, line)
            file.seek(max(0, start - len(_SEAL)))
            return file.read(len(_SEAL)) != _SEAL


class Inbox:
    """The writer's end of the inbox: reads the senders' files, and deletes them once recorded."""

    def __init__(self, folder: Path, run_id: str, on_upload: Callable[[], None]) -> None:
        self.calls: collections.deque[Call] = collections.deque()
        """The calls that were read and are yet to be recorded, oldest first."""
        self._folder = folder / layout.INBOX
        self._run_id = run_id
        self._on_upload = on_upload
        self._offsets_file = self._folder / _OFFSETS
        self._offsets = load_json(self._offsets_file, dict[str, int]) or {}
        self._sizes: dict[str, tuple[int, float]] = {}  # and since when each file has had its size
        self._finished: set[str] = set()
        self._changed = False

    def receive(self, until: float) -> None:
        """Add to `calls` the new ones that were made up to the time `until`.

        Later ones stay for the next round, unless their sender's clock is ahead of this one.
        """
        if not os.path.isdir(self._folder):  # as in most runs, five times a second
            return
        for path in sorted(self._folder.glob(f"{self._run_id}.*.jsonl")):
            name, size = path.name, path.stat().st_size
            if name not in self._sizes or self._sizes[name][0] != size:
                self._sizes[name] = (size, time.monotonic())
            if size > self._offsets.setdefault(name, 0) and name not in self._finished:
                self._read(path, until)
        self.calls = collections.deque(sorted(self.calls, key=lambda call: call.time))

    def _read(self, path: Path, until: float) -> None:
        with path.open("rb") as file:
            file.seek(self._offsets[path.name])
            lines = file.readlines()
        now = time.time()
        for line in filter(lambda line: line.endswith(b"\n"), lines):
            if line.endswith(_SEAL) or line == b"\n":  # earlier versions' senders ended files so
                self._finished.add(path.name)
                return
            self._offsets[path.name] += len(line)  # first, so that a damaged line is passed
            self._changed = True
            if line == _UPLOAD:
                self._on_upload()
            else:
                values, *place = json.loads(line)
                call = Call([(tag, _unpack(item)) for tag, item in values], *place)
                if until < call.time <= now:
                    self._offsets[path.name] -= len(line)
                    return
                self.calls.append(call)

    def acknowledge(self, closing: bool = False) -> None:
        """Save how far the calls are recorded, so that no later launch repeats them.

        Also deletes the files that are idle, or when `closing`, all that were read to their end.
        """
        now = time.monotonic()
        for name, (size, since) in list(self._sizes.items()):
            if name not in self._finished and (closing or now - since > _IDLE_SECONDS):
                self._sizes[name] = (size, now)  # if sealing fails, it can wait
                self._seal(name)
        while self._finished:
            name = self._finished.pop()
            (self._folder / name).unlink(missing_ok=True)
            del self._offsets[name], self._sizes[name]
            self._changed = True
        if self._changed:
            write_json(self._offsets_file, self._offsets, durable=False)
            self._changed = False

    def _seal(self, name: str) -> None:
        """Append the seal. If unread lines lie before it, the next `receive` finishes the file."""
        try:
            with io.FileIO(self._folder / name, "a") as file:
                is_read = _append_to(file, _SEAL) <= self._offsets[name]
        except OSError as error:  # the recorder reports a full disk
            is_read = isinstance(error, FileNotFoundError)
        if is_read:
            self._finished.add(name)


def _append_to(file: io.FileIO, data: bytes) -> int:
    """Append `data`, in one write unless the disk is full, and return the offset of its start."""
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
    return file.tell() - len(data)


def _pack(payload: Payload) -> Any:
    if isinstance(payload, float):
        return payload
    assert not isinstance(payload, PendingScalar)
    value = payload.encode() if isinstance(payload, Deferred) else payload
    fields = {**dataclasses.asdict(value), "data": base64.b64encode(value.data or b"").decode()}
    if not value.warnings:
        del fields["warnings"]
    for name in _FILE_FIELDS:
        if files := fields.pop(name):  # an earlier release would refuse even an empty one
            fields[name] = {key: base64.b64encode(data).decode() for key, data in files.items()}
    return fields


def _unpack(item: Any) -> Payload:
    if isinstance(item, float):
        return item
    fields = {**item, "data": base64.b64decode(item["data"]) or None}
    for name in _FILE_FIELDS:
        fields[name] = {key: base64.b64decode(text) for key, text in item.get(name, {}).items()}
    if text := fields.pop("warning", None):  # as an earlier release wrote it
        fields["warnings"] = {"value": text}
    return Encoded(**fields)
