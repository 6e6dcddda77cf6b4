"""W&B turning requests down, showing rows late or losing the run: all arrives, and once."""

import errno
import io
import os
import shutil
import threading
from pathlib import Path

import pytest
import torch
import wandb
from PIL import Image
from processes import kill_with_children, posix_only, start, wait_for
from readers import RUN, wandb_axis, wandb_media, wandb_points

import sglog
from sglog.backends.wandb import connection, files, ingestion
from sglog.cli import main as sglog_main

pytestmark = [pytest.mark.slow, pytest.mark.oldest]


def curve(end):
    return [(step, step) for step in range(end)]


def train(logger, first, end):
    for step in range(first, end):
        logger.add_scalar("x", step, step)
    logger.flush()


def sync(*flags):
    return sglog_main(["sync", str(RUN), *flags])


def wait_for_rows(server, count):
    server.wait_for(lambda: server.runs and len(wandb_points(server.runs[0], "x")) >= count, 60)


def killed_after(server, steps):
    """A launch whose machine is lost once W&B has its rows."""
    with start(f"""
        logger = sglog.WandbLogger(wandb_id="known")
        for step in range({steps}):
            logger.add_scalar("x", step)
        print("ready")
        input()
    """) as process:
        wait_for_rows(server, steps)
        kill_with_children(process)


@pytest.mark.parametrize(("status", "is_users"), [("403", False), ("401", True)])
def test_a_short_refusal_is_mended_while_training_goes_on(wandb_server, warnings, status, is_users):
    held = wandb.init(name="theirs") if is_users else None
    with sglog.WandbLogger() as logger:
        held = held or logger.run
        train(logger, 0, 20)
        wait_for_rows(wandb_server, 20)
        wandb_server.set_outage(status)
        train(logger, 20, 100)
        logger.add_image("image", torch.ones(2, 2))
        logger.add_checkpoint("c", 1)
        wait_for(warnings)
        wait_for(lambda: wandb.run.disabled)
        held.log({"meanwhile": 1})
        wandb_server.set_outage(None)
        train(logger, 100, 200)
        wait_for_rows(wandb_server, 200)
        held.summary["best"] = 7  # on the object from before
    held.finish()
    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), wandb_axis(sent, "x")) == (curve(200), "global_step")
    assert (len(wandb_media(sent, "image")), "c.pth" in sent.files) == (1, True)
    assert (sent.summary["meanwhile"], sent.summary["best"], sent.state) == (1, 7, "finished")
    assert (wandb.run, status in warnings()[0], "lacks" in warnings()[-1]) == (None, True, False)


@pytest.mark.parametrize("moment", ["start", "close"])
@pytest.mark.usefixtures("short_wait_for_lost_rows")
def test_a_short_refusal_at_either_end(wandb_server, warnings, moment):
    def refuse(now):
        if now == moment:
            wandb_server.set_outage("401")
            threading.Timer(1.5, wandb_server.set_outage, [None]).start()

    wandb.setup()
    refuse("start")
    with sglog.WandbLogger(save_tensorboard_remote=False) as logger:
        refuse("close")
        train(logger, 0, 20)
    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), sent.state) == (curve(20), "finished")
    assert wandb_server.refused
    assert not any("lacks" in warning for warning in warnings())


def test_a_refusal_that_begins_just_as_the_client_opens_the_run(wandb_server, monkeypatch):
    def init_once_refused(**arguments):
        monkeypatch.setattr(wandb, "init", init)
        wandb_server.set_outage("403")
        try:
            return init(**arguments)
        finally:
            wandb_server.set_outage(None)

    init = wandb.init
    monkeypatch.setattr(wandb, "init", init_once_refused)
    with sglog.WandbLogger() as logger:
        train(logger, 0, 20)
    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), sent.state) == (curve(20), "finished")
    assert wandb_server.refused


@pytest.mark.parametrize("outcome", [None, "403"])
def test_a_start_that_outlasts_its_logger_leaves_wandb_run_free(wandb_server, monkeypatch, outcome):
    init, is_closed, starters = wandb.init, threading.Event(), []

    def late_init(**arguments):
        if arguments["mode"] == "online" and not is_closed.is_set():
            starters.append(threading.current_thread())
            assert is_closed.wait(60)
        return init(**arguments)

    monkeypatch.setattr(wandb, "init", late_init)
    wandb_server.set_outage("503")
    logger = sglog.WandbLogger(close_timeout=0)
    wandb_server.set_outage(None)
    wait_for(lambda: starters)
    logger.close()
    wandb_server.set_outage(outcome)
    is_closed.set()
    starters[0].join(60)
    wandb_server.set_outage(None)
    with sglog.WandbLogger(experiment_name="next", wandb_id="next"):
        wandb.log({"own": 1})
    assert wandb_server.run("next").summary["own"] == 1


