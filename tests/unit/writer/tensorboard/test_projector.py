"""The projector follows a run through resumes, moves, restores and a new run in its folder."""

import shutil
import threading
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from processes import wait_for
from readers import RUN, projector, records

import sglog
from sglog.sync.deferred_files import DeferredFiles
from sglog.writer.outputs import Outputs

CONFIG = RUN / "projector_config.pbtxt"


def log(*steps, **options):
    with sglog.TensorBoardLogger(strict=True, **options) as logger:
        for step in steps:
            logger.add_embedding("x", [[step, 1]], step, metadata=["a"], images=[[[0.5]]])


def steps(folder=RUN):
    return sorted(item.vectors[0][0] for item in projector(folder).values())


def test_a_resume_adds_to_it_and_a_restart_supersedes():
    log(0, 1, 2)
    CONFIG.unlink()  # as after a kill
    log(1, resumed=True)
    assert steps() == [0, 1]


def test_the_folder_can_move():
    log(0)
    RUN.rename("elsewhere")
    assert steps("elsewhere") == [0]


def test_it_comes_back_from_storage(tmp_path):
    log(0, storage_location=tmp_path / "store")
    assert steps("store/experiment") == [0]
    shutil.rmtree("runs")
    with sglog.TensorBoardLogger(storage_location=tmp_path / "store", resumed=True) as logger:
        logger.add_embedding("x", [[1, 1]], 1)
        wait_for(lambda: logger.flush() or steps() == [0, 1])
    assert steps("store/experiment") == [0, 1]


def test_a_launch_that_ends_before_the_files_are_back_loses_none(tmp_path, monkeypatch):
    log(0, storage_location=tmp_path / "store")
    shutil.rmtree("runs")
    fetch, close, is_closed = DeferredFiles.fetch_batch, Outputs.close, threading.Event()
    monkeypatch.setattr(
        DeferredFiles, "fetch_batch", lambda files: (is_closed.wait(60), fetch(files))
    )
    monkeypatch.setattr(Outputs, "close", lambda outputs: (close(outputs), is_closed.set()))
    log(1, storage_location=tmp_path / "store", resumed=True)
    assert steps() == steps("store/experiment") == [0, 1]


def test_an_earlier_run_takes_its_own_along(tmp_path):
    log(0, storage_location=tmp_path / "store")
    log(storage_location=tmp_path / "store")
    for folder in (RUN, Path("store/experiment")):
        (earlier,) = (folder / "previous").iterdir()
        assert (steps(folder), steps(earlier)) == ([], [0])


def test_a_name_survives_the_pages_unescaped_url(logger):
    logger.add_embedding("a+b & 5%41 #1\n", [[1]])
    logger.flush()
    (name,) = projector()
    assert parse_qs(urlsplit(f"/tensor?name={name}").query) == {"name": [name]}


def test_a_missing_file_hides_only_its_own_embedding():
    log(0, 1)
    (RUN / records(step=0)[0]["meta"]["files"]["vectors.tsv"]).unlink()
    log(resumed=True)
    assert steps() == [1]


def test_another_writers_file_stays_until_it_is_in_the_way(warnings):
    log()
    CONFIG.write_text("# theirs")
    log()
    assert CONFIG.read_text() == "# theirs"
    log(0)
    assert [path.read_text() for path in RUN.glob("files/*/*")] == ["# theirs"]
    assert steps() == [0]
    assert "yours is now in" in warnings()[-1]
