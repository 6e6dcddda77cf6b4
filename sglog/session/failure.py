"""The alert for a run that has failed."""

from __future__ import annotations

import traceback
from typing import NamedTuple

from sglog._util.secrets import mask_console_line
from sglog.values import Encoded
from sglog.values.encoders.alerts import MAX_TEXT_LENGTH, alert_payload, shortened

_MAX_CAUSE_LENGTH = 200


class FormattedException(NamedTuple):
    """An exception as text, which unlike the exception keeps no frame's tensors alive."""

    kind: str
    message: str
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> FormattedException:
        """Describe an exception, or the one that it answers with `sys.exit`, as Hydra does."""
        while isinstance(error, SystemExit) and error.__context__ is not None:
            error = error.__context__
        report = traceback.TracebackException.from_exception(error)
        return cls(type(error).__name__, str(report), "".join(report.format()))


def failure_alert(failure: FormattedException | None) -> Encoded:
    """Return an alert with the traceback, masked as console.log would have it.

    None stands for a failure of which only the status is known.
    """
    if failure is None:
        return alert_payload("The run failed", "", "error", "exception")
    message, text = (
        mask_console_line(shortened(part, MAX_TEXT_LENGTH))
        for part in (failure.message, failure.traceback)
    )
    cause = f"{failure.kind}: {message.strip()}".partition("\n")[0].removesuffix(": ")
    return alert_payload(f"The run failed: {cause[:_MAX_CAUSE_LENGTH]}", text, "error", "exception")
