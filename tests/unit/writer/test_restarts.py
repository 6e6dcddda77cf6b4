"""Curves that start over: the mistakes warn once, and an honest resume never does."""

import numpy as np
import pytest
from readers import points

import sglog

WAYS = {
    "add_scalar": lambda logger, step: logger.add_scalar("loss", 1.0, step),
    "add_scalars": lambda logger, step: logger.add_scalars({"loss": 1.0}, step),
    "log": lambda logger, step: logger.log({"loss": 1, "note": None}, step),
    "epochs": lambda logger, step: logger.add_scalar("loss", 1.0, sglog.EpochNumber(step)),
    "picture": lambda logger, step: logger.add_image("loss", np.eye(2), global_step=step),
}


def launch(steps, config=None, late_config=None, way="add_scalar", resumed=True):
    with sglog.TensorBoardLogger(resumed=resumed, training_params=config) as logger:
        for step in steps:
            WAYS[way](logger, step)
        if late_config:
            logger.flush()
            logger.add_config("training_params", late_config)


@pytest.mark.parametrize("way", WAYS)
def test_three_folds_under_one_tag(way, warnings):
    launch([0, 1, 2] * 3, way=way)
    (warning,) = warnings()
    assert "'loss' went back from step 2 to 0" in warning and "fold" in warning


@pytest.mark.parametrize(
    "launches",
    [
        [[49, 99, 49]],  # logged every 50 batches
        [[0, 10, 20, 3, 13, 23, 6, 16, 9, 19, 2]],  # every 10, with a batch index for a step
        [[0, 1, 2], [3, 4, 0]],
        [[0, 1, 2], [1, 2, 1, 2]],
    ],
)
def test_other_second_passes(launches, warnings):
    for steps in launches:
        launch(steps)
    (warning,) = warnings()
    assert "'loss' went back" in warning
    assert len(points("loss")) == sum(map(len, launches))


def test_one_warning_names_the_tags_of_a_call(logger, warnings):
    for step in [0, 1, 0, 1, 0]:
        logger.add_scalars({f"iou/{n}": 0.5 for n in range(20)}, step)
        logger.flush()
    (warning,) = warnings()
    assert "'iou/0' went back" in warning and "'iou/6' and 13 more" in warning


@pytest.mark.parametrize(
    "launches",
    [
        [[0, 0, 1, 1]],  # gradient accumulation
        [[0, 1, 2, 3, 2, 3, 4, 5, 4]],  # back to a checkpoint after each spike of the loss
        [[0, 1, 2, 3], [2, 3, 4], [4, 5]],
        [[0, 1, 2], [0, 1, 2, 3]],  # killed before its first checkpoint
    ],
)
def test_an_honest_run_or_resume_is_quiet(launches, warnings):
    for steps in launches:
        launch(steps, {"lr": 0.1, "act": lambda x: x})
    assert warnings() == []


def test_a_tag_can_go_from_one_axis_to_another(logger, warnings):
    for step in [10, sglog.EpochNumber(0), 20, sglog.EpochNumber(1)]:
        logger.add_scalar("loss", 1.0, step)
    logger.flush()
    assert warnings() == []


OLD = {"lr": 0.1, "model": {"depth": 2, "width": 8}, "api_key": "hush"}
NEW = {"lr": 0.2, "model": {"depth": 3, "width": 8}, "api_key": "hush-2", "seed": 1}


@pytest.mark.parametrize("when", ["config", "late_config"])
@pytest.mark.parametrize("first", [0, 49])
def test_a_new_experiment_in_a_resumed_run(first, when, warnings):
    launch([first, 99, 149], OLD)
    launch([first, 99], **{when: NEW})
    (warning,) = warnings()
    assert "('lr' from 0.1 to 0.2, 'model.depth' from 2 to 3, 'seed' from unset to 1)" in warning
    assert f"'loss' starts again at step {first}" in warning and "resumed=False" in warning


@pytest.mark.parametrize("steps", [[3, 4], [1, 2, 3]])
def test_a_changed_config_alone_is_no_mistake(steps, warnings):
    launch([0, 1, 2], OLD)
    launch(steps, NEW)
    assert warnings() == []
