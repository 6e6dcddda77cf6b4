"""`MetricsCallback`, in a hand-written loop."""

import pytest
from readers import points, records
from small_runs import callback_loop

import sglog


def series():
    return {(r["tag"], r["axis"]) for r in records(kind="scalar")}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"metric_names": ["loss", "lr"]},
            {("loss/train", "epoch"), ("loss/valid", "epoch"), ("lr/_base", "epoch")},
        ),
        (
            {"metric_names": "f1", "log_on_batch_end": True, "log_on_epoch_end": False},
            {("f1/train", "global_batch_step")},
        ),
        ({"metric_names": []}, set()),
    ],
)
def test_one_kind_of_step_needs_no_suffix(logger, options, expected):
    callback_loop(sglog.MetricsCallback(logger, **options))
    assert series() == expected  # read without a flush of the test's own


def test_a_time_unit_keeps_its_axis(logger):
    callback = sglog.MetricsCallback(logger, log_on_batch_end=True, log_on_epoch_end=False)
    callback.on_batch_end("train", {"top": {1: 0.5}, "absent": None}, sglog.Step("samples", 64))
    callback.on_stage_end()
    assert series() == {("top/1/train", "samples")}
    assert points("top/1/train") == [(64, 0.5)]


def test_the_model_is_watched_for_the_stage_only(logger, warnings):
    callback = sglog.MetricsCallback(logger, log="gradients")
    optimizer = callback_loop(callback)
    for _ in range(1000):
        optimizer.step()
    callback.on_stage_end()
    assert [r["step"] for r in records(kind="histogram", tag="gradients/weight")] == [0]
    assert warnings() == []


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"log_on_epoch_end": False}, ValueError, "both off"),
        ({"log": "gradient"}, ValueError, "Did you mean 'gradients'"),
        ({"metric_names": [1]}, TypeError, "metric_names"),
        ({"logger": "wandb"}, TypeError, "create_logger"),
    ],
)
def test_bad_options_are_refused_at_construction(logger, options, error, words):
    with pytest.raises(error, match=words):
        sglog.MetricsCallback(**{"logger": logger, **options})


def test_a_silent_rank_writes_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("RANK", "1")
    callback_loop(
        sglog.MetricsCallback(sglog.TensorBoardLogger(), log_on_batch_end=True, log="all")
    )
    assert list(tmp_path.iterdir()) == []
