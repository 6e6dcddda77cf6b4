"""`Integration`, used as the author of an adapter would use it."""

import ast
import pickle
from pathlib import Path

import pytest
from adapter_pickles import pickled_names
from readers import manifest, points

import sglog
from sglog import integrations
from sglog._util import ErrorReporter
from sglog.integrations import Integration


class TrainersCallback:
    def __init__(self, order=0):
        self.order = order


class Adapter(Integration, TrainersCallback):
    @sglog.multi_process_safe
    def on_step(self):
        return "ran"


def private_uses(source, private):
    """The lines that reach the logger's private members, or import what lies behind them."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and node.attr in private:
            is_own = ast.unparse(node.value) == "self" and not hasattr(Integration, node.attr)
            if not is_own:
                yield node.lineno
        elif isinstance(node, ast.Constant) and node.value in private:  # as for getattr
            yield node.lineno
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        if is_import and any(name in ast.unparse(node) for name in ("sglog.session", "RankGate")):
            yield node.lineno


@pytest.fixture
def private(logger):
    return {name for name in dir(logger) if name.startswith("_") and not name.endswith("__")}


def test_only_the_interface_touches_the_loggers_private_members(private):
    modules = Path(integrations.__file__).parent.rglob("*.py")
    touching = [
        path.name for path in modules if any(private_uses(path.read_text("utf-8"), private))
    ]
    assert touching == ["base.py"]


@pytest.mark.parametrize(
    "line",
    [
        "logger._gate",
        "self._gate",
        "self.logger._session().index()",
        "adapter.logger._on_main_rank()",
        "getattr(logger, '_session')",
        "from sglog.distributed import RankGated",
        "from sglog.session import Options",
    ],
)
def test_the_check_sees_each_way_in(private, line):
    assert list(private_uses(line, private)) == [1]


def test_further_arguments_reach_the_trainers_class(logger):
    adapter = Adapter(logger, order=7)
    assert (adapter.logger, adapter.order) == (logger, 7)


@pytest.mark.parametrize(("rank", "result"), [("0", None), ("1", "ran")])
def test_it_follows_the_loggers_main_rank(monkeypatch, rank, result):
    monkeypatch.setenv("RANK", rank)
    with sglog.TensorBoardLogger(main_rank=1) as logger:
        for adapter in (Adapter(logger), pickle.loads(pickle.dumps(Adapter(logger)))):
            assert (adapter.is_main_rank(), adapter.on_step()) == (rank == "1", result)


def test_off_the_main_rank_it_opens_no_run(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    closed = []
    with sglog.TensorBoardLogger() as logger:
        adapter = Adapter(logger)
        adapter.report_end("failed")
        adapter.before_close(lambda: closed.append(True))
        assert adapter.last_steps() == {}
    assert (closed, list(Path().iterdir())) == ([], [])


def test_it_warns_once_for_each_subject(logger, warnings):
    adapter = Adapter(logger)
    for subject, message in [("a", "first"), ("a", "again"), ("b", "second")]:
        adapter.warn_once(subject, message)
    assert warnings() == ["sglog: first", "sglog: second"]


def test_last_steps_count_earlier_launches():
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("loss", 1, 7)
    with sglog.TensorBoardLogger(resumed=True) as logger:
        logger.add_scalar("top1", 1, sglog.EpochNumber(2))
        adapter = Adapter(logger)
        assert (adapter.last_steps(), adapter.last_steps("epoch")) == ({"loss": 7}, {"top1": 2})


@pytest.mark.parametrize(
    ("reports", "status"),
    [(["failed"], "failed"), (["interrupted"], "interrupted"), (["failed", None], "finished")],
)
def test_the_last_report_is_the_status(logger, reports, status):
    for failure in reports:
        Adapter(logger).report_end(failure)
    logger.close()
    assert manifest()["status"] == status


def test_hooks_run_once_in_reverse_and_can_log(logger):
    Adapter(logger).before_close(lambda: logger.add_scalar("x", 1))
    Adapter(logger).before_close(lambda: logger.add_scalar("x", 2))
    logger.close()
    logger.close()
    assert points("x") == [(0, 2), (1, 1)]


def test_bad_arguments_raise_at_the_call(logger):
    with pytest.raises(TypeError, match="expected a logger"):
        Adapter("wandb")
    with pytest.raises(ValueError, match=r"report_end: .*'crashed'"):
        Adapter(logger).report_end("crashed")
    with pytest.raises(TypeError, match="before_close: expected a function"):
        Adapter(logger).before_close(None)


def test_a_pickle_keeps_the_attributes_and_names_nothing_private(logger):
    integration = Integration(logger)
    integration.steps = 3
    integration.warn_once("subject", "message")
    assert integration.is_main_rank()
    assert pickled_names(integration) == ({"Integration"}, set())
    assert pickled_names([ErrorReporter()]) == (set(), {"ErrorReporter"})

    copy = pickle.loads(pickle.dumps(integration))
    copy.logger.add_scalar("x", copy.steps, 5)
    assert copy.last_steps() == {"x": 5}
