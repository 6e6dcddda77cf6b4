"""Noticing calls that are valid, but may not do what their author meant.

One is a step in the place of another argument. torch's `SummaryWriter` takes the step third, where
`add_histogram` has `bins`, and `add_image` and `add_images` have `data_format`. Most such calls
raise, and this covers those that cannot.
"""

from __future__ import annotations

import numbers

from sglog._util import ErrorReporter, describe_value


class MistakeDetector:
    """Is told of one logger's calls that have succeeded, and warns once of each mistake."""

    def __init__(self) -> None:
        self._reporter = ErrorReporter()
        self._rising: dict[str, tuple[int | None, list[int]]] = {}  # by tag: a step, and its counts

    def note_bins(self, tag: str, bins: object, step: object) -> None:
        """Warn if a tag's number of bins rises twice in a row while its step stays as it was."""
        if not (isinstance(bins, numbers.Integral) and (step is None or type(step) is int)):
            return
        last_step, counts = self._rising.get(tag, (step, []))
        count = int(bins)
        if step != last_step or not counts or count < counts[-1]:
            counts = [count]
        elif count > counts[-1]:
            counts = [*counts[-2:], count]
        self._rising[tag] = step, counts
        if len(counts) == 3:
            message = (
                f"add_histogram({tag!r}) got {counts} in turn for its third argument, which is the "
                "number of bins. If that is the step, pass it as global_step=."
            )
            self._reporter.warn("add_histogram", message)

    def note_data_format(self, method: str, tag: str, data_format: object) -> None:
        """Warn of a `data_format` that is no text. It went unread, as it does for a PIL image."""
        if data_format is not None and not isinstance(data_format, str):
            message = (
                f"{method}({tag!r}) got {describe_value(data_format)} for its third argument, "
                "data_format, and ignores it. If that is the step, pass it as global_step=."
            )
            self._reporter.warn(method, message)

    def note_short_list(self, method: str, tag: str) -> None:
        """Warn of a few numbers that become a histogram, such as the rates of parameter groups."""
        message = (
            f"{method}({tag!r}) got a short list of numbers, and logs it as a histogram. For a "
            "curve each, use add_scalars. For a histogram without this warning, use add_histogram."
        )
        self._reporter.warn(f"short list {tag}", message)
