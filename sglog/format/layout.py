"""The names of the files in a run folder, and what a name says about its file.

A name is a path relative to the run folder, with forward slashes.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Container, Iterable
from pathlib import Path

MANIFEST = "run.json"
CONFIG = "config.json"
TEXT_LOG = "experiment_logs.txt"
CONSOLE_LOG = "console.log"
PROJECTOR_CONFIG = "projector_config.pbtxt"
MEDIA = "media"
FILES = "files"
CHECKPOINTS = "checkpoints"
PREVIOUS = "previous"
WANDB_CLIENT = "wandb"
WANDB_ID_PREFIX = "wandb_id."
MLFLOW_ID_PREFIX = "mlflow_id."
TRACKIO_ID_PREFIX = "trackio_id."
CLEARML_ID_PREFIX = "clearml_id."
PRIVATE = ".sglog"
LOCK = f"{PRIVATE}/lock"
HEARTBEAT = f"{PRIVATE}/heartbeat"
POSTED_DEATH_PREFIX = f"{PRIVATE}/death_posted."
LEASES = f"{PRIVATE}/leases"
INDEX = f"{PRIVATE}/index.json"
LEDGER = f"{PRIVATE}/uploads.json"
FURTHER_LEDGERS = f"{PRIVATE}/uploads"
MIRRORS = f"{PRIVATE}/mirrors"
LISTINGS = f"{PRIVATE}/listings"
CATALOGUE = f"{PRIVATE}/trainer_checkpoints.json"
INBOX = f"{PRIVATE}/inbox"
VERSIONS = f"{PRIVATE}/versions"
LEFTOVERS = ".sglog-leftovers.json"  # only in storage
SAVE_TIMES = f"{PRIVATE}/save_times"
SHARDED_SUFFIX = ".dcp"
SUB_RUN_MARK = "subrun"

SEGMENT = re.compile(r"records\.(\d+)\.jsonl")
_NUMBERED_CHECKPOINT = re.compile(r"ckpt_(\d+)\.(pth|dcp(/.*)?)")
MEDIA_FOLDER = re.compile(rf"{MEDIA}/[a-z]+-([^/]*-)?[0-9a-f]{{12}}")
_TRAINER_CHECKPOINT = re.compile(
    r"(^|/)checkpoint-\d+/|\.ckpt($|/)|/(model|runner)\.(\d{4,}|last|best)\.pth$"
)
_SUB_RUN_FILE = re.compile(rf"/events\.out\.tfevents\.\d+\.{SUB_RUN_MARK}\d{{6}}[^/]*$")
_MEDIA_FILE = re.compile(f"{MEDIA_FOLDER.pattern}/")
_MEDIA_DIGEST = re.compile(r"/-?\d+-([0-9a-f]{12})\.[^/]*$")
_UNSAFE_CHARACTER = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*%]|^\.|(?<=tf)e(?=vents)')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def segment_name(stamp: int) -> str:
    """Return the name of the record file with this number, which is a time in milliseconds."""
    return f"records.{stamp:013d}.jsonl"


def is_event_file(name: str) -> bool:
    """Whether this is a TensorBoard event file at the top level, whoever wrote it."""
    return name.startswith("events.out.tfevents.") and "/" not in name


def is_foreign_event_file(name: str) -> bool:
    """Whether this is an event file that another writer than sglog made."""
    return is_event_file(name) and not re.search(r"\.(sglog\d{6}|hparams$)", name)


def holds_events(name: str) -> bool:
    """Whether this is an event file at the top level, or one that sglog wrote in a sub-run."""
    return is_event_file(name) or bool(_SUB_RUN_FILE.search(name))


def is_checkpoint(name: str) -> bool:
    """Whether this is a .pth file at the top level, as `add_checkpoint` writes them."""
    return name.endswith(".pth") and "/" not in name


def is_named_like_a_trainers(name: str) -> bool:
    """Whether transformers, Lightning or Catalyst would give a checkpoint's file this name."""
    return bool(_TRAINER_CHECKPOINT.search(name))


def is_identity(name: str) -> bool:
    """Whether this file is needed to continue the same run in every backend."""
    id_files = (WANDB_ID_PREFIX, MLFLOW_ID_PREFIX, TRACKIO_ID_PREFIX, CLEARML_ID_PREFIX)
    return name in (MANIFEST, CATALOGUE) or name.startswith((*id_files, f"{MIRRORS}/"))


def is_log(name: str) -> bool:
    """Whether this is a record file, config.json or one of the two text logs."""
    return name in (CONFIG, TEXT_LOG, CONSOLE_LOG) or bool(SEGMENT.fullmatch(name))


