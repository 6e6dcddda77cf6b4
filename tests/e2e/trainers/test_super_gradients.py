"""SuperGradients' real Trainer, in processes of its own: importing it takes over stdout,
the root logger and the exception hook."""

import json
import os
import shutil
import textwrap
from pathlib import Path

import pytest
import torch
import yaml
from paths import HELPERS
from processes import python, script
from readers import event_points, events, manifest, points, records, wandb_media
from samples import sample

import sglog

TRAINING = """
import json
from pathlib import Path
import torch
from super_gradients import Trainer
from super_gradients.training.utils.callbacks import Callback
from sglog.integrations.super_gradients import SuperGradientsLogger

torch.manual_seed(0)
images = torch.rand(16, 3, 4, 4)
data = torch.utils.data.TensorDataset(images, (images.mean((1, 2, 3)) > 0.5).long())
loader = torch.utils.data.DataLoader(data, batch_size=8)
UPLOADS = dict(save_checkpoints_remote=True, save_tensorboard_remote=True, save_logs_remote=True)

class Witness(Callback):
    def __init__(self, crash_at):
        self.losses, self.crash_at = [], crash_at

    def on_train_loader_start(self, context):
        if context.epoch == self.crash_at:
            raise ZeroDivisionError

    def on_train_loader_end(self, context):
        self.losses.append([context.epoch, float(context.metrics_dict["CrossEntropyLoss"])])

def train(
    sg_logger, epochs=2, root="checkpoints", crash_at=None, callbacks=(), trainer=None, **more
):
    trainer = trainer or Trainer("experiment", ckpt_root_dir=root)
    trainer.witness = Witness(crash_at)
    params = dict(
        max_epochs=epochs, initial_lr=0.1, lr_mode="StepLRScheduler", lr_updates=[9],
        lr_decay_factor=0.1, loss="CrossEntropyLoss", metric_to_watch="Accuracy",
        train_metrics_list=["Accuracy"], valid_metrics_list=["Accuracy"], silent_mode=True,
        phase_callbacks=[trainer.witness, *callbacks], sg_logger=sg_logger,
    )
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 2))
    trainer.train(model, {**params, **more}, loader, loader)
    return trainer

def refusal(*args, **kwargs):
    try:
        train(*args, **kwargs)
    except Exception as error:
        return f"{type(error).__name__}: {error}"

def report(**values):
    Path(f"report{os.environ.get('RANK', '')}.json").write_text(json.dumps(values))
"""
LOSS = "Train_CrossEntropyLoss"
CHECKPOINTS = {"ckpt_latest.pth", "ckpt_best.pth", "average_model.pth"}


@pytest.fixture(autouse=True)
def confined(isolated, tmp_path, monkeypatch):
    monkeypatch.setenv("SUPER_GRADIENTS_LOG_DIR", str(tmp_path / "sg_logs"))
    monkeypatch.setenv("UPLOAD_LOGS", "FALSE")
    monkeypatch.setenv("CRASH_HANDLER", "FALSE")
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def training_script(code):
    return script(TRAINING + textwrap.dedent(code))


def run(code, expect=0):
    """What the code gave to `report`, and its output."""
    result = python(training_script(code), expect=expect)
    reported = json.loads(Path("report.json").read_text()) if expect == 0 else {}
    return {**reported, "output": result.stdout + result.stderr}


def run_folders(root="checkpoints"):
    return sorted(Path(root, "experiment").glob("RUN_*"))


def steps(curve):
    return [step for step, _ in curve]


def as_points(losses):
    return [tuple(point) for point in losses]


def checkpoints(folder):
    return {path.name for path in Path(folder).glob("*.pth")}


def saved_epoch(folder):
    return torch.load(Path(folder, "ckpt_latest.pth"), weights_only=False)["epoch"]


