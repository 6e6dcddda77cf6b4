"""All that moves a run's data out of its folder or back: mirrors, uploads and downloads."""

from sglog.sync import remote_run
from sglog.sync.download import download
from sglog.sync.manager import Delivery, mirror_names
from sglog.sync.mirror_state import Note, damaged_notes, note_path, read_note, read_notes
from sglog.sync.refusals import describe_set_aside
from sglog.sync.status import unsynced

__all__ = [
    "Delivery",
    "Note",
    "damaged_notes",
    "describe_set_aside",
    "download",
    "mirror_names",
    "note_path",
    "read_note",
    "read_notes",
    "remote_run",
    "unsynced",
]
