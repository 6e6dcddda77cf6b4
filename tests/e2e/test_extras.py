"""Plug-ins and optional packages, each in a process that has imported nothing else."""

import json
import os
from pathlib import Path

import pytest
from processes import run, sync
from readers import RUN

import sglog


def test_an_entry_point_adds_a_key():
    Path("plug.py").write_text("import sglog\nclass Plug(sglog.TensorBoardLogger): pass\n")
    Path("plug-1.dist-info").mkdir()
    Path("plug-1.dist-info/METADATA").write_text("Name: plug\nVersion: 1\n")
    Path("plug-1.dist-info/entry_points.txt").write_text("[sglog.loggers]\nplug = plug:Plug\n")
    assert run("print(type(sglog.create_logger('plug')).__name__)").stdout == "Plug\n"


TRAINERS = ["accelerate", "catalyst", "chemtrain", "lightning", "super_gradients", "transformers"]


@pytest.mark.slow
@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_missing_trainer_names_its_extra(trainer):
    code = f"""
        import sglog.integrations
        assert not set({TRAINERS}) & set(sys.modules)
        sys.modules["{trainer}"] = None
        import sglog.integrations.{trainer}
    """
    last_line = run(code, expect=1).stderr.splitlines()[-1]
    assert last_line.startswith("ModuleNotFoundError")
    assert last_line.endswith(f'pip install ".[{trainer.replace("_", "-")}]"')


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