def test_by_key(wandb_server, curve):
    Path("checkpoints/experiment/.hydra").mkdir(parents=True)
    Path("checkpoints/experiment/.hydra/config.yaml").write_text("the: recipe")
    seen = run("""
        from super_gradients.common.decorators.code_save_decorator import save_code
        from super_gradients.training.utils.callbacks import TimerCallback

        @save_code
        class Pictures(Callback):
            def on_validation_loader_end(self, context):
                batch = images.permute(0, 2, 3, 1).numpy()[..., ::-1]
                context.sg_logger.add_images(
                    tag="batch", images=batch, global_step=context.epoch, data_format="NHWC"
                )

        params = {"logger": "wandb", "project_name": "vision", "wandb": {"tags": ["tiny"]}}
        trainer = train(
            "sglog",
            sg_logger_params=params,
            callbacks=[TimerCallback(), Pictures()],
            save_ckpt_epoch_list=[1],
        )
        status = json.loads(Path(trainer.checkpoints_dir_path, "run.json").read_text())["status"]
        report(losses=trainer.witness.losses, folder=trainer.checkpoints_dir_path, status=status)
    """)
    (folder,), (wandb_run,) = run_folders(), wandb_server.runs
    assert folder.samefile(seen["folder"])
    assert curve(LOSS, folder=folder) == as_points(seen["losses"])
    assert steps(curve("Valid Inference Time", folder=folder)) == [0, 1]
    assert steps(curve("Accuracy", folder=folder)) == [2]  # of the average that it read back
    batches = curve("timer/train_batch_total_time_ms", "global_batch_step", folder)
    assert steps(batches) == [0, 1, 4, 5]
    assert steps(curve("timer/epoch_total_time_sec", "epoch", folder)) == [0, 1]
    shown = [image.encoded_image_string for image in events(folder).Images("batch")]
    assert len(shown) == 2 and shown == wandb_media(wandb_run, "batch")

    assert checkpoints(folder) == {*CHECKPOINTS, "ckpt_epoch_1.pth"}
    assert (folder / ".hydra/config.yaml").read_text() == "the: recipe"
    assert b"class Pictures" in wandb_run.files["Pictures.py"]
    assert (wandb_run.project, wandb_run.attrs["tags"]) == ("vision", ["tiny"])
    assert wandb_run.config["training_hyperparams"]["max_epochs"] == 2
    assert seen["status"] == wandb_run.state == "finished"
    assert "user-defined sg_logger" not in seen["output"]


def test_by_instance_with_a_test_and_a_second_training(wandb_server, curve):
    seen = run("""
        import copy

        class Score(Callback):
            def on_test_loader_end(self, context):
                context.sg_logger.add_scalar("score", 0.5, 7)

        with sglog.create_logger("wandb") as logger:
            trainer = train(copy.deepcopy(SuperGradientsLogger(logger)), root=None)
            losses = trainer.witness.losses
            trainer.test(
                test_loader=loader, test_metrics_list=["Accuracy"], test_phase_callbacks=[Score()]
            )
            train(SuperGradientsLogger(logger), 4, resume=True, trainer=trainer)
        report(losses=losses + trainer.witness.losses, folder=trainer.checkpoints_dir_path)
    """)
    assert steps(seen["losses"]) == [0, 1, 2, 3]
    assert curve(LOSS) == as_points(seen["losses"])
    assert curve("score") == [(7, 0.5)]
    assert Path("runs/experiment").samefile(seen["folder"])
    assert checkpoints(seen["folder"]) == CHECKPOINTS
    assert saved_epoch(seen["folder"]) == 4
    assert not list(Path().rglob("RUN_*"))


def test_a_hydra_recipe_takes_the_key_or_a_target():
    seen = run("""
        from omegaconf import OmegaConf
        from super_gradients.common.environment.cfg_utils import load_recipe
        from super_gradients.common.registry import register_dataloader, register_model

        register_dataloader("tiny")(lambda **_: loader)

        @register_model("tiny")
        class Tiny(torch.nn.Sequential):
            def __init__(self, **arch_params):
                super().__init__(torch.nn.Flatten(), torch.nn.Linear(48, 2))

        def from_recipe(**hyperparams):
            recipe = load_recipe("cifar10_resnet")
            OmegaConf.set_struct(recipe, False)
            recipe.merge_with(dict(
                experiment_name="experiment", ckpt_root_dir="checkpoints", architecture="tiny",
                train_dataloader="tiny", val_dataloader="tiny", device="cpu", num_gpus=0,
                training_hyperparams=dict(
                    train_metrics_list=["Accuracy"], valid_metrics_list=["Accuracy"], **hyperparams
                ),
            ))
            Trainer.train_from_config(recipe)

        from_recipe(max_epochs=1, sg_logger="sglog")
        from_recipe(max_epochs=2, sg_logger="sglog", resume=True)
        target = "sglog.integrations.super_gradients.SuperGradientsLogger"
        logger = {"_target_": "sglog.create_logger"}
        from_recipe(max_epochs=1, sg_logger={"_target_": target, "logger": logger})
        report()
    """)
    (folder,) = run_folders()
    assert steps(event_points(LOSS, folder)) == [0, 1]
    assert steps(event_points(LOSS)) == [0]
    assert manifest()["status"] == "finished"
    config = json.loads((folder / "config.json").read_text())["hyper_params"]
    assert config["additional_configs_to_log"]["recipe_config"]["architecture"] == "tiny"
    assert "sglog:" not in seen["output"]