def test_a_file_that_was_refused_is_sent_again_before_the_end(wandb_server, warnings):
    with sglog.WandbLogger() as logger:
        wandb_server.rejected = "/c.pth"
        logger.add_checkpoint("c", 1)
        wait_for(lambda: "c.pth, Url" in Path(logger.run.settings.log_internal).read_text())
        wandb_server.rejected = None
        wandb_server.wait_for(lambda: "c.pth" in wandb_server.runs[0].files)
    assert warnings() == []


@posix_only
def test_a_dead_service_is_replaced(wandb_server, capfd):
    with start("""
        import numpy, psutil, wandb
        a, b = (sglog.WandbLogger(experiment_name=name, wandb_id=name) for name in "ab")
        for step in range(100):
            if step == 50:
                print("ready")
                input()
                (service,) = psutil.Process().children()
                service.kill()
                while service.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.01)
                time.sleep(0.1)
                wandb.log({"own": 1})
            a.add_scalar("x", step)
            b.add_scalar("x", step)
            if step in (10, 90):
                a.add_image("image", numpy.full((3, 2, 2), step, "uint8"), global_step=step)
        input()
        b.close()  # and `a` at the exit, which has to come before the new service's
    """) as process:
        wandb_server.wait_for(lambda: all(len(sent.rows) >= 50 for sent in wandb_server.runs))
        print(file=process.stdin, flush=True)
        wandb_server.wait_for(lambda: all(len(sent.rows) >= 100 for sent in wandb_server.runs), 60)
        process.communicate("\n", timeout=60)
    errors = capfd.readouterr().err
    for name in "ab":
        sent = wandb_server.run(name)
        assert (wandb_points(sent, "x"), sent.state) == (curve(100), "finished")
    assert wandb_server.run("a").summary["own"] == 1
    assert sum(name.endswith(".png") for name in wandb_server.run("a").files) == 2
    assert "its service has died" in errors
    assert "lacks" not in errors


@pytest.mark.parametrize("status", [409, 410])
def test_a_deleted_run_is_replaced_with_the_whole_history(wandb_server, warnings, status):
    options = {"wandb_id": "known", "resumed": True}
    with sglog.WandbLogger(training_params={"lr": 1}, **options) as logger:
        train(logger, 0, 5)
        logger.add_image("image", torch.ones(2, 2))
        logger.add_checkpoint("ckpt_latest", 1)
    wandb_server.delete("known", status)
    with sglog.WandbLogger(**options) as logger:
        train(logger, 5, 10)
    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), sent.config) == (curve(10), {"lr": 1})
    assert len(wandb_media(sent, "image")) == 1
    assert [path.name for path in RUN.glob("wandb_id.*")] == [f"wandb_id.{sent.id}"]
    shutil.rmtree("runs")
    with sglog.WandbLogger(**options) as logger:  # a job script still names the deleted run
        assert (logger.run.id, torch.load(logger.download_remote_ckpt())) == (sent.id, 1)
    assert ["was deleted" in warning for warning in warnings()] == [True]


def test_a_run_that_is_deleted_while_it_is_open(wandb_server):
    with sglog.WandbLogger(wandb_id="known") as logger:
        train(logger, 0, 5)
        wait_for_rows(wandb_server, 5)
        wandb_server.delete("known", 410)
        train(logger, 5, 10)
        wait_for_rows(wandb_server, 10)
    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), sent.state) == (curve(10), "finished")


@pytest.mark.parametrize("then", ["sync", "resume"])
def test_late_rows_are_no_alarm_and_are_not_sent_again(wandb_server, warnings, monkeypatch, then):
    monkeypatch.setattr(connection, "_CONFIRM_SECONDS", 0)
    monkeypatch.setattr(ingestion, "_USUAL_WAIT_SECONDS", 0)  # far later than usual, that is
    monkeypatch.setattr(ingestion, "_SHORTEST_WAIT_SECONDS", 0)
    wandb_server.lag = 5
    with sglog.WandbLogger() as logger:
        train(logger, 0, 10)
    (sent,) = wandb_server.runs
    wandb_server.lag = 0
    assert (sent.shown_lines(), warnings()) == ([], [])
    if then == "sync":
        assert sync() == 0
    with sglog.WandbLogger(resumed=True) as logger:
        train(logger, 10, 20)
    assert (wandb_points(sent, "x"), warnings()) == (curve(20), [])
    assert [row.offset for row in sent.rows] == list(range(20))


