"""`collective=True` in a single process: the folder, storage, retention, readers and mirrors."""

import functools
import os
import shutil
import threading
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
import tqdm
from processes import wait_for
from readers import RUN

import sglog
from sglog.checkpoints import folders, sharded
from sglog.storage import FolderStore
from sglog.sync import progress_bar

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")
STORE = Path("mount/experiment")
LISTING = folders.listing_name("last.dcp")


def open_run(**options):
    return sglog.TensorBoardLogger(**{"storage_location": "mount", "resumed": True, **options})


def save(logger, value, tag="last", **options):
    state = {"weight": torch.full((9,), float(value)), "epoch": value}
    logger.add_checkpoint(tag, state, value, collective=True, **options)


def load(path):
    dcp.load(state := {"weight": torch.zeros(9), "epoch": None}, checkpoint_id=path)
    assert state["weight"].tolist() == [state["epoch"]] * 9
    return state["epoch"]


def download(logger, name="last"):
    return load(logger.download_remote_ckpt(name, collective=True))


def shards(folder):
    return list(folder.glob("*.distcp"))


@pytest.fixture
def kill_points(monkeypatch):
    """Returns a function that, from then on, copies a folder after each rename or deletion in it.

    Each copy is what a kill at that moment would leave.
    """
    copies, lock = [], threading.RLock()

    def watch(folder, parts):
        def copying_after(function):
            def call(*paths, **options):
                with lock:
                    function(*paths, **options)
                    changed = os.path.abspath(paths[-1])
                    if changed.startswith(str(folder.absolute())) and any(
                        map(changed.count, parts)
                    ):
                        copies.append(Path(f"kill_{len(copies)}"))
                        ignore = shutil.ignore_patterns(".sglog-tmp-*")
                        shutil.copytree(folder, copies[-1] / "experiment", ignore=ignore)

            return call

        for name in ("replace", "rename", "unlink"):
            monkeypatch.setattr(os, name, copying_after(getattr(os, name)))
        return copies

    return watch


def test_a_kill_during_a_save_leaves_the_old_one_or_the_new(kill_points):
    with sglog.TensorBoardLogger() as logger:
        copies = kill_points(RUN, ["last.dcp", LISTING])
        save(logger, 1)
        first = len(copies)
        save(logger, 2)
    found = []
    for copy in list(copies):
        as_left = load(copy / "experiment/last.dcp")
        with sglog.TensorBoardLogger(
            checkpoints_dir_path=copy / "experiment", resumed=True
        ) as again:
            found.append((as_left, download(again)))
        assert len(shards(copy / "experiment/last.dcp")) == 1
    assert set(found[:first]) <= {(1, 1)}
    assert list(dict.fromkeys(found[first:])) == [(1, 1), (2, 1), (2, 2)]


def test_storage_has_a_whole_save_at_every_moment_and_one_at_the_end(kill_points):
    with open_run() as logger:
        save(logger, 1)
    copies = kill_points(STORE, ["last.dcp", LISTING])
    with open_run() as logger:
        save(logger, 2)
    assert (len(shards(STORE / "last.dcp")), len(os.listdir(STORE / "last.dcp"))) == (1, 3)
    found = []
    for copy in list(copies):
        with open_run(storage_location=copy, checkpoints_dir_path=f"{copy}_empty_disk") as logger:
            found.append((load(copy / "experiment/last.dcp"), download(logger)))
    assert list(dict.fromkeys(found)) == [(1, 1), (2, 1), (2, 2)]


def test_storage_stays_bounded_when_each_upload_is_overtaken_by_a_save(monkeypatch):
    put, held = FolderStore.put, []

    def save_during_put(store, name, *arguments):
        if name.endswith(".distcp") and len(held) < 5:
            held.append(len(shards(STORE / "last.dcp")))
            save(logger, len(held))
        put(store, name, *arguments)

    monkeypatch.setattr(FolderStore, "put", save_during_put)
    with open_run() as logger:
        save(logger, 0)
        wait_for(lambda: len(held) == 5 and download(logger) == 5)
    assert (held, load(STORE / "last.dcp")) == ([0, 1, 1, 1, 1], 5)


