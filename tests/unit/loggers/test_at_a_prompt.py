"""Making a logger again at a prompt, and how one is displayed. The e2e tests use a real kernel."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from IPython.core.formatters import DisplayFormatter
from readers import manifest, points

import sglog


@pytest.fixture
def prompt(monkeypatch):
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)


def test_a_script_still_cannot_take_an_open_folder(logger, monkeypatch):
    monkeypatch.delattr(sys, "ps1", raising=False)
    with pytest.raises(sglog.LoggerError, match="in use"):
        sglog.TensorBoardLogger()


def test_the_earlier_logger_cannot_write_to_a_new_run(prompt, logger, warnings):
    with sglog.TensorBoardLogger():
        logger.add_scalar("loss", 1.0)
        logger.close()
        assert manifest()["status"] == "running"
    assert points("loss") == []
    assert "closing the earlier logger" in warnings()[0] and "set aside" in warnings()[-1]


def test_the_earlier_logger_writes_to_a_resumed_run(prompt, logger, warnings):
    logger.add_scalar("loss", 1.0)
    with sglog.TensorBoardLogger(resumed=True):
        logger.add_scalar("loss", 2.0)
    assert points("loss") == [(0, 1.0), (1, 2.0)]
    assert len(warnings()) == 1


def test_another_folder_or_a_bad_option_closes_nothing(prompt, logger):
    sglog.TensorBoardLogger(experiment_name="other").close()
    with pytest.raises(ValueError):
        sglog.TensorBoardLogger(keep_last=-1)
    assert manifest()["status"] == "running"


def test_a_subclass_is_closed_by_its_own_method(prompt):
    class Signing(sglog.TensorBoardLogger):
        def close(self):
            self.add_scalar("signed", 1.0)
            super().close()

    earlier = Signing()
    sglog.TensorBoardLogger(resumed=True).close()
    assert points("signed", earlier.local_dir()) == [(0, 1.0)]


def test_a_failed_save_of_the_earlier_logger_does_not_stop_the_new_one(prompt, logger, warnings):
    Path(logger.local_dir(), "model.pth", "in the way").mkdir(parents=True)
    logger.add_checkpoint("model", {}, blocking=False)
    sglog.TensorBoardLogger(resumed=True).close()
    assert any("the earlier logger failed" in line and "model.pth" in line for line in warnings())


def shown(logger):
    data, _ = DisplayFormatter().format(logger)
    return data["text/plain"], ElementTree.fromstring(data["text/html"])


class Paged(sglog.Backend):
    name = "<i>service</i>"

    def __init__(self, url):
        self._url = url

    def write(self, record):
        pass

    def web_page(self):
        return self._url


def test_the_display_follows_the_run():
    with sglog.TensorBoardLogger(storage_location="stored", backends=[Paged(None)]) as logger:
        rows = [f"  folder: {logger.local_dir()}", f"  storage: {logger.storage_location}"]
        title = "TensorBoardLogger 'experiment'"
        assert shown(logger)[0].splitlines() == [title, *rows, "  status: running"]
    assert shown(logger)[0].endswith("status: finished")


def test_displaying_a_logger_off_the_main_rank_opens_nothing(monkeypatch):
    monkeypatch.setenv("SGLOG_RANK", "1")
    logger = sglog.TensorBoardLogger()
    assert shown(logger)[0].endswith(logger.local_dir())
    assert not Path("runs").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="these are no names for folders there")
def test_names_stay_text_and_passwords_stay_hidden():
    name, url = "<img src=x> & $x$", 'http://me:hunter2-hunter2@127.0.0.1/"><b>'
    backends = [Paged(url), Paged("no\tlink")]
    with sglog.TensorBoardLogger(experiment_name=name, backends=backends) as logger:
        text, page = shown(logger)
    assert {node.tag for node in page.iter()} == {
        "div",
        "b",
        "code",
        "table",
        "tr",
        "th",
        "td",
        "a",
    }
    assert page.find("code").text == name and Paged.name in page.itertext()
    (link,) = page.iter("a")
    assert link.get("href").endswith('@127.0.0.1/"><b>')
    assert "hunter2" not in text + link.get("href") and "\t" not in text
