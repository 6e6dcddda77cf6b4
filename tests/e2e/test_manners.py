"""What sglog leaves alone, and the extras that it adds on request."""

import os

import pytest
from processes import on_terminal, posix_only, run
from readers import RUN, points
from small_runs import launch


def test_import_is_light_and_has_no_side_effects():
    run("""
        import threading
        heavy = {"torch", "wandb", "boto3", "matplotlib", "numpy", "PIL", "tensorboard"}
        assert heavy.isdisjoint(sys.modules), heavy & set(sys.modules)
        assert threading.active_count() == 1
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        assert not os.path.exists("runs")
    """)


def test_logging_changes_no_global_state(bucket):
    run(f"""
        import logging, random, matplotlib, matplotlib.figure, numpy, torch

        def state():
            root = logging.getLogger()
            randoms = [random.getstate(), numpy.random.get_state()[1].tolist()]
            randoms.append(torch.get_rng_state().tolist())
            backend = dict.__getitem__(matplotlib.rcParams, "backend")
            return dict(os.environ), root.level, list(root.handlers), backend, randoms

        model = torch.nn.Linear(1, 1)
        before = state()
        with sglog.TensorBoardLogger("p", "e", "{bucket.url}", monitor_system=True) as logger:
            logger.add_figure("figure", matplotlib.figure.Figure())
            logger.add_model_graph("model", model, torch.ones(1))
            logger.add_checkpoint("c", model.state_dict(), blocking=False)
        changed = [number for number, item in enumerate(state()) if item != before[number]]
        assert not changed, changed
    """)


def test_console_capture():
    result = run(r"""
        import logging
        logging.basicConfig(format="%(message)s")
        with sglog.TensorBoardLogger(capture_console=True):
            print("out é")
            logging.warning("from a handler made earlier")
            print("10%\r100%", file=sys.stderr)
            print("unfinished", end="")
        print("after")
    """, PYTHONUTF8="1")  # fmt: skip
    lines = ["out é", "from a handler made earlier", "100%", "unfinished"]
    assert (RUN / "console.log").read_text("utf-8").splitlines() == lines
    assert result.stdout.endswith("unfinishedafter\n")


def test_console_capture_has_the_traceback():
    run("with sglog.TensorBoardLogger(capture_console=True): 1 / 0", expect=1)
    assert "ZeroDivisionError" in (RUN / "console.log").read_text()


def test_what_was_patched_is_put_back_when_the_last_logger_closes():
    run("""
        def state():
            handlers = [id(signal.getsignal(number)) for number in signal.valid_signals()]
            exits = [sys.exit, exit, quit, type(exit).__call__, sys.excepthook]
            signal.set_wakeup_fd(wakeup := signal.set_wakeup_fd(-1))
            return handlers, exits, wakeup, dict(vars(sys.stdout)), dict(vars(sys.stderr))

        def new(name):
            return sglog.TensorBoardLogger(experiment_name=name, capture_console=True)

        before = state()
        first, second = new("first"), new("second")
        first.close()
        assert all(now != then for now, then in zip(state(), before))
        second.close()
        assert state() == before

        with new("covered"):
            ours = sys.exit, sys.stdout.write
            theirs = sys.exit, sys.stdout.write = [lambda text, f=f: f(text) for f in ours]
            signal.signal(signal.SIGTERM, print)
        assert [sys.exit, sys.stdout.write, signal.getsignal(signal.SIGTERM)] == [*theirs, print]
        sys.exit, sys.stdout.write = ours
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        new("later").close()
        assert state() == before
    """)


@posix_only
@pytest.mark.parametrize(("answer", "left"), [("y", 0), ("", 1)])
def test_the_prompt_to_delete_event_files(answer, left):
    launch(1)
    shown = on_terminal("sglog.TensorBoardLogger(tb_files_user_prompt=True)", f"{answer}\n")
    assert "Delete the earlier run's 1 event file(s)" in shown
    (earlier,) = (RUN / "previous").iterdir()
    assert (len(list(earlier.glob("events*"))), points("x", earlier)) == (left, [(0, 1)])


def test_it_needs_no_pytest_and_leaves_nothing_behind_unclosed():
    os.mkdir("temporary")
    code = """
        from sglog.testing import MemoryLogger
        assert {"pytest", "torch", "numpy"}.isdisjoint(sys.modules)
        MemoryLogger().add_scalar("loss", 1)
        logger = MemoryLogger()
        logger.add_text("note", "text")
        assert len(os.listdir("temporary")) == 2
    """
    assert run(code, TMPDIR=os.path.abspath("temporary")).stderr == ""
    assert os.listdir("temporary") == []
