"""experiment_logs.txt: the config and each add_scalars call, for people."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from pathlib import Path

from sglog.records import Record
from sglog.run import layout
from sglog.run.append_file import AppendFile


class TextLog(AppendFile):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / layout.TEXT_LOG)
        if self.path.is_file() and self.path.stat().st_size:
            with self.path.open("rb") as file:
                file.seek(-1, 2)
                if file.read() != b"\n":  # the last launch was killed in mid-line
                    self.add(b"\n")

    def config(self, record: Record) -> None:
        text = json.dumps(record.value, indent=2, ensure_ascii=False)
        self._line(record, f"config {_one_line(record.tag)}: {text}")

    def scalars(self, records: Sequence[Record]) -> None:
        parts, place = [], None
        for record in records:
            if place != (record.axis, record.step):
                place = (record.axis, record.step)
                parts.append(f"[{_one_line(record.axis)} {record.step}]")
            parts.append(f"{_one_line(record.tag)}: {record.value:.8g}")
        self._line(records[0], "  ".join(parts))

    def _line(self, record: Record, text: str) -> None:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.time))
        self.add(f"{stamp}  {text}\n".encode())


def _one_line(text: str) -> str:
    return text if text.isprintable() else repr(text)
