"""Writing one mesh or point cloud as binary glTF 2.0, and reading such a file back.

numpy is imported where it is used, since the package's `__init__` imports this module.
"""

from __future__ import annotations

import json
import struct
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from sglog.values.arrays import Array

_HEADER = struct.Struct("<4sIII4s")  # of the file, and of its JSON chunk
_CHUNK = struct.Struct("<I4s")
_UINT8, _UINT32, _FLOAT32 = 5121, 5125, 5126
_POINTS, _TRIANGLES = 0, 4


class Mesh(NamedTuple):
    """What a viewer shows: arrays of shape (N, 3). Without faces it is a point cloud."""

    vertices: Array
    colors: Array | None  # RGB from 0 to 255
    faces: Array | None


def encode(mesh: Mesh) -> bytes:
    """Return the GLB file of a mesh whose vertices are finite."""
    import numpy as np

    document: dict[str, Any] = {"asset": {"version": "2.0", "generator": "sglog"}}
    views: list[dict[str, int]] = []
    accessors: list[dict[str, Any]] = []
    body = bytearray()

    def add(array: Array, component: int, shape: str, **more: object) -> int:
        views.append({"buffer": 0, "byteOffset": len(body), "byteLength": array.nbytes})
        place = {"bufferView": len(accessors), "count": len(array)}
        accessors.append({**place, "componentType": component, "type": shape, **more})
        body.extend(array.tobytes())
        return len(accessors) - 1

    if len(points := mesh.vertices.astype("<f4")):
        bounds = {"min": points.min(0).tolist(), "max": points.max(0).tolist()}
        attributes = {"POSITION": add(points, _FLOAT32, "VEC3", **bounds)}
        primitive = {"attributes": attributes, "material": 0, "mode": _POINTS}
        if mesh.colors is not None:  # with alpha, since each must take four bytes
            rgba = np.pad(mesh.colors.astype(np.uint8), ((0, 0), (0, 1)), constant_values=255)
            attributes["COLOR_0"] = add(rgba, _UINT8, "VEC4", normalized=True)
        if mesh.faces is not None:
            corners = mesh.faces.astype("<u4").ravel()
            primitive.update(mode=_TRIANGLES, indices=add(corners, _UINT32, "SCALAR"))
        document.update(
            scene=0,
            scenes=[{"nodes": [0]}],
            nodes=[{"mesh": 0}],
            meshes=[{"primitives": [primitive]}],
            materials=[{"doubleSided": True, "pbrMetallicRoughness": {"metallicFactor": 0}}],
            accessors=accessors,
            bufferViews=views,
            buffers=[{"byteLength": len(body)}],
        )
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    binary = _CHUNK.pack(len(body), b"BIN\0") + body if body else b""
    size = _HEADER.size + len(text) + len(binary)
    return _HEADER.pack(b"glTF", 2, size, len(text), b"JSON") + text + binary


def decode(data: bytes) -> Mesh:
    """Return the mesh in a file that `encode` wrote. Raises ValueError for any other."""
    import numpy as np

    def read(accessor: int | None, dtype: str, width: int) -> Array | None:
        if accessor is None:
            return None
        view = document["bufferViews"][accessor]
        start = end_of_text + _CHUNK.size + view["byteOffset"]
        return np.frombuffer(data[start : start + view["byteLength"]], dtype).reshape(-1, width)

    if len(data) < _HEADER.size or _HEADER.unpack_from(data)[:3] != (b"glTF", 2, len(data)):
        raise ValueError("the GLB file is damaged")
    end_of_text = _HEADER.size + _HEADER.unpack_from(data)[3]
    document = json.loads(data[_HEADER.size : end_of_text])
    if "meshes" not in document:
        return Mesh(np.empty((0, 3), np.float32), None, None)
    (primitive,) = document["meshes"][0]["primitives"]
    vertices = read(primitive["attributes"]["POSITION"], "<f4", 3)
    assert vertices is not None
    rgba = read(primitive["attributes"].get("COLOR_0"), "u1", 4)
    faces = read(primitive.get("indices"), "<u4", 3)
    return Mesh(vertices, None if rgba is None else rgba[:, :3], faces)
