"""Reading the vertices, colours and faces of the 3-D files that a `wandb.Object3D` can hold."""

from __future__ import annotations

import importlib.util
import io
import itertools
import json
from typing import Any

import numpy as np

from sglog._util import describe_error
from sglog.values.pictures.drawing import class_colour

Parts = tuple[Any, Any, Any]
"""Vertices, colours and faces, as `add_mesh` takes them. The last two can be None."""


def read(data: bytes, file_type: str) -> Parts:
    """Return the mesh in a file of a type such as "obj". Raises ValueError if it cannot be read."""
    if file_type in ("glb", "gltf", "stl") and importlib.util.find_spec("trimesh") is None:
        raise ValueError(f"got a {file_type} file, which takes trimesh to read; install that")
    if file_type not in ("pts.json", "obj", "glb", "gltf", "stl"):
        raise ValueError(f"got a {file_type} file, which sglog cannot read; use add_file")
    try:
        if file_type == "pts.json":
            return _point_cloud(json.loads(data))
        return _obj(data) if file_type == "obj" else _with_trimesh(data, file_type)
    except (AttributeError, LookupError, OSError, TypeError, ValueError) as error:
        raise ValueError(f"cannot read the {file_type} file: {describe_error(error)}") from None


def _point_cloud(contents: Any) -> Parts:
    """Read W&B's points: x, y and z, and then nothing, a class id, or red, green and blue."""
    if isinstance(contents, dict):  # a lidar scene
        corners = [corner for box in contents.get("boxes", ()) for corner in box["corners"]]
        contents = contents.get("points") or corners
    points = np.array(contents, np.float64, ndmin=2)
    if points.shape[1] != 4:
        return points[:, :3], points[:, 3:] if points.shape[1] > 3 else None, None
    ids, places = np.unique(np.nan_to_num(points[:, 3]).astype(int), return_inverse=True)
    return points[:, :3], np.array([class_colour(n) for n in ids.tolist()], np.uint8)[places], None


def _obj(data: bytes) -> Parts:
    """Read a Wavefront file's vertices and polygons. Its textures are in other files."""
    vertices: list[list[float]] = []
    faces = []
    for line in data.splitlines():
        match line.partition(b"#")[0].split():
            case [b"v", *numbers]:
                vertices.append(list(map(float, numbers)))
            case [b"f", *corners]:  # counted from 1, or backwards from the latest vertex
                given = [int(corner.partition(b"/")[0]) for corner in corners]
                first, *rest = (n - 1 if n > 0 else len(vertices) + n for n in given)
                faces += [(first, *pair) for pair in itertools.pairwise(rest)]
    has_colors = bool(vertices) and all(len(vertex) == 6 for vertex in vertices)
    colors = np.array([vertex[3:] for vertex in vertices]) if has_colors else None
    return np.array([vertex[:3] for vertex in vertices]), colors, np.array(faces)


def _with_trimesh(data: bytes, file_type: str) -> Parts:
    trimesh = importlib.import_module("trimesh")
    scene = trimesh.load(io.BytesIO(data), file_type=file_type, force="scene", process=False)
    mesh = scene.to_geometry()
    has_colors = mesh.visual.kind == "vertex"
    colors = mesh.visual.vertex_colors[:, :3] if has_colors else None
    return mesh.vertices, colors, mesh.faces if isinstance(mesh, trimesh.Trimesh) else None
