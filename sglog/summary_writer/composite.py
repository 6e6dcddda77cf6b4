"""The calls of `SummaryWriter` that look one way in TensorBoard, and another everywhere else."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sglog._util import describe_value
from sglog.format import SUMMARY_TAG
from sglog.loggers import Edit
from sglog.summary_writer.file_writer import FileWriter, shown
from sglog.values import Encoded, GlobalStep, is_tensor, to_float, to_tag
from sglog.values.encoders.config import config_payload
from sglog.values.encoders.summary import summary_payload

_HPARAMS = "hparams"


def add_scalars(
    file: FileWriter, main_tag: str, values: Mapping[Any, Any], step: GlobalStep, walltime: object
) -> None:
    """Log each number as `main_tag/key`. TensorBoard gets it as `main_tag`, in a sub-run."""
    if not isinstance(values, Mapping):
        raise TypeError(f"add_scalars: expected a dict of numbers, got {describe_value(values)}")
    main_tag, walltime = to_tag(main_tag), time.time() if walltime is None else walltime
    for key, value in values.items():
        name = "" if key == "" else to_tag(key)
        where = {"run": file.sub_run(f"{main_tag.replace('/', '_')}_{name}"), "tag": main_tag}
        file.add_scalar(f"{main_tag}/{name}", value, step, walltime, where, "add_scalars")


def add_hparams(
    file: FileWriter,
    hparams: Mapping[str, Any],
    metrics: Mapping[str, Any],
    domains: Mapping[str, list[Any]] | None,
    run_name: str | None,
    step: GlobalStep,
) -> None:
    """Log a trial as a config and a summary. TensorBoard gets it as torch's sub-run."""
    from tensorboard.compat.proto.event_pb2 import Event
    from torch.utils.tensorboard import summary

    with file.call("add_hparams", None):
        if not isinstance(hparams, Mapping) or not isinstance(metrics, Mapping):
            raise TypeError("expected hparam_dict and metric_dict to be dicts")
        run = file.sub_run(_in_run_folder(run_name or str(time.time()), file.folder))
        numbers = {to_tag(tag): to_float(value) for tag, value in metrics.items()}
        given = {key: _unwrapped(value) for key, value in hparams.items()}
        config = config_payload(given).value  # with its secrets masked
        cells = {key: _cell(value, given.get(key)) for key, value in config.items()}
        # A masked value must not be given away by the list of what it could be.
        choices = {k: v for k, v in (domains or {}).items() if cells.get(k) == given.get(k)}
        parts = summary.hparams(cells, numbers, choices)  # type: ignore[no-untyped-call]
        parts += tuple(summary.scalar(*item) for item in numbers.items())  # type: ignore[no-untyped-call]
    for part in parts:
        file.add_raw(Event(summary=part), step or 0, None, run)
    with file.call("add_hparams", tag := _config_tag(file, config), None, shown(hidden=True)) as to:
        to.add_config(tag, config)
    # Not as scalars: a result often has the tag of a curve, and step 0 would replace all of that.
    results = summary_payload(numbers if tag == _HPARAMS else {tag: numbers})[0]
    if numbers:
        to._add("add_hparams", SUMMARY_TAG, None, shown(hidden=True), results)


def _in_run_folder(run_name: str, folder: Path) -> str:
    """Make an absolute name relative. Scripts pass the writer's own path to get no sub-run."""
    return os.path.relpath(run_name, folder) if os.path.isabs(run_name) else run_name


def _unwrapped(value: Any) -> Any:
    return value.item() if is_tensor(value) and value.numel() == 1 else value


def _cell(value: Any, given: Any) -> Any:
    """Return a config's value as the HParams table can hold it: a number, a text or None."""
    if isinstance(given, float) and value in ("NaN", "Infinity", "-Infinity"):
        return given
    return json.dumps(value) if isinstance(value, list | dict) else value


def _config_tag(file: FileWriter, config: dict[str, Any]) -> str:
    """Return "hparams" for a run's first trial, and "hparams_1" and so on for different ones."""
    earlier = file.logger()._session().index().configs.copy()
    tags = (f"{_HPARAMS}_{number}" if number else _HPARAMS for number in range(len(earlier) + 1))
    return next(tag for tag in tags if earlier.get(tag, config) == config)


def add_mesh(
    file: FileWriter,
    tag: str,
    parts: tuple[object, object, object],
    config: Mapping[str, Any] | None,
    step: GlobalStep,
    walltime: object,
) -> None:
    """Log each mesh of a batch. TensorBoard gets the whole batch, with the scene's `config`."""
    from tensorboard.compat.proto.event_pb2 import Event
    from torch.utils.tensorboard import summary

    from sglog.values.encoders.torch_numbers import mesh_batches

    with file.call("add_mesh", tag):
        batches = mesh_batches(*parts)
        build: Any = summary.mesh
        whole = build(to_tag(tag), *batches, config)
    file.add_raw(Event(summary=whole), step, walltime)
    for number, vertices in enumerate(batches[0]):
        name = tag if len(batches[0]) == 1 else f"{tag}_{number}"
        colors, faces = (None if batch is None else batch[number] for batch in batches[1:])
        try:
            with file.call("add_mesh", name, walltime, shown(hidden=True)) as logger:
                logger.add_mesh(name, vertices, step, colors=colors, faces=faces)
        except ValueError as error:  # torch checks nothing, so the script has to go on
            file.warn(f"mesh {tag}", f"{error}. Only TensorBoard gets it.")


def add_pictures(
    file: FileWriter,
    method: str,
    tag: str,
    pictures: Any,
    data_format: str,
    step: GlobalStep,
    walltime: object,
) -> None:
    """Log a picture or a batch. With torch, only the format says which, and not the method."""
    from sglog.values.encoders.torch_pictures import value_range_of, with_alpha_expanded

    with file.call(method, tag, walltime) as logger:
        add = logger.add_images if "N" in str(data_format).upper() else logger.add_image
        expanded = with_alpha_expanded(pictures, data_format)
        add(tag, expanded, data_format, step, value_range=value_range_of(pictures))


def graph_edit(verbose: bool) -> Edit:
    """Return an edit that keeps a traced model's printed form out of TensorBoard's texts."""
    from tensorboard.compat.proto.graph_pb2 import GraphDef

    def edit(graph: Encoded) -> Encoded:
        for node in GraphDef.FromString(graph.data or b"").node if verbose else ():
            print(f"{node.name} = {node.op}({', '.join(node.input)})")
        return shown(hidden=True)(graph) if graph.data else graph

    return edit
