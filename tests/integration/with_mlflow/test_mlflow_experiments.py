"""Which experiment a run goes to when MLflow's own settings name one."""

import uuid

import pytest
from mlflow_runs import log_one
from processes import run, sync
from readers import RUN

import sglog


@pytest.fixture
def name():
    return f"/Users/lab/{uuid.uuid4().hex}"


@pytest.fixture
def experiment(client, held):
    return lambda: client.get_experiment(held().info.experiment_id).name


@pytest.mark.parametrize("way", ["name", "id", "set_experiment"])
def test_the_run_goes_where_mlflows_own_would(way, name, client, held, experiment, monkeypatch):
    if way == "id":
        monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", client.create_experiment(name))
    else:
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", name if way == "name" else "overridden")
    script = f"""
        import mlflow
        if {way == "set_experiment"}:
            mlflow.set_experiment({name!r})
        sglog.MLflowLogger(strict=True).close()
        with mlflow.start_run() as own:
            print(own.info.experiment_id)
    """
    assert run(script).stdout.splitlines()[0] == held().info.experiment_id
    assert experiment() == name


def test_an_argument_wins_even_if_it_is_the_default(name, experiment, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", name)
    log_one(1, project_name="sglog")
    assert experiment() == "sglog"


def test_a_resumed_run_stays_where_it_is(name, client, experiment, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", name)
    first = log_one(1)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", f"{name}-other")
    assert log_one(2, resumed=True) == first
    (RUN / f"mlflow_id.{first}").unlink()
    assert log_one(3, resumed=True) == first
    assert (experiment(), client.get_experiment_by_name(f"{name}-other")) == (name, None)


def test_sync_needs_none_of_the_jobs_variables(name, proxy, experiment, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", name)
    proxy.set_outage("refuse")
    sglog.MLflowLogger().close()
    proxy.set_outage(None)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "of the login node")
    sync(RUN)
    assert experiment() == name


def test_a_wrong_id_is_named_and_can_be_corrected(name, client, experiment, monkeypatch):
    for wrong in ("987654", "vision"):
        monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", wrong)
        with pytest.raises(sglog.LoggerError, match=f"'{wrong}' from MLFLOW_EXPERIMENT_ID"):
            sglog.MLflowLogger(resumed=True)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", client.create_experiment(name))
    log_one(1, resumed=True)
    assert experiment() == name
