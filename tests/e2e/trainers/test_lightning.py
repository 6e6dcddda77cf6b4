import io
import json
import os
import shutil
import signal
import subprocess
import wave
from pathlib import Path

import hydra
import lightning
import numpy as np
import pytest
import pytorch_lightning
import torch
import yaml
from adapter_pickles import pickled_names
from lightning.pytorch.callbacks import ModelCheckpoint, OnExceptionCheckpoint
from lightning.pytorch.plugins.io import AsyncCheckpointIO
from lightning_job import Model, trainer
from matplotlib.figure import Figure
from paths import HELPERS
from PIL import Image
from processes import posix_only, run, start, sync, wait_for
from readers import RUN, events, manifest, pixels, points, records, wandb_media
from released import load_pickle
from s3_server import free_port
from samples import execute, sample

import sglog
from sglog.integrations import latest_checkpoint
from sglog.integrations.lightning import LightningLogger, Watch

MARKS = [(step, step) for step in range(8)]


def checkpoints(names):
    return {name for name in names if name.endswith(".ckpt")}


def test_fit_then_test(wandb_server, curve, bucket, warnings):
    with sglog.WandbLogger(storage_location=bucket.url) as logger:
        fitter, model = trainer(logger), Model(lr=0.05)
        fitter.fit(model)
        val_loss = fitter.callback_metrics["val/loss"].item()
        fitter.test(model)
    assert curve("train/mark") == MARKS
    assert curve("val/loss")[-1] == (7, val_loss)
    assert curve("test/mark") == [(8, 7)]
    assert curve("epoch")[-1] == (7, 1)
    (mirrored,) = wandb_server.runs
    assert (mirrored.config["lr"], mirrored.exit_code) == (0.05, 0)
    assert json.loads((RUN / "config.json").read_text())["hyper_params"]["lr"] == 0.05

    name = "checkpoints/epoch=1-step=8.ckpt"  # Lightning has deleted the first epoch's
    assert checkpoints(bucket.names("experiment/")) == {name}
    assert bucket.read(f"experiment/{name}") == mirrored.files[name] == (RUN / name).read_bytes()
    assert warnings() == []


def test_a_fresh_trainer_does_not_erase_the_curves(wandb_logger, curve):
    model = Model()
    trainer(wandb_logger).fit(model)
    results = [trainer(wandb_logger).validate(model)[0]["val/loss"] for _ in range(2)]
    wandb_logger.close()
    shown = events()
    assert [event.step for event in shown.Scalars("val/loss")] == [3, 7]
    assert [event.step for event in shown.Scalars("epoch")] == list(range(8))
    assert [(e.step, e.value) for e in shown.Scalars("val/loss (evaluation)")] == [
        *enumerate(results)
    ]


@pytest.mark.parametrize("dirpath", [None, "elsewhere"])
def test_a_new_machine_goes_on_from_the_last_checkpoint(wandb_server, curve, bucket, dirpath):
    def launch(epochs):
        with sglog.WandbLogger(storage_location=bucket.url, resumed=True) as logger:
            path = latest_checkpoint(logger)
            saver = ModelCheckpoint(dirpath, monitor="val/loss", mode="max", save_last=False)
            fitter = trainer(logger, max_epochs=epochs, callbacks=[saver, ModelCheckpoint(dirpath)])
            fitter.fit(Model(), ckpt_path=path)
        shutil.rmtree(dirpath or "absent", ignore_errors=True)
        return path

    assert launch(epochs=2) is None
    shutil.rmtree("runs")
    assert launch(epochs=3).endswith("epoch=1-step=8.ckpt")
    assert curve("train/mark") == [(step, step) for step in range(12)]
    # The best one was never on the second machine, which is no reason to delete it.
    stored = checkpoints(bucket.names("experiment/checkpoints/"))
    assert {"epoch=0-step=4.ckpt", "epoch=2-step=12.ckpt"} <= stored


