"""How PR curves, confusion matrices, embeddings, meshes and plotly figures are shown in W&B.

The charts are W&B's own presets, filled from the record's numbers: `wandb.plot` would need the
examples, which are not kept. Each function imports wandb itself, as those in `kinds` do.
"""

from __future__ import annotations

import importlib.util
import io
import math
from typing import Any

from sglog.format import Record, curve_points, extra_files, read_data
from sglog.values import decode_glb

MAX_CHART_CLASSES = 30  # beyond that the chart's cells are too small to read
MAX_TABLE_ROWS = 200_000  # W&B's limit
MAX_EMBEDDING_NUMBERS = 1_000_000  # the client looks at each one's type
_COUNT_COLUMNS = ["Actual", "Predicted", "nPredictions"]


def pr_curve(record: Record) -> Any:
    """Return the chart of `wandb.plot.pr_curve`, with the points that TensorBoard shows."""
    import wandb

    rows = [[record.name, *point] for point in curve_points(record.value)]
    return wandb.plot_table(
        "wandb/area-under-curve/v0",
        wandb.Table(columns=["class", "precision", "recall"], data=rows),
        fields={"x": "recall", "y": "precision", "class": "class"},
        string_fields={"title": record.name, "x-axis-title": "Recall", "y-axis-title": "Precision"},
    )


def confusion_matrix(record: Record) -> Any:
    """Return the chart of `wandb.plot.confusion_matrix`, or for many classes the picture.

    The picture comes with a table of the counts that are not 0, the largest first.
    """
    import numpy as np
    import wandb

    data = read_data(record)
    counts, names = data["counts"], data["class_names"]
    if has_chart := len(names) <= MAX_CHART_CLASSES:
        cells = np.argwhere(counts >= 0)
    else:
        order = np.argsort(-counts[counts > 0], kind="stable")
        cells = np.argwhere(counts)[order[:MAX_TABLE_ROWS]]
    rows = [[names[i], names[j], float(counts[i, j])] for i, j in cells]
    table = wandb.Table(columns=list(_COUNT_COLUMNS), data=rows)
    if not has_chart:
        caption = f"{record.axis} {record.step}"
        return {"": wandb.Image(str(record.path), caption=caption), "_table": table}
    fields = {column: column for column in _COUNT_COLUMNS}
    return wandb.plot_table("wandb/confusion_matrix/v1", table, fields, {"title": record.name})


def chart(record: Record, table: Any = None) -> Any:
    """Return the chart that the user made with `wandb.plot`, of `table` or of the record's data."""
    import wandb

    if table is None:
        data = read_data(record)
        table = wandb.Table(columns=data["columns"], data=data["rows"], allow_mixed_types=True)
    spec = record.meta["chart"]
    return wandb.plot_table(spec["preset"], table, spec["fields"], spec["labels"])


def embedding(record: Record) -> Any:
    """Return a table of the metadata and the vectors. Of too many, it has every n-th."""
    import numpy as np
    import wandb

    data = read_data(record)
    stride = math.ceil(data["vectors"].size / MAX_EMBEDDING_NUMBERS)
    columns = {name: cells[::stride] for name, cells in data.get("metadata", {}).items()}
    name = "embedding"
    while name in columns:
        name += "_"
    vectors = data["vectors"][::stride].astype(np.float64)
    columns[name] = np.nan_to_num(vectors, nan=0, posinf=0, neginf=0).tolist()
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    is_mixed = any(len(set(map(type, cells)) - {type(None)}) > 1 for cells in columns.values())
    return wandb.Table(columns=list(columns), data=rows, allow_mixed_types=is_mixed)


def mesh(record: Record) -> Any:
    """Return an `Object3D`: of the GLB file, or for a point cloud of its points."""
    import numpy as np
    import wandb

    assert record.path is not None
    shown, caption = decode_glb(record.path.read_bytes()), f"{record.axis} {record.step}"
    caption = f"{own} ({caption})" if (own := record.meta.get("caption")) else caption
    for key, path in extra_files(record).items():
        if key.startswith("source."):  # the user's own file, with its textures or boxes
            file_type: Any = key.partition(".")[2]
            if file_type == "glb":
                return wandb.Object3D(str(path), caption=caption)
            if file_type != "stl":  # which can be binary, and is shown whole by the mesh
                text = io.StringIO(path.read_text("utf-8", "replace"))
                return wandb.Object3D(text, file_type=file_type, caption=caption)
    if shown.faces is not None:
        return wandb.Object3D(str(record.path), caption=caption)
    parts = [part for part in (shown.vertices, shown.colors) if part is not None]
    return wandb.Object3D(np.hstack(parts), caption=caption)


def plotly_figure(record: Record) -> Any:
    """Return a `Plotly` panel, or the page where plotly is missing, as it can be for a sync."""
    import wandb

    assert record.path is not None
    if importlib.util.find_spec("plotly") is None:
        page = record.path.read_text("utf-8").encode("ascii", "xmlcharrefreplace").decode()
        return wandb.Html(page, inject=False, data_is_not_path=True)
    from plotly.graph_objects import Figure

    return wandb.Plotly(Figure(read_data(record), skip_invalid=True))
