"""Waiting, off the training thread, for numbers that a GPU has yet to send."""

from __future__ import annotations

import dataclasses
import math
import time

from sglog._util import ErrorReporter, describe_error
from sglog.values import Call, Payload, PendingScalar

POLL_SECONDS = 0.001


class DeviceScalarPoller:
    """Replaces the `PendingScalar` payloads of calls by their numbers, once those have arrived."""

    def __init__(self, reporter: ErrorReporter) -> None:
        self.timeout = math.inf
        """Seconds to wait for a silent device. One that hangs in a collective never answers."""
        self._reporter = reporter
        self._silent_since = math.inf

    def collect(self, call: Call) -> Call | None:
        """Return the call with its numbers in place, or None while one is still on its way.

        A number whose device has failed or timed out is reported and left out.
        """
        values: list[tuple[str, Payload]] = []
        for tag, payload in call.values:
            try:
                value = self._poll(payload) if isinstance(payload, PendingScalar) else payload
            except (RuntimeError, TimeoutError) as error:
                cause = describe_error(error)
                message = f"{tag!r} is lost, as is all that the GPU has not sent ({cause})."
                self._reporter.fail("device", message, error)
                continue
            if value is None:
                return None
            values.append((tag, value))
        if len(values) == len(call.values):
            self._silent_since = math.inf
        return dataclasses.replace(call, values=values)

    def _poll(self, payload: PendingScalar) -> float | None:
        if (number := payload.poll()) is None:
            self._silent_since = min(self._silent_since, time.monotonic())
            if time.monotonic() - self._silent_since > self.timeout:
                raise TimeoutError(f"no answer in {self.timeout:g} s")
        return number

    def wait_for(self, call: Call) -> Call:
        """Return the call with its numbers in place, waiting for them if need be."""
        while (collected := self.collect(call)) is None:
            time.sleep(POLL_SECONDS)
        return collected