@posix_only
def test_late_rows_of_a_killed_launch_are_not_sent_again(wandb_server):
    wandb_server.lag = 4
    killed_after(wandb_server, 10)
    wandb_server.lag = 0
    assert wandb_server.runs[0].shown_lines() == []
    assert sync() == 0
    assert wandb_points(wandb_server.runs[0], "x") == curve(10)


def test_rows_that_never_turn_up_are_sent_again(wandb_server, monkeypatch, capsys):
    monkeypatch.setattr(connection, "_CONFIRM_SECONDS", 0)
    wandb_server.lag = 3600
    with sglog.WandbLogger() as logger:
        train(logger, 0, 10)
    (sent,) = wandb_server.runs
    wandb_server.lag, sent.rows = 0, []
    assert sync("--timeout=1") == 1
    assert "does not yet show" in capsys.readouterr().err
    monkeypatch.setattr(ingestion, "_LONGEST_WAIT_SECONDS", 0)
    assert sync() == 0
    assert wandb_points(sent, "x") == curve(10)


def test_a_rate_limit_is_waited_out_in_silence(wandb_server, warnings):
    def limit():
        wandb_server.set_outage("429")
        threading.Timer(2.5, wandb_server.set_outage, [None]).start()

    with sglog.WandbLogger() as logger:
        train(logger, 0, 10)
    limit()
    with sglog.WandbLogger(resumed=True) as logger:
        train(logger, 10, 20)
        limit()
    assert (wandb_points(wandb_server.runs[0], "x"), warnings()) == (curve(20), [])


@posix_only
def test_another_job_on_the_same_id_hides_no_rows(wandb_server, monkeypatch):
    monkeypatch.setattr("sglog.backends.wandb.server._ROWS_A_PAGE", 4)
    killed_after(wandb_server, 10)
    with sglog.WandbLogger(experiment_name="evaluation", wandb_id="known") as logger:
        for _ in range(9):
            logger.add_scalar("test", 1)
    with sglog.WandbLogger(resumed=True) as logger:
        train(logger, 10, 15)
    assert wandb_points(wandb_server.runs[0], "x") == curve(15)


@posix_only
@pytest.mark.parametrize("folder", ["killed", "fresh"])
def test_resume_from_rewinds(wandb_server, warnings, folder):
    killed_after(wandb_server, 10)
    if folder == "fresh":
        shutil.rmtree("runs")
    with wandb.init(project="sglog", resume_from="known?_step=7"):
        assert wandb_points(wandb_server.runs[0], "x") == curve(8)
    sglog.WandbLogger(resumed=True, resume_from="known?_step=4").close()
    with sglog.WandbLogger(resumed=True) as logger:
        logger.add_scalar("x", -5, 5)
    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), warnings()) == ([*curve(5), (5, -5)], [])


def test_a_rewind_that_cannot_work_is_named(wandb_server):
    with pytest.raises(ValueError, match="use fork_from"):
        sglog.WandbLogger(wandb_id="one", resume_from="another?_step=4")
    with pytest.raises(sglog.LoggerError, match="run not found"):
        sglog.WandbLogger(resume_from="absent?_step=4")


def test_a_picture_that_the_client_cannot_take_holds_up_nothing(
    wandb_server, warnings, monkeypatch, capsys
):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)  # really 179M, which takes seconds to make
    with sglog.WandbLogger() as logger:
        train(logger, 0, 10)
        logger.add_image("huge", torch.ones(20, 20))
        train(logger, 10, 100)
    assert wandb_points(wandb_server.runs[0], "x") == curve(100)
    assert ["cannot take image 'huge'" in warning for warning in warnings()] == [True]
    assert sync() == 0
    output = capsys.readouterr()
    assert "cannot take image 'huge'" in output.err
    assert "everything else has arrived" in output.out


