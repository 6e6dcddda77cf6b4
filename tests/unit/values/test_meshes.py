"""A mesh is kept exactly, and TensorBoard gets the arrays that torch's writer gives it."""

import numpy as np
import pytest
from readers import array_of, events, last_data, last_file, records
from tensorboard.util.tensor_util import make_ndarray
from torch.utils.tensorboard.summary import mesh

from sglog.values import decode_glb

VERTICES = np.array([[0, 0, 0.1], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
COLORS = np.array([[255, 0, 0], [0, 51, 0], [0, 0, 255], [0, 0, 0]])
FACES = np.array([[0, 1, 2], [1, 2, 3]])


@pytest.mark.parametrize("colors", [COLORS, COLORS / 255, COLORS[None].astype(float)])
def test_tensorboard_gets_what_torch_writes(logger, colors):
    logger.add_mesh("x", VERTICES[None], colors=colors, faces=FACES.tolist())
    assert {key: array.tolist() for key, array in last_data(logger).items()} == {
        "vertices": VERTICES.tolist(),
        "colors": colors.reshape(4, 3).tolist(),
        "faces": FACES.tolist(),
    }
    for theirs in mesh("x", VERTICES[None], COLORS[None], FACES[None], None).value:
        (ours,) = events().Tensors(theirs.tag)
        assert array_of(ours).tolist() == make_ndarray(theirs.tensor).tolist()


def test_holes_are_kept_and_not_shown(logger, warnings):
    logger.add_mesh("x", [[np.nan] * 3, *VERTICES[1:]], colors=COLORS, faces=FACES)
    shown = decode_glb(last_file(logger))
    assert (shown.faces.tolist(), shown.colors.tolist()) == ([[0, 1, 2]], COLORS[1:].tolist())
    assert np.isnan(last_data(logger)["vertices"][0]).all()
    logger.add_mesh("y", [[np.inf] * 3])
    assert len(decode_glb(last_file(logger)).vertices) == 0
    assert ["not finite" in text for text in warnings()] == [True, True]


def test_no_other_series_takes_the_name_of_a_part(logger):
    logger.add_mesh("x", VERTICES)
    logger.add_scalar("x_VERTEX", 1)
    logger.flush()
    assert records(kind="scalar")[0]["name"] == "x_VERTEX (scalar)"


@pytest.mark.parametrize(
    ("vertices", "options", "message"),
    [
        (VERTICES.T, {}, r"vertices of shape \(N, 3\), got \(3, 4\)"),
        (np.zeros((2, 4, 3)), {}, "each mesh of a batch"),
        ([], {}, "at least one vertex"),
        (np.broadcast_to(0, (10**6 + 1, 3)), {}, "vertices: expected at most"),
        (VERTICES, {"colors": COLORS[:2]}, "4 colors"),
        (VERTICES, {"colors": -COLORS}, "0 to 255"),
        (VERTICES, {"faces": FACES + 1}, "from 0 to 3, got 1 to 4"),
    ],
)
def test_bad_input_names_its_cause(logger, vertices, options, message):
    with pytest.raises(ValueError, match=message):
        logger.add_mesh("x", vertices, **options)
