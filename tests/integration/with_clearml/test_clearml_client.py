"""The client's logins and offline mode, and that it is kept out of the training process."""

import json
import ssl
import textwrap
from pathlib import Path

import numpy as np
import pytest
import trustme
from clearml_server import ACCESS_KEY, NO_UPDATE_CHECK, SECRET_KEY, ClearMLServer, token
from processes import posix_only, run
from readers import RUN, manifest
from samples import sample

import sglog


@pytest.fixture
def no_conf(monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))


@pytest.mark.parametrize("login", ["keys", "token", "another file"])
def test_logins_other_than_the_usual_file(login, server, conf, no_conf, monkeypatch):
    Path("other.conf").write_text(conf + "\napi.http.default_method: post")
    hosts = {"CLEARML_API_HOST": server.api.url, "CLEARML_FILES_HOST": server.file_server.url}
    variables = {
        "keys": hosts
        | {"CLEARML_API_ACCESS_KEY": ACCESS_KEY, "CLEARML_API_SECRET_KEY": SECRET_KEY},
        "token": hosts | {"CLEARML_AUTH_TOKEN": token()},
        "another file": {"CLEARML_CONFIG_FILE": "other.conf"},
    }
    for name, value in variables[login].items():
        monkeypatch.setenv(name, value)
    with sglog.ClearMLLogger(strict=True) as logger:
        logger.add_text("note", "hello", 0)
    assert server.task.samples("note") == [(0, b"hello")]


def test_keys_without_a_host_mean_the_clients_default_server(no_conf, monkeypatch):
    monkeypatch.setenv("CLEARML_API_ACCESS_KEY", ACCESS_KEY)
    monkeypatch.setenv("CLEARML_API_SECRET_KEY", SECRET_KEY)
    code = """
        import contextlib
        from clearml.backend_api.session import Session
        from sglog.backends.clearml import internals

        def stop_before_the_first_request(session):
            print(session.host)
            raise SystemExit

        Session.refresh_token = stop_before_the_first_request
        for log_in in (Session, internals.log_in):
            with contextlib.suppress(SystemExit):
                log_in()
    """
    clients, ours = run(code).stdout.split()
    assert ours == clients == "https://api.clear.ml"


def test_a_missing_or_wrong_login_raises_and_can_be_mended(server, conf, no_conf):
    problems = {
        conf.replace("credentials", "other"): "no credentials here. Run `clearml-init`",
        conf.replace(SECRET_KEY, "mistyped-secret"): "error 401",
    }
    for text, problem in problems.items():
        Path("clearml.conf").write_text(text)
        with pytest.raises(sglog.LoggerError, match=problem) as raised:
            sglog.ClearMLLogger()
        assert "-secret" not in str(raised.value) and not RUN.exists()
    Path("clearml.conf").write_text(conf)
    sglog.ClearMLLogger().close()
    assert server.task["status"] == "completed"


def test_a_private_certificate_authority(server, conf, no_conf, warnings, command, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(bundle := str(Path("ca.pem").absolute()))
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with ClearMLServer(context) as secure:
        for url in (server.api.url, server.file_server.url):
            conf = conf.replace(url, f"https://127.0.0.1:{secure.port}")
        Path("clearml.conf").write_text(conf)
        with sglog.ClearMLLogger() as logger:  # the client alone would retry for ever
            logger.add_text("note", "hello", 0)
        assert "CERTIFICATE_VERIFY_FAILED" in warnings()[0]
        Path("trusting.conf").write_text(f"{conf}\napi.verify_certificate: {json.dumps(bundle)}")
        monkeypatch.setenv("CLEARML_CONFIG_FILE", "trusting.conf")
        command("sync", RUN, "--timeout", 10)
        assert secure.task.samples("note") == [(0, b"hello")] and not secure.invalid


def test_offline_both_the_clients_import_and_sync_give_the_run(server, home, monkeypatch, command):
    with monkeypatch.context() as offline:
        offline.setenv("CLEARML_OFFLINE_MODE", "1")
        offline.setenv("CLEARML_CONFIG_FILE", "missing.conf")
        for step in range(2):
            with sglog.ClearMLLogger("vision", resumed=True, strict=True) as logger:
                logger.add_config("hyper", {"lr": step})
                logger.add_scalar("loss", 0.5, step)
                logger.add_text("note", f"é {step}", step)
                logger.add_histogram("weights", np.arange(9), global_step=step)
                logger.alert(f"Launch {step}")
                logger.add_summary({"best": step})
                logger.add_checkpoint("last", {"step": step})
    assert server.requests == []

    folder = home / f".clearml/cache/offline/offline-{manifest()['id']}"
    run(
        f"{NO_UPDATE_CHECK}\nfrom clearml import Task\nTask.import_offline_session({str(folder)!r})"
    )
    imported = server.tasks.popitem()[1]
    monkeypatch.setenv("CLEARML_OFFLINE_MODE", "1")
    command("sync", RUN)
    for task in (imported, server.task):
        assert (task["name"], server.projects[task["project"]]["name"]) == ("experiment", "vision")
        assert (task.params, task.single_values) == ({"hyper/lr": "1"}, {"best": 1})
        assert task.points("loss") == [(0, 0.5), (1, 0.5)] and len(task.plots("weights")) == 2
        assert task.samples("note") == [(step, f"é {step}".encode()) for step in range(2)]
        assert task.console == [("warning", f"WARNING: Launch {step}") for step in range(2)]
        assert task.artifact("last.pth") == (RUN / "last.pth").read_bytes()
        assert task["status"] == "completed"


@posix_only
def test_nothing_is_patched_and_a_signal_to_the_whole_job_still_ends_the_task(server):
    code = """
        import argparse, builtins, multiprocessing.process, subprocess, torch
        os.setpgid(0, 0)
        owners = [os, argparse.ArgumentParser, multiprocessing.process.BaseProcess]
        owners += [subprocess.Popen, builtins, torch, torch.nn.Module]
        before = [dict(vars(owner)) for owner in owners]
        streams, variables = (sys.stdout, sys.stderr), dict(os.environ)

        logger = sglog.ClearMLLogger()
        for batch in torch.utils.data.DataLoader(range(4), num_workers=2):
            logger.add_scalar("x", batch.item())
        logger.add_checkpoint("last", {})
        logger.flush()
        for owner, members in zip(owners, before):
            assert all(vars(owner)[name] is member for name, member in members.items()), owner
        assert (streams, variables) == ((sys.stdout, sys.stderr), dict(os.environ))
        assert "clearml" not in sys.modules
        os.killpg(0, signal.SIGTERM)
        time.sleep(60)
    """
    result = run(code, expect=-15)
    assert result.stdout == "" and server.task["status"] == "stopped"
    assert server.task.points("x") == [(step, step) for step in range(4)]


def test_beside_the_scripts_own_task_init(server, no_conf):
    code = f"""
        from clearml import Task
        api, files = {server.api.url!r}, {server.file_server.url!r}
        Task.set_credentials(api, api, files, {ACCESS_KEY!r}, {SECRET_KEY!r})
    """
    own_task = sample("clearml.md", "Task.init(")
    check = 'assert task.get_status() == "in_progress"\ntask.close()'
    run(NO_UPDATE_CHECK + textwrap.dedent(code) + own_task.replace("task.close()", check))
    assert server.task.points("train/loss") == [(0, 0.5)] and server.task["status"] == "completed"
