import pytest
import torch
from processes import run
from readers import event_points, points, records, wandb_axis, wandb_points

import sglog


def loop(callback, epochs=2):
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    callback.on_stage_start(model)
    for epoch in range(epochs):
        for step in range(3 * epoch, 3 * epoch + 3):
            model(torch.ones(2)).sum().backward()
            optimizer.step()
            callback.on_batch_end("train", {"loss": torch.tensor(step / 2), "f1": 1}, step)
        callback.on_loader_end("train", {"loss": epoch + 10, "f1": 1}, epoch)
        callback.on_loader_end("valid", {"loss": epoch + 20, "f1": 1}, epoch)
        callback.on_epoch_end({"lr": 0.5}, epoch)
    callback.on_stage_end()
    return optimizer


def series():
    return {(r["tag"], r["axis"]) for r in records(kind="scalar")}


def test_batches_and_epochs_reach_every_backend_on_their_own_axes(wandb_server):
    with sglog.WandbLogger() as logger:
        loop(sglog.MetricsCallback(logger, log_on_batch_end=True))
    (mirrored,) = wandb_server.runs
    for tag, axis, expected in [
        ("loss/train_batch", "global_batch_step", [(step, step / 2) for step in range(6)]),
        ("loss/train_epoch", "epoch", [(0, 10), (1, 11)]),
        ("loss/valid_epoch", "epoch", [(0, 20), (1, 21)]),
        ("lr/_base_epoch", "epoch", [(0, 0.5), (1, 0.5)]),
    ]:
        assert event_points(tag) == wandb_points(mirrored, tag, axis) == expected
        assert wandb_axis(mirrored, tag) == axis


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
    loop(sglog.MetricsCallback(logger, **options))
    assert series() == expected  # read without a flush of the test's own


def test_a_time_unit_keeps_its_axis(logger):
    callback = sglog.MetricsCallback(logger, log_on_batch_end=True, log_on_epoch_end=False)
    callback.on_batch_end("train", {"top": {1: 0.5}, "absent": None}, sglog.Step("samples", 64))
    callback.on_stage_end()
    assert series() == {("top/1/train", "samples")}
    assert points("top/1/train") == [(64, 0.5)]


def test_the_model_is_watched_for_the_stage_only(logger, warnings):
    callback = sglog.MetricsCallback(logger, log="gradients")
    optimizer = loop(callback)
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
    loop(sglog.MetricsCallback(sglog.TensorBoardLogger(), log_on_batch_end=True, log="all"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("placeholder", ["N.A.", "-", "pending"])
def test_a_placeholder_never_takes_the_name_of_a_curve(wandb_server, placeholder):
    with sglog.WandbLogger() as logger:
        logger.log({"val": placeholder, "phase": "warm-up"})
    with sglog.WandbLogger(resumed=True) as logger:
        for value in (2.0, placeholder, 1.0):
            logger.log({"val": value})
    (mirrored,) = wandb_server.runs
    assert event_points("val") == wandb_points(mirrored, "val") == [(1, 2.0), (3, 1.0)]
    texts = [(r.get("name", r["tag"]), r["value"]) for r in records(kind="text")]
    assert texts == [("val (text)", placeholder), ("phase", "warm-up"), ("val (text)", placeholder)]


TRAINERS = ["accelerate", "catalyst", "chemtrain", "lightning", "super_gradients", "transformers"]


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_missing_trainer_names_its_extra(trainer):
    code = f"""
        import sglog.integrations
        assert not set({TRAINERS}) & set(sys.modules)
        sys.modules["{trainer}"] = None
        import sglog.integrations.{trainer}
    """
    last_line = run(code, expect=1).stderr.splitlines()[-1]
    assert last_line.startswith("ModuleNotFoundError")
    assert last_line.endswith(f'pip install ".[{trainer.replace("_", "-")}]"')
