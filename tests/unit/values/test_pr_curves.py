"""A PR curve has the numbers of torch's writer, and agrees with scikit-learn."""

import numpy as np
import pytest
import torch
from readers import array_of, events, last_data
from sklearn.metrics import precision_recall_curve
from tensorboard.util.tensor_util import make_ndarray
from torch.utils.tensorboard.summary import pr_curve

LABELS, SCORES = np.array([0, 1, 1, 0, 1]), np.array([0.1, 0.3, 0.9, 0.6, 0.7])
LOGITS = np.log(SCORES / (1 - SCORES))


@pytest.mark.parametrize(
    ("dtype", "thresholds", "is_weighted"),
    [("float32", 127, False), ("float64", 11, True), ("float16", 2, False)],
)
def test_tensorboard_gets_what_torch_writes(logger, dtype, thresholds, is_weighted):
    random = np.random.default_rng(0)
    scores = np.concatenate([random.random(900), np.linspace(0, 1, thresholds)]).astype(dtype)
    labels = random.random(len(scores)) < scores
    weights = random.random(len(scores)) if is_weighted else None
    logger.add_pr_curve("x", labels, scores, num_thresholds=thresholds, weights=weights)
    logger.flush()
    (theirs,) = pr_curve("x", labels, scores, thresholds, weights).value
    assert array_of(events().Tensors("x")[0]).tolist() == make_ndarray(theirs.tensor).tolist()
    assert events().SummaryMetadata("x").plugin_data == theirs.metadata.plugin_data


def test_the_curve_agrees_with_scikit_learn(logger):
    random = np.random.default_rng(1)
    scores, weights = random.random(500), random.random(500)
    labels = random.random(500) < scores
    logger.add_pr_curve("x", labels, scores, num_thresholds=33, weights=weights)
    curve = last_data(logger)
    precision, recall, thresholds = precision_recall_curve(labels, scores, sample_weight=weights)
    at = np.searchsorted(thresholds, curve["thresholds"][:-1])
    np.testing.assert_allclose(curve["precision"][:-1], precision[at])
    np.testing.assert_allclose(curve["recall"][:-1], recall[at])


@pytest.mark.parametrize(
    ("labels", "scores", "warning"),
    [
        (LABELS.tolist(), SCORES.tolist(), None),
        (torch.tensor(LABELS).bool(), torch.tensor(SCORES[:, None], requires_grad=True), None),
        (LABELS, np.stack([1 - SCORES, SCORES], 1), None),
        ([[*LABELS, 255, -1, -100]], [[*SCORES, 0.5, 0.5, 0.5]], None),
        (LABELS, LOGITS, "taken for logits"),
        (LABELS, np.stack([np.ones(5), LOGITS + 1], 1), "taken for logits"),
        ([*LABELS, 1], [*SCORES, np.nan], "1 scores that are NaN"),
    ],
)
def test_ordinary_inputs_give_one_curve(logger, warnings, labels, scores, warning):
    logger.add_pr_curve("x", labels, scores, num_thresholds=5)
    curve = last_data(logger)
    assert (curve["tp"], curve["fp"]) == ([3, 3, 2, 1, 0], [2, 1, 1, 0, 0])
    assert [warning in text for text in warnings()] == [True] * bool(warning)


def test_swapped_arguments_are_refused(logger):
    with pytest.raises(ValueError, match="labels come before scores"):
        logger.add_pr_curve("x", SCORES, LABELS)


def test_an_empty_curve_is_ordinary(logger, warnings):
    logger.add_pr_curve("x", [], [])
    assert (set(last_data(logger)["recall"]), warnings()) == ({0}, [])


@pytest.mark.parametrize("labels", [[-1, 1], [0, 255]])
def test_a_class_that_looks_like_an_ignored_label_is_pointed_out(logger, warnings, labels):
    logger.add_pr_curve("x", labels, [0.2, 0.8])
    logger.flush()
    assert "pass labels > 0" in warnings()[0]


@pytest.mark.parametrize(
    ("labels", "scores", "options", "message"),
    [
        ([0, 2], [0.1, 0.2], {}, "labels of 0 or 1, got 2"),
        ([0, 1], np.zeros((2, 3)), {}, r"scores\[:, k\]"),
        ([0, 1], [0, 1], {"num_thresholds": 1}, "from 2 to 1,001"),
        ([0, 1], [0, 1], {"weights": [1, 2, 3]}, "the labels' shape"),
        ([0, 1], [0, 1], {"weights": [1, -2]}, "not negative"),
    ],
)
def test_bad_input_names_its_cause(logger, labels, scores, options, message):
    with pytest.raises(ValueError, match=message):
        logger.add_pr_curve("x", labels, scores, **options)
