"""The built-in alerts and the summary, in processes that crash, hang and are killed."""

import pickle
from pathlib import Path

import pytest
from following import Cluster
from processes import posix_only, run, start, sync, wait_for
from webhook_server import WebhookServer

import sglog

RUN = Path("runs/experiment")
CRASH = """
    def train():
        raise ValueError("no batch for postgres://me:hunter2secret@db/data")
"""
ENDINGS = {
    "uncaught": "logger = sglog.TensorBoardLogger(); train()",
    "with": "with sglog.TensorBoardLogger(): train()",
    "as Hydra does": """logger = sglog.TensorBoardLogger()
    try: train()
    except Exception: sys.exit(1)""",
    "reported by a trainer": """from sglog.integrations import Integration
    adapter = Integration(sglog.TensorBoardLogger())
    try: train()
    except Exception: adapter.report_end("failed")
    sys.exit(1)""",
}


@pytest.fixture
def hook(monkeypatch):
    with WebhookServer() as server:
        monkeypatch.setenv("SGLOG_ALERT_WEBHOOK", server.url)
        yield server


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_exception_that_ends_the_run_is_an_alert(ending, hook):
    run(f"{CRASH}    {ENDINGS[ending]}", expect=1)
    (alert,) = sglog.read_run(RUN).alerts
    assert alert.level == "error" and alert.title.startswith("The run failed: ValueError: no batch")
    assert "in train\n" in alert.text and "hunter2" not in str(alert)
    assert hook.titles == [alert.title]


@pytest.mark.parametrize("ending", [SystemExit(0), KeyboardInterrupt()])
def test_an_ending_that_is_no_failure_raises_none(ending):
    with pytest.raises(type(ending)), sglog.TensorBoardLogger():
        raise ending
    assert sglog.read_run(RUN).alerts == []


def test_a_stall_shows_where_each_thread_hangs(hook):
    code = """
        import threading
        def fetch_batch(): threading.Event().wait()
        def train():
            logger = sglog.TensorBoardLogger(stall_timeout=1)
            logger.add_scalar("loss", 1)
            print("ready")
            loader.join()
        loader = threading.Thread(target=fetch_batch, name="loader")
        loader.start()
        train()
    """
    with start(code):
        wait_for(lambda: hook.messages)
    alert = sglog.read_run(RUN).alerts[0]
    assert hook.titles == [alert.title] == ["Stalled: nothing was logged for 1 s"]
    main, loader, *_ = alert.text.split("\nThread ")
    assert main.startswith("Thread MainThread") and "in train\n" in main
    assert loader.startswith("loader") and "in fetch_batch\n" in loader
    assert "_bootstrap" not in alert.text
    own = alert.text[alert.text.index("Thread sglog-") :].splitlines()
    assert all(line.startswith("Thread sglog-") and ".py:" in line for line in own)


@posix_only
@pytest.mark.slow
def test_a_diverged_job_that_is_killed_and_requeued(hook, command):
    code = """
        logger = sglog.TensorBoardLogger(resumed=True, keep_last=2, best_metric="loss")
        for step, loss in enumerate({}, {}):
            logger.add_scalar("loss", float(loss), step)
            logger.add_checkpoint(None, {{}}, step)
        print("ready")
        time.sleep(600)
    """
    with start(code.format([3, 1, 2, "nan", "nan"], 0)):
        wait_for(lambda: hook.messages)
        wait_for(lambda: not _lacks_records(command))
    with start(code.format(["nan"] * 3, 5)):
        pass
    sync(RUN)
    assert hook.titles == ["loss became NaN"]
    assert sorted(path.name for path in RUN.glob("*.pth")) == [f"ckpt_{n}.pth" for n in (2, 6, 7)]
    assert sglog.read_run(RUN).summary == {"best/step": 1, "best/loss": 1}


def _lacks_records(command):
    return "record" in command("show", RUN).out.partition("\nSync\n")[2]


@posix_only
@pytest.mark.slow
def test_a_follower_posts_what_the_job_cannot(hook, closed_url):
    Path("runs").mkdir()
    with Cluster() as cluster:
        cluster.follower("runs")
        job = cluster.job("TensorBoardLogger()", SGLOG_ALERT_WEBHOOK=f"{closed_url}/hooks/none")
        job.do("logger.alert('From the node')")
        wait_for(lambda: hook.messages, 120)
        assert job.end("logger.alert('Last')") == 0
        wait_for(lambda: len(hook.messages) > 1, 120)
    assert hook.titles == ["From the node", "Last"]


@pytest.mark.slow
def test_a_pickled_copy_without_the_url_says_so():
    with WebhookServer() as hook:
        with sglog.TensorBoardLogger(alert_webhook=hook.url) as logger:
            Path("logger.pickle").write_bytes(pickle.dumps(logger))
        code = "import pickle; pickle.load(open('logger.pickle', 'rb')).alert({!r})"
        assert "set SGLOG_ALERT_WEBHOOK" in run(code.format("Left")).stderr
        run(code.format("Posted"), SGLOG_ALERT_WEBHOOK=hook.url)
    assert hook.titles == ["Left", "Posted"]
