"""Where a writer's run is, who shares it, and what backends and `read_run` get of it."""

import json
import pickle
import re
import shutil
import socket
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from readers import (
    array_of,
    event_points,
    events,
    manifest,
    points,
    projector,
    read_points,
    records,
)
from torch.utils import tensorboard as theirs

import sglog
from sglog import SummaryWriter
from sglog.testing import MemoryLogger


class Collector(sglog.Backend):
    name = "collector"

    def __init__(self):
        self.records = []

    def write(self, record):
        self.records.append(record)


def test_the_default_folder_is_named_as_torchs():
    with SummaryWriter(comment="_lr0.1") as writer:
        writer.add_scalar("loss", 1, 0)
    host = re.escape(socket.gethostname())
    assert re.fullmatch(rf"runs.\w+\d\d_\d\d-\d\d-\d\d_{host}_lr0\.1", writer.log_dir)
    assert event_points("loss", writer.get_logdir()) == [(0, 1)]
    assert manifest(writer.log_dir)["experiment_name"] == Path(writer.log_dir).name


@pytest.mark.parametrize("log_dir", ["a/b", Path("a/b"), "a/b/", "."])
def test_log_dir_is_kept_as_it_was_given(log_dir):
    with SummaryWriter(log_dir, filename_suffix=".mine") as writer:
        writer.add_scalar("loss", 1, 0)
    assert writer.log_dir == writer.get_logdir() == log_dir
    assert len(list(Path(log_dir).glob("events.out.tfevents.*.mine"))) == 1
    assert event_points("loss", log_dir) == [(0, 1)]


def test_it_adds_to_a_folder_of_torchs_and_leaves_the_scripts_files_alone(warnings):
    with theirs.SummaryWriter("out") as writer:
        writer.add_scalar("loss", 3, 0)
    own = {"config.json": '{"lr": 1}', "model.pth": "weights", "media/a.txt": "x", "a.tmp": "y"}
    Path("out/media").mkdir()
    for name, text in own.items():
        Path("out", name).write_text(text)
    for step in (1, 2):
        with SummaryWriter("out") as writer:
            writer.add_scalar("loss", 3 - step, step)
            writer.add_hparams({"lr": 0.1}, {"best": 1})
    assert event_points("loss", "out") == [(0, 3), (1, 2), (2, 1)]
    assert {name: Path("out", name).read_text() for name in own} == own
    assert len(manifest("out")["launches"]) == 2
    assert not Path("out/previous").exists() and not warnings()


def test_a_run_json_of_the_scripts_own_is_refused_and_kept():
    Path("out").mkdir()
    Path("out/run.json").write_text('{"seed": 1}')
    with pytest.raises(sglog.LoggerError, match=r"run\.json"):
        SummaryWriter("out")
    assert json.loads(Path("out/run.json").read_text()) == {"seed": 1}


def test_writers_beside_and_within_each_other(warnings):
    folders = ["runs/x", "runs/x/train", "runs/x/valid"]
    writers = [SummaryWriter(folder) for folder in folders]
    for number, writer in enumerate(writers):
        writer.add_scalar("loss", number, 0)
    for writer in writers:
        writer.close()
    assert [event_points("loss", folder) for folder in folders] == [[(0, n)] for n in range(3)]
    assert [manifest(f)["experiment_name"] for f in folders] == ["x", "x/train", "x/valid"]
    assert not warnings()


def test_writers_on_one_folder_share_a_run_until_the_last_closes(warnings):
    first, second = SummaryWriter("out"), SummaryWriter(Path("out").absolute())
    first.add_scalar("loss", 0, 0)
    first.close()
    assert (event_points("loss", "out"), manifest("out")["status"]) == ([(0, 0)], "running")
    with pytest.raises(ValueError, match="another SummaryWriter"):
        SummaryWriter("out", project_name="other")
    second.add_scalar("loss", 1, 1)
    second.close()
    assert (points("loss", "out"), manifest("out")["status"]) == ([(0, 0), (1, 1)], "finished")
    assert not warnings()


def test_a_call_after_close_opens_the_run_again(warnings):
    writer = SummaryWriter("out")
    for step in range(2):
        writer.add_scalar("loss", step, step)
        writer.close()
        writer.close()
        writer.flush()
        assert writer.file_writer is None
    assert event_points("loss", "out") == [(0, 0), (1, 1)]
    assert len(manifest("out")["launches"]) == 2 and not warnings()