def test_checkpoints_from_another_folder_are_linked_and_rotate(tmp_path):
    with sglog.TensorBoardLogger(storage_location=tmp_path / "store") as logger:
        saver = ModelCheckpoint("elsewhere", save_last=True)
        trainer(logger, max_epochs=3, callbacks=[saver]).fit(Model())
    for folder in (RUN, tmp_path / "store/experiment"):
        names = {path.name for path in (folder / "checkpoints").iterdir()}
        assert names == {"last.ckpt", "epoch=2-step=12.ckpt"}
        assert torch.load(folder / "checkpoints/last.ckpt")["global_step"] == 12
    assert (RUN / "checkpoints/last.ckpt").samefile("elsewhere/last.ckpt")


def test_an_asynchronous_save_is_uploaded(bucket):
    with sglog.TensorBoardLogger(storage_location=bucket.url) as logger:
        saver = ModelCheckpoint("elsewhere", filename="model")
        trainer(logger, callbacks=[saver], plugins=[AsyncCheckpointIO()]).fit(Model())
    stored = bucket.read("experiment/checkpoints/model.ckpt")
    assert torch.load(io.BytesIO(stored))["global_step"] == 8


def test_checkpoints_stay_local_if_asked(wandb_server, bucket):
    with sglog.WandbLogger(storage_location=bucket.url, save_checkpoints_remote=False) as logger:
        trainer(logger, callbacks=[ModelCheckpoint(save_last="link")]).fit(Model())
    assert "config.json" in bucket.names("experiment/")
    assert checkpoints([*bucket.names(), *wandb_server.runs[0].files]) == set()


def test_media_takes_the_arguments_of_lightnings_wandb_logger(wandb_server, wandb_logger):
    logger = LightningLogger(wandb_logger)
    Image.new("RGB", (4, 2), (128,) * 3).save("grey.png")
    pictures = [torch.full((3, 2, 4), 0.5), np.full((2, 4, 3), 0.5), "grey.png"]
    logger.log_image("seen", pictures, step=3, caption=["a", "b", "c"])
    logger.log_image("plot", [Figure((1, 1))])
    logger.log_audio("heard", [np.zeros(80)], sample_rate=[8000])
    logger.log_video("clip", [torch.rand(2, 3, 4, 4)], fps=[2])
    logger.log_text("said", columns=["text"], data=[["hello"]])
    with pytest.raises(ValueError, match="'seen': expected caption to be a list of 3"):
        logger.log_image("seen", pictures, caption="abc")
    with pytest.raises(TypeError, match="'seen': expected a list"):
        logger.log_image("seen", pictures[0])
    wandb_logger.close()
    for tag in ("seen_0", "seen_1", "seen_2"):
        (shown,), (mirrored,) = events().Images(tag), wandb_media(wandb_server.runs[0], tag)
        assert shown.step == 3
        assert shown.encoded_image_string == mirrored
        assert pixels(mirrored).tolist() == np.full((2, 4, 3), 128).tolist()
    kinds = {r["tag"]: r["kind"] for r in records() if not r["tag"].startswith("seen")}
    assert kinds == {"plot": "image", "heard": "audio", "clip": "video", "said": "table"}
    assert records(tag="heard")[0]["meta"]["sample_rate"] == 8000


@pytest.mark.parametrize(("retries", "status", "code"), [(0, "failed", 1), (1, "finished", 0)])
def test_the_last_fit_decides_the_status(wandb_server, retries, status, code):
    with sglog.WandbLogger() as logger:
        with pytest.raises(ZeroDivisionError):
            trainer(logger).fit(Model(stop_by="error"))
        for _ in range(retries):
            trainer(logger).fit(Model())
    assert (manifest()["status"], wandb_server.runs[0].exit_code) == (status, code)


def job(body, expect=0):
    """Never closed, as under Hydra."""
    code = f"""
        from lightning_job import Model, trainer
        from sglog.integrations.lightning import Watch
        if __name__ == "__main__":
            logger = sglog.WandbLogger()
            {body}
    """
    return run(code, expect, PYTHONPATH=str(HELPERS), MASTER_PORT=str(free_port()))


@posix_only
@pytest.mark.parametrize(("name", "exit_code"), [("SIGTERM", 0), ("SIGINT", 1)])
def test_a_signal_is_an_interruption(curve, name, exit_code):
    job(f"trainer(logger).fit(Model(stop_by='{name}'))", exit_code)
    assert manifest()["status"] == "interrupted"
    assert curve("train/mark")[:5] == MARKS[:5]


