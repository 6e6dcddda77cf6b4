"""What a task holds, and which task a run goes to."""

import json
import math
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from clearml_server import SECRET_KEY
from readers import RUN, files_with, wandb_points
from samples import execute, sample

import sglog

PICTURE = np.zeros((3, 4, 4), np.uint8)


def test_the_manuals_sample(server):
    logger = execute(sample("clearml.md", "baseline"))["logger"]
    task = server.task
    assert (task["name"], task["tags"], task["status"]) == ("resnet18", ["baseline"], "completed")
    assert server.projects[task["project"]]["name"] == "vision"
    assert task.points("train/loss") == [(step, 1 / (step + 1)) for step in range(100)]
    assert (task.params, task.single_values) == (
        {"hyper_params/lr": "0.1"},
        {"test/accuracy": 0.93},
    )
    assert Path(logger.local_dir(), f"clearml_id.{task['id']}").exists()
    assert (
        task.artifact("experiment_logs.txt")
        == Path(logger.local_dir(), "experiment_logs.txt").read_bytes()
    )


def test_a_recipe_for_super_gradients_own_logger_works_as_it_is(server):
    flags = ("save_checkpoints_remote", "save_tensorboard_remote", "save_logs_remote")
    params = {"project_name": "vision", "monitor_system": False, "launch_tensorboard": False}
    params |= {
        "tb_files_user_prompt": False,
        "tensorboard_port": None,
        **dict.fromkeys(flags, True),
    }
    training = {"max_epochs": 2, "sg_logger": "clearml_sg_logger", "sg_logger_params": params}
    with sglog.create_logger(
        {"experiment_name": "yolo", "training_hyperparams": training}
    ) as logger:
        logger.add_checkpoint("ckpt_latest.pth", {"epoch": 1})
        assert logger.clearml_id == server.task["id"]
        assert server.task["id"] in logger._repr_mimebundle_()["text/html"]
    assert server.task["name"] == "yolo" and "ckpt_latest.pth" in server.task.artifacts


def test_values_that_clearml_has_no_plain_place_for(server):
    with sglog.ClearMLLogger(strict=True) as logger:
        for step, value in enumerate([1.5, math.nan, math.inf, -1e300, 2.5]):
            logger.add_scalar("loss", value, step)
        logger.add_summary({"best": math.nan, "name": "a", "huge": 10**300})
        logger.add_config("c", {"": 1, "a/b": 2, "a": {"b": 3}, "list": [1, "é"], "none": None})
        logger.add_image("picture", sglog.Image(PICTURE, caption="é <b>"), global_step=1)
        logger.add_table(
            "table", {"<i>": ["<a href='x'>", [1, "<"]], "p": [sglog.Image(PICTURE)] * 2}
        )
        logger.add_table("large", {"text": ["x" * 10_000] * 900})
        logger.add_histogram("weights", np.array([1.0, math.nan]), global_step=0)
        logger.add_pr_curve("pr", [0, 1], [0.2, 0.7], 3)
        logger.add_mesh("cloud", [[0, 0, 0]], 0)
        logger.add_video("clip", np.zeros((2, 3, 16, 16), np.uint8), 0, format="mp4")
    task = server.task
    assert task.points("loss") == [(0, 1.5), (4, 2.5)]
    marks = [task.points("loss", f"loss is {word}") for word in ("nan", "inf", "-inf")]
    assert marks == [[(1, 0)], [(2, 0)], [(3, 0)]]
    assert task.single_values == {"best is nan": 0, "huge is inf": 0}
    assert task.params == {
        "c/_": "1",
        "c/a/b": "2",
        "c/a/b'": "3",
        "c/list": '[1, "é"]',
        "c/none": "",
    }
    assert task.samples("picture", "caption") == [(1, "é <b>".encode())]
    (table,) = task.plots("table")[0]["data"]
    texts, links = table["cells"]["values"]
    assert table["header"]["values"] == ["&lt;i&gt;", "p"] and "<" not in "".join(texts)
    assert server.file(links[0].split('"')[1]).startswith(b"\x89PNG")
    assert task.plots("weights")[0]["data"][0]["name"] == "1 not finite"
    assert task.samples("pr")[0][1].startswith(b"\x89PNG") and b"ftyp" in task.samples("clip")[0][1]
    (large,) = [key for key in task.artifacts if "large" in key]
    assert len(json.loads(task.artifact(large))["rows"]) == 900 and not task.plots("large")
    assert any(key.endswith(".glb") for key in task.artifacts)


def test_names_that_the_server_would_refuse_or_mix_up(server):
    for project in ("a", "A__", " team // x.*( ", "team/x.*(", "/"):
        sglog.ClearMLLogger(project, "1", strict=True).close()
    names = [server.projects[task["project"]]["name"] for task in server.tasks.values()]
    assert names == ["a__", "A__", "team/x.*(", "team/x.*(", "___"]
    assert {task["name"] for task in server.tasks.values()} == {"1__"}