def test_a_sweep_that_never_closes_its_writers_does_not_pile_up_open_runs(monkeypatch):
    counts = []
    monkeypatch.setattr("sglog.summary_writer.shared_run._IDLE_RUNS", 1)
    for trial in range(6):
        writer = SummaryWriter(f"trial{trial}")
        writer.add_scalar("loss", trial, 0)
        counts.append(sum(manifest(f"trial{n}")["status"] == "running" for n in range(trial + 1)))
    for trial in range(3, 6):
        SummaryWriter(f"trial{trial}").close()
    assert counts == [1, 2, 3, 3, 3, 3]  # the new one, the one that it replaces, and an idle one
    assert [points("loss", f"trial{n}") for n in range(3)] == [[(0, n)] for n in range(3)]


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_cell_that_deletes_the_folder_and_runs_again_starts_clean(is_kept, warnings):
    old = SummaryWriter("out")
    old.add_scalar("old", 1, 0)
    old.flush()
    shutil.rmtree("out")
    old.flush()  # as its thread does all the time
    assert not Path("out").exists()
    old = old if is_kept else None
    with SummaryWriter("out") as writer:
        writer.add_scalar("new", 1, 0)
    assert events("out").Tags()["scalars"] == ["new"]
    assert len(manifest("out")["launches"]) == 1 and not warnings()
    if is_kept:
        with old:
            old.add_scalar("new", 2, 1)
        assert event_points("new", "out") == [(0, 1), (1, 2)]


def test_a_deleted_folder_comes_back_with_the_next_value(warnings):
    with SummaryWriter("out") as writer:
        writer.add_scalar("loss", 0, 0)
        writer.flush()
        shutil.rmtree("out")
        writer.add_scalar("loss", 1, 1)
    assert event_points("loss", "out") == [(0, 0), (1, 1)]
    assert "was deleted" in warnings()[0]


def test_threads_share_a_writer():
    def work(tag):
        for step in range(50):
            writer.add_scalar(tag, step, step, walltime=int(tag))

    with SummaryWriter("out") as writer:
        threads = [threading.Thread(target=work, args=[str(n)]) for n in range(3)]
        for action in (threading.Thread.start, threading.Thread.join):
            list(map(action, threads))
    for n in range(3):
        assert [r["time"] for r in records("out", tag=str(n))] == [n] * 50


def test_a_copy_logs_to_the_same_run_and_holds_no_secret():
    with SummaryWriter("out", storage_options={"secret": "hush"}) as writer:
        pickled = pickle.dumps(writer)
        assert b"hush" not in pickled
        with pickle.loads(pickled) as copy:
            copy.add_scalar("loss", 0, 0)
        writer.add_scalar("loss", 1, 1)
    assert points("loss", "out") == [(0, 0), (1, 1)]


@pytest.mark.parametrize(("options", "writes"), [({}, True), ({"main_rank": 0}, False)])
def test_any_rank_writes_unless_main_rank_is_given(monkeypatch, options, writes):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with SummaryWriter("out", **options) as writer:
        assert list(Path("out").iterdir()) == []  # as yet
        writer.add_scalar("loss", 1, 0)
        writer.add_scalar("loss", 1, 1, walltime=5)
        writer.add_hparams({"lr": 1}, {"best": 1})
        writer.add_custom_scalars_multilinechart(["loss"])
    assert points("loss", "out") == ([(0, 1), (1, 1)] if writes else [])
    assert any(Path("out").iterdir()) == writes


def test_what_a_backend_and_read_run_get(warnings, command):
    with SummaryWriter("out", backends=[backend := Collector()]) as writer:
        writer.add_hparams({"lr": 0.1, "api_key": "hush"}, {"loss": 9}, {"api_key": ["hush"]})
        writer.add_scalar("loss", 0.5, 3, walltime=100)
        writer.add_scalars("acc", {"train": 1, "valid": 0}, 3)
        writer.add_text("notes", "*a*", 3)
        writer.add_tensor("raw", torch.ones(2), 3)
        writer.add_custom_scalars_multilinechart(["loss"])
        writer.add_hparams({"lr": 0.2}, {"loss": 8}, global_step=0)
    assert [(record.kind, record.name) for record in backend.records] == [
        ("config", "hparams"),
        ("text", "sglog/summary"),
        ("scalar", "loss"),
        ("scalar", "acc/train"),
        ("scalar", "acc/valid"),
        ("text", "notes"),
        ("config", "hparams_1"),
        ("text", "sglog/summary"),
    ]
    assert backend.records[2].time == 100
    run = sglog.read_run("out")
    assert read_points(run, "loss") == [(3, 0.5)]
    assert run.summary == {"loss": 9, "hparams_1/loss": 8}
    assert "sglog/events" not in command("show", "out").out
    assert not [p for p in Path("out").rglob("*") if p.is_file() and b"hush" in p.read_bytes()]
    assert not warnings()


