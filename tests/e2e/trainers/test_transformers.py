import json
import shutil
import threading
from pathlib import Path

import pytest
import transformers
import transformers_job
from adapter_pickles import pickled_names
from processes import python, wait_for
from readers import RUN, event_points, manifest, points
from released import load_pickle
from samples import execute, sample
from transformers import TrainerCallback
from transformers_job import DATA, trainer

import sglog
from sglog.checkpoints.folders import listing_name
from sglog.integrations import latest_checkpoint
from sglog.integrations.transformers import TransformersCallback


def history(fitter, key):
    return [(row["step"], row[key]) for row in fitter.state.log_history if key in row]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def stored_steps(bucket):
    folders = (name.split("/")[-2] for name in bucket.names() if "/checkpoint-" in name)
    return {int(folder.removeprefix("checkpoint-")) for folder in folders}


class OnSave(TrainerCallback):
    def __init__(self, action):
        self.action = action

    def on_save(self, args, state, control, **kwargs):
        self.action(state.global_step)


def test_train_then_evaluate(wandb_server, curve, bucket, warnings):
    with sglog.WandbLogger(storage_location=bucket.url) as logger:
        fitter = trainer(logger, hub_token="hf_secret")
        fitter.train()
        during = history(fitter, "eval_loss")
        after = fitter.evaluate(metric_key_prefix="eval_held_out")["eval_held_out_loss"]
        predicted = fitter.predict(DATA).metrics["test_loss"]
        fresh = trainer(logger).evaluate()["eval_loss"]  # at step 0
    assert curve("train/loss") == history(fitter, "loss")
    assert event_points("eval/loss") == during == [(3, during[0][1]), (6, during[1][1])]
    assert event_points("eval/loss (evaluation)") == [(0, fresh)]
    assert curve("eval/held_out_loss") == [(6, after)]
    assert curve("test/loss") == [(6, predicted)]

    (mirrored,) = wandb_server.runs
    assert (mirrored.config["max_steps"], mirrored.config["hidden_size"]) == (6, 8)
    assert "hf_secret" not in json.dumps(mirrored.config) + (RUN / "config.json").read_text()
    last = contents("out/checkpoint-6")
    assert bucket.contents("experiment/checkpoints/checkpoint-6/") == last
    assert {name: mirrored.files[f"checkpoints/checkpoint-6/{name}"] for name in last} == last
    assert stored_steps(bucket) == {6}
    assert [path.name for path in (RUN / "checkpoints").iterdir()] == ["checkpoint-6"]
    assert warnings() == []


def test_a_metric_that_cannot_be_logged_does_not_stop_training(logger, warnings):
    trainer(logger, metrics=lambda _: {"odd": object(), "f1": 0.5}, save_strategy="no").train()
    assert event_points("eval/f1") == [(3, 0.5), (6, 0.5)]
    (warning,) = warnings()
    assert "eval/odd" in warning


@pytest.mark.parametrize("output_dir", ["out", "runs/experiment/out"])
def test_a_folder_deleted_during_its_upload_arrives_whole(bucket, s3_proxy, output_dir):
    """And the machine is lost before the next one is sent."""
    name = "checkpoints/checkpoint-2" if output_dir == "out" else "out/checkpoint-2"
    saved, was_deleted = {}, threading.Event()

    class Gate(list):
        """The proxy notes a PUT here before it passes it on."""

        def append(self, path):
            super().append(path)
            if "checkpoint-4/" in path:
                raise ConnectionError
            if "model.safetensors" in path:
                was_deleted.wait(120)

    def on_save(step):
        if step == 2:
            saved.update(contents(f"{output_dir}/checkpoint-2"))
            wait_for(lambda: any("model.safetensors" in path for path in s3_proxy.puts))
        if step == 4:
            assert not (RUN / name).exists()
            assert "model.safetensors" not in bucket.names(f"experiment/{name}/")
            was_deleted.set()
            wait_for(lambda: any("checkpoint-4/" in path for path in s3_proxy.puts))
            s3_proxy.set_outage("refuse")
            raise ZeroDivisionError

    logger = sglog.TensorBoardLogger(storage_location=bucket.url, close_timeout=0)
    s3_proxy.puts = Gate()
    with pytest.raises(ZeroDivisionError), logger:
        trainer(logger, OnSave(on_save), output_dir=output_dir).train()
    assert manifest()["status"] == "failed"
    assert listing_name(name) in bucket.names("experiment/")
    for folder in ("runs", "out"):
        shutil.rmtree(folder, ignore_errors=True)

    s3_proxy.set_outage(None)
    s3_proxy.puts = []
    with sglog.TensorBoardLogger(storage_location=bucket.url, resumed=True) as logger:
        path = latest_checkpoint(logger)
        assert contents(path) == saved
        fitter = trainer(logger, output_dir=output_dir)
        fitter.train(resume_from_checkpoint=path)
    assert event_points("train/loss") == history(fitter, "loss")
    assert [step for step, _ in history(fitter, "loss")] == [1, 2, 3, 4, 5, 6]