def test_each_way_to_resume_picks_the_trainers_folder():
    seen = run("""
        def launch(epochs, **more):
            trainer = train("sglog", epochs, **more)
            return Path(trainer.checkpoints_dir_path).name, trainer.start_epoch

        first, second = launch(1), launch(1)
        latest, named = launch(2, resume=True), launch(3, run_id=first[0])
        forked = launch(4, resume_path=f"checkpoints/experiment/{first[0]}/ckpt_latest.pth")
        optional = [launch(n, root="other", sg_logger_params={"resumed": True}) for n in (1, 2)]
        os.mkdir("flat")
        os.rename(f"other/experiment/{optional[0][0]}", "flat/experiment")
        flat = launch(3, root="flat", resume=True)
        last = train("sglog", 1, root="reused")
        train(last.training_params.sg_logger, 1, trainer=last)
        report(launches=[first, second, latest, named, forked], optional=optional, flat=flat)
    """)
    first, second, third = run_folders()
    expected = [(first, 0), (second, 0), (second, 1), (first, 1), (third, 3)]
    assert seen["launches"] == [[folder.name, epoch] for folder, epoch in expected]
    assert steps(event_points(LOSS, first)) == [0, 1, 2]
    assert steps(event_points(LOSS, second)) == [0, 1]
    assert steps(event_points(LOSS, third)) == [3]
    (begun, begun_at), continued = seen["optional"]
    assert (begun_at, continued) == (0, [begun, 1])
    assert seen["output"].count("so training starts at epoch 0") == 1
    assert seen["flat"] == ["experiment", 2]
    assert [steps(event_points(LOSS, folder)) for folder in run_folders("reused")] == [[0], [0]]


def test_a_crash_is_failed_and_resumes_from_s3_on_a_new_machine(wandb_server, bucket, curve):
    params = f"dict(logger='wandb', storage_location='{bucket.url}/runs', **UPLOADS)"
    run(f"train('sglog', 4, sg_logger_params={params}, crash_at=2)", expect=1)
    (lost,), (wandb_run,) = run_folders(), wandb_server.runs
    before, best = points(LOSS, lost), (lost / "ckpt_best.pth").read_bytes()
    assert manifest(lost)["status"] == wandb_run.state == "failed"
    assert bucket.names("runs/experiment/") >= CHECKPOINTS
    snapshots = (lost / "averaging_snapshots.pkl").read_bytes()
    shutil.rmtree("checkpoints")

    seen = run(f"""
        import shutil

        class Arrived(Callback):
            def on_training_start(self, context):
                shutil.copy(Path(context.ckpt_dir, "ckpt_best.pth"), "best_at_start.pth")
                shutil.copy(Path(context.ckpt_dir, "averaging_snapshots.pkl"), "snapshots.pkl")

        trainer = train("sglog", 4, sg_logger_params={params}, resume=True, callbacks=[Arrived()])
        report(losses=trainer.witness.losses)
    """)
    (folder,) = run_folders()
    assert steps(seen["losses"]) == [2, 3]
    assert curve(LOSS, folder=folder) == before + as_points(seen["losses"])
    assert Path("best_at_start.pth").read_bytes() == best
    assert Path("snapshots.pkl").read_bytes() == snapshots
    latest = (folder / "ckpt_latest.pth").read_bytes()
    assert bucket.read("runs/experiment/ckpt_latest.pth") == latest
    assert manifest(folder)["status"] == wandb_run.state == "finished"


