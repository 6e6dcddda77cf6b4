"""examples/sglog-sqlite, installed as the package that it is."""

import contextlib
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
from paths import EXAMPLES
from processes import python, run, sync
from readers import RUN

pytestmark = pytest.mark.slow

EXAMPLE = EXAMPLES / "sglog-sqlite"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment in which it is installed."""
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, folder / "source")  # a build leaves files in it
    offline = ["--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    python("-m", "pip", "install", *offline, "--target", folder / "site", source)
    paths = filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths)}


def query(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def test_a_config_key_selects_it(installed):
    Path("logger.yaml").write_text("logger: sqlite\nproject_name: p\nsqlite: {path: my.db}\n")
    code = """
        with sglog.create_logger(sglog.load_config("logger.yaml")) as logger:
            logger.add_scalar("it's", 0.1, sglog.EpochNumber(2))
    """
    assert run(code, **installed).stderr == ""
    assert query("my.db", "SELECT name, axis, step, value FROM records") == [
        ("it's", "epoch", 2, 0.1)
    ]
    assert query("my.db", "SELECT project, status FROM runs") == [("p", "finished")]


def test_sync_sends_what_a_killed_run_owes(installed):
    code = """
        logger = sglog.create_logger("sqlite", path="later/my.db")
        logger.add_scalar("loss", 1)
        logger.flush()
        os._exit(0)
    """
    assert "sqlite is not receiving" in run(code, **installed).stderr
    os.mkdir("later")
    assert "Unknown logger 'sqlite'" in sync(RUN, expect=1).stderr
    sync(RUN, **installed)
    assert query("later/my.db", "SELECT name, value FROM records") == [("loss", 1)]
    assert query("later/my.db", "SELECT status FROM runs") == [("interrupted",)]


def test_it_keeps_the_contract(installed):
    shutil.copy(EXAMPLE / "test_sglog_sqlite.py", ".")
    report = python("-m", "pytest", "--basetemp=temporary", "-rs", **installed).stdout
    assert " passed, 1 skipped" in report and "has no download()" in report