def test_a_download_waits_for_another_threads_save(monkeypatch, warnings):
    commit, found = sharded.commit, []
    with open_run() as logger:
        save(logger, 1)
        reader = threading.Thread(target=lambda: found.append(download(logger)))

        def commit_later(*arguments):
            reader.start()
            reader.join(0.5)
            commit(*arguments)

        monkeypatch.setattr(sharded, "commit", commit_later)
        save(logger, 2)
        reader.join()
    assert (found, warnings()) == ([2], [])


def test_it_is_uploaded_without_being_asked_and_a_stale_folder_does_not_undo_it():
    with open_run() as logger:
        save(logger, 1)
    shutil.copytree(RUN, "stale")
    with open_run() as logger:
        save(logger, 2, blocking=False)
        wait_for(lambda: sglog.read_run(STORE).checkpoints["last.dcp"].step == 2)
    with open_run(checkpoints_dir_path="stale") as logger:
        logger.upload()
    assert load(STORE / "last.dcp") == 2
    with open_run(checkpoints_dir_path="stale") as logger:
        assert download(logger) == 2


def test_another_machines_save_is_kept_aside_whole(bucket, s3_proxy):
    for value, disk in enumerate("ab"):
        with open_run(storage_location=bucket.url, checkpoints_dir_path=disk) as logger:
            save(logger, value)
    s3_proxy.set_outage("refuse")
    with open_run(storage_location=bucket.url, checkpoints_dir_path="a") as logger:
        save(logger, 2)
        s3_proxy.set_outage(None)
    for name, data in bucket.contents().items():  # as `aws s3 sync` does
        Path("copy", name).parent.mkdir(parents=True, exist_ok=True)
        Path("copy", name).write_bytes(data)
    (aside,) = Path("copy").glob("experiment/previous/*/last.dcp")
    assert (load(aside), load("copy/experiment/last.dcp")) == (1, 2)
    assert len(shards(Path("copy/experiment/last.dcp"))) == 1