@posix_only
@pytest.mark.parametrize("name", ["SIGUSR1", "SIGHUP"])
def test_slurm_auto_requeue_still_gets_its_signal(curve, monkeypatch, name):
    Path("scontrol").write_text('#!/bin/sh\necho "$@" > requeued\n')
    Path("scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", os.getcwd(), prepend=os.pathsep)
    slurm = {"JOB_ID": "7", "NTASKS": "1", "PROCID": "0", "LOCALID": "0", "NODEID": "0"}
    for key, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{key}", value)
    job(
        "from lightning.pytorch.plugins.environments import SLURMEnvironment as Slurm; "
        f"trainer(logger, plugins=Slurm(requeue_signal=signal.{name})).fit(Model(stop_by='{name}'))"
        f"; signal.raise_signal(signal.{name})",  # after the fit it is sglog's again
        expect=-getattr(signal, name),
    )
    assert Path("requeued").read_text() == "requeue 7\n"
    assert manifest()["status"] == "interrupted"
    assert curve("train/mark") == MARKS


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_two_ranks_make_one_run(wandb_server, curve, strategy, monkeypatch):
    """In the shell of `srun --pty bash`, whose variables every rank inherits."""
    shell = {"JOB_NAME": "bash", "PROCID": "0", "LOCALID": "0", "STEP_ID": "0", "NTASKS": "1"}
    for name, value in shell.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    options = f"devices=2, strategy='{strategy}', callbacks=[Watch(4)]"
    result = job(f"t, m = trainer(logger, {options}), Model(); t.fit(m); t.test(m); t.validate(m)")
    assert "sglog:" not in result.stderr
    assert curve("train/mark") == MARKS
    assert [value for _, value in curve("test/mark")] == [7]
    assert [event.step for event in events().Scalars("val/loss")][:2] == [3, 7]
    assert [r["step"] for r in records(tag="gradients/layer.weight")] == [0, 4]
    assert "checkpoints/epoch=1-step=8.ckpt" in wandb_server.runs[0].files
    assert (manifest()["status"], len(manifest()["launches"])) == ("finished", 1)


def test_an_error_in_a_spawned_rank_fails_the_run(wandb_server, curve):
    job("trainer(logger, devices=2, strategy='ddp_spawn').fit(Model(stop_by='error'))", expect=1)
    assert (manifest()["status"], wandb_server.runs[0].exit_code) == ("failed", 1)
    assert curve("train/mark") == MARKS[:5]


def test_hydra_builds_the_logger_and_the_watch(warnings):
    built = hydra.utils.instantiate(
        {
            "_target_": "lightning.Trainer",
            "max_epochs": 2,
            "logger": {
                "_target_": "sglog.integrations.lightning.LightningLogger",
                "logger": {"_target_": "sglog.create_logger", "spec": "tensorboard"},
            },
            "callbacks": [
                {
                    "_target_": "sglog.integrations.lightning.Watch",
                    "log_freq": 3,
                    "log": "all",
                    "log_graph": True,
                }
            ],
        }
    )
    model = Model()
    built.fit(model)
    for _ in range(3):  # no longer watched
        model.configure_optimizers().step()
    built.logger.experiment.close()
    for kind in ("gradients", "parameters"):
        assert [event.step for event in events().Histograms(f"{kind}/layer.bias")] == [0, 3, 6]
    assert events().Graph().node
    assert warnings() == []


def test_watch_says_what_is_wrong(logger):
    with pytest.raises(ValueError, match="log_freq"):
        Watch(0)
    with pytest.raises(TypeError, match="Watch needs a LightningLogger"):
        lightning.Trainer(logger=False, callbacks=[Watch(1)]).fit(Model())
    trainer(logger, fast_dev_run=True, callbacks=[Watch(1)]).fit(Model())
    logger.flush()
    assert points("train/mark") == []


def fit(logger, epochs, *savers, model=None):
    fitter = trainer(logger, max_epochs=epochs, callbacks=list(savers))
    fitter.fit(model or Model(), ckpt_path=latest_checkpoint(logger))
    return fitter


def stored_step(name):
    return torch.load(Path("store/experiment/checkpoints", name))["global_step"]


