"""W&B gets each alert once and has the latest summary, through outages, kills and offline runs."""

import pytest
import wandb_offline
from processes import kill_with_children, posix_only, start
from readers import RUN

import sglog

pytestmark = [pytest.mark.slow, pytest.mark.oldest]


def titles(server):
    return [title for run in server.runs for title, _, _ in run.alerts]


def test_limits_an_outage_and_a_summary_key_that_is_also_a_curve(wandb_server):
    with sglog.WandbLogger(best_metric="loss") as logger:
        wandb_server.set_outage("503")
        logger.alert("t" * 200, "start" + "x" * 9000 + "end", "error")
        logger.add_summary({"loss": 7, "sizes": [1, 2], "_step": 5})
        logger.flush()
        wandb_server.set_outage(None)
        for loss in (2, 1, 3):
            logger.add_scalar("loss", loss)
    (run,) = wandb_server.runs
    ((title, text, level),) = run.alerts
    assert (title, level) == ("t" * 60 + "...", "ERROR")
    assert text.startswith("t" * 200 + "\nstart") and text.endswith("end")
    wanted = {"loss": 7, "sizes": [1, 2], "_step_": 5, "best/step": 1, "best/loss": 1}
    assert wanted.items() <= run.summary.items()


@posix_only
def test_a_kill_repeats_no_alert_and_a_sync_completes_the_summary(wandb_server, command):
    with start("""
        logger = sglog.WandbLogger(best_metric="loss")
        logger.alert("Before the kill")
        for loss in (3, 2, 1):
            logger.add_scalar("loss", loss)
            logger.flush()
        print("ready")
        input()
    """) as process:
        wandb_server.wait_for(lambda: titles(wandb_server) and wandb_server.runs[0].history, 60)
        kill_with_children(process)
    command("sync", RUN)
    assert titles(wandb_server) == ["Before the kill"]
    assert wandb_server.runs[0].summary["best/step"] == 2


def test_an_offline_run_keeps_both_for_either_kind_of_sync(wandb_server, command):
    with sglog.WandbLogger(mode="offline") as logger:
        logger.alert("Offline", "text")
        logger.add_summary({"accuracy": 0.5})
        logger.add_scalar("loss", 1)
    (log,) = RUN.glob("wandb/offline-*/*.wandb")
    logged = [r.alert.title for r in wandb_offline.records(log) if r.HasField("alert")]
    assert logged == ["Offline"] and titles(wandb_server) == []
    command("sync", RUN)
    command("sync", RUN)
    assert titles(wandb_server) == ["Offline"] and wandb_server.runs[0].summary["accuracy"] == 0.5
