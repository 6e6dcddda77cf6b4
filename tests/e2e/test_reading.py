"""`read_run` in a fresh process, and on the run of another process."""

from pathlib import Path

from processes import run, start, wait_for
from readers import RUN, manifest, read_points
from small_runs import four_epochs

import sglog
from sglog import read_run
from sglog.format import lock


def test_reading_changes_nothing_and_needs_no_torch():
    four_epochs(storage_location="store")
    (RUN / "trap.pth").write_bytes(b"cos\nmkdir\n(S'unpickled'\ntR.")

    def state():
        return {path: path.stat().st_mtime_ns for path in [RUN, *RUN.rglob("*")]}

    before = state()
    run(f"""
        from sglog.cli import main
        read = sglog.read_run({str(RUN)!r})
        read.best("loss", "min"), read.media("samples").read(), read.download("trap.pth", "out")
        assert "trap.pth" in read.checkpoints
        assert main(["ls"]) == main(["show", read.location]) == main(["export", read.location]) == 0
        assert {{"torch", "boto3", "wandb", "pandas", "matplotlib"}}.isdisjoint(sys.modules)
    """)
    assert state() == before
    assert not Path("unpickled").exists()


LIVE = """
    logger = sglog.TensorBoardLogger(storage_location="store")
    logger.add_scalar("x", 1)
    logger.flush()
    print("ready")
    time.sleep(200)
"""


def test_status_of_a_live_run_and_a_killed_one(monkeypatch):
    with start(LIVE):
        live = read_run(RUN)
        assert (live.status, read_points(live, "x")) == ("running", [(0, 1)])
        wait_for(Path("store/experiment/run.json").exists)
        assert read_run("store/experiment").status == "unknown"
    assert manifest()["status"] == "running"
    assert read_run(RUN).status == "interrupted"
    with monkeypatch.context() as without_locks:
        without_locks.setattr(lock, "_try_lock", lambda *_: None)
        assert read_run(RUN).status == "interrupted"  # its heartbeat names a process that is gone
        (RUN / ".sglog/heartbeat").unlink()
        assert read_run(RUN).status == "unknown"
    sglog.TensorBoardLogger().close()
    (earlier,) = map(read_run, (RUN / "previous").iterdir())
    assert (earlier.status, read_points(earlier, "x")) == ("interrupted", [(0, 1)])
