"""Reading the scalars and hparams of TensorBoard's event files, for a run without records."""

from __future__ import annotations

import struct
from collections.abc import Container, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from tensorboard.compat.proto import types_pb2
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from sglog.format import tfrecord
from sglog.reading import damage, event_folders, lone_scalars
from sglog.reading.history import History, pack_point
from sglog.reading.source import Source
from sglog.values import DEFAULT_AXIS


def read(source: Source, with_subfolders: bool, nested: Container[str] = ()) -> History:
    """Read a folder's event files. The tags of a subfolder get its path as a prefix.

    `nested` has the paths of the subfolders to leave out, with all that is below them.
    """
    history = History()
    for path, folder in _walk(source, "", nested) if with_subfolders else [("", source)]:
        reader = _FolderReader(history, path)
        for name in event_folders.event_files(folder):
            reader.read(folder, name)
    return history


def size(source: Source) -> int:
    """Return the size of all the event files that `read` can read in a folder."""
    folders = (folder for _, folder in _walk(source, "", ()))
    return sum(item.files[name] for item in folders for name in event_folders.event_files(item))


def _walk(source: Source, path: str, nested: Container[str]) -> Iterator[tuple[str, Source]]:
    yield path, source
    for name, child in event_folders.subfolders(source):
        if (below := f"{path}/{name}" if path else name) not in nested:
            yield from _walk(child, below, nested)


class _FolderReader:
    """Adds the event files of one folder, at `path` within the run, to a `History`."""

    def __init__(self, history: History, path: str) -> None:
        self._history, self._path = history, path
        self._curves: dict[str, bytearray] = {}
        self._by_middle: dict[bytes, bytearray] = {}  # the same, for `lone_scalars`
        self._plugins: dict[str, str] = {}  # only a tag's first value need name its plugin

    def read(self, source: Source, name: str) -> None:
        damaged: list[int] = []
        with source.open(name) as file:
            for offsets, payloads in tfrecord.read_batches(file, source.files[name], damaged):
                middles, points = lone_scalars.split(payloads)
                for at, packed in enumerate(map(self._by_middle.get, middles)):
                    if packed is not None:
                        packed += points[at]
                        continue
                    try:
                        self._add_event(Event.FromString(payloads[at]))
                    except (DecodeError, TypeError, ValueError):
                        damaged.append(offsets[at])
        damage.report(source.url_of(name), "record at byte", sorted(damaged))

    def _add_event(self, event: Any) -> None:
        step, time = event.step, event.wall_time
        for value in event.summary.value[:]:  # a slice is faster to loop over
            # Any other kind of value reads as a `simple_value` of 0.
            if (number := value.simple_value) and (packed := self._curves.get(value.tag)):
                packed += pack_point(step, time, number)
            else:
                self._add_value(event, value)

    def _add_value(self, event: Any, value: Any) -> None:
        tag, plugin = value.tag, value.metadata.plugin_data
        if not isinstance(tag, str):  # protobuf can hand over bytes that are not UTF-8
            raise TypeError("the tag is not text")
        if plugin.plugin_name:
            self._plugins[tag] = plugin.plugin_name
        if value.HasField("simple_value"):
            self._add_point(event, tag, value.simple_value)
        elif value.HasField("tensor") and self._plugins.get(tag) == "scalars":
            self._add_point(event, tag, _number(value.tensor))
        elif plugin.plugin_name == "hparams" and (hparams := _hparams(plugin.content)):
            self._history.configs.setdefault("hparams", hparams)  # TensorBoard keeps the first

    def _add_point(self, event: Any, tag: str, number: float) -> None:
        if tag not in self._curves:
            name = self._name(tag)
            self._curves[tag] = self._history.series_for(name, "scalar", name, DEFAULT_AXIS).packed
            self._by_middle[lone_scalars.middle(tag)] = self._curves[tag]
        self._curves[tag] += pack_point(event.step, event.wall_time, number)

    def _name(self, tag: str) -> str:
        """Return the name of a tag's curve, which depends on the folder that it is in.

        `add_scalars(tag, {key: ...})` writes the tag in a subfolder that is named for both.
        """
        path = event_folders.HPARAMS_FOLDER.sub("", self._path)
        if found := event_folders.scalars_folder(tag, path):
            name = f"{path[: found.end(1)]}{tag}/{path[found.end() :]}"
        else:
            name = f"{path}/{tag}" if path else tag
        while name in self._history.series:  # two tags never merge
            name = f"{name} ({self._path})"
        return name


def _number(tensor: Any) -> float:
    if tensor.dtype == types_pb2.DT_FLOAT and tensor.float_val:
        return float(tensor.float_val[0])
    if tensor.dtype == types_pb2.DT_FLOAT and len(tensor.tensor_content) == 4:  # TensorFlow's way
        return float(struct.unpack("<f", tensor.tensor_content)[0])
    from tensorboard.util.tensor_util import make_ndarray  # slow to import, and to call

    return float(make_ndarray(tensor).item())


def _hparams(content: bytes) -> dict[str, Any]:
    hparams = HParamsPluginData.FromString(content).session_start_info.hparams
    return {name: _plain(hparams[name]) for name in sorted(hparams)}


def _plain(value: Any) -> Any:
    field = value.WhichOneof("kind")
    if field not in ("bool_value", "number_value", "string_value"):
        return None
    item = getattr(value, field)
    # Every number is stored as a float, and a batch size should not read as 32.0.
    return (
        int(item) if field == "number_value" and item.is_integer() and abs(item) < 2**53 else item
    )
