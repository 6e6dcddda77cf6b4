"""A logged value is a copy, which neither follows nor holds on to the original."""

import gc
import json
import weakref

import numpy as np
import torch
from readers import RUN, pixels, records


def test_a_large_snapshot_is_not_overwritten_by_a_later_one(logger):
    image = torch.zeros(3, 200, 300)
    for level in range(24):
        image[0], image[2, :, :100] = level / 255, 1
        logger.add_image("x", image.transpose(1, 2) if level % 2 else image)
        if level % 5 == 0:
            logger.flush()  # which frees buffers for the next
    logger.flush()

    for level, record in enumerate(records(kind="image")):
        found = pixels((RUN / record["path"]).read_bytes())
        found = found.swapaxes(0, 1) if level % 2 else found
        assert (found[:, :100] == [level, 0, 255]).all() and (found[:, 100:] == [level, 0, 0]).all()


def test_a_logged_or_watched_tensor_can_still_be_resized(logger):
    model, image, count = torch.nn.Linear(2, 2), torch.ones(3, 200, 200), torch.tensor(1)
    logger.watch(model, log="all")
    model(torch.ones(2)).sum().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    logger.add_image("image", image)
    logger.add_histogram("mask", mask := image > 0)
    logger.add_scalar("count", count)
    for tensor in (model.weight, model.weight.grad, image, mask, count):
        tensor.untyped_storage().resize_(0)
    logger.flush()

    assert (pixels((RUN / records(kind="image")[0]["path"]).read_bytes()) == 255).all()
    assert records(tag="gradients/weight")[0]["value"]["sum"] == 4


def test_values_are_snapshots(logger):
    tensor, array, config = torch.zeros(3, 2, 2), np.zeros(4), {"sizes": [0]}
    logger.add_scalar("scalar", tensor[0, 0, 0])
    logger.add_image("image", tensor)
    logger.add_histogram("histogram", array)
    logger.add_config("config", config)
    logger.add_table("table", [config["sizes"]])
    tensor += 1
    array += 1
    config["sizes"][0] = 1
    logger.flush()
    scalar, image, histogram, logged, table = records()
    assert (scalar["value"], histogram["value"]["max"], logged["value"]) == (0, 0, {"sizes": [0]})
    assert not pixels((RUN / image["path"]).read_bytes()).any()
    assert json.loads((RUN / table["path"]).read_text())["rows"] == [[0]]


def test_no_autograd_graph_is_kept(logger):
    leaf = torch.ones(3, 2, 2, requires_grad=True)
    logger.add_scalar("loss", leaf.sum())
    logger.add_image("image", leaf * 1)
    logger.add_histogram("values", leaf * 1)
    alive = weakref.ref(leaf)
    del leaf
    gc.collect()
    assert alive() is None