def test_waiting_checkpoints_take_bounded_room_and_hold_up_no_row(wandb_server, warnings):
    wandb_server.artifact_link.clear()
    with sglog.WandbLogger(save_checkpoint_as_artifact=True) as logger:
        for step in range(45):
            logger.add_checkpoint("ckpt_latest", bytes([step]) * 100_000, step)
            train(logger, step, step + 1)
        wait_for_rows(wandb_server, 45)
        places = (RUN, Path(os.environ["WANDB_DATA_DIR"]), Path(os.environ["WANDB_CACHE_DIR"]))
        found = (path.stat() for place in places for path in place.rglob("*"))
        copies = {status.st_ino for status in found if status.st_size > 100_000}
        wandb_server.artifact_link.set()
    assert len(copies) == 8 + 1  # and the checkpoint itself
    assert [artifact.metadata["step"] for artifact in wandb_server.artifacts] == [*range(8), 44]
    assert (os.listdir(RUN / ".sglog/versions"), warnings()) == ([], [])


def test_saves_made_offline_become_artifact_versions_at_sync(wandb_server):
    with sglog.WandbLogger(save_checkpoint_as_artifact=True, mode="offline") as logger:
        for step in range(3):
            logger.add_checkpoint("ckpt_latest", step, step)
    assert wandb_server.artifacts == []
    assert sync() == 0
    saves = [artifact.files["ckpt_latest.pth"] for artifact in wandb_server.artifacts]
    assert [torch.load(io.BytesIO(data)) for data in saves] == [0, 1, 2]
    assert os.listdir(RUN / ".sglog/versions") == []


@posix_only
def test_a_run_folder_on_a_mount_that_refuses_chmod(wandb_server, monkeypatch, warnings):
    def on_the_mount(call):
        def refusing(path, *args, **kwargs):
            if isinstance(path, str | Path) and Path(path).absolute().is_relative_to(Path.cwd()):
                raise PermissionError(errno.EPERM, "Operation not permitted")
            return call(path, *args, **kwargs)

        return refusing

    for name in ("chmod", "utime"):
        monkeypatch.setattr(os, name, on_the_mount(getattr(os, name)))
    options = {"wandb_id": "known", "save_checkpoint_as_artifact": True, "resumed": True}
    with sglog.WandbLogger(**options) as logger:
        logger.add_image("image", torch.ones(2, 2))
        logger.add_checkpoint("ckpt_latest", 1)
    shutil.rmtree("runs")
    with sglog.WandbLogger(**options) as logger:
        assert torch.load(logger.download_remote_ckpt()) == 1
    assert (len(wandb_media(wandb_server.runs[0], "image")), warnings()) == (1, [])


@pytest.mark.parametrize("limit", ["known", "lower than known"])
def test_a_file_too_large_for_one_put_arrives_and_is_found(
    wandb_server, monkeypatch, warnings, limit
):
    wandb_server.max_file_bytes = 50_000
    if limit == "known":
        monkeypatch.setattr(files, "MAX_FILE_BYTES", 50_000)
    Path("shards").mkdir()
    Path("shards/large").write_bytes(bytes(60_000))
    for size in (10, 100_000, 20) if limit == "known" else (100_000,):
        with sglog.WandbLogger(wandb_id="known") as logger:
            logger.add_checkpoint("ckpt_latest", b"x" * size)
            logger.add_file("shards")
        shutil.rmtree("runs")
        with sglog.WandbLogger(wandb_id="known", resumed=True) as logger:
            assert torch.load(logger.download_remote_ckpt()) == b"x" * size
            assert Path(logger.download_remote_ckpt("shards"), "large").stat().st_size == 60_000
        shutil.rmtree("runs")
    assert warnings() == []


@pytest.mark.parametrize("is_finishing", [False, True])
def test_resuming_in_the_process_whose_close_gave_up(wandb_server, monkeypatch, is_finishing):
    """As in a notebook. The client's service still holds the first logger's run."""

    def give_up(*arguments):
        raise ConnectionError("simulated")

    with monkeypatch.context() as patch, sglog.WandbLogger(close_timeout=1) as logger:
        if is_finishing:
            wandb_server.set_outage("hang")
        else:
            patch.setattr(connection.WandbConnection, "close", give_up)
        logger.add_scalar("x", 0)
    threading.Timer(1, wandb_server.set_outage, [None]).start()
    with sglog.WandbLogger(resumed=True, close_timeout=20) as logger:
        logger.add_scalar("x", 1)
    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), sent.state) == (curve(2), "finished")