def test_wandb_alone_gives_the_checkpoint_back(wandb_server):
    with sglog.WandbLogger(resumed=True, wandb_id="job") as logger:
        trainer(logger).train(resume_from_checkpoint=latest_checkpoint(logger))
    saved = contents("out/checkpoint-6")
    for folder in ("runs", "out"):
        shutil.rmtree(folder)
    with sglog.WandbLogger(resumed=True, wandb_id="job") as logger:
        assert contents(latest_checkpoint(logger)) == saved


def test_an_outage_is_not_taken_for_a_first_launch(bucket, s3_proxy):
    with sglog.TensorBoardLogger(storage_location=bucket.url) as logger:
        trainer(logger).train()
    shutil.rmtree(RUN / "checkpoints")
    s3_proxy.set_outage("refuse")
    logger = sglog.TensorBoardLogger(storage_location=bucket.url, resumed=True, close_timeout=0)
    with logger, pytest.raises(sglog.LoggerError, match="checkpoint-6"):
        latest_checkpoint(logger)


def test_one_deleted_by_hand_stays_stored(bucket):
    def free_the_disk(step):
        if step == 4:
            wait_for(
                lambda: listing_name("checkpoints/checkpoint-2") in bucket.names("experiment/")
            )
            shutil.rmtree("out/checkpoint-2")

    with sglog.TensorBoardLogger(storage_location=bucket.url) as logger:
        trainer(logger, OnSave(free_the_disk), save_total_limit=None).train()
    assert stored_steps(bucket) == {2, 4, 6}


def test_rotation_goes_on_after_a_resume(bucket):
    for steps in (4, 8):
        with sglog.TensorBoardLogger(storage_location=bucket.url, resumed=True) as logger:
            fitter = trainer(logger, max_steps=steps, save_total_limit=2)
            fitter.train(resume_from_checkpoint=latest_checkpoint(logger))
    assert stored_steps(bucket) == {6, 8}


def test_two_ranks_make_one_run(curve, bucket, two_ranks):
    python(*two_ranks, transformers_job.__file__, bucket.url)
    assert [step for step, _ in curve("train/loss")] == [1, 2, 3, 4, 5, 6]
    last = contents("out/checkpoint-6")
    assert "rng_state_1.pth" in last
    assert bucket.contents("experiment/checkpoints/checkpoint-6/") == last


def resumed(**options):
    return sglog.TensorBoardLogger(storage_location="store", resumed=True, **options)


