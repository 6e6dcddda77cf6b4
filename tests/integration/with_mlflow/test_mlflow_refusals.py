"""What MLflow turns down holds up nothing else, and what passes by itself is waited out."""

import json
import threading

import mlflow
import pytest
import requests
from mlflow_runs import CURVE, assert_whole, log
from processes import sync, wait_for
from readers import RUN

import sglog
from sglog.backends.mlflow import server


@pytest.fixture
def limit(monkeypatch):
    """Give the server a limit of a hosted one: a function from a batch to a status, or to None."""
    send, batches = server.send, []

    def limit(verdict):
        def limited(url, method, path, *arguments, **options):
            if path.endswith("log-batch"):
                batches.append(options["json"])
                if status := verdict(options["json"]):
                    response = requests.Response()
                    response.status_code = status
                    return response
            return send(url, method, path, *arguments, **options)

        monkeypatch.setattr(server, "send", limited)
        return batches

    return limit


def log_all(logger):
    for part in range(3):
        log(logger, part)


def test_a_config_over_the_quota_of_params(limit, held, warnings):
    taken = set()

    def at_most_150(batch):
        keys = {param["key"] for param in batch["params"]}
        return 400 if len(taken | keys) > 150 else taken.update(keys)

    batches, config = limit(at_most_150), {f"p{n:04}": n for n in range(2000)}
    with sglog.MLflowLogger() as logger:
        logger.add_config("config", config)
        logger.add_checkpoint("best", {})
        log_all(logger)
    run = held()
    assert_whole(run)
    assert len(run.params) == 150 and "best.pth" in run.names()
    assert json.loads(run.read("config.json")) == {"config": config}
    (warning,) = warnings()
    assert "mlflow cannot take param 'p0150' and 1849 more" in warning and "HTTP 400" in warning
    assert len(batches) < 200


@pytest.mark.parametrize("in_a_database", [False, True])
def test_a_param_that_the_store_itself_refuses(in_a_database, client, held, warnings, monkeypatch):
    """Someone else sets it between sglog's look at the run and its write."""
    from sglog.backends.mlflow.run import MLflowRunWriter

    uri = "sqlite:///own.db" if in_a_database else None
    client = mlflow.MlflowClient(uri) if uri else client
    log_params = MLflowRunWriter.log_params

    def after_another_writer(run, params):
        client.log_param(run.id, "b", "theirs")
        log_params(run, params)

    monkeypatch.setattr(MLflowRunWriter, "log_params", after_another_writer)
    with sglog.MLflowLogger(tracking_uri=uri) as logger:
        logger.add_config("config", {"a": 1, "b": 2, "c": 3})
        log_all(logger)
    assert_whole(held(client=client))
    assert held(client=client).params == {"a": "1", "b": "theirs", "c": "3"}
    assert ["cannot take param 'b' (" in warning for warning in warnings()] == [True]


def test_a_refused_metric_is_named_once_and_the_others_arrive(limit, held, warnings):
    limit(lambda batch: any(metric["key"] == "odd" for metric in batch["metrics"]) and 400)
    with sglog.MLflowLogger() as logger:
        for part in range(3):
            logger.add_scalar("odd", part)
            log(logger, part)
            wait_for(lambda end=10 * part + 10: held().points("loss") == CURVE[:end])
    assert_whole(held())
    assert ["cannot take metric 'odd' (" in warning for warning in warnings()] == [True]
    assert "mlflow cannot take metric 'odd'" in sync(RUN).stderr


def test_a_refused_tag_costs_no_metric(limit, held):
    limit(lambda batch: any(tag["key"].startswith("sglog.sent") for tag in batch["tags"]) and 400)
    with sglog.MLflowLogger() as logger:
        log_all(logger)
    assert_whole(held())


def test_a_gateway_with_a_small_limit_gets_smaller_batches(limit, held, warnings):
    limit(lambda batch: len(batch["metrics"]) > 4 and 413)
    with sglog.MLflowLogger() as logger:
        log_all(logger)
    assert_whole(held())
    assert warnings() == []


def test_refusing_everything_is_an_outage(limit, held, warnings):
    with sglog.MLflowLogger() as logger:
        limit(lambda batch: not warnings() and 400)
        log_all(logger)
        wait_for(warnings)
    assert_whole(held())
    assert ["is not receiving the run" in warning for warning in warnings()] == [True]


@pytest.mark.parametrize(("status", "warning_count"), [("401", 1), ("403", 1), ("429", 0)])
def test_being_turned_away_for_a_while(status, warning_count, proxy, held, warnings):
    with sglog.MLflowLogger() as logger:
        log(logger, 0)
        proxy.set_outage(status)
        log(logger, 1)
        wait_for(lambda: proxy.turned_away >= 2)
        proxy.set_outage(None)
        log(logger, 2)
        wait_for(lambda: held().points("loss") == CURVE)
    assert_whole(held())
    assert len(warnings()) == warning_count


@pytest.mark.parametrize("status", ["403", "429"])
def test_being_turned_away_at_the_start(status, proxy, held, warnings):
    def recover():
        wait_for(lambda: proxy.turned_away)
        proxy.set_outage(None)

    proxy.set_outage(status)
    threading.Thread(target=recover).start()
    with sglog.MLflowLogger() as logger:
        log_all(logger)
    assert_whole(held())
    assert warnings() == []


@pytest.mark.parametrize("parts_before", [1, 3])
def test_a_run_that_is_deleted_while_it_trains(parts_before, client, held, warnings):
    with sglog.MLflowLogger() as logger:
        logger.add_config("config", {"lr": 0.1})
        logger.add_checkpoint("best", {})
        for part in range(parts_before):
            log(logger, part)
        wait_for(lambda: len(held().names("media")) == parts_before)
        client.delete_run(deleted := logger.mlflow_id)
        for part in range(parts_before, 3):
            log(logger, part)
    run = held()
    assert_whole(run)
    assert run.id != deleted and run.params == {"lr": "0.1"} and "best.pth" in run.names()
    assert [f"the whole run goes to {run.id}" in warning for warning in warnings()] == [True]
