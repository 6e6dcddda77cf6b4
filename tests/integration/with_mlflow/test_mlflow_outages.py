"""Outages and kills: nothing is lost, nothing comes twice, and training goes on."""

import random
import shutil
import signal

import psutil
import pytest
from mlflow_runs import CURVE, assert_whole, log
from processes import posix_only, start, sync, wait_for
from readers import RUN, points, records, wandb_points

import sglog
from sglog.backends.mlflow import server


@pytest.mark.parametrize("outage", ["refuse", "503", "hang"])
@pytest.mark.parametrize("from_the_start", [False, True])
def test_an_outage_is_caught_up(outage, from_the_start, proxy, held, warnings):
    state = random.getstate()
    proxy.set_outage(outage if from_the_start else None)
    with sglog.MLflowLogger() as logger:
        log(logger, 0)
        proxy.set_outage(outage)
        log(logger, 1)
        logger.upload()
        assert points("loss") == CURVE[:20]
        wait_for(lambda: outage == "hang" or warnings())
        proxy.set_outage(None)
        log(logger, 2)
    assert_whole(held())
    said = ["sglog sync" in warning for warning in warnings()]
    assert said == [True] or (outage == "hang" and not said)  # it can end before a request meets it
    assert random.getstate() == state


def test_a_lost_answer_does_not_send_a_batch_twice(held, monkeypatch):
    sent, log_batch = [], server.MLflowServerApi.log_batch

    def lose_the_first_answer(self, run_id, metrics, params, tags):
        log_batch(self, run_id, metrics, params, tags)
        is_first = metrics and not sent
        sent.extend(metric.step for metric in metrics)
        if is_first:
            raise TimeoutError

    monkeypatch.setattr(server.MLflowServerApi, "log_batch", lose_the_first_answer)
    with sglog.MLflowLogger() as logger:
        for part in range(3):
            log(logger, part)
    assert_whole(held())
    assert sent == list(range(30))


def test_what_has_arrived_is_not_sent_again(held, proxy):
    with sglog.MLflowLogger(save_logs_remote=False) as logger:
        log(logger, 0)
        logger.add_checkpoint("best", {})
    shutil.rmtree(RUN / ".sglog/mirrors")
    before, proxy.puts = proxy.puts, []
    with sglog.MLflowLogger(resumed=True, save_logs_remote=False) as logger:
        log(logger, 1)
        log(logger, 2)
    assert_whole(held())
    assert len(before) == 3 and set(before).isdisjoint(proxy.puts)


def test_metrics_outlive_a_failing_artifact_store(client, held, bucket, s3_proxy, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    client.create_experiment("no-bucket", bucket.url)
    s3_proxy.set_outage("refuse")
    with sglog.MLflowLogger("no-bucket") as logger:
        for part in range(3):
            log(logger, part)
        wait_for(lambda: held().points("loss") == CURVE)
        s3_proxy.set_outage(None)
    assert_whole(held())


def test_a_file_that_is_too_large_holds_up_no_other(held, monkeypatch, warnings):
    send = server.send

    def behind_a_small_gateway(url, method, path, *arguments, **options):
        if not path.endswith("large.pth"):
            return send(url, method, path, *arguments, **options)
        response = server.requests.Response()
        response.status_code = 413
        return response

    monkeypatch.setattr(server, "send", behind_a_small_gateway)
    with sglog.MLflowLogger() as logger:
        logger.add_checkpoint("large", {})
        for part in range(3):
            log(logger, part)
    assert_whole(held())
    assert ["cannot take file 'large.pth'" in message for message in warnings()] == [True]


def test_close_waits_for_a_slow_upload(held, proxy, warnings):
    with sglog.MLflowLogger(close_timeout=10) as logger:
        proxy.bytes_a_second = 3 * 2**20
        logger.add_checkpoint("large", {"data": bytes(40 * 2**20)})
    assert held().read("large.pth") == (RUN / "large.pth").read_bytes()
    assert warnings() == []


def test_an_outage_does_not_pass_for_a_missing_checkpoint(proxy):
    with sglog.MLflowLogger() as logger:
        logger.add_checkpoint("best", {})
    (RUN / "best.pth").unlink()
    proxy.set_outage("refuse")
    with sglog.MLflowLogger(resumed=True) as logger, pytest.raises(sglog.LoggerError):
        logger.download_remote_ckpt("best")
    with sglog.MLflowLogger(experiment_name="new") as logger, pytest.raises(FileNotFoundError):
        logger.download_remote_ckpt("best")


@posix_only
def test_kills_in_the_middle_of_sending(held):
    job = """
        logger = sglog.MLflowLogger(resumed=True)
        print("ready")
        while True:
            for _ in range(50):
                logger.add_scalar("loss", time.time())
            logger.add_text("note", "text")
            time.sleep(0.05)
    """
    for launch in (1, 2):
        with start(job) as process:
            wait_for(lambda enough=500 * launch: len(held().points("loss")) > enough)
            psutil.Process(process.pid).send_signal(signal.SIGKILL)
    sync(RUN)
    run = held()
    assert sorted(run.points("loss")) == points("loss")
    notes = [int(name.split("/")[-1].split("_")[0]) for name in run.names("media")]
    assert notes == list(range(len(records(kind="text"))))
    assert run.info.status == "KILLED"


@pytest.mark.parametrize("failing", [None, "wandb", "mlflow"])
def test_wandb_and_mlflow_together(failing, wandb_server, proxy, held, warnings, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    config = {
        "logger": ["wandb", "mlflow"],
        "wandb": {"tags": ["baseline"]},
        "mlflow": {"tags": {"team": "vision"}, "tracking_uri": proxy.url},
    }
    if service := {"wandb": wandb_server, "mlflow": proxy}.get(failing):
        service.set_outage("refuse")
    with sglog.create_logger(config) as logger:
        for part in range(3):
            log(logger, part)
    if failing != "mlflow":
        assert_whole(held())
    if failing != "wandb":
        assert wandb_points(wandb_server.runs[0], "loss") == CURVE
    if service:
        assert f"{failing} lacks" in warnings()[-1]
        service.set_outage(None)
        sync(RUN)
    assert_whole(held())
    assert held().tags["team"] == "vision"
    assert [wandb_points(run, "loss") for run in wandb_server.runs] == [CURVE]
