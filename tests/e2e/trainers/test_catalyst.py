import io
import json
import logging
import os
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from adapter_pickles import pickled_names
from catalyst import dl
from paths import HELPERS, ROOT
from processes import run
from readers import RUN, event_points, events, manifest, pixels, points, records, wandb_media
from released import load_pickle
from samples import execute, sample
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import sglog
from sglog.integrations import latest_checkpoint
from sglog.integrations.catalyst import CatalystCallback


def loader(samples):
    features = torch.randn(samples, 3, generator=torch.Generator().manual_seed(samples))
    return DataLoader(TensorDataset(features, (features[:, 0] > 0).long()), batch_size=4)


def train(*callbacks, runner=None, epochs=2, **options):
    """Each epoch has 12 samples for training and 8 for validation."""
    model = nn.Linear(3, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    settings = {
        "model": model,
        "criterion": nn.CrossEntropyLoss(),
        "optimizer": optimizer,
        "scheduler": torch.optim.lr_scheduler.StepLR(optimizer, step_size=1, gamma=0.5),
        "loaders": {"train": loader(12), "valid": loader(8)},
    }
    runner = runner or dl.SupervisedRunner()
    settings.update(options)
    if settings["scheduler"]:  # the runner no longer recognises torch's schedulers by itself
        callbacks = (*callbacks, dl.SchedulerCallback())
    runner.train(callbacks=[*callbacks], num_epochs=epochs, cpu=True, **settings)
    return runner


def accuracy():
    return dl.AccuracyCallback(input_key="logits", target_key="targets", topk=(1,))


class On(dl.Callback):
    """A user's callback, with the last order that Catalyst names."""

    def __init__(self, **handlers):
        super().__init__(order=dl.CallbackOrder.External)
        vars(self).update({f"on_{event}": handler for event, handler in handlers.items()})


class Batches(dl.ILogger):
    """The batch metrics as Catalyst hands them to its own loggers."""

    def __init__(self):
        super().__init__(log_batch_metrics=True, log_epoch_metrics=False)
        self.seen = {}

    def log_metrics(self, metrics, scope, runner):
        for name, value in metrics.items() if scope == "batch" else ():
            point = runner.sample_step, torch.as_tensor(value, dtype=torch.float64).item()
            self.seen.setdefault(f"{name}/{runner.loader_key}", []).append(point)


def reported(runner, loader, metric):
    return [(epoch, found[loader][metric]) for epoch, found in runner.experiment_metrics.items()]


def tags(kind="scalar"):
    return {record["tag"] for record in records(kind=kind)}


def steps(tag):
    return [step for step, _ in points(tag)]


def test_epoch_metrics_of_every_loader_and_hparams(wandb_logger, wandb_server, curve):
    loaders = {"train": loader(12), "valid": loader(8), "valid_hard": loader(4)}
    hparams = {"width": 3, "optimizer": {"name": "sgd"}}
    runner = train(CatalystCallback(wandb_logger), accuracy(), loaders=loaders, hparams=hparams)
    wandb_logger.close()

    for name in loaders:
        for metric in ("loss", "accuracy01", "lr"):
            assert curve(f"{metric}/{name}", "epoch") == reported(runner, name, metric)
    assert curve("lr/_base", "epoch") == [(1, 0.05), (2, 0.025)]
    assert tags() == {
        f"{metric}/{name.replace('_epoch_', '_base')}"
        for name, metrics in runner.epoch_metrics.items()
        for metric in metrics
    }
    assert [record["value"] for record in records(kind="config", tag="hparams")] == [hparams]
    assert wandb_server.runs[0].config["width"] == 3


def test_batch_metrics_are_against_the_sample_count(wandb_logger, curve):
    batches = Batches()
    callback = CatalystCallback(wandb_logger, ["loss", "accuracy01"], log_on_batch_end=True)
    runner = train(callback, accuracy(), loggers={"batches": batches})
    wandb_logger.close()

    assert steps("loss/train_batch") == [4, 8, 12, 24, 28, 32]
    names = [(metric, name) for metric in ("loss", "accuracy01") for name in ("train", "valid")]
    for metric, name in names:
        assert curve(f"{metric}/{name}_batch", "samples") == batches.seen[f"{metric}/{name}"]
        assert curve(f"{metric}/{name}_epoch", "epoch") == reported(runner, name, metric)
    assert len(tags()) == 2 * len(names)


def test_it_sees_what_callbacks_listed_after_it_compute(logger):
    late = On(
        batch_end=lambda runner: runner.batch_metrics.update(size=runner.batch_size),
        loader_end=lambda runner: runner.loader_metrics.update(size=runner.loader_sample_len),
        epoch_end=lambda runner: runner.epoch_metrics.update(size=7, averaged={"size": 9}),
    )
    train(CatalystCallback(logger, "size", log_on_batch_end=True), late, epochs=1)
    logger.close()
    assert points("size/valid_batch") == [(16, 4), (20, 4)]
    assert points("size/valid_epoch") == [(1, 8)]
    assert points("size/_base_epoch") == [(1, 7)]
    assert points("size/averaged_epoch") == [(1, 9)]


def test_it_sees_the_loader_metrics_of_a_custom_runner(logger):
    class Custom(dl.SupervisedRunner):
        def on_loader_end(self, runner):
            self.loader_metrics["seen"] = self.loader_sample_step
            super().on_loader_end(runner)

    train(CatalystCallback(logger), runner=Custom())
    logger.close()
    assert points("seen/train") == [(1, 12), (2, 12)]


def test_a_skipped_loader_has_no_point(logger):
    periodic = dl.PeriodicLoaderCallback("valid", "loss", minimize=True, valid=2)
    runner = train(CatalystCallback(logger), periodic, epochs=4)
    logger.close()
    assert reported(runner, "valid", "loss")[0] == (1, float("inf"))
    assert points("loss/valid") == reported(runner, "valid", "loss")[1::2]


def test_metrics_that_are_not_numbers(logger, warnings):
    def add_to_batch(runner):
        runner.batch_metrics.update(state=object(), scores=runner.batch["logits"], size=4)

    def add_to_epoch(runner):
        runner.epoch_metrics["_epoch_"].update(seen=object(), phase=1)

    others = On(batch_end=add_to_batch, epoch_end=add_to_epoch)
    quiet = dl.ConsoleLogger()
    quiet.log_metrics = lambda **ignored: None  # it can print only numbers
    callback = CatalystCallback(logger, log_on_batch_end=True)
    train(callback, others, loaders={"train": loader(8)}, loggers={"console": quiet})
    logger.close()

    assert steps("size/train_batch") == [4, 8, 12, 16]
    assert [event.step for event in events().Histograms("scores/train_batch")] == [4, 8, 12, 16]
    assert steps("phase/_base_epoch") == [1, 2]
    of_batches, of_epochs = warnings()
    assert "left out" in of_batches and "state/train_batch" in of_batches
    assert "seen/_base_epoch" in of_epochs


def test_evaluation_and_more_training_continue_the_curves(wandb_logger, curve, warnings):
    def callback():
        return CatalystCallback(wandb_logger, log_on_batch_end=True, log="gradients")

    reused = callback()
    runner = train(reused, accuracy())
    expected = reported(runner, "valid", "accuracy01")
    evaluated = runner.evaluate_loader(loader(4), [callback(), accuracy()])
    expected.append((3, evaluated["accuracy01"]))
    train(reused, accuracy(), runner=runner, epochs=1)
    expected.append((4, runner.epoch_metrics["valid"]["accuracy01"]))
    wandb_logger.close()

    assert curve("accuracy01/valid_epoch", "epoch") == expected
    assert steps("loss/train_epoch") == [1, 2, 4]
    samples = [step for step, _ in curve("accuracy01/valid_batch", "samples")]
    assert samples == [16, 20, 36, 40, 44, 60, 64]
    assert warnings() == []


@pytest.mark.parametrize("restores_counters", [True, False])
def test_a_resumed_run_goes_on_from_its_last_epoch(restores_counters):
    with sglog.TensorBoardLogger() as logger:
        saving = dl.CheckpointCallback("saved", mode="runner")
        train(CatalystCallback(logger, log_on_batch_end=True), saving)
    with sglog.TensorBoardLogger(resumed=True) as logger:
        callback = CatalystCallback(logger, log_on_batch_end=True)
        if restores_counters:
            last = "saved/runner.last.pth"
            train(callback, dl.CheckpointCallback("saved", resume_runner=last), epochs=3)
        else:
            train(callback, epochs=1)
    assert [step for step, _ in event_points("loss/train_epoch")] == [1, 2, 3]
    assert steps("loss/valid_batch") == [16, 20, 36, 40, 56, 60]


def saved(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.pth")}


def resumed():
    return sglog.TensorBoardLogger(storage_location="store", resumed=True)


def scores(*by_epoch):
    def score(runner):
        runner.loader_metrics["score"] = by_epoch[runner.epoch_step - 1]

    return On(loader_end=score)


# In the run folder, an upload could catch a file that Catalyst saves only to delete it at once.
@pytest.mark.parametrize(("logdir", "by_epoch"), [("logs", (1, 3, 2)), (RUN, (1, 3))])
def test_the_default_checkpoints_are_uploaded_and_rotate(
    wandb_server, bucket, warnings, logdir, by_epoch
):
    best = {"valid_loader": "valid", "valid_metric": "score", "minimize_valid_metric": False}
    with sglog.WandbLogger(storage_location=bucket.url, save_checkpoint_as_artifact=True) as logger:
        callbacks = CatalystCallback(logger), scores(*by_epoch)
        train(*callbacks, epochs=len(by_epoch), logdir=str(logdir), **best)
    kept = saved(f"{logdir}/checkpoints")
    assert kept.keys() == {"model.0002.pth", "model.best.pth", "model.last.pth"}
    last, named_best = (torch.load(io.BytesIO(kept[f"model.{n}.pth"])) for n in ("last", "best"))
    assert torch.equal(last["weight"], named_best["weight"])  # Catalyst's bug, as the manual warns
    stored = bucket.contents("experiment/checkpoints/")
    assert {name: data for name, data in stored.items() if name.endswith(".pth")} == kept
    assert {name: wandb_server.runs[0].files[f"checkpoints/{name}"] for name in kept} == kept
    assert warnings() == []


@pytest.mark.parametrize("by_epoch", [(1, 2, 3, 4), (1, 3, 2, 0)])
def test_a_new_machine_goes_on_from_the_last_checkpoint(by_epoch):
    def launch(epochs):
        with resumed() as logger:
            path = latest_checkpoint(logger)
            best = ("valid", "score", False)
            weights = dl.CheckpointCallback("saved", *best)
            state = dl.CheckpointCallback("saved", *best, mode="runner", resume_runner=path)
            runner = train(
                CatalystCallback(logger), scores(*by_epoch), weights, state, epochs=epochs
            )
        for folder in ("runs", "saved"):
            shutil.rmtree(folder)
        return runner

    assert list(launch(3).experiment_metrics) == [1, 2, 3]
    runner = launch(4)
    assert list(runner.experiment_metrics) == [4]
    with resumed() as logger:
        weights = torch.load(logger.download_remote_ckpt("checkpoints/model.last.pth"))
    assert torch.equal(weights["weight"], runner.model.weight)
    assert steps("loss/train") == [1, 2, 3, 4]


def test_a_save_that_is_cut_off_does_not_replace_the_last_one():
    class CutOff(dl.CheckpointCallback):
        def _save(self, runner, obj, logprefix):
            if runner.epoch_step == 2:
                Path(f"{logprefix}.pth").write_text("torn")
                raise KeyboardInterrupt
            return super()._save(runner, obj, logprefix)

    Path("saved").mkdir()
    Path("saved/runner.best.pth").write_text("of an earlier run")
    with pytest.raises(KeyboardInterrupt), resumed() as logger:
        train(CatalystCallback(logger), CutOff("saved", mode="runner"))
    for folder in (RUN, Path("store/experiment")):
        assert saved(folder / "checkpoints").keys() == {"runner.0001.pth", "runner.last.pth"}
        assert torch.load(folder / "checkpoints/runner.last.pth")["epoch_step"] == 1


def test_images_are_tagged_by_their_scope(wandb_logger, wandb_server):
    def draws(scope):
        return lambda runner: runner.log_image(
            tag=f"{scope}", image=np.full((2, 5, 3), 0.5), scope=scope
        )

    drawing = On(batch_end=draws("batch"), loader_end=draws(None), epoch_end=draws("epoch"))
    matrix = dl.ConfusionMatrixCallback("logits", "targets", num_classes=2)
    own = {"batches": Batches()}
    train(CatalystCallback(wandb_logger), drawing, matrix, loggers=own, epochs=1)
    train(CatalystCallback(wandb_logger), drawing, loggers=own, epochs=1)
    wandb_logger.close()

    assert [image.step for image in events().Images("batch/valid")] == [16, 20, 36, 40]
    for tag in ("None/train", "None/valid", "epoch/_base"):
        assert [image.step for image in events().Images(tag)] == [1, 2]
        sent = [pixels(png).tolist() for png in wandb_media(wandb_server.runs[0], tag)]
        assert sent == [np.full((2, 5, 3), 128).tolist()] * 2
    assert {"confusion_matrix/train", "confusion_matrix/valid"} <= tags("image")


def test_artifacts_are_files_of_the_run(wandb_logger, wandb_server):
    def hand_out(runner):
        runner.log_artifact("../labels", artifact={"cat": runner.epoch_step})
        with pytest.raises(ValueError, match=r"'nothing'.*path_to_artifact"):
            runner.log_artifact("nothing")

    profiler = dl.ProfilerCallback("train", epoch=1)
    train(CatalystCallback(wandb_logger), On(epoch_end=hand_out), profiler)
    wandb_logger.close()

    files = wandb_server.runs[0].files
    assert b"CPU time" in files["profiler_table.txt"]
    assert pickle.loads(files["files/%2E.%2Flabels.pkl"]) == {"cat": 2}


def test_dicts_of_models_and_criteria_are_watched_by_their_keys(logger, warnings):
    class Scaled(nn.CrossEntropyLoss):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(torch.ones(1))

        def forward(self, logits, targets):
            return super().forward(self.scale * logits, targets)

    class TwoModels(dl.Runner):
        def handle_batch(self, batch):
            features, targets = batch
            logits = self.model["values"](self.model["encoder"](features))
            self.batch_metrics["loss"] = self.criterion["main"](logits, targets)

    models = {"encoder": nn.Linear(3, 3, bias=False), "values": nn.Linear(3, 2, bias=False)}
    criteria = {"main": Scaled(), "plain": nn.functional.mse_loss}
    parameters = [p for part in (*models.values(), criteria["main"]) for p in part.parameters()]
    train(
        CatalystCallback(logger, log="gradients"),
        dl.BackwardCallback("loss"),
        dl.OptimizerCallback("loss"),
        runner=TwoModels(),
        model=models,
        criterion=criteria,
        optimizer=torch.optim.SGD(parameters, lr=0.1),
        scheduler=None,
    )
    logger.close()
    names = ("encoder.weight", "values.weight", "criterion/main.scale")
    assert tags("histogram") == {f"gradients/{name}" for name in names}
    assert warnings() == []


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_keeps_the_finished_loaders_and_ends_the_watch(logger, warnings, error):
    def fail(runner):
        if (runner.epoch_step, runner.loader_key) == (2, "valid"):
            raise error

    runner = dl.SupervisedRunner()
    with pytest.raises(error):
        train(CatalystCallback(logger, log="all"), On(batch_start=fail), runner=runner)

    second = (2, runner.epoch_metrics["train"]["loss"])
    assert event_points("loss/train")[1] == pytest.approx(second)
    assert steps("loss/valid") == [1]
    assert manifest()["status"] == "running"
    logger.unwatch(runner.model)
    assert warnings() == ["sglog: unwatch: this Linear is not being watched."]


def test_an_exception_before_the_start_logs_nothing(logger):
    with pytest.raises(ZeroDivisionError):
        train(CatalystCallback(logger, log="all"), On(experiment_start=lambda runner: 1 / 0))
    logger.close()
    assert records() == []


def test_every_epoch_starts_an_upload():
    class Counting(sglog.TensorBoardLogger):
        uploads = 0

        def upload(self):
            self.uploads += 1
            super().upload()

    with Counting() as logger:
        train(CatalystCallback(logger, "loss", True, False), epochs=3)
        assert logger.uploads == 3
    assert tags() == {"loss/train", "loss/valid"}
    assert steps("loss/valid") == [16, 20, 36, 40, 56, 60]


def test_bad_arguments_are_refused(logger):
    with pytest.raises(TypeError, match="expected a logger"):
        CatalystCallback(logging.getLogger())
    with pytest.raises(ValueError, match="both off"):
        CatalystCallback(logger, log_on_epoch_end=False)
    with pytest.raises(ValueError, match="Did you mean 'gradients'"):
        CatalystCallback(logger, log="gradient")


DDP = '''
    import json, torch
    from catalyst import dl
    from torch.utils.data import DataLoader, TensorDataset
    from s3_server import free_port
    from sglog.integrations.catalyst import CatalystCallback

    class Late(dl.CheckpointCallback):
        def _save(self, runner, obj, logprefix):
            """Rank 1 has only begun to write when rank 0 goes on."""
            path, rank = f"{logprefix}.pth", runner.engine.process_index
            if rank == 0:
                super()._save(runner, obj, logprefix)
            runner.engine.wait_for_everyone()
            if rank == 1:
                open(path, "w").close()
            runner.engine.wait_for_everyone()
            if rank == 1:
                time.sleep(0.3)
                super()._save(runner, obj, logprefix)
            return path

    class Reporting(dl.SupervisedRunner):
        def on_batch_end(self, runner):
            with open(f"rank_{self.engine.process_index}.jsonl", "a") as file:
                print(self.batch_metrics["loss"].item(), file=file)

        def on_epoch_end(self, runner):
            if self.engine.is_main_process:
                with open("epochs.jsonl", "a") as file:
                    print(self.epoch_metrics["train"]["loss"], file=file)

    if __name__ == "__main__":
        with sglog.WandbLogger() as logger:
            callback = CatalystCallback(logger, "loss", log_on_batch_end=True, log="gradients")
            data = TensorDataset(torch.randn(16, 3), torch.randn(16, 1))
            model = torch.nn.Linear(3, 1)
            for launch in range(2):
                Reporting().train(
                    engine=dl.DistributedDataParallelEngine(
                        port=free_port(),
                        num_node_workers=2,
                        process_group_kwargs={"backend": "gloo"},
                        cpu=True,
                    ),
                    model=model,
                    criterion=torch.nn.MSELoss(),
                    optimizer=torch.optim.SGD(model.parameters(), lr=0.1),
                    loaders={"train": DataLoader(data, batch_size=4)},
                    callbacks=[callback, Late("saved", mode="runner")],
                    hparams={"launch": launch},
                    num_epochs=2,
                )
'''


def test_only_the_main_process_of_ddp_writes(wandb_server, curve):
    def lines(name):
        return [json.loads(line) for line in Path(f"{name}.jsonl").read_text().splitlines()]

    result = run(DDP, PYTHONPATH=f"{ROOT}{os.pathsep}{HELPERS}", OMP_NUM_THREADS="1")

    assert lines("rank_0") != lines("rank_1")
    batches = list(zip(range(8, 65, 8), lines("rank_0"), strict=True))
    assert curve("loss/train_batch", "samples") == batches
    assert curve("loss/train_epoch", "epoch") == list(enumerate(lines("epochs"), start=1))
    assert len(records(kind="config", tag="hparams")) == 2
    assert tags("histogram") == {"gradients/weight", "gradients/bias"}
    assert torch.load(RUN / "checkpoints/runner.0002.pth")["epoch_step"] == 2
    assert manifest()["status"] == "finished"
    assert "sglog:" not in result.stderr


def test_the_manuals_sample():
    model = nn.Linear(3, 2)
    settings = {"model": model, "criterion": nn.CrossEntropyLoss(), "loaders": {"train": loader(8)}}
    settings["optimizer"] = torch.optim.SGD(model.parameters(), lr=0.1)
    code = sample("integrations.md", "CatalystCallback")
    for epochs in (1, 2):
        with resumed() as logger:
            given = {"settings": {**settings, "num_epochs": epochs}, "logger": logger}
            execute(code, dl=dl, runner=dl.SupervisedRunner(), **given)
    assert steps("loss/train_batch") == [4, 8, 12, 16]


@pytest.mark.parametrize("role", ["main", "silent"])
def test_an_old_pickle_goes_on_logging(pickled_run, role):
    (callback, *_), _ = load_pickle(f"catalyst_{role}")
    with callback.logger:
        runner = train(callback)
    assert points("loss/valid") == reported(runner, "valid", "loss")


def test_a_new_pickle_names_only_public_classes(logger):
    callback = CatalystCallback(logger)
    runner = train(callback, logdir="saved")
    expected = ({"CatalystCallback", "MediaLogger", "MetricsCallback"}, set())
    assert pickled_names([callback, runner.loggers[logger.local_dir()]]) == expected
    assert pickled_names(load_pickle("catalyst_main")) == expected


def test_an_old_pickle_of_the_runners_logger_goes_on_logging(pickled_run):
    (callback, media), _ = load_pickle("catalyst_main")
    runner = SimpleNamespace(epoch_step=3)
    with callback.logger:
        media.log_image("sample", np.zeros((4, 4, 3)), runner, scope="epoch")
    assert [image["step"] for image in records(tag="sample/_base")] == [3]
