"""Wherever the plain wandb client can reach its server, sglog can: each login, proxy and CA."""

import os
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
import wandb
from processes import python, script, wait_for
from readers import RUN, wandb_points
from wandb_server import API_KEY, IDENTITY_TOKEN

import sglog
from sglog.backends.wandb import transport
from sglog.cli import main as sglog_main

pytestmark = [pytest.mark.slow, pytest.mark.oldest]


def netrc(server, monkeypatch, closed_url):
    Path(os.environ["NETRC"]).write_text(
        f"machine {server.url.partition('//')[2]}\n  login user\n  password {API_KEY}\n"
    )


def key_in_settings(server, monkeypatch, closed_url):
    return {"api_key": API_KEY}


def earlier_login(server, monkeypatch, closed_url):
    wandb.login(key=API_KEY)
    Path(os.environ["NETRC"]).unlink()  # as on a home folder that cannot be written


def identity_token(server, monkeypatch, closed_url):
    Path("token").write_text(IDENTITY_TOKEN)
    monkeypatch.setenv("WANDB_IDENTITY_TOKEN_FILE", str(Path("token").absolute()))


def private_ca(server, monkeypatch, closed_url):
    monkeypatch.setenv("SSL_CERT_FILE", server.ca_file)
    return {"api_key": API_KEY}


def proxy_and_header(server, monkeypatch, closed_url):
    monkeypatch.setenv("WANDB_BASE_URL", closed_url)
    monkeypatch.setenv("WANDB_API_KEY", API_KEY)
    server.required_header = "X-Gateway"
    settings = {"http_proxy": server.url, "x_extra_http_headers": {"X-Gateway": "open"}}
    wandb.setup(wandb.Settings(**settings))


SET_UPS = [
    *((None, set_up) for set_up in (netrc, key_in_settings, earlier_login, identity_token)),
    (None, proxy_and_header),
    ("tls", private_ca),
]


@pytest.mark.parametrize(("wandb_server", "set_up"), SET_UPS, indirect=["wandb_server"])
def test_sglog_works_where_wandb_does(wandb_server, monkeypatch, closed_url, warnings, set_up):
    monkeypatch.delenv("WANDB_API_KEY")
    settings = set_up(wandb_server, monkeypatch, closed_url) or {}
    options = {"wandb_id": "ours", "settings": settings}
    with sglog.WandbLogger(**options) as logger:  # first, since `wandb.init` leaves a login behind
        logger.add_scalar("x", 1)
        logger.add_checkpoint("ckpt_latest", {"n": 1})
    with wandb.init(id="plain", settings=settings) as plain:
        plain.log({"x": 1})
    assert [row["x"] for row in wandb_server.run("plain").history] == [1]
    assert "config.yaml" in wandb_server.run("plain").files

    shutil.rmtree("runs")
    with sglog.WandbLogger(resumed=True, **options) as logger:
        assert torch.load(logger.download_remote_ckpt()) == {"n": 1}
    sent = wandb_server.run("ours")
    assert (wandb_points(sent, "x"), warnings()) == ([(0, 1)], [])
    assert len([name for name in sent.files if "tfevents" in name]) == 2


@pytest.mark.parametrize(("wandb_server", "set_up"), SET_UPS[3:], indirect=["wandb_server"])
def test_the_transport_for_older_clients(wandb_server, monkeypatch, closed_url, set_up):
    monkeypatch.delenv("WANDB_API_KEY")
    given = set_up(wandb_server, monkeypatch, closed_url) or {}
    settings = wandb.setup().settings.model_copy(update=given)
    viewer = transport.HttpTransport(settings).query("query Viewer { viewer { id } }", {}, 5)
    assert viewer["viewer"]["id"] == "tester"


@pytest.mark.parametrize("wandb_server", ["tls"], indirect=True)
def test_an_unknown_ca_is_named_and_never_trusted(wandb_server, warnings):
    with sglog.WandbLogger(close_timeout=0) as logger:
        logger.add_scalar("x", 1)
    assert "certificate" in warnings()[0]
    assert wandb_server.operations == []


