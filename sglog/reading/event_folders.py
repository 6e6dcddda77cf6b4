"""Which folders of TensorBoard's event files are runs, and which are parts of the run above."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event

from sglog._util import LoggerError
from sglog.format import layout, tfrecord
from sglog.reading import identity
from sglog.reading.source import Source

HPARAMS_FOLDER = re.compile(r"(^|/)\d{10}\.\d+$")
"""The end of the path of a folder that `add_hparams` made. It is named for the time."""

_TRAINING, _EVALUATION = "train", {"validation", "valid", "val", "eval", "test"}
_EVENTS_TO_JUDGE_BY = 200


def event_files(source: Source) -> list[str]:
    """Return the names of the files that TensorBoard would read in a folder, in its order."""
    return sorted(n for n in source.files if "tfevents" in n and not n.endswith(".profile-empty"))


def is_tensorboard_run(source: Source) -> bool:
    """Whether a folder has event files, or keeps them as Keras does: in `train` and `validation`.

    Only those names tell the parts of one run from a folder of several runs.
    """
    if event_files(source):
        return True
    if _TRAINING not in source.folders:
        return False
    parts = {name for name, child in subfolders(source) if event_files(child)}
    return _TRAINING in parts and (len(parts) == 1 or bool(parts & _EVALUATION))


def phases(run: Source) -> frozenset[str]:
    """Return the subfolders in which a TensorBoard run logs its phases, such as `valid`.

    Beside other experiments, one that is called `test` is an experiment too.
    """
    if not event_files(run):  # as Keras does
        return frozenset(run.folders)
    named = frozenset(run.folders) & {_TRAINING, *_EVALUATION}
    others = (
        name not in named and is_tensorboard_run(child) and not is_made_by_a_call(child, name)
        for name, child in subfolders(run)
    )
    return named if named and not any(others) else frozenset()


def is_made_by_a_call(source: Source, path: str) -> bool:
    """Whether `add_scalars` or `add_hparams` of a `SummaryWriter` made this folder in its run.

    `path` leads from the run to the folder. The name alone does not tell: `lr_0.1` is such a folder
    only if it holds nothing but the tag `lr`.
    """
    if not event_files(source):  # tensorboardX's add_scalars("loss", {"train": ...})
        return is_made_by_a_call(source.child(_TRAINING), f"{path}/{_TRAINING}")
    if HPARAMS_FOLDER.search(path):
        return any(tag.startswith("_hparams_/") for tag in _first_tags(source))
    tags = _first_tags(source) if re.search("[_/]", path) else set()
    return len(tags) == 1 and scalars_folder(tags.pop(), path) is not None


def scalars_folder(tag: str, path: str) -> re.Match[str] | None:
    """Find the tag in the path of a folder of `add_scalars(tag, {key: ...})`, before the key."""
    torchs, tensorboardxs = re.escape(f"{tag.replace('/', '_')}_"), re.escape(f"{tag}/")
    return re.search(f"(^|/)(?:{torchs}|{tensorboardxs})", path)


def _first_tags(source: Source) -> set[str]:
    """Return the tags of a folder's first events."""
    tags: set[str] = set()
    for name in event_files(source):
        with source.open(name) as file:
            _, payloads = next(tfrecord.read_batches(file, source.files[name], []), ([], []))
        for payload in payloads[:_EVENTS_TO_JUDGE_BY]:
            with contextlib.suppress(DecodeError):
                tags.update(str(value.tag) for value in Event.FromString(payload).summary.value)
        if tags:
            break
    return tags


def subfolders(source: Source) -> Iterator[tuple[str, Source]]:
    """Yield the name and source of each subfolder that can hold a part of the folder's run."""
    for name in source.folders:
        child = source.child(name)
        # Links can form a loop, and the wandb client keeps links to the event files.
        if name == layout.WANDB_CLIENT or child.is_link:
            continue
        try:
            is_separate_run = identity.is_sglog_run(child)
        except (OSError, LoggerError):  # deleted meanwhile, or another user's
            continue
        if not is_separate_run:
            yield name, child