def test_ctrl_c_is_an_interruption_and_an_early_stop_is_not(wandb_server):
    run("""
        class CtrlC(Callback):
            def on_train_loader_start(self, context):
                if context.epoch == 1:
                    raise KeyboardInterrupt

        class Stop(Callback):
            def on_validation_loader_end(self, context):
                context.update_context(stop_training=True)

        train("sglog", callbacks=[CtrlC()], sg_logger_params={"logger": "wandb"})
        train("sglog", callbacks=[Stop()], average_best_models=False)
        for name in ("left", "continued"):
            with sglog.create_logger(experiment_name=name) as logger:
                train(SuperGradientsLogger(logger), callbacks=[CtrlC()])
                if name == "continued":
                    train(SuperGradientsLogger(logger), resume=True)
        report()
    """)
    folders = [*run_folders(), "runs/left", "runs/continued"]
    assert [manifest(folder)["status"] for folder in folders] == ["interrupted", "finished"] * 2
    assert [steps(points(LOSS, folder)) for folder in folders] == [[0], [0], [0], [0, 1]]
    assert wandb_server.runs[0].exit_code != 0


def test_torn_snapshots_do_not_stop_a_resume():
    seen = run("""
        refusal("sglog", 4, crash_at=2)
        (path,) = Path("checkpoints").rglob("averaging_snapshots.pkl")
        path.write_bytes(path.read_bytes()[:100])
        report(losses=train("sglog", 4, resume=True).witness.losses)
    """)
    assert steps(seen["losses"]) == [2, 3]
    assert "the average starts anew" in seen["output"]


def test_a_resumed_instance_starts_once_and_then_goes_on_from_s3(bucket):
    seen = run(f"""
        import shutil

        epochs = []
        for max_epochs in (2, 2, 3):  # the second launch finds only the average left to test
            shutil.rmtree("runs", ignore_errors=True)
            with sglog.create_logger(storage_location="{bucket.url}", resumed=True) as logger:
                trainer = train(SuperGradientsLogger(logger), max_epochs)
            epochs.append([epoch for epoch, _ in trainer.witness.losses])
        report(epochs=epochs)
    """)
    assert seen["epochs"] == [[0, 1], [], [2]]
    assert steps(event_points(LOSS)) == [0, 1, 2]


def test_a_run_of_super_gradients_own_wandb_logger_keeps_its_id(wandb_server, curve):
    seen = run("""
        params = {"project_name": "vision", "save_checkpoints_remote": True}
        first = train("wandb_sg_logger", sg_logger_params=params)
        (id_file,) = Path(first.checkpoints_dir_path).glob("wandb_id.*")
        report(id=id_file.suffix[1:], logger=type(first.sg_logger).__name__)
    """)
    (folder,), wandb_id = run_folders(), seen["id"]
    assert seen["logger"] == "WandBSGLogger" and not records(folder)

    seen = run(f"""
        params = dict(logger="wandb", project_name="vision", save_checkpoints_remote=True)
        second = train("sglog", 3, sg_logger_params=params, resume=True)
        params["wandb_id"] = "{wandb_id}"
        third = train(
            "sglog", 4, "elsewhere", sg_logger_params=params, resume_from_remote_sg_logger=True
        )
        report(second=second.witness.losses, third=third.witness.losses)
    """)
    (wandb_run,) = wandb_server.runs
    assert wandb_run.id == wandb_id and run_folders() == [folder]
    assert [path.name for path in folder.glob("wandb_id.*")] == [f"wandb_id.{wandb_id}"]
    assert (steps(seen["second"]), steps(seen["third"])) == ([2], [3])
    logged = [row[LOSS] for row in wandb_run.history if LOSS in row]
    assert logged[2:] == [loss for _, loss in seen["second"] + seen["third"]] and len(logged) == 4
    assert steps(event_points(LOSS.lower(), folder)) == [0, 1]
    assert steps(event_points(LOSS, folder)) == [2]