def test_a_rejected_identity_token_is_named(wandb_server, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY")
    identity_token(wandb_server, monkeypatch, None)
    Path("token").write_text("another.token.altogether")
    with pytest.raises(sglog.LoggerError, match="rejected the identity token"):
        sglog.WandbLogger()


def test_sync_with_an_identity_token_notices_rejected_rows(wandb_server, monkeypatch, capsys):
    monkeypatch.delenv("WANDB_API_KEY")
    identity_token(wandb_server, monkeypatch, None)
    with sglog.WandbLogger(mode="offline") as logger:
        logger.add_scalar("x", 1)
    monkeypatch.setattr("sglog.backends.wandb.connection._RESTARTS_AT_CLOSE", 0)
    wandb_server.rejected = "wandb-history"
    assert sglog_main(["sync", str(RUN)]) == 1
    assert "wandb lacks 1 record (rows: filestream: fatal error" in capsys.readouterr().err


@pytest.mark.parametrize("trouble", ["no login", "503"])
def test_a_checkpoint_that_cannot_be_asked_for_is_not_called_missing(
    wandb_server, monkeypatch, trouble
):
    if trouble == "no login":
        monkeypatch.delenv("WANDB_API_KEY")
    else:
        wandb_server.set_outage("503")
    logger = sglog.WandbLogger(wandb_id="known", resumed=True, close_timeout=0)
    with logger, pytest.raises(sglog.LoggerError, match="could not download"):
        logger.download_remote_ckpt()


def test_no_secret_reaches_wandb_or_the_run_folder(wandb_server, monkeypatch):
    secrets = {name: f"{name}Qx7vLm2pRt9sKd4w" for name in ("flag", "git", "slurm", "file")}
    subprocess.run(["git", "init", "-q"], check=True)
    remote = f"https://{secrets['git']}:x-oauth-basic@example.invalid/lab/model"
    subprocess.run(["git", "remote", "add", "origin", remote], check=True)
    Path("config.yaml").write_text(f"api_key: {{value: {secrets['file']}}}\nlr: {{value: 3}}")
    path = script("""
        with sglog.WandbLogger(config="config.yaml") as logger:
            print("arguments:", sys.argv)
    """)
    python(path, "--hub_token", secrets["flag"], "--lr", "0.1", SLURM_JWT=secrets["slurm"])
    (sent,) = wandb_server.runs
    assert sent.config == {"api_key": "***", "lr": 3}
    assert b'"--hub_token","***","--lr","0.1"' in b"".join(
        sent.files["wandb-metadata.json"].split()
    )
    assert "'--hub_token', '***'" in "".join(sent.lines("output.log"))
    assert "example.invalid/lab/model" in sent.attrs["repo"]
    stored = b"".join(path.read_bytes() for path in RUN.rglob("*") if path.is_file())
    everything = repr(sent) + stored.decode("latin-1")
    assert [
        name for name, value in {**secrets, "key": API_KEY}.items() if value in everything
    ] == []


@pytest.mark.usefixtures("short_wait_for_lost_rows")
def test_a_secret_in_wandb_config_is_masked_for_the_server_alone(wandb_server):
    secrets = {"hub_token": "Wd8rYh3kNc6b", "db": {"password": "Lm4xPz7qTa2e", "port": 1}}
    with sglog.WandbLogger() as logger:
        wandb.config.update({**secrets, "weights": {0: 0.5}})
        wandb.config.api_key = "Bg5uJs9wEf1h"
        first = logger.run
        wandb_server.set_outage("403")  # the run is reopened, with the config that it has
        logger.add_scalar("x", 1)
        wait_for(lambda: wandb.run.disabled)
        wandb_server.set_outage(None)
        wandb_server.wait_for(lambda: wandb_server.runs[0].rows, 60)
        assert logger.run is not first
        assert {name: wandb.config[name] for name in secrets} == secrets
    (sent,) = wandb_server.runs
    masked = {"hub_token": "***", "db": {"password": "***", "port": 1}, "api_key": "***"}
    assert sent.config == {**masked, "weights": {"0": 0.5}}
    assert not re.search("Wd8rYh3kNc6b|Lm4xPz7qTa2e|Bg5uJs9wEf1h", repr(sent))


@pytest.mark.parametrize("as_object", [False, True])
def test_a_pickle_from_a_silent_rank_holds_no_secret(wandb_server, monkeypatch, as_object):
    settings = {
        "api_key": API_KEY,
        "https_proxy": "http://me:Zk3pLq9vXw2m@127.0.0.1:1",
        "x_extra_http_headers": {"X-Gateway": "Hn5tRb8cYs1d"},
        "run_notes": "kept",
    }
    monkeypatch.setenv("RANK", "1")
    logger = sglog.WandbLogger(
        settings=wandb.Settings(**settings) if as_object else settings,
        api_server=wandb_server.url.replace("//", "//me:Vf6gTj4nUe7k@"),
    )
    data = pickle.dumps(logger)
    secrets = (API_KEY, "Zk3pLq9vXw2m", "Hn5tRb8cYs1d", "Vf6gTj4nUe7k")
    assert [secret for secret in secrets if secret.encode() in data] == []
    monkeypatch.delenv("RANK")
    with pickle.loads(data) as loaded:  # with the login of the machine that loads it
        loaded.add_scalar("x", 1)
    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), sent.attrs["notes"]) == ([(0, 1)], "kept")