def test_the_checkpoint_saved_on_sigterm_is_stored():
    class Preempt(TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            if state.global_step == 4:  # what its SIGTERM handler does, without the wait
                callbacks = fitter.callback_handler.callbacks
                (manager,) = (c.jit_manager for c in callbacks if hasattr(c, "jit_manager"))
                manager.is_checkpoint_requested = True

    with resumed() as logger:
        fitter = trainer(logger, Preempt(), enable_jit_checkpoint=True, save_steps=3, max_steps=9)
        fitter.train()
    saved = contents("out/checkpoint-4")
    for folder in ("runs", "out"):
        shutil.rmtree(folder)
    with resumed() as logger:
        assert contents(latest_checkpoint(logger)) == saved


def test_a_save_that_was_cut_off_from_its_callback_is_found():
    with pytest.raises(ZeroDivisionError), resumed() as logger:
        fitter = trainer(logger, output_dir=f"{RUN}/out")
        fitter.callback_handler.callbacks.insert(0, OnSave(lambda step: 1 / (step - 4)))
        fitter.train()
    with resumed() as logger:
        assert latest_checkpoint(logger).endswith("out/checkpoint-4")


def test_copying_or_annotating_does_not_change_the_latest():
    def annotate(step):
        if step == 4:
            Path("out/checkpoint-2/eval.json").write_text("{}")

    with sglog.TensorBoardLogger() as logger:
        trainer(logger, OnSave(annotate), max_steps=4, save_total_limit=None).train()
    shutil.copytree(RUN, "copy", copy_function=shutil.copy)
    shutil.rmtree("out")
    Path("copy/checkpoints/checkpoint-4/eval.json").write_text("{}")
    with sglog.TensorBoardLogger(checkpoints_dir_path="copy", resumed=True) as logger:
        assert latest_checkpoint(logger).endswith("copy/checkpoints/checkpoint-4")


def test_a_new_machine_gets_the_best_model_back(bucket, s3_proxy):
    best = {"load_best_model_at_end": True, "metric_for_best_model": "score", "eval_steps": 2}
    scores = iter([9, 1, 1])
    for steps in (4, 6):
        for folder in ("runs", "out"):
            shutil.rmtree(folder, ignore_errors=True)
        s3_proxy.puts.clear()
        with sglog.TensorBoardLogger(storage_location=bucket.url, resumed=True) as logger:
            fitter = trainer(
                logger, metrics=lambda _: {"score": next(scores)}, max_steps=steps, **best
            )
            fitter.train(resume_from_checkpoint=latest_checkpoint(logger))
    assert fitter.state.best_model_checkpoint == "out/checkpoint-2"
    assert 2 in stored_steps(bucket)
    assert not any("checkpoint-2/" in path for path in s3_proxy.puts)  # it came from there


def test_a_new_run_leaves_the_earlier_ones_checkpoint_alone():
    with sglog.TensorBoardLogger() as logger:
        trainer(logger).train()
    saved = contents("out/checkpoint-6")
    with sglog.TensorBoardLogger() as logger:
        assert latest_checkpoint(logger) is None
        trainer(logger, learning_rate=1.0, save_total_limit=None).train()
    (earlier,) = RUN.glob("previous/*/checkpoints/checkpoint-6")
    assert contents(earlier) == saved != contents("out/checkpoint-6")


def test_the_manuals_sample(logger):
    other = trainer(logger, eval_strategy="no")
    given = {"model": other.model, "args": other.args, "dataset": DATA, "logger": logger}
    execute(sample("integrations.md", "TransformersCallback"), transformers=transformers, **given)
    logger.flush()
    assert len(points("train/loss")) == 6


@pytest.mark.parametrize("role", ["main", "silent"])
def test_an_old_pickle_goes_on_logging(pickled_run, role):
    callback = load_pickle(f"transformers_{role}")
    with callback.logger as logger:
        fitter = trainer(logger)
        fitter.remove_callback(type(callback))
        fitter.add_callback(callback)
        fitter.train()
    assert points("train/loss") == history(fitter, "loss") != []


def test_a_new_pickle_names_only_public_classes(logger):
    found = []
    fitter = trainer(logger)
    callback = fitter.pop_callback(TransformersCallback)
    fitter.add_callback(callback)
    fitter.add_callback(OnSave(lambda step: found.append(pickled_names(callback))))
    fitter.train()
    expected = ({"TransformersCallback", "CheckpointFollower"}, set())
    assert found[-1] == pickled_names(load_pickle("transformers_main")) == expected
