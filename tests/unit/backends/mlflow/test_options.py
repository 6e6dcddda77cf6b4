"""MLflow's options, which are checked without MLflow. The rest is in integration/with_mlflow."""

import os

import pytest
from readers import RUN

import sglog
from sglog.backends.mlflow.backend import MLflowBackend


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tracking_uri": "localhost:5000"}, "tracking_uri: expected a URI such as http"),
        ({"tracking_uri": "http:/me:secret@host"}, "got 'host'"),
        ({"tracking_url": "x"}, "Did you mean 'tracking_uri'"),
        ({"mlflow_id": "../x"}, "mlflow_id: expected the id"),
        ({"tags": ["baseline"]}, "tags: expected a mapping"),
    ],
)
@pytest.mark.parametrize("keys", ["mlflow", ["wandb", "mlflow"]])
def test_bad_options(keys, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sglog.create_logger({"logger": keys, "mlflow": options})
    assert not RUN.exists()


@pytest.mark.parametrize(
    ("given", "noted"),
    [
        ("HTTPS://me:se@cret@mlflow.example/lab/", "https://mlflow.example/lab"),
        ("postgresql://me:secret@db.example/runs?password=secret", "postgresql://db.example/runs"),
        ("sqlite:///mlflow.db", "sqlite:///{}mlflow.db"),
        ("mlruns", "{}mlruns"),
        ("databricks", "databricks"),
    ],
)
def test_the_noted_uri_is_absolute_and_holds_no_secret(given, noted):
    options = MLflowBackend(tracking_uri=given).options()
    assert options["tracking_uri"] == noted.format(os.getcwd() + os.sep)
