"""How PR curves and meshes are shown in TensorBoard's plugins for them."""

from __future__ import annotations

import json
from typing import Any

from tensorboard.compat.proto import summary_pb2, tensor_pb2, types_pb2

from sglog.format import Record
from sglog.values import decode_glb

_PR_ROWS = ("tp", "fp", "tn", "fn", "precision", "recall")
# Materials of three.js. By default a point's size is in the cloud's units, so it can be invisible.
_POINTS = {"cls": "PointsMaterial", "size": 3, "sizeAttenuation": False}
_SURFACE = {"cls": "MeshStandardMaterial", "side": 2, "flatShading": True}  # 2 is both sides
_SURFACE["color"] = 0xA0A0A0  # it dims the vertices' colours, which the lights would wash out
_BLUE = 0x2171B5


def render_pr_curve(record: Record, data: bytes | None) -> list[Any]:
    """Return the summary value that torch's writer gives for the same curve."""
    from tensorboard.plugins.pr_curve.plugin_data_pb2 import PrCurvePluginData

    count = len(record.value["thresholds"])
    tensor = tensor_pb2.TensorProto(
        dtype=types_pb2.DT_FLOAT,
        float_val=[number for row in _PR_ROWS for number in record.value[row]],
        tensor_shape={"dim": [{"size": len(_PR_ROWS)}, {"size": count}]},
    )
    return [_value(record.name, tensor, "pr_curves", PrCurvePluginData(num_thresholds=count))]


def render_mesh(record: Record, data: bytes | None) -> list[Any]:
    """Return a summary value each for the vertices, the faces and the colours of a GLB file."""
    from tensorboard.plugins.mesh.plugin_data_pb2 import MeshPluginData

    mesh = decode_glb(data or b"")
    if not len(mesh.vertices):
        return []
    given = {"VERTEX": mesh.vertices, "FACE": mesh.faces, "COLOR": mesh.colors}
    parts = {name: array for name, array in given.items() if array is not None}
    components = sum(1 << MeshPluginData.ContentType.Value(name) for name in parts)
    material = _POINTS if mesh.faces is None else _SURFACE
    config = {"material": {**material, "color": _BLUE} if mesh.colors is None else material}
    values = []
    for name, array in parts.items():
        shape = (1, *array.shape)
        tensor = tensor_pb2.TensorProto(
            dtype=types_pb2.DT_FLOAT,  # which holds every vertex number within the limit
            tensor_content=array.astype("<f4").tobytes(),
            tensor_shape={"dim": [{"size": size} for size in shape]},
        )
        content = MeshPluginData(
            name=record.name,
            content_type=name,
            components=components,
            shape=shape,
            json_config=json.dumps(config),
        )
        values.append(_value(f"{record.name}_{name}", tensor, "mesh", content))
    return values


def _value(tag: str, tensor: Any, plugin: str, content: Any) -> Any:
    metadata = {
        "plugin_data": {"plugin_name": plugin, "content": content.SerializeToString()},
        "data_class": summary_pb2.DATA_CLASS_TENSOR,
    }
    return summary_pb2.Summary.Value(tag=tag, tensor=tensor, metadata=metadata)