def resumed(**options):
    return sglog.TensorBoardLogger(storage_location="store", resumed=True, **options)


def first_is_best(dirpath, **options):
    return ModelCheckpoint(dirpath, "best", monitor="val/loss", mode="max", **options)


@pytest.mark.parametrize("dirpath", [None, "one"])
def test_a_link_to_the_last_checkpoint_is_stored_as_a_file(dirpath, warnings):
    class AwaitFirst(lightning.Callback):
        def on_train_epoch_end(self, trainer, model):
            if trainer.current_epoch == 1:  # long before the run ends
                wait_for(Path("store/experiment/checkpoints/last.ckpt").exists)
                assert stored_step("last.ckpt") == 4

    for epochs, others in ((3, [AwaitFirst()]), (4, [])):
        with resumed(save_logs_remote=False) as logger:
            path = None if others else logger.download_remote_ckpt("checkpoints/last.ckpt")
            callbacks = [ModelCheckpoint(dirpath, save_last="link"), *others]
            trainer(logger, max_epochs=epochs, callbacks=callbacks).fit(Model(), ckpt_path=path)
            assert latest_checkpoint(logger).endswith(f"step={4 * epochs}.ckpt")
        assert stored_step("last.ckpt") == 4 * epochs
        for folder in ("runs", "one"):
            shutil.rmtree(folder, ignore_errors=True)
    assert path.endswith("last.ckpt") and warnings() == []


def test_checkpoints_are_found_without_the_records():
    with resumed(save_logs_remote=False) as logger:
        fit(logger, 2, ModelCheckpoint(save_last=True))
    shutil.rmtree("runs")
    with resumed(save_logs_remote=False) as logger:
        assert torch.load(latest_checkpoint(logger))["global_step"] == 8


def test_a_copied_run_folder_still_uploads_its_checkpoints():
    with resumed() as logger:
        fit(logger, 1, ModelCheckpoint(filename="model"))
    shutil.rmtree("store")
    shutil.copytree(RUN, "copy", copy_function=shutil.copy)
    sync("copy")
    assert stored_step("model.ckpt") == 4
    shutil.rmtree("store")
    Path("copy/checkpoints/model.ckpt").write_text("torn")
    result = sync("copy", expect=1)
    assert "checkpoints/model.ckpt, changed since" in result.stdout + result.stderr


@pytest.mark.parametrize("second", ["one", "two"])
def test_the_best_checkpoint_survives_a_new_machine(second):
    """Lightning forgets its best score if the folder has changed, and else expects the file."""
    for dirpath, epochs in (("one", 2), (second, 3)):
        for folder in ("runs", "one"):
            shutil.rmtree(folder, ignore_errors=True)
        with resumed() as logger:
            fitter = fit(logger, epochs, first_is_best(dirpath), ModelCheckpoint(dirpath))
            fitter.test(ckpt_path="best")
    assert stored_step("best.ckpt") == 4


def test_a_best_checkpoint_renamed_by_hand_stays_stored():
    class Rename(lightning.Callback):
        def on_train_epoch_start(self, trainer, model):
            if trainer.current_epoch == 1:
                Path("one/best.ckpt").rename("mine.ckpt")

    with resumed() as logger:
        fit(logger, 3, first_is_best("one"), ModelCheckpoint("one"), Rename())
    assert stored_step("best.ckpt") == 4


def test_the_latest_can_be_resumed_from():
    with resumed() as logger:
        fit(logger, 1, ModelCheckpoint(), first_is_best(None, save_weights_only=True))
        assert latest_checkpoint(logger).endswith("epoch=0-step=4.ckpt")
        with pytest.raises(ZeroDivisionError):
            fit(logger, 2, OnExceptionCheckpoint("one"), model=Model(stop_by="error"))
        assert latest_checkpoint(logger).endswith("on_exception.ckpt")
    assert stored_step("on_exception.ckpt") == 5