def test_a_logger_that_is_passed_in_sees_the_calls_and_stays_open():
    class Doubling(MemoryLogger):
        def add_scalar(self, tag, scalar_value, global_step=None):
            super().add_scalar(tag, 2 * scalar_value, global_step)

    with Doubling() as logger:
        with SummaryWriter(logger=logger) as writer:
            writer.add_scalar("loss", 1, 0)
            writer.add_scalar("loss", 2, 1, walltime=5)
        logger.add_scalar("loss", 3, 2)
        logger.flush()
        assert points("loss", writer.log_dir) == [(0, 2), (1, 4), (2, 6)]
        assert records(writer.log_dir)[1]["time"] == 5
        with pytest.raises(ValueError, match="has its folder and options already"):
            SummaryWriter("elsewhere", logger=logger)


def test_a_config_names_the_folder():
    config = {"logger": "tensorboard", "experiment_name": "named"}
    with SummaryWriter(logger=config, training_params={"lr": 1}) as writer:
        assert Path(writer.log_dir) == Path("runs/named").absolute()
    assert records("runs/named", kind="config")[0]["value"] == {"lr": 1}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"log_dir": 3}, "log_dir"),
        ({"log_dir": "a", "checkpoints_dir_path": "b"}, "sets checkpoints_dir_path already"),
        ({"log_dir": "s3://bucket"}, "name a folder"),
        ({"filename_suffix": "/../x"}, "filename_suffix"),
        ({"flush_sec": 3}, "flush_sec"),
        ({"logger": "wand"}, "wand"),
        ({"purge_step": "last"}, "purge_step"),
    ],
)
def test_bad_arguments_are_named_and_leave_nothing(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SummaryWriter(**given)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("add_scalar", ("x", [1, 2]), r"add_scalar\('x'\)"),
        ("add_scalar", ("x", 1, 0, float("nan")), "walltime"),
        ("add_scalars", ("../x", {"/../../y": 1}), "name of a folder"),
        ("add_hparams", ({}, {}, None, "../x"), "name of a folder"),
        ("add_histogram", ("x", np.ones(3), 0, "tensorflow", None, 0), "max_bins"),
        ("add_histogram_raw", ("x", 0, 1, 2, 1, 1, [0, 1, 2], [1, 1]), r"edges\[1:\]"),
        ("add_video", ("x", np.ones((2, 3, 4, 4))), r"\(N, T, C, H, W\)"),
        ("add_embedding", (np.eye(2), [[1], [2]], None, 0, "x", ["a", "b"]), "metadata_header"),
    ],
)
def test_a_bad_value_raises_at_the_call(method, arguments, message):
    with SummaryWriter("runs/out") as writer, pytest.raises(ValueError, match=message):
        getattr(writer, method)(*arguments)
    assert records("runs/out") == []
    assert [path.name for path in Path("runs").iterdir()] == ["out"]


def test_what_torch_would_clip_refuse_or_lose(warnings):
    class Untraceable(torch.nn.Module):
        def forward(self, x):
            return "text"

    with SummaryWriter("out") as writer:
        writer.add_audio("loud", torch.tensor([[4.0, 2.0, -1.0]]), 0)
        writer.add_graph(Untraceable(), torch.ones(1))
        writer.add_hparams({"sizes": [1, 2]}, {}, run_name="a")
        writer.add_embedding(np.eye(2), list(torch.tensor([3, 4])))
        writer.add_scalar("x", 1, 0)
        writer.add_histogram("x", np.ones(2), 0)
    board = events("out")
    sound = np.frombuffer(board.Audio("loud")[0].encoded_audio_string[-6:], "<i2")
    np.testing.assert_allclose(sound / 32767, [1, 0.5, -0.25], atol=1e-3)
    assert b"Untraceable" in array_of(board.Tensors("graph")[0]).item()
    assert any("graph" in warning for warning in warnings())
    assert (
        b"[1, 2]" in events("out/a").PluginTagToContent("hparams")["_hparams_/session_start_info"]
    )
    assert projector("out")["default:00000"].metadata.split() == ["3", "4"]
    assert (board.Tags()["scalars"], board.Tags()["histograms"]) == (["x"], ["x (histogram)"])


def test_a_fork_shows_the_same_sub_runs(command):
    with SummaryWriter("out") as writer:
        writer.add_scalars("loss", {"train": 1}, 2)
        writer.add_hparams({"lr": 1}, {"best": 3}, run_name="a")
    command("fork", "out", "new")
    assert event_points("loss", "new/loss_train") == [(2, 1)]
    assert event_points("best", "new/a") == [(0, 3)]


def test_a_diverged_model_and_a_subclass():
    class Mine(SummaryWriter):
        def add_weights(self, values):
            self.add_histogram("w", values, 0)

    with Mine("out") as writer:
        writer.add_weights(torch.tensor([np.nan, np.inf]))
        writer.add_weights(torch.tensor([1.0, np.nan, 2.0]).bfloat16())
    assert [r["value"]["non_finite"] for r in records("out")] == [2, 1]
