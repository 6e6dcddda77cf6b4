"""A confusion matrix has scikit-learn's counts, whatever form its input takes."""

import numpy as np
import pytest
import torch
from readers import last_data, last_file, pixels
from sklearn.metrics import confusion_matrix

RANDOM = np.random.default_rng(0)
LABELS, LOGITS = RANDOM.integers(0, 3, (2, 4, 5)), RANDOM.normal(size=(2, 3, 4, 5))
IDS, ONE_HOT = LOGITS.argmax(1), np.eye(3, dtype=int)
ROWS = np.moveaxis(LOGITS, 1, -1).reshape(-1, 3)


@pytest.mark.parametrize(
    ("labels", "predictions"),
    [
        (LABELS.tolist(), IDS.tolist()),
        (LABELS.astype("uint8"), IDS.astype("float32")),
        (torch.tensor(LABELS), torch.tensor(LOGITS, requires_grad=True)),
        (LABELS[:, None], LOGITS),
        (LABELS, np.moveaxis(LOGITS, 1, -1)),
        (LABELS.reshape(8, 5), np.moveaxis(LOGITS, 1, 0).reshape(3, 8, 5)),
        (LABELS.ravel(), ONE_HOT[IDS.ravel()]),
        (ONE_HOT[LABELS.ravel()], IDS.ravel()),
        (ONE_HOT[LABELS.ravel()], ONE_HOT[IDS.ravel()]),
        (0.9 * ONE_HOT[LABELS.ravel()] + 0.1 / 3, ROWS),
        ([*ONE_HOT[LABELS.ravel()], [0, 0, 0]], [*ROWS, [0.5, 1, 2]]),
        ([*LABELS.ravel(), 255, 255, -1, -100], [*IDS.ravel(), 0, 255, -1, 1]),
    ],
)
def test_ordinary_inputs_give_the_counts_of_scikit_learn(logger, warnings, labels, predictions):
    logger.add_confusion_matrix("x", labels, predictions)
    data = last_data(logger)
    assert data["counts"].tolist() == confusion_matrix(LABELS.ravel(), IDS.ravel()).tolist()
    assert (data["class_names"], warnings()) == (["0", "1", "2"], [])


@pytest.mark.parametrize("scores", [[0.2, 0.6, 0.9], [-1.5, 0.3, 2.0], [False, True, True]])
def test_two_classes_need_only_one_score(logger, scores):
    logger.add_confusion_matrix("x", [False, False, True], scores)
    assert last_data(logger)["counts"].tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("class_names", "expected"),
    [
        (["007", "a\nb", "损失"], ["007", "a\nb", "损失"]),
        ({2: "never", 255: "void"}, ["0", "1", "never"]),
        (np.array(["crane", "ox", "crane"]), ["crane (0)", "ox", "crane (2)"]),
    ],
)
def test_names_stay_text_and_an_absent_class_keeps_its_row(logger, class_names, expected):
    logger.add_confusion_matrix("x", [0, 1, 255], [0, 0, 0], class_names=class_names)
    data = last_data(logger)
    assert (data["class_names"], data["counts"][:, 0].tolist()) == (expected, [1, 1, 0])


def test_255_is_a_class_among_a_thousand_and_the_picture_stays_bounded(logger):
    labels = np.arange(1000)
    logger.add_confusion_matrix("x", labels, labels * 7 % 1000)
    assert (last_data(logger)["counts"] == confusion_matrix(labels, labels * 7 % 1000)).all()
    assert max(pixels(last_file(logger)).shape) < 2500


def test_binary_logits_may_all_be_whole(logger):
    logger.add_confusion_matrix("x", [0, 1, 1], torch.tensor([-300.7, 210.2, -150.1]).bfloat16())
    assert last_data(logger)["counts"].tolist() == [[1, 0], [1, 1]]


def test_a_mask_of_0_and_255_warns(logger, warnings):
    logger.add_confusion_matrix("x", [0, 255, 255], [0, 1, 1])
    assert last_data(logger)["counts"].tolist() == [[1, 0], [0, 0]]
    assert ["pass labels > 0" in warning for warning in warnings()] == [True]


MULTI_HOT = np.array([[1, 1, 0], [0, 1, 0], [1, 0, 1], [0, 0, 0]])


@pytest.mark.parametrize(
    ("predictions", "class_names"),
    [(ROWS[:4], None), (ROWS[:4], list("abc")), (MULTI_HOT * 0.8, None), (MULTI_HOT, list("abc"))],
)
def test_multi_label_input_is_refused_by_name(logger, predictions, class_names):
    with pytest.raises(ValueError, match=r"multi-label input of shape \(4, 3\).*labels\[:, k\]"):
        logger.add_confusion_matrix("x", MULTI_HOT, predictions, class_names=class_names)


def test_ids_that_may_be_multi_label_warn_and_a_binary_mask_does_not(logger, warnings):
    logger.add_confusion_matrix("x", MULTI_HOT[None], MULTI_HOT[None] * 0.8)
    logger.add_confusion_matrix("x", MULTI_HOT, MULTI_HOT * 0.8, class_names=["sky", "sea"])
    assert (last_data(logger)["counts"].tolist(), warnings()) == ([[7, 0], [0, 5]], [])
    logger.add_confusion_matrix("x", MULTI_HOT, MULTI_HOT)
    logger.flush()
    assert ["multi-label" in warning for warning in warnings()] == [True]


def test_a_diverged_model_does_not_stop_training(logger, warnings):
    logger.add_confusion_matrix("x", [0, 1], [[1, 0], [np.nan, 0]])
    assert last_data(logger)["counts"].tolist() == [[1, 0], [0, 0]]
    assert "1 predictions that are NaN" in warnings()[0]


@pytest.mark.parametrize(
    ("labels", "predictions", "class_names", "message"),
    [
        ([0, 1, 1], [0, 1], None, r"labels of shape \(3,\) and predictions of shape \(2,\)"),
        ([0, 2], [0.1, 0.9], None, "only two classes"),
        ([[1, 1, 0]], [[0.9, 0.8, 0.1]], ["a", "b", "c"], "one class for each example"),
        (ROWS, IDS.ravel(), None, "labels come before predictions"),
        ([0, -2], [0, 1], None, "labels that are class ids, from 0, got -2"),
        ([0, 1], [0, 2], ["a", "b"], "predictions below 2"),
        ([3], [[0.1, 0.9]], None, "labels below 2"),
        ([0], [[0.1, 0.2, 0.7]], ["a", "b"], "3 class_names"),
        ([0], [10**9], None, "below 2,000"),
        ([0], [0], "ab", "a list or a dict"),
        ([0], [0], {"cat": 0}, "map ids to names"),
        (["cat"], ["dog"], None, "class ids.* class_names"),
    ],
)
def test_bad_input_names_its_cause(logger, labels, predictions, class_names, message):
    with pytest.raises((TypeError, ValueError), match=message):
        logger.add_confusion_matrix("x", labels, predictions, class_names=class_names)
