"""Follows the log of the client's service, which is the only place where it tells of a failure.

After one refused request the client stops sending rows for good, and it gives up on a refused
file. Either way its calls, `finish` among them, go on returning as usual.
"""

from __future__ import annotations

import json
from pathlib import Path

from sglog.backends.wandb import internals
from sglog.backends.wandb.internals import ClientRun


class ClientLog:
    """What one client run has logged, as of the last `read`."""

    def __init__(self, run: ClientRun) -> None:
        self.is_readable = True
        self.stream_failure: str | None = None
        """Why the client has stopped sending rows."""
        self.upload_failure: str | None = None
        """Why it has given up on a file or on the config. Whoever acts on that clears it."""
        self.oversized: set[str] = set()
        """The run files that were refused for their size."""
        self._run, self._offset = run, 0
        self._request: internals.LogEvent = ""
        self._rows_were_accepted = False

    @property
    def shows_no_accepted_rows(self) -> bool:
        """Whether the log shows requests, but none with rows that the server has accepted."""
        return bool(self._request) and not self._rows_were_accepted

    def read(self) -> None:
        """Read the log's new lines, and update the attributes from them."""
        try:
            with Path(self._run.settings.log_internal).open("rb") as file:
                file.seek(self._offset)
                data = file.read().rpartition(b"\n")[0]
        except (AttributeError, OSError) as error:
            self.is_readable = False
            if isinstance(error, AttributeError):
                cost = "a failed upload is noticed only at close"
                internals.warn_missing_internal("log", cost, error)
            return
        self._offset += len(data)
        for line in data.decode(errors="replace").splitlines():
            self._take(line)

    def _take(self, line: str) -> None:
        match event := internals.log_event(line):
            case "sending" | "sending rows":
                self._request = event
            case "sent":
                self._rows_were_accepted |= self._request == "sending rows"
            case "stream failed":
                self.stream_failure = _message(line)
            case "upload failed":
                self.upload_failure = _message(line)
                self.oversized.update(filter(None, [internals.oversized_upload(line)]))


def _message(line: str) -> str:
    entry = json.loads(line)
    return " ".join(str(entry[key]) for key in ("msg", "error") if key in entry)