def test_other_ranks_wait_for_the_answer_of_this_launch():
    for _ in range(2):  # the second leaves an answer behind that is out of date
        with resumed() as logger:
            fit(logger, 1 + len(points("epoch")) // 4, ModelCheckpoint())
    code = """
        from sglog.integrations import latest_checkpoint
        os.environ["RANK"] = "1"
        logger = sglog.TensorBoardLogger(resumed=True)
        print("ready")
        print(latest_checkpoint(logger))
    """
    with start(code) as other, resumed() as logger:
        with pytest.raises(subprocess.TimeoutExpired):
            other.wait(1)
        path = latest_checkpoint(logger)
        assert other.stdout.readline() == f"{path}\n"
    assert path.endswith("epoch=1-step=8.ckpt")


def test_validation_batches_and_pictures_are_never_erased():
    class Chatty(Model):
        def validation_step(self, batch, number):
            self.log("val/batch", 1.0, on_step=True, on_epoch=False)
            if number == 0 and not self.trainer.sanity_checking:
                self.logger.log_image("seen", [torch.ones(1, 2, 2)], step=self.global_step)

    for epochs in (2, 3):
        with resumed() as logger:
            fit(logger, epochs, model=Chatty())
    with resumed() as logger:
        trainer(logger).validate(Chatty())
    assert [event.step for event in events().Scalars("val/batch")] == list(range(12))
    assert [event.step for event in events().Images("seen")] == [4, 8, 12]
    assert len(events().Images("seen (evaluation)")) == 1


def test_odd_hyperparameters_and_a_clean_exit_are_no_failure(warnings):
    class Leave(lightning.Callback):
        def on_train_epoch_end(self, trainer, model):
            raise SystemExit(0)

    cycle = []
    cycle.append(cycle)
    with pytest.raises(SystemExit), resumed() as logger:
        LightningLogger(logger).log_hyperparams({"cycle": cycle})
        fit(logger, 2, Leave())
    assert manifest()["status"] == "finished"
    assert "hyperparameters are left out" in warnings()[0]


def test_the_manuals_samples(logger, wandb_server):
    code = sample("integrations.md", "LightningLogger(logger)")
    execute(code, lightning=lightning, logger=logger, model=StopsByItself())
    logger.flush()
    assert points("test/mark") and records(tag="gradients/layer.weight")

    config = yaml.safe_load(sample("integrations.md", "_target_"))
    fitter = hydra.utils.instantiate(config["trainer"], log_every_n_steps=1)
    fitter.fit(StopsByItself())
    fitter.logger.experiment.close()
    assert any("train/mark" in row for row in wandb_server.runs[0].history)


class StopsByItself(Model):
    def on_train_epoch_end(self):
        self.trainer.should_stop = True


@pytest.mark.parametrize("role", ["main", "silent"])
def test_an_old_pickle_goes_on_logging(pickled_run, role):
    adapter, watch = load_pickle(f"lightning_{role}")
    with adapter.experiment:
        fitter = trainer(adapter.experiment, callbacks=[watch])
        fitter.logger = adapter
        fitter.fit(Model())
    assert points("train/mark") == MARKS
    assert {record["tag"].rpartition(".")[2] for record in records(kind="histogram")} == {"weight"}


def test_a_new_pickle_names_only_public_classes(logger):
    watch, found = Watch(1, include="*weight"), []

    class Pickling(lightning.Callback):
        def on_train_epoch_end(self, trainer, module):
            found.append(pickled_names([trainer.logger, watch]))

    trainer(logger, callbacks=[watch, Pickling()]).fit(Model())
    expected = ({"LightningLogger", "Watch"}, set())
    assert found[-1] == pickled_names(load_pickle("lightning_main")) == expected


def test_boxes_masks_and_media_cells_as_wandbs_logger_takes_them(logger):
    import pandas as pd
    import wandb

    picture, ids = np.zeros((10, 20, 3), np.uint8), np.eye(10, 20, dtype=int)
    corners = {"minX": 0.1, "minY": 0.2, "maxX": 0.5, "maxY": 1}
    middle = {"middle": [5, 5], "width": 4, "height": 2}
    data = [
        {"position": corners, "class_id": 1, "scores": {"confidence": 0.5}},
        {"position": middle, "domain": "pixel", "class_id": 2, "scores": {"confidence": 1}},
    ]
    boxes = {"prediction": {"box_data": data, "class_labels": {1: "car", 2: "bus"}}}
    masks = {"truth": {"mask_data": ids, "class_labels": {0: "sky", 1: "road"}}}
    with wave.open("a.wav", "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.arange(9, dtype=np.int16).tobytes())
    row = [wandb.Image(picture, boxes=boxes, masks=masks, caption="hi"), wandb.Audio("a.wav"), 3]

    adapter = LightningLogger(logger)
    adapter.log_image("seen", [picture] * 2, boxes=[boxes, sglog.Boxes([])], masks=[masks, ids])
    adapter.log_table("rows", ["picture", "sound", "n"], [row])
    adapter.log_table("frame", dataframe=pd.DataFrame([row], columns=["picture", "sound", "n"]))
    logger.close()
    run = sglog.read_run(RUN)
    (cells,), (from_frame,) = (run.media(tag).value["rows"] for tag in ("rows", "frame"))
    for kept in (run.media("seen_0").value, cells[0], from_frame[0]):
        layer = kept["boxes"]["prediction"]
        assert layer["boxes"].tolist() == [[2, 2, 10, 10], [3, 4, 7, 6]]
        assert (layer["labels"].tolist(), layer["scores"].tolist()) == (["car", "bus"], [0.5, 1])
        assert (kept["masks"]["truth"] == ids).all() and kept["class_names"][1] == "road"
    assert (run.media("seen_1").value["masks"]["mask"] == ids).all()
    assert (RUN / cells[1]["file"]).read_bytes() == Path("a.wav").read_bytes()
    assert (cells[0]["caption"], from_frame[1]["kind"], from_frame[2]) == ("hi", "audio", 3)


# The same job, written for the other package.
OTHER_JOB = (HELPERS / "lightning_job.py").read_text()
OTHER_JOB = OTHER_JOB.replace("import lightning\n", "import pytorch_lightning as lightning\n")


def test_pytorch_lightning_fails_resumes_and_tests(wandb_server, curve, bucket, warnings):
    job, savers = execute(OTHER_JOB), pytorch_lightning.callbacks

    def fit(logger, model):
        saving = [savers.ModelCheckpoint("saved"), savers.OnExceptionCheckpoint("saved")]
        fitter = job["trainer"](logger, callbacks=[Watch(log_freq=4), *saving])
        assert isinstance(fitter, pytorch_lightning.Trainer)
        fitter.fit(model, ckpt_path=latest_checkpoint(logger))
        return fitter

    options = {"storage_location": bucket.url, "resumed": True}
    with sglog.WandbLogger(**options) as logger, pytest.raises(ZeroDivisionError):
        fit(logger, job["Model"](stop_by="error"))
    assert manifest()["status"] == "failed"
    assert "on_exception.ckpt" in bucket.names("experiment/checkpoints/")
    shutil.rmtree("runs")
    shutil.rmtree("saved")
    with sglog.WandbLogger(**options) as logger:
        model = job["Model"]()
        fitter = fit(logger, model)
        fitter.test(model)
    assert [mark for _, mark in curve("train/mark")] == list(range(fitter.global_step))
    assert [mark for _, mark in curve("test/mark")] == [7]
    assert records(kind="histogram") and wandb_server.runs[0].config["lr"] == 0.1
    assert warnings() == []


def test_pytorch_lightning_with_its_dummy_logger(logger):
    job = execute(OTHER_JOB)
    watchers = [Watch(1), Watch(2)]  # it refuses two of a class that seems to have a state
    job["trainer"](logger, fast_dev_run=True, callbacks=watchers).fit(job["Model"]())
    logger.flush()
    assert records() == []


@pytest.mark.parametrize(
    ("package", "spoil"),
    [
        ("pytorch_lightning", "sys.modules['lightning'] = None"),
        ("lightning", "from pytorch_lightning import callbacks as c; del c.OnExceptionCheckpoint"),
    ],
    ids=["alone", "beside version 1"],
)
def test_one_working_package_is_enough(package, spoil):
    code = f"""
        {spoil}
        from {package} import Trainer
        from sglog.integrations.lightning import LightningLogger
        Trainer(logger=LightningLogger(sglog.TensorBoardLogger())).logger.log_metrics({{"x": 1}}, 2)
    """
    run(code)
    assert points("x") == [(2, 1)]