def test_what_would_lose_checkpoints_or_resume_from_nothing_is_refused():
    seen = run("""
        logger = sglog.create_logger()
        adapter, elsewhere = SuperGradientsLogger(logger), sglog.create_logger(main_rank=1)
        empty_store = dict(storage_location="store", **UPLOADS)
        refused = dict(
            bare=refusal(logger),
            rank=refusal(SuperGradientsLogger(elsewhere)),
            run_id=refusal(adapter, run_id="RUN_1"),
            instance=refusal(adapter, resume=True),
            key=refusal("sglog", resume=True),
            store=refusal("sglog", root="other", resume=True, sg_logger_params=empty_store),
            flags=refusal("sglog", sg_logger_params={"storage_location": "store"}),
            typo=refusal("sglog", sg_logger_params={"logger": "wanbd"}),
        )
        train(adapter, 1)
        report(again=refusal(SuperGradientsLogger(logger)), **refused)
    """)
    assert seen["bare"].startswith("TypeError: sg_logger: expected SuperGradientsLogger(logger)")
    assert "main_rank must be 0" in seen["rank"]
    assert "checkpoints_dir_path" in seen["run_id"]
    for name in ("instance", "key", "store"):
        assert "resume" in seen[name] and "ckpt_latest.pth" in seen[name]
    assert "save_checkpoints_remote" in seen["flags"]
    assert "'wandb'" in seen["typo"]
    assert "would overwrite the checkpoints" in seen["again"]
    assert saved_epoch("runs/experiment") == 1
    assert run_folders() == []


def test_two_ranks_share_one_run_and_both_resume_from_storage(two_ranks):
    code = training_script("""
        torch.distributed.init_process_group("gloo")
        params = dict(storage_location="store", **UPLOADS)
        train("sglog", 1, "lost", sg_logger_params=params, average_best_models=False)
        second = train("sglog", 2, sg_logger_params=params, resume=True, average_best_models=False)
        report(folder=second.checkpoints_dir_path, start=second.start_epoch)
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()  # or gloo's threads can abort the exit
    """)
    python(*two_ranks, code)
    (folder,) = run_folders()
    for rank in (0, 1):
        seen = json.loads(Path(f"report{rank}.json").read_text())
        assert folder.samefile(seen["folder"]) and seen["start"] == 1
    assert steps(points(LOSS, folder)) == [0, 1]


def test_a_task_of_super_gradients_own_clearml_logger_is_continued(monkeypatch, tmp_path):
    from clearml_server import NO_UPDATE_CHECK, ClearMLServer

    with ClearMLServer() as server:
        for name, value in {**server.env(), "HOME": str(tmp_path)}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("STOPPED_LOOKUPS", str(tmp_path / "stopped"))
        monkeypatch.setenv("PYTHONPATH", str(HELPERS / "loopback_only"), prepend=os.pathsep)
        recipe = "dict(project_name='vision', monitor_system=False, **UPLOADS)"
        run(f"{NO_UPDATE_CHECK}train('clearml_sg_logger', sg_logger_params={recipe}); report()")
        assert steps(server.task.points(LOSS)) == [0, 1]
        task_id = server.task["id"]
        server.invalid.clear()  # those of the client's own `Task`
        seen = run(f"""
            params = dict({recipe}, logger="clearml", clearml_id="{task_id}")
            more = dict(sg_logger_params=params, resume_from_remote_sg_logger=True)
            moved = train("sglog", 3, "new_machine", **more)
            report(losses=moved.witness.losses)
        """)
    assert steps(seen["losses"]) == [2] and steps(server.task.points(LOSS)) == [0, 1, 2]
    assert (server.task["status"], server.invalid) == ("completed", [])


def test_the_manuals_samples(wandb_server, bucket):
    recipe = yaml.safe_load(sample("super-gradients.md", "sg_logger_params"))
    recipe["sg_logger_params"]["storage_location"] = bucket.url
    by_instance = sample("super-gradients.md", "create_logger")
    short = sample("integrations.md", "SuperGradientsLogger(logger)")
    run(f"""
        first = train(**{recipe!r}, epochs=1)
        training_params = dict(
            max_epochs=1, initial_lr=0.1, loss="CrossEntropyLoss", metric_to_watch="Accuracy",
            train_metrics_list=["Accuracy"], valid_metrics_list=["Accuracy"], lr_mode="cosine",
        )
        trainer, model = Trainer("resnet18", ckpt_root_dir="checkpoints"), first.net
        train_loader = valid_loader = loader
        exec({by_instance!r})
        with sglog.TensorBoardLogger() as logger:
            exec({short!r})
            train(training_params["sg_logger"], epochs=1)
        report()
    """)
    assert [any(LOSS in row for row in sent.history) for sent in wandb_server.runs] == [True] * 2
    assert any(name.endswith("ckpt_latest.pth") for name in bucket.names())
    assert steps(points(LOSS)) == [0]


