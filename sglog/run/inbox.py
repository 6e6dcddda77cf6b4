"""How other processes log to a run: they append calls to files that the run's writer reads.

Files need no connection, never block the sender, and keep the calls if the run has closed.
"""

from __future__ import annotations

import base64
import collections
import dataclasses
import json
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sglog.run import atomic, layout
from sglog.values.payload import Call, Deferred, Encoded, InFlight, Payload

_FILE_BYTES = 4 * 2**20
_END_OF_FILE = b"\n"  # an empty line: the sender has moved on, and the file can go
_UPLOAD = b'"upload"\n'


class Sender:
    def __init__(self, folder: Path, run_id: str) -> None:
        self._folder = folder / layout.INBOX
        self._run_id = run_id
        self._lock = threading.RLock()
        self._start_file()

    def _start_file(self) -> None:
        self._path = self._folder / f"{self._run_id}.{time.time_ns()}.{os.getpid()}.jsonl"
        self._size = 0

    def send(self, call: Call) -> None:
        values = [(tag, _pack(payload)) for tag, payload in call.values]
        self._append(json.dumps([values, call.axis, call.step, call.time, call.source]).encode())

    def request_upload(self) -> None:
        self._append(_UPLOAD.rstrip())

    def _append(self, line: bytes) -> None:
        with self._lock:
            self._size += len(line)
            is_full = self._size > _FILE_BYTES
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                with self._path.open("ab") as file:
                    file.write(line + b"\n" + (_END_OF_FILE if is_full else b""))
            except OSError:
                self._start_file()  # nothing may follow a torn line
                raise
            if is_full:
                self._start_file()


class Inbox:
    def __init__(self, folder: Path, run_id: str, on_upload: Callable[[], None]) -> None:
        self.calls: collections.deque[Call] = collections.deque()
        """Read, and waiting to be recorded, oldest first."""
        self._folder = folder / layout.INBOX
        self._run_id = run_id
        self._on_upload = on_upload
        self._note = self._folder / "read.json"
        self._offsets: dict[str, int] = atomic.read_note(self._note, {str: int})
        self._finished: set[str] = set()
        self._changed = False

    def receive(self, until: float) -> None:
        """Leaves the calls made since `until`, unless their clock is ahead of this one."""
        if not os.path.isdir(self._folder):  # as in most runs, five times a second
            return
        for path in sorted(self._folder.glob(f"{self._run_id}.*.jsonl")):
            if path.stat().st_size > self._offsets.setdefault(path.name, 0):
                self._read(path, until)
        self.calls = collections.deque(sorted(self.calls, key=lambda call: call.time))

    def _read(self, path: Path, until: float) -> None:
        with path.open("rb") as file:
            file.seek(self._offsets[path.name])
            lines = file.readlines()
        now = time.time()
        for line in filter(lambda line: line.endswith(b"\n"), lines):
            self._offsets[path.name] += len(line)  # first, so that a damaged line is passed
            self._changed = True
            if line == _END_OF_FILE:
                self._finished.add(path.name)
            elif line == _UPLOAD:
                self._on_upload()
            else:
                values, *place = json.loads(line)
                call = Call([(tag, _unpack(item)) for tag, item in values], *place)
                if until < call.time <= now:
                    self._offsets[path.name] -= len(line)
                    return
                self.calls.append(call)

    def acknowledge(self) -> None:
        """Note how far the calls are recorded, so that no later launch repeats them."""
        while self._finished:
            name = self._finished.pop()
            (self._folder / name).unlink(missing_ok=True)
            del self._offsets[name]
        if self._changed:
            atomic.write_json(self._note, self._offsets, durable=False)
            self._changed = False


def _pack(payload: Payload) -> Any:
    if isinstance(payload, float):
        return payload
    assert not isinstance(payload, InFlight)
    value = payload.encode() if isinstance(payload, Deferred) else payload
    return {**dataclasses.asdict(value), "data": base64.b64encode(value.data or b"").decode()}


def _unpack(item: Any) -> Payload:
    if isinstance(item, float):
        return item
    return Encoded(**{**item, "data": base64.b64decode(item["data"]) or None})