def test_the_files_come_in_parallel_and_show_progress(monkeypatch, capsys):
    with open_run() as logger:
        save(logger, 1)
    shutil.rmtree("runs")
    get, both = FolderStore.get, threading.Barrier(2, timeout=60)

    def get_together(store, name, *arguments):
        if name.startswith("last.dcp/"):
            both.wait()
        get(store, name, *arguments)

    monkeypatch.setattr(FolderStore, "get", get_together)
    monkeypatch.setattr(progress_bar, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(progress_bar, "_is_terminal", lambda: True)
    monkeypatch.setattr(tqdm, "tqdm", functools.partial(tqdm.tqdm, mininterval=0))
    with open_run() as logger:
        assert download(logger) == 1
    assert "downloading last.dcp: 100%" in capsys.readouterr().err


def test_a_background_save_has_the_values_of_the_call(logger):
    model = torch.nn.Linear(3, 3)
    state, before = {"model": model, "seen": [1]}, model.weight.detach().clone()
    logger.add_checkpoint("last", state, blocking=False, collective=True)
    model.weight.data.zero_()
    state["seen"].append(2)
    dcp.load(state, checkpoint_id=logger.download_remote_ckpt("last"))
    assert (torch.equal(model.weight, before), state["seen"]) == (True, [1])


@pytest.mark.parametrize("blocking", [True, False])
def test_retention_here_and_in_storage_and_the_readers(blocking, command):
    options = {"keep_last": 1, "keep_best": 1, "best_metric": "loss"}
    for steps in ([0, 1], [2, 3]):
        shutil.rmtree("runs", ignore_errors=True)
        with open_run(**options) as logger:
            for step in steps:
                logger.add_scalar("loss", abs(step - 1))
                save(logger, step, tag=None, blocking=blocking)
                logger.add_scalar("loss", -100)  # too late to count
    assert [path.name for path in RUN.glob("*.dcp")] == ["ckpt_3.dcp"]
    assert {path.parent.name for path in STORE.glob("*.dcp/*")} == {"ckpt_1.dcp", "ckpt_3.dcp"}
    assert len(os.listdir(STORE / ".sglog/listings")) == 2

    run = sglog.read_run(STORE)
    assert {name: item.step for name, item in run.checkpoints.items()} == {
        "ckpt_1.dcp": 1,
        "ckpt_3.dcp": 3,
    }
    assert load(best := run.download("ckpt_1.dcp", "copy")) == 1
    assert run.checkpoints["ckpt_1.dcp"].size == sum(f.stat().st_size for f in best.iterdir())
    assert "ckpt_3.dcp" in command("show", RUN).out
    with open_run(**options) as logger:
        logger.add_checkpoint(None, {"epoch": 4}, collective=True)
        assert (RUN / "ckpt_4.dcp").is_dir()


def test_save_checkpoints_remote_keeps_it_here_unless_it_is_added():
    with open_run(save_checkpoints_remote=False) as logger:
        save(logger, 1, tag="private")
        save(logger, 2, tag="added")
        logger.add_file("added.dcp")
    assert list(sglog.read_run(STORE).checkpoints) == ["added.dcp"]
    assert not list(STORE.rglob("private*"))


def test_an_earlier_run_is_kept_and_only_a_new_run_may_start_from_it():
    with open_run() as logger:
        save(logger, 1)
    with open_run(resumed=False) as logger:
        assert download(logger) == 1
    assert sglog.read_run(RUN).checkpoints == sglog.read_run(STORE).checkpoints == {}
    with open_run() as logger:
        with pytest.raises(FileNotFoundError, match="earlier run"):
            download(logger)
        save(logger, 2)
    for folder in (RUN, STORE):
        (earlier,) = folder.glob("previous/*")
        assert (load(earlier / "last.dcp"), load(folder / "last.dcp")) == (1, 2)
        assert list(sglog.read_run(earlier).checkpoints) == ["last.dcp"]
        assert len(shards(folder / "last.dcp")) == 1


def test_a_tag_means_the_form_that_was_saved_last(logger):
    def find(*name):
        return Path(logger.download_remote_ckpt(*name)).name

    save(logger, 1, tag="ckpt_latest")
    assert find() == find("ckpt_latest") == "ckpt_latest.dcp"
    logger.add_checkpoint("ckpt_latest", {})
    assert (find("ckpt_latest"), find("ckpt_latest.dcp")) == ("ckpt_latest.pth", "ckpt_latest.dcp")
    save(logger, 2, tag="ckpt_latest.pth")
    assert (find("ckpt_latest"), find("ckpt_latest.pth")) == ("ckpt_latest.dcp", "ckpt_latest.pth")


def test_a_folder_of_the_users_with_the_same_suffix_stays_an_added_folder():
    with open_run() as logger:
        dcp.save({"weight": torch.ones(9), "epoch": 1}, checkpoint_id=RUN / "own.dcp")
        logger.add_file("own.dcp")
    shutil.rmtree("runs")
    for records in STORE.glob("records.*"):
        records.unlink()
    with open_run() as logger:
        assert download(logger, "own.dcp") == 1


def test_a_failed_save_leaves_the_old_one_and_no_litter():
    with open_run() as logger:
        save(logger, 1)
        with pytest.raises(TypeError, match="must be a dict"):
            logger.add_checkpoint("last", [torch.ones(1)], collective=True)
        for blocking in (True, False):
            with pytest.raises(TypeError, match="pickle"):
                state = {"lock": threading.Lock()}
                logger.add_checkpoint("last", state, blocking=blocking, collective=True)
        assert download(logger) == 1
    assert not list(RUN.rglob(".sglog-tmp-*"))


def test_a_copy_of_the_logger_saves_after_close():
    with open_run() as logger:
        pass
    save(logger, 5, tag=None, blocking=False)
    assert download(logger, "ckpt_5") == 5
    open_run().close()
    assert load(STORE / "ckpt_5.dcp") == 5


def test_a_silent_rank_without_a_process_group_is_told(monkeypatch):
    monkeypatch.setenv("SGLOG_RANK", "1")
    with pytest.raises(sglog.LoggerError, match="init_process_group"):
        save(sglog.TensorBoardLogger(), 1)


def test_wandb_returns_the_last_save_that_arrived_whole(wandb_server, warnings):
    def open_wandb():
        return sglog.WandbLogger(wandb_id="known", resumed=True)

    for value in (1, 2):
        with open_wandb() as logger:
            save(logger, value)
    for value in (2, 1):
        (shard,) = shards(RUN / "last.dcp")
        shutil.rmtree("runs")
        with open_wandb() as logger:
            assert download(logger) == value
        wandb_server.runs[0].files.pop(f"last.dcp/{shard.name}", None)
    assert ["is incomplete" in text for text in warnings()] == [True]