def grows(name: str) -> bool:
    """Whether sglog only ever appends to this file."""
    return holds_events(name) or (is_log(name) and name != CONFIG)


def is_shared_by_launches(name: str) -> bool:
    """Whether any launch may replace this file. Checkpoints have a rule of their own."""
    return not (SEGMENT.fullmatch(name) or holds_events(name) or is_checkpoint(name))


def is_rewritten(name: str) -> bool:
    """Whether sglog replaces this file by a new version as the run goes on."""
    return is_identity(name) or name == CONFIG


def is_sent_with_records(name: str) -> bool:
    """Whether this is a record file, or a small one that goes to storage as early as they do."""
    return bool(SEGMENT.fullmatch(name)) or (is_rewritten(name) and name != CATALOGUE)


def is_media(name: str) -> bool:
    """Whether this is the file of a logged picture, video or the like. It never changes."""
    return bool(_MEDIA_FILE.match(name))


def is_history(name: str) -> bool:
    """Whether sglog itself writes this file as part of the run. Checkpoints do not count."""
    is_for_tensorboard = holds_events(name) or name == PROJECTOR_CONFIG
    return is_identity(name) or is_log(name) or is_for_tensorboard or is_media(name)


def is_reserved(name: str) -> bool:
    """Whether a user's file of this name would get in the way of sglog's own."""
    return is_history(name) or name.split("/")[0] in (MEDIA, PREVIOUS, WANDB_CLIENT, PRIVATE)


def file_names(folder: Path, path: Path) -> list[str]:
    """Return the names in `folder` of the file `path`, or of all the files under it, sorted."""
    # Not rglob, which raises if a folder is deleted meanwhile.
    below = (Path(root, name) for root, _, names in os.walk(path) for name in names)
    paths = sorted(below) if path.is_dir() else [path]
    return [file.relative_to(folder).as_posix() for file in paths if file.is_file()]


def containing(name: str, candidates: Container[str]) -> str | None:
    """Return the candidate that is `name` or the nearest folder above it, or None."""
    while name and name not in candidates:
        name = name.rpartition("/")[0]
    return name or None


def slug(text: str) -> str:
    """Return a short file name for any text. A digest keeps apart texts that look alike."""
    # TensorBoard reads every file that has "tfevents" in its name.
    readable = re.sub(r"[^A-Za-z0-9_]+|(?<=tf)(?=events)", "-", text).strip("-")[:48]
    return f"{readable}-{_digest(text.encode())}".lstrip("-")


def media_name(kind: str, series: str, step: int, data: bytes, suffix: str) -> str:
    """Return the name of a media file in the run folder.

    It depends on the contents, so that a step logged again never overwrites an earlier file.
    """
    letters = re.sub("[^a-z]", "", kind)  # every release knows its media by `MEDIA_FOLDER`
    return f"{MEDIA}/{letters}-{slug(series)}/{step}-{_digest(data)}{suffix}"


def matches_media_name(name: str, data: bytes) -> bool | None:
    """Whether a media file holds what it was named for, or None if its name does not tell.

    An MP4 is named after the GIF beside it.
    """
    match = _MEDIA_DIGEST.search(name)
    return match[1] == _digest(data) if match and not name.endswith(".mp4") else None


def highest_checkpoint_step(names: Iterable[str]) -> int:
    """Return the highest step among the numbered checkpoints and their files, or else -1."""
    matches = map(_NUMBERED_CHECKPOINT.fullmatch, names)
    return max((int(match[1]) for match in matches if match), default=-1)


def numbered_checkpoint_name(step: int) -> str:
    """Return the file name of a checkpoint that is named by its step."""
    return f"ckpt_{step}.pth"


def checkpoint_name(tag: str) -> str:
    """Return `<tag>.pth`, with percent escapes for what some system forbids in a file name."""
    stem = _UNSAFE_CHARACTER.sub(lambda match: f"%{ord(match[0]):02X}", tag.removesuffix(".pth"))
    if _WINDOWS_DEVICE.match(stem):
        stem = f"%{ord(stem[0]):02X}{stem[1:]}"
    return f"{stem if 0 < len(stem.encode()) <= 200 else slug(tag)}.pth"


def numbered_sharded_name(step: int) -> str:
    """Return the folder name of a sharded checkpoint that is named by its step."""
    return f"ckpt_{step}{SHARDED_SUFFIX}"


def sharded_name(tag: str) -> str:
    """Return `<tag>.dcp`, the folder of a sharded checkpoint, escaped as by `checkpoint_name`."""
    stem = checkpoint_name(tag.removesuffix(SHARDED_SUFFIX)).removesuffix(".pth")
    return f"{stem}{SHARDED_SUFFIX}"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
