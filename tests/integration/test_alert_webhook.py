"""`alert_webhook`, against a server on loopback."""

import base64
import logging
import pickle
import threading
import traceback
from pathlib import Path

import pytest
import trustme
from processes import wait_for
from webhook_server import SECRET, WebhookServer

import sglog
from sglog.backends.webhook import WebhookBackend
from sglog.testing import MemoryLogger

RUN = "runs/experiment"


@pytest.fixture
def hook():
    with WebhookServer() as server:
        yield server


def test_the_text_stays_text(hook):
    with sglog.TensorBoardLogger("vision", alert_webhook=hook.url, strict=True) as logger:
        logger.add_scalar("loss", 1)
        logger.alert("<!channel> é", "*a* & <https://example.invalid|b>", "error")
        logger.alert("Long", "start" + "&" * 50_000 + "end")
    short, long = hook.messages
    assert short == {
        "text": "[vision/experiment] ERROR: &lt;!channel&gt; é\n"
        "*a* &amp; &lt;https://example.invalid|b&gt;",
        "mrkdwn": False,
        "unfurl_links": False,
    }
    assert "start" in long["text"] and long["text"].endswith("end") and len(long["text"]) < 40_000
    path, headers = hook.requests[0]
    assert (path, headers["Content-Type"]) == (f"/hooks/{SECRET}", "application/json")


def test_a_login_in_the_url_is_sent_as_a_header(hook):
    with sglog.TensorBoardLogger(alert_webhook=hook.url.replace("//", "//me:p%40ss@")) as logger:
        logger.alert("Hello")
    assert hook.requests[0][1]["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


def test_a_private_authority_must_be_named(monkeypatch, warnings):
    (ca := trustme.CA()).cert_pem.write_to_path("ca.pem")
    with WebhookServer(ca) as hook, sglog.TensorBoardLogger(alert_webhook=hook.url) as logger:
        logger.alert("Hello", level="info")
        assert "CERTIFICATE_VERIFY_FAILED" in wait_for(warnings)[0] and not hook.requests
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", "ca.pem")
    assert hook.titles == ["Hello"] and SECRET not in warnings()[0]


def test_the_variable_counts_unless_the_option_is_false(hook, monkeypatch):
    monkeypatch.setenv("SGLOG_ALERT_WEBHOOK", hook.url)
    for title, option in {"variable": None, "off": False, "off as text": "false"}.items():
        with sglog.TensorBoardLogger(alert_webhook=option) as logger:
            logger.alert(title)
    with MemoryLogger() as logger:
        logger.alert("from a test")
    assert hook.titles == ["variable"]


def test_the_url_is_in_no_file_pickle_or_message(hook, caplog, monkeypatch, tmp_path):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr("sys.argv", ["train.py", "--notify", hook.url])
    hook.answers = [500]
    options = {"alert_webhook": hook.url, "storage_location": tmp_path / "store"}
    with sglog.TensorBoardLogger(training_params={"notify": hook.url}, **options) as logger:
        logger.alert("Leak", f"posted to {hook.url}")
        logger.add_checkpoint("last", {"logger": logger})
        wait_for(lambda: hook.messages)
        assert SECRET.encode() not in pickle.dumps(logger)
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []
    assert "status 500" in caplog.text and SECRET not in caplog.text + str(hook.messages)


@pytest.mark.parametrize(
    "url", ["hooks.invalid/", "ftp://hooks.invalid/", "http://a b/", "http://a:b/"]
)
def test_a_bad_url_is_refused_without_being_shown(url, monkeypatch):
    url += SECRET
    with pytest.raises(ValueError, match="alert_webhook: expected a URL") as raised:
        sglog.TensorBoardLogger(alert_webhook=url)
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    monkeypatch.setenv("SGLOG_ALERT_WEBHOOK", url)
    with pytest.raises(ValueError, match="SGLOG_ALERT_WEBHOOK: expected a URL"):
        sglog.TensorBoardLogger()
    assert not Path(RUN).exists()


def test_a_hung_webhook_holds_up_no_call(hook):
    hook.may_answer.clear()
    with sglog.TensorBoardLogger(alert_webhook=hook.url) as logger:
        logger.alert("First")
        wait_for(lambda: hook.requests)
        logger.alert("Second")
        logger.add_checkpoint("last", {})
        logger.flush()
        assert len(sglog.read_run(RUN).alerts) == 2 and not hook.messages
        hook.may_answer.set()
    assert hook.titles[-1] == "Second"


def test_a_refused_message_holds_up_no_other(hook, warnings):
    hook.answers = [400, 302, 200]
    with sglog.TensorBoardLogger(alert_webhook=hook.url) as logger:
        logger.alert("Refused", level="info")
        logger.alert("Taken", level="info")
    assert hook.titles == ["Taken"] and "cannot take alert" in warnings()[0]
    assert {path for path, _ in hook.requests} == {f"/hooks/{SECRET}"}


def test_a_sync_posts_what_is_left_and_nothing_twice(hook, command, monkeypatch, warnings):
    with sglog.TensorBoardLogger() as logger:
        logger.alert("Before there was a webhook")
    hook.answers, hook.usual_answer = [200], 503
    with monkeypatch.context() as patch:  # and `close_timeout` is long
        patch.setattr(WebhookBackend, "_longest_stall_at_close", 0.3)
        options = {"alert_webhook": hook.url, "close_timeout": 10_000}
        with sglog.TensorBoardLogger(resumed=True, **options) as logger:
            logger.alert("Posted")
            logger.alert("Left")
            wait_for(lambda: len(hook.requests) > 1)
    wait_for(lambda: "sglog-alert_webhook" not in {t.name for t in threading.enumerate()})
    assert "alert_webhook lacks 1 record" in warnings()[-1]
    assert "set SGLOG_ALERT_WEBHOOK" in command("sync", RUN, expect=1).err
    hook.usual_answer = 200
    monkeypatch.setenv("SGLOG_ALERT_WEBHOOK", hook.url)
    command("sync", RUN)
    command("sync", RUN)
    sglog.TensorBoardLogger(resumed=True).close()
    assert hook.titles == ["Posted", "Left"]


def test_a_resume_on_another_machine_repeats_nothing(hook, tmp_path):
    options = {"alert_webhook": hook.url, "storage_location": tmp_path / "store", "resumed": True}
    for machine in "ab":
        with sglog.TensorBoardLogger(checkpoints_dir_path=machine, **options) as logger:
            logger.alert(machine)
    assert hook.titles == [alert.title for alert in sglog.read_run("b").alerts] == ["a", "b"]