def test_old_pickles_go_on_logging(pickled_run, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(HELPERS))
    seen = run("""
        from adapter_pickles import pickled_names
        from released import load_pickle
        adapter, _ = load_pickle("super_gradients_main")
        silent, _ = load_pickle("super_gradients_silent")
        from_config = load_pickle("super_gradients_from_config_main")
        assert silent.project_name == from_config.project_name == "vision"
        assert list(load_pickle("super_gradients_names").values()) == [SuperGradientsLogger]
        with adapter.logger:
            trainer = train(adapter)
        report(losses=trainer.witness.losses)
        public = ({"SuperGradientsLogger", "InterruptionReporter"}, set())
        assert pickled_names([adapter, trainer.training_params.phase_callbacks[0]]) == public
        assert pickled_names(load_pickle("super_gradients_main")) == public
    """)
    assert points(LOSS) == as_points(seen["losses"])


def test_a_detectors_validation_pictures():
    Path("callback.py").write_text(sample("super-gradients.md", "DetectionPredictionLogger("))
    reported = run("""
        from super_gradients.training import models
        from super_gradients.training.metrics import DetectionMetrics
        from super_gradients.training.losses import YoloXFastDetectionLoss
        from super_gradients.training.models.detection_models.yolo_base import (
            YoloXPostPredictionCallback,
        )
        from super_gradients.training.utils.collate_fn import DetectionCollateFN

        pictures = torch.rand(4, 64, 64, 3) * 255
        pictures[:, 10:30, 20:50] = torch.tensor([255, 0, 0])  # blue
        targets = torch.tensor([[[n % 2, 35.0, 20, 30, 20]] for n in range(4)])
        pairs = list(zip(pictures.numpy(), targets.numpy()))
        loader = torch.utils.data.DataLoader(pairs, 2, collate_fn=DetectionCollateFN())
        decode = YoloXPostPredictionCallback(conf=0, iou=0.5, max_predictions=5)
        decoded = []

        class Decoded(Callback):
            def on_validation_batch_end(self, context):
                if context.epoch == 1 and not decoded:
                    decoded.append(decode(context.preds)[0].tolist())

        training_params = dict(
            max_epochs=2, initial_lr=1e-6, lr_mode="CosineLRScheduler", silent_mode=True,
            loss=YoloXFastDetectionLoss([8, 16, 32], 2), metric_to_watch="mAP@0.50:0.95",
            valid_metrics_list=[DetectionMetrics(2, decode, normalize_targets=True)],
            sg_logger="sglog", save_model=False, average_best_models=False,
        )
        exec(Path("callback.py").read_text())
        by_name = {"DetectionPredictionLogger": {"max_images": 3, "min_score": 0, "tag": "all"}}
        training_params["phase_callbacks"] += [by_name, Decoded()]
        model = models.get("yolox_n", num_classes=2)
        trainer = Trainer("experiment", ckpt_root_dir="checkpoints")
        trainer.train(model, training_params, loader, loader)
        report(decoded=decoded[0])
    """)
    (folder,) = run_folders()
    logged = sglog.read_run(folder)
    tags = [tag for tag, kind in logged.tags.items() if kind == "image"]
    assert tags == [f"all/{n}" for n in range(3)] + [f"valid/predictions/{n}" for n in range(4)]
    assert steps((event.step, None) for event in events(folder).Images("all/2")) == [0, 1]
    kept = logged.media("valid/predictions/3", axis="epoch").value
    assert kept["data"][20, 30].tolist() == [0, 0, 255] and kept["class_names"][1] == "dog"
    truth = kept["boxes"]["truth"]
    assert (truth["boxes"].tolist(), truth["labels"].tolist()) == ([[20, 10, 50, 30]], [1])
    assert len(kept["boxes"]["prediction"]["boxes"]) == 0  # it is not yet sure of any
    found = logged.media("all/0").value["boxes"]["prediction"]
    rows = zip(found["boxes"].tolist(), found["scores"], found["labels"], strict=True)
    assert [[*box, score, label] for box, score, label in rows] == reported["decoded"] != []