def test_files_with_odd_names_come_back_on_a_new_machine(server):
    names = ["a b.txt", "a_b.txt", "é#?%20.txt", "sub/.hidden", "x" * 200, "empty"]
    with sglog.ClearMLLogger(strict=True) as logger:
        (RUN / "sub").mkdir()
        for name in names:
            (RUN / name).write_text("" if name == "empty" else name)
            logger.add_file(RUN / name)
    shutil.rmtree(RUN)
    with sglog.ClearMLLogger(clearml_id=server.task["id"], strict=True) as logger:
        found = [Path(logger.download_remote_ckpt(name)).read_text() for name in names]
        with pytest.raises(FileNotFoundError):
            logger.download_remote_ckpt("missing.pth")
    assert found == [*names[:-1], ""]


def test_a_new_machine_finds_the_task_through_storage(server):
    for step in range(2):
        with sglog.ClearMLLogger(storage_location="./store", resumed=True) as logger:
            logger.add_scalar("loss", step, step)
        shutil.rmtree(RUN)
    assert server.task.points("loss") == [(0, 0), (1, 1)]


@pytest.mark.parametrize("setting", ["variable", "project"])
def test_artifacts_go_to_the_output_destination(setting, server, tmp_path, monkeypatch):
    place = str(tmp_path / "outputs")
    if setting == "variable":
        monkeypatch.setenv("CLEARML_DEFAULT_OUTPUT_URI", place)
    else:
        server.projects["1"] = {"id": "1", "name": "sglog", "default_output_destination": place}
    with sglog.ClearMLLogger(strict=True) as logger:
        logger.add_checkpoint("last", {"epoch": 3})
        logger.add_image("picture", PICTURE)
    assert place in server.task.artifacts["last.pth"] and len(server.files) == 1
    (RUN / "last.pth").unlink()
    with sglog.ClearMLLogger(resumed=True) as logger:
        assert torch.load(logger.download_remote_ckpt("last.pth")) == {"epoch": 3}


def test_a_given_task_keeps_what_others_have_put_there(server):
    theirs = {"Args": {"x": {"section": "Args", "name": "x", "value": "1"}}}
    task = server.add_task(name="theirs", status="failed", hyperparams=theirs, runtime={"gpu": "a"})
    with sglog.ClearMLLogger(clearml_id=task["id"]) as logger:
        logger.add_config("hyper", {"lr": 1})
    assert task.params == {"Args/x": "1", "hyper/lr": "1"}
    assert (task["name"], task["runtime"]["gpu"], task["status"]) == ("theirs", "a", "completed")
    task["status"] = "published"
    for task_id, problem in {task["id"]: "is published", "nowhere": "does not exist"}.items():
        with pytest.raises(sglog.LoggerError, match=problem):
            sglog.ClearMLLogger(clearml_id=task_id)
    assert server.task["status"] == "published"


def test_an_agents_task_takes_one_run_and_keeps_its_status(server, monkeypatch):
    task = server.add_task(name="queued", status="in_progress")
    monkeypatch.setenv("CLEARML_TASK_ID", task["id"])
    for value in (1, 2):
        with sglog.ClearMLLogger() as logger:
            logger.add_scalar("loss", value, 0)
    found = [(task["status"], task.points("loss")) for task in server.tasks.values()]
    assert found == [("in_progress", [(0, 1)]), ("completed", [(0, 2)])]


def test_it_combines_with_wandb_which_outlives_its_outage(server, wandb_server, command):
    with sglog.create_logger(["wandb", "clearml"], close_timeout=2) as logger:
        server.api.set_outage("refuse")
        logger.add_scalar("loss", 0.5, 1)
        logger.flush()
        wandb_server.wait_for(lambda: wandb_points(wandb_server.runs[0], "loss") == [(1, 0.5)])
        assert not server.task.points("loss")
        server.api.set_outage(None)
    command("sync", RUN)
    assert server.task.points("loss") == [(1, 0.5)] and server.task["status"] == "completed"


def test_sync_sends_a_run_that_was_logged_without_clearml(server, command):
    with pytest.raises(ZeroDivisionError), sglog.TensorBoardLogger() as logger:
        logger.add_config("hyper", {"lr": 1})
        logger.add_scalar("loss", 0.5, 1)
        logger.add_checkpoint("last", {})
        raise ZeroDivisionError
    for _ in range(2):
        command("sync", RUN, "--to", "clearml")
    task = server.task
    assert (task["status"], task.params) == ("failed", {"hyper/lr": "1"})
    assert task.points("loss") == [(1, 0.5)]
    assert task.artifact("last.pth") == (RUN / "last.pth").read_bytes()


def test_a_pickled_logger_continues_the_task_and_holds_no_key(server):
    with sglog.ClearMLLogger(tags="one", training_params={"lr": 1}) as logger:
        logger.add_scalar("loss", 1, 0)
        pickled = pickle.dumps(logger)
    with pickle.loads(pickled) as copy:
        copy.add_scalar("loss", 2, 1)
    sglog.ClearMLLogger(resumed=True).close()
    assert server.task.points("loss") == [(0, 1), (1, 2)] and server.task["tags"] == ["one"]
    assert SECRET_KEY.encode() not in pickled and not files_with(SECRET_KEY)
