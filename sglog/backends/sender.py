"""What every service does with a record before its own code takes over.

A backend declares one table of kinds, and subclasses `RecordSender`:

    KIND_TABLE = {"scalar": Route.SCALAR, "image": to_image, "removal": Route.IGNORE, ...}

    class MyBackend(Backend):
        native_kinds = frozenset(KIND_TABLE)

The table needs a row for each of `BASIC_KINDS`. Any other kind without one arrives as its fallback.
"""

from __future__ import annotations

import abc
import enum
from collections.abc import Mapping
from typing import Generic, TypeVar

from sglog.backends.base import RunInfo
from sglog.checkpoints import files_of_record, fingerprint
from sglog.format import Position, Record

Converter = TypeVar("Converter")
"""A service's own description of how it shows one kind of media."""

_START = Position()


class Route(enum.Enum):
    """The rows of a table of kinds that mean the same for every service."""

    SCALAR = enum.auto()
    """The record goes to `add_scalar`."""
    CONFIG = enum.auto()
    """Its values are gathered in `configs`, and `config_changed` is called."""
    CHECKPOINT = enum.auto()
    """The record goes to `add_checkpoint`, if the user sends checkpoints."""
    FILE = enum.auto()
    """The file, or each file of the folder, goes to `add_file`."""
    REMOVAL = enum.auto()
    """The record, which says that retention deleted a checkpoint, goes to `remove_checkpoint`."""
    ALERT = enum.auto()
    """The record goes to `add_alert`. Without this row it arrives as text."""
    SUMMARY = enum.auto()
    """The record goes to `add_summary`. Without this row it arrives as text."""
    IGNORE = enum.auto()
    """The service has no use for the kind."""


class RecordSender(abc.ABC, Generic[Converter]):
    """Routes records to one run of a service by a table of kinds, leaving out what it holds."""

    numbers_include_alerts_and_summary = False
    """Whether `numbers_sent_until` also covers alerts and summaries, so that they are left out."""

    def __init__(
        self,
        run: RunInfo,
        kind_table: Mapping[str, Route | Converter],
        *,
        numbers_sent_until: Position = _START,
        files_sent_until: Position = _START,
    ) -> None:
        """The service already has the numbers and the files of the records up to these."""
        self.run = run
        self.numbers_sent_until, self.files_sent_until = numbers_sent_until, files_sent_until
        self.configs = {tag: dict(config) for tag, config in run.configs.items()}
        """The current configs by tag. They begin as those of earlier launches: send those too."""
        self._kind_table = kind_table

    def route(self, record: Record) -> None:
        """Hand a record to the method that its kind's row names."""
        route = self._kind_table.get(record.kind, Route.IGNORE)  # a later release may add kinds
        if route is Route.SCALAR:
            if record.position > self.numbers_sent_until:
                self.add_scalar(record)
        elif not isinstance(route, Route):
            self.add_media(record, route)
        elif route is Route.CONFIG:
            self._route_config(record)
        elif route is Route.CHECKPOINT:
            self._route_checkpoint(record)
        elif route is Route.FILE:
            self._route_file(record)
        elif route is Route.REMOVAL:
            if self.run.save_checkpoints and record.position > self.files_sent_until:
                self.remove_checkpoint(record)
        elif route is Route.ALERT and self._may_lack_alert_or_summary(record):
            self.add_alert(record)
        elif route is Route.SUMMARY and self._may_lack_alert_or_summary(record):
            self.add_summary(record)

    def _may_lack_alert_or_summary(self, record: Record) -> bool:
        is_new = record.position > self.numbers_sent_until
        return is_new or not self.numbers_include_alerts_and_summary

    def _route_config(self, record: Record) -> None:
        if not self.is_from_earlier_launch(record):
            self.configs.setdefault(record.tag, {}).update(record.value)
            self.config_changed()

    def _route_checkpoint(self, record: Record) -> None:
        if self.run.save_checkpoints and record.position > self.files_sent_until:
            self.add_checkpoint(record)
        else:
            self.skip_checkpoint(record)

    def _route_file(self, record: Record) -> None:
        is_wanted = self.run.save_checkpoints or "checkpoint" not in record.meta  # a trainer's
        if is_wanted and record.position > self.files_sent_until:
            for name in files_of_record(record, self.run.folder):
                self.add_file(name, record)

    def is_from_earlier_launch(self, record: Record) -> bool:
        """Return whether the record was logged before this launch or sync began."""
        return record.position <= self.run.launch_start

    @abc.abstractmethod
    def add_scalar(self, record: Record) -> None:
        """Gather a scalar that the service lacks."""

    @abc.abstractmethod
    def add_media(self, record: Record, converter: Converter) -> None:
        """Gather a record with its kind's row of the table. The service may already hold it."""

    @abc.abstractmethod
    def add_file(self, name: str, record: Record) -> None:
        """Gather the file at the path `name` within the run folder, which `record` tells of."""

    @abc.abstractmethod
    def config_changed(self) -> None:
        """See that `configs` is sent at the next flush."""

    def add_alert(self, record: Record) -> None:
        """Gather an alert, which `Alert.of(record)` gives.

        Unless `numbers_include_alerts_and_summary`, the service may already hold it. It must not
        notify anybody twice.
        """
        raise NotImplementedError

    def add_summary(self, record: Record) -> None:
        """Gather changes to the summary. As with an alert, the service may already hold them.

        `summary_values(record.value)` gives all of them, with None for a key that is removed.
        `summary_numbers(record)` gives the numbers, under names that no curve has.
        """
        raise NotImplementedError

    def remove_checkpoint(self, record: Record) -> None:
        """Drop the service's copy of the checkpoint `record.tag`, once a later one has arrived."""
        raise NotImplementedError

    def add_checkpoint(self, record: Record) -> None:
        """Send a checkpoint as a file, unless the file is no longer that earlier launch's save."""
        if not self.is_from_earlier_launch(record) or self._is_last_save(record):
            self.add_file(record.tag, record)

    def skip_checkpoint(self, record: Record) -> None:
        """Clean up after a checkpoint that is not sent. Most services have nothing to do."""

    def _is_last_save(self, record: Record) -> bool:
        """Return whether the file is still the save that an earlier launch's record tells of."""
        is_last = self.run.checkpoints.get(record.tag) == record.meta
        return is_last and fingerprint.is_save(self.run.folder / record.tag, record.meta)
