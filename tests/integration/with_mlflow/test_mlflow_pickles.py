"""Pickled MLflow loggers, also those of earlier versions."""

import pickle

from released import leave_run_of, load_pickle

import sglog


def test_an_old_pickle_continues_its_run(held):
    leave_run_of("mlflow_main", sglog.MLflowLogger)
    with load_pickle("mlflow_main") as logger:
        logger.add_scalar("x", 1)
    assert held().points("x") == [(0, 0), (1, 1)]


def test_an_old_pickle_of_a_silent_rank_starts_its_run_on_the_main_rank(held, client, proxy):
    with load_pickle("mlflow_silent", proxy.url.rpartition(":")[2]) as logger:
        logger.add_scalar("x", 1)
    assert held().points("x") == [(0, 1)]
    assert client.get_run(logger.mlflow_id).data.tags["age"] == "old"


def test_a_pickle_from_another_rank_holds_no_password(held, proxy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("RANK", "1")
        patch.setenv("WORLD_SIZE", "2")
        silent = sglog.MLflowLogger(tracking_uri=proxy.url.replace("//", "//user:dummy-password@"))
        pickled = pickle.dumps(silent)
    assert b"dummy-password" not in pickled
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    with pickle.loads(pickled) as logger:
        logger.add_scalar("x", 1)
    assert held().points("x") == [(0, 1)]
