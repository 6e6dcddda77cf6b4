"""The mesh kind: a triangle mesh or a point cloud, as a GLB file for viewers and an .npz file."""

from __future__ import annotations

import numpy as np

from sglog.values import glb, mesh_files, wandb_internals
from sglog.values.archive import pack_archive
from sglog.values.arrays import Array, finite_part, snapshot
from sglog.values.foreign import wandb_type
from sglog.values.payload import Deferred, Encoded

MAX_VERTICES = 1_000_000
MAX_FACES = 2_000_000


def mesh_payload(vertices: object, colors: object = None, faces: object = None) -> Deferred:
    """Snapshot N vertices, with their colours and the triangles between them if there are any."""
    if wandb_type(vertices) == "Object3D":
        if colors is not None or faces is not None:
            raise TypeError(
                "expected no colors or faces beside a wandb.Object3D, which has its own"
            )
        return _wandb_payload(vertices)
    points = _triples("vertices", vertices, MAX_VERTICES)
    if not len(points):
        raise ValueError("expected at least one vertex, got none")
    fields = {"vertices": points}
    if colors is not None:
        fields["colors"] = shades = _triples("colors", colors, MAX_VERTICES)
        if len(shades) != len(points):
            raise ValueError(f"expected {len(points):,} colors, one a vertex, got {len(shades):,}")
        _, low, high = finite_part(shades)
        if low < -0.5 / 255 or high > 255:
            raise ValueError(f"expected colors from 0 to 1 or 0 to 255, got {low:g} to {high:g}")
    if faces is not None and len(corners := _triples("faces", faces, MAX_FACES)):
        fields["faces"] = corners
        if not 0 <= corners.min() <= corners.max() < len(points) or (
            corners.dtype.kind == "f" and (corners % 1).any()
        ):
            raise ValueError(
                f"expected faces of whole vertex numbers from 0 to {len(points) - 1}, "
                f"got {corners.min()} to {corners.max()}"
            )
    return Deferred("mesh", lambda: _encode(fields), sum(a.nbytes for a in fields.values()))


def _wandb_payload(value: object) -> Deferred:
    """Snapshot a `wandb.Object3D`. Its own file is kept too: it can hold more than a mesh does."""
    data, name = wandb_internals.read_file(value)
    file_type = "pts.json" if name.endswith("pts.json") else name.rpartition(".")[2]
    mesh, caption = (
        mesh_payload(*mesh_files.read(data, file_type)),
        wandb_internals.caption_meta(value),
    )

    def encode() -> Encoded:
        encoded = mesh.encode()
        encoded.meta |= caption
        encoded.extra_files[f"source.{file_type}"] = data
        return encoded

    return Deferred("mesh", encode, mesh.nbytes + len(data))


def _triples(name: str, value: object, limit: int) -> Array:
    try:
        array = snapshot(value, 3 * limit)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if array.ndim == 3 and len(array) == 1:  # torch's writer wants a batch
        array = array[0]
    if array.size and (array.ndim != 2 or array.shape[1] != 3):
        advice = "; log each mesh of a batch under its own tag" if array.ndim == 3 else ""
        raise ValueError(f"expected {name} of shape (N, 3), got {array.shape}{advice}")
    return array.reshape(-1, 3)


def _encode(fields: dict[str, Array]) -> Encoded:
    with np.errstate(over="ignore"):
        vertices = fields["vertices"].astype(np.float32)
    colors = _to_levels(fields["colors"]) if "colors" in fields else None
    faces = fields["faces"].astype(np.intp) if "faces" in fields else None
    is_finite, warnings = np.asarray(np.isfinite(vertices).all(1)), {}
    if not is_finite.all():  # as a depth camera's holes; a viewer could not frame the rest
        left_out = np.count_nonzero(~is_finite)
        warnings["NaN"] = f"is shown without {left_out:,} vertices that are not finite"
        vertices, colors = vertices[is_finite], None if colors is None else colors[is_finite]
        if faces is not None:
            faces = (is_finite.cumsum() - 1)[faces[is_finite[faces].all(1)]]
            faces = faces if len(faces) else None
    return Encoded(
        "mesh",
        data=glb.encode(glb.Mesh(vertices, colors, faces)),
        suffix=".glb",
        meta={"vertices": len(vertices), "faces": 0 if faces is None else len(faces)},
        warnings=warnings,
        extra_files={"data.npz": pack_archive(fields)},
    )


def _to_levels(colors: Array) -> Array:
    """Scale colours to uint8. Floats run to 1, unless some are well above it."""
    runs_to_one = colors.dtype.kind in "fb" and finite_part(colors)[2] < 1.5
    levels = colors.astype(np.float32) * (255 if runs_to_one else 1)
    result: Array = np.rint(np.nan_to_num(levels).clip(0, 255)).astype(np.uint8)
    return result
