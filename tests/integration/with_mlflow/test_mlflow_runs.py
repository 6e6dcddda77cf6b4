"""Which MLflow run a logger writes to, and with which credentials."""

import copy
import pickle
import shutil
from datetime import datetime
from pathlib import Path

import mlflow
import pytest
import torch
import torch.distributed.checkpoint as dcp
from mlflow_runs import log_one
from mlflow_server import running_mlflow
from processes import run, sync
from readers import RUN, manifest, records
from samples import sample

import sglog


def runs_of(client, folder=RUN):
    query = f"tags.sglog.id = '{manifest(folder)['id']}'"
    experiment = client.get_experiment_by_name("sglog").experiment_id
    return [found.info.run_id for found in client.search_runs([experiment], query)]


def test_the_sample_in_the_manual(held):
    printed, sent = run(sample("mlflow.md", "MLflowLogger")).stdout, held("runs/resnet18")
    assert (printed, sent.points("train/loss")) == (f"{sent.id}\n", [(0, 0.5)])


def test_a_notebook_shows_the_link_that_mlflow_prints(proxy, capsys):
    with sglog.MLflowLogger(tracking_uri=proxy.url.replace("//", "//me:hunter2@")) as logger:
        pass
    mlflow.MlflowClient(proxy.url).set_terminated(logger.mlflow_id)
    (link,) = [word for word in capsys.readouterr().out.split() if "/runs/" in word]
    assert f"  mlflow: {link}\n" in logger._repr_mimebundle_()["text/plain"]


def test_the_id_file_continues_a_run_and_is_set_aside_with_it(held):
    first = log_one(1)
    assert log_one(2, resumed=True, project_name="renamed") == first
    assert log_one(3) != first
    (earlier,) = (RUN / "previous").iterdir()
    assert (held(earlier).id, held(earlier).points("loss")) == (first, [(0, 1), (1, 2)])
    assert held().points("loss") == [(0, 3)]


def test_a_new_machine_continues_from_storage(held):
    options = {"storage_location": "store", "save_logs_remote": False, "resumed": True}
    first = log_one(1, **options)
    assert Path(f"store/experiment/mlflow_id.{first}").is_file()
    shutil.rmtree(RUN)
    with sglog.MLflowLogger(**options) as logger:
        logger.add_scalar("loss", 2, 1)
    assert (held().id, held().points("loss")) == (first, [(0, 1), (1, 2)])


def test_a_lost_id_file_makes_no_second_run(client):
    first = log_one(1)
    (RUN / f"mlflow_id.{first}").unlink()
    assert [log_one(2, resumed=True)] == [first] == runs_of(client)


def test_a_deleted_run_is_sent_again_in_full(client, held, warnings):
    first = log_one(1, training_params={"lr": 1})
    client.delete_run(first)
    assert log_one(2, resumed=True) != first
    assert (held().points("loss"), held().params) == ([(0, 1), (1, 2)], {"lr": "1"})
    assert [first in message for message in warnings()] == [True]


def test_a_given_run_is_joined(client, held, monkeypatch):
    given, inherited = (client.create_run("0").info.run_id for _ in range(2))
    monkeypatch.setenv("MLFLOW_RUN_ID", inherited)
    assert log_one(1, mlflow_id=given) == given
    assert log_one(2, resumed=True) == given
    assert held().points("loss") == [(0, 1), (1, 2)]
    assert log_one(3) == inherited
    with pytest.raises(sglog.LoggerError, match="has no run 'abc'"):
        sglog.MLflowLogger(mlflow_id="abc")


def test_what_can_never_work_raises(client):
    client.delete_experiment(client.create_experiment("gone"))
    with pytest.raises(sglog.LoggerError, match="'gone' was deleted"):
        sglog.MLflowLogger("gone")
    with pytest.raises(sglog.LoggerError, match="cannot use nonsense://"):
        sglog.MLflowLogger(tracking_uri="nonsense://x")


def test_a_finished_run_is_sent_later_with_its_own_times(client, held, proxy):
    proxy.set_outage("refuse")
    with pytest.raises(ZeroDivisionError), sglog.MLflowLogger(training_params={"a": 1}) as logger:
        logger.add_scalar("loss", 1)
        logger.add_checkpoint("best", {"step": 0})
        logger.add_checkpoint("best", {"step": 1})
        raise ZeroDivisionError
    assert "mlflow lacks" in sync(RUN, "--timeout=1", expect=1).stderr
    proxy.set_outage(None)
    sync(RUN, MLFLOW_TRACKING_URI="")  # the run folder names the server
    sent, fields = held(), manifest()
    times = [fields["created"], fields["launches"][0]["ended"]]
    milliseconds = [round(1000 * datetime.fromisoformat(time).timestamp()) for time in times]
    assert [sent.info.start_time, sent.info.end_time] == milliseconds
    assert (sent.info.status, sent.params, runs_of(client)) == ("FAILED", {"a": "1"}, [sent.id])
    assert [m.timestamp for m in sent.history("loss")] == [
        int(records(tag="loss")[0]["time"] * 1e3)
    ]
    assert sent.read("best.pth") == (RUN / "best.pth").read_bytes()


