"""What needs no MLflow. The rest is in with_mlflow/, which nox runs."""

import json
import os

import pytest
from processes import run, sync
from readers import RUN

import sglog
from sglog.backends.mlflow.backend import MLflowBackend
from sglog.loggers import registry


def test_the_missing_extra_is_named():
    code = """
        assert "mlflow" not in sys.modules
        sys.modules["mlflow"] = None
        sglog.create_logger({"logger": "tensorboard", "mlflow": {"tags": 1}}).close()
        try:
            sglog.create_logger("mlflow", experiment_name="other")
        except ImportError as error:
            print(error)
    """
    assert 'pip install ".[mlflow]"' in run(code).stdout
    assert os.listdir("runs") == ["experiment"]


def test_sync_names_the_missing_extra_too():
    sglog.TensorBoardLogger().close()
    note = {"name": "mlflow", "backend": "mlflow", "options": {}, "position": [0, 0]}
    (RUN / ".sglog/mirrors").mkdir()
    (RUN / ".sglog/mirrors/mlflow.json").write_text(json.dumps(note))
    with open("mlflow.py", "w") as shadow:
        shadow.write("raise ImportError('not here')")
    complaint = sync(RUN, expect=1).stderr
    assert "sglog[mlflow]" in complaint and "Traceback" not in complaint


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


@pytest.fixture
def built(monkeypatch):
    """The options of each backend that was made from the key `notes`."""
    built = []

    class Notes(sglog.Backend):
        name = "Lab notes"

        def __init__(self, first=0, second=0, third=0):
            built.append((first, second, third))

        def write(self, record):
            pass

    monkeypatch.setitem(registry._classes, "notes", Notes)
    return built


def test_a_further_backend_takes_options_from_every_level(built, wandb_server):
    config = {"logger": ["wandb", "notes"], "first": 1, "second": 1, "third": 1}
    sglog.create_logger({**config, "notes": {"second": 2, "third": 2}}, third=3).close()
    assert built == [(1, 2, 3)]


def test_a_backend_is_made_again_although_its_name_is_not_its_key(built):
    sglog.create_logger("notes").close()
    assert [backend.name for backend in registry.recorded_backends(RUN)] == ["Lab notes"]
