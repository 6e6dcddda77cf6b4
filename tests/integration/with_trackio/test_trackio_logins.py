"""The ways to log in to a server and to a Space, and that no token leaks."""

import base64
import os
import pickle
import sys
from pathlib import Path

import pytest
from fault_proxy import FaultProxy
from readers import RUN, files_with
from samples import sample
from trackio_server import TOKEN, Held, running_trackio

import sglog

HF_TOKEN = "hf_dummyTokenOfTheSpace"


@pytest.fixture(autouse=True)
def _no_second_try(monkeypatch):
    monkeypatch.setattr("sglog.backends.access.SHORT_REFUSAL_SECONDS", 0)


def test_the_sample_config_takes_its_token_from_the_environment(running_server, monkeypatch):
    monkeypatch.setenv("TRACKIO_WRITE_TOKEN", f"{TOKEN}\n")
    monkeypatch.setenv("TRACKIO_SPACE_ID", "not a space")  # an option wins
    text = sample("trackio.md", "server_url:").replace("http://login-node:7860", running_server.url)
    Path("logger.yaml").write_text(text)
    with sglog.create_logger(sglog.load_config("logger.yaml")) as logger:
        logger.add_scalar("loss", 1, 0)
    assert Held(running_server, project="vision").points("loss") == [(0, 1)]


def test_a_notebook_links_to_the_project_as_the_server_lists_it(server, proxy):
    with sglog.TrackioLogger("my.model") as logger:
        logger.add_scalar("loss", 1, 0)
        shown = logger._repr_mimebundle_()["text/plain"]
    assert f"  trackio: {proxy.url}?project=mymodel&run_ids={Held(server).id}\n" in shown
    assert "mymodel" in server.call("get_all_projects")


def test_the_local_store_has_no_link():
    with sglog.TrackioLogger() as logger:
        assert "href" not in logger._repr_mimebundle_()["text/html"]


def test_the_url_that_trackio_show_prints_works_and_leaks_nothing(
    running_server, proxy, monkeypatch, command, warnings
):
    from trackio.utils import get_full_url

    url = get_full_url(proxy.url.replace("//", "//me:dummy-password@"), "sglog", TOKEN)
    monkeypatch.setenv("HF_TOKEN", HF_TOKEN)
    monkeypatch.setattr(sys, "argv", ["train.py", "--server_url", url])
    with sglog.TrackioLogger(
        server_url=url, training_params={"url": url}, close_timeout=0.2
    ) as log:
        log.add_checkpoint("latest", {"logger": log})
        pickled, shown = pickle.dumps(log), log._repr_mimebundle_()["text/plain"]
        proxy.set_outage("403")
        log.add_scalar("loss", 1, 0)
    proxy.set_outage(None)
    assert "TRACKIO_WRITE_TOKEN" in command("sync", RUN, expect=1).err
    monkeypatch.setenv("TRACKIO_SERVER_URL", url)
    command("sync", RUN)
    held = Held(running_server)
    assert held.points("loss") == [(0, 1)] and warnings()
    assert f"  trackio: {proxy.url}?project=sglog&run_ids={held.id}\n" in shown
    for secret in (TOKEN, "dummy-password"):
        assert files_with(secret) == [] and secret not in f"{pickled} {held.config} {warnings()}"
    basic = f"Basic {base64.b64encode(b'me:dummy-password').decode()}"
    assert {request.headers["authorization"] for request in proxy.requests} == {basic}
    assert not any(request.query for request in proxy.requests)


@pytest.mark.parametrize("token", ["", "dummy-wrong", "dummy-é\nx"])
def test_a_missing_or_wrong_token_raises_before_the_folder_is_made(token, server, monkeypatch):
    monkeypatch.setenv("TRACKIO_WRITE_TOKEN", token)
    with pytest.raises(sglog.LoggerError, match="TRACKIO_WRITE_TOKEN") as raised:
        sglog.TrackioLogger()
    assert "dummy" not in str(raised.value) and not RUN.exists()


def test_a_space_gets_the_token_of_hf_auth_login(monkeypatch):
    from sglog.backends.trackio import internals

    assert internals.space_url("Lab/my_runs.v2") == "https://lab-my-runs-v2.hf.space/"
    monkeypatch.setenv("TRACKIO_SPACE_ID", "lab/runs")
    monkeypatch.setenv("TRACKIO_WRITE_TOKEN", "for-another-server")
    monkeypatch.setenv("TRACKIO_SERVER_URL", "not a URL")  # the Space wins
    saved_token = Path(os.environ["HF_HOME"], "token")
    with (
        running_trackio(SYSTEM="spaces", HF_TOKEN=HF_TOKEN) as space,
        FaultProxy(space.port) as hub,
    ):
        monkeypatch.setattr(internals, "space_url", {"lab/runs": hub.url}.__getitem__)
        with pytest.raises(sglog.LoggerError, match="hf auth login"):
            sglog.TrackioLogger()
        saved_token.write_text(HF_TOKEN)
        try:
            hub.set_outage("404")  # as the Hub answers for a Space that the token cannot see
            with pytest.raises(sglog.LoggerError, match="The Space must exist"):
                sglog.TrackioLogger()
            hub.set_outage(None)
            with sglog.TrackioLogger(strict=True) as logger:
                logger.add_scalar("loss", 1, 0)
                logger.add_text("text", "hello")
                logger.add_config("hyper", {"lr": 0.1})
                logger.add_checkpoint("best", {})
                logger.alert("Hello")
        finally:
            saved_token.unlink()
        held = Held(space)
        assert held.points("loss") == [(0, 1)] and held.files() == ["best.pth"] and held.alerts
        assert b"hello" in space.media(held.points("text")[0][1]["file_path"])
    assert files_with(HF_TOKEN) == []
    assert not any("x-trackio-write-token" in request.headers for request in hub.requests)