def test_sync_leaves_a_run_that_went_on_elsewhere(held, proxy):
    with sglog.MLflowLogger(close_timeout=0.2) as logger:
        proxy.set_outage("refuse")
        logger.add_checkpoint("last", {"step": 0})
    proxy.set_outage(None)
    shutil.copytree(RUN, "stale")
    with sglog.MLflowLogger(resumed=True) as logger:
        logger.add_checkpoint("last", {"step": 1})
    assert "continued from another folder" in sync("stale", expect=1).stderr
    assert held().read("last.pth") == (RUN / "last.pth").read_bytes()


def test_copies_stand_for_the_run_and_other_ranks_start_none(held, monkeypatch, proxy):
    with sglog.MLflowLogger() as logger:
        for twin in (copy.deepcopy(logger), pickle.loads(pickle.dumps(logger))):
            twin.add_scalar("loss", 1)
    assert held().points("loss") == [(0, 1), (1, 1)]
    monkeypatch.setenv("SGLOG_RANK", "1")
    received = proxy.received
    assert log_one(1, experiment_name="other") is None
    assert proxy.received == received


def test_without_a_server_no_global_state_changes(held):
    run(
        """
        import logging, random
        import polars  # MLflow imports it where it is installed, and it sets a variable
        def state():
            return dict(os.environ), list(logging.root.handlers), random.getstate()
        before = state()
        logger = sglog.MLflowLogger(strict=True)
        logger.add_scalar("loss", 1)
        logger.add_text("note", "closed at exit")
        logger.flush()
        import mlflow
        assert state() == before and mlflow.active_run() is None
        """,
        MLFLOW_TRACKING_URI="",
    )
    local = held(client=mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}"))
    assert (local.points("loss"), local.info.status) == ([(0, 1)], "FINISHED")
    assert local.read(*local.names("media")) == b"closed at exit"


def test_a_bucket_gets_a_checkpoint_at_exit(client, held, bucket):
    client.create_experiment("at-exit", bucket.url)
    run("sglog.MLflowLogger('at-exit', close_timeout=20).add_checkpoint('c', {'a': bytes(2**24)})")
    assert held().read("c.pth") == (RUN / "c.pth").read_bytes()


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_sharded_checkpoint_comes_back():
    for epoch in (1, 2):
        with sglog.MLflowLogger(resumed=True) as logger:
            logger.add_checkpoint("last", {"epoch": epoch}, collective=True)
    shutil.rmtree(RUN / "last.dcp")
    with sglog.MLflowLogger(resumed=True) as logger:
        dcp.load(state := {"epoch": 0}, checkpoint_id=logger.download_remote_ckpt("last"))
    assert state == {"epoch": 2}


def test_credentials(monkeypatch, held, caplog):
    password = "dummy-password-123"
    secrets = {"MLFLOW_AUTH_ADMIN_PASSWORD": password, "MLFLOW_FLASK_SERVER_SECRET_KEY": "dummy"}
    with running_mlflow("--app-name=basic-auth", **secrets) as port:
        plain, uri = f"http://127.0.0.1:{port}", f"http://admin:{password}@127.0.0.1:{port}"
        for refused in (plain, uri.replace("123", "321")):
            with pytest.raises(sglog.LoggerError, match=r"refused access \(HTTP 401"):
                sglog.MLflowLogger(tracking_uri=refused)
        assert not RUN.exists()
        with sglog.MLflowLogger(tracking_uri=uri, strict=True) as logger:
            logger.add_checkpoint("c", {"step": 3})
        (RUN / "c.pth").unlink()
        with monkeypatch.context() as patch:
            patch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
            patch.setenv("MLFLOW_TRACKING_PASSWORD", password)
            with sglog.MLflowLogger(tracking_uri=plain, resumed=True, strict=True) as logger:
                assert torch.load(logger.download_remote_ckpt("c")) == {"step": 3}
    caplog.clear()
    with caplog.at_level("DEBUG", "sglog"):
        sglog.MLflowLogger(tracking_uri=uri, resumed=True).close()  # the server has stopped
    assert "mlflow is not receiving" in caplog.text and password not in caplog.text
    files = [path for path in RUN.rglob("*") if path.is_file()]
    assert not [path for path in files if password.encode() in path.read_bytes()]


def test_sync_sends_a_run_that_was_never_logged_to_mlflow(held):
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("loss", 0.5, 3)
    for _ in range(2):
        sync(RUN, "--to", "mlflow")
    assert held().points("loss") == [(3, 0.5)]
