"""A pickled logger is versioned plain data, and names no private class."""

import copy
import io
import pickle

import pytest
from readers import points, records
from released import load_pickle

import sglog
from sglog import _compat


def sglog_names(value):
    """The classes and functions of sglog that a pickle of `value` names."""
    names = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("sglog"):
                names.add(name)
            return super().find_class(module, name)

    Spy(io.BytesIO(pickle.dumps(value))).load()
    return names


@pytest.mark.parametrize("keys", ["tensorboard", "wandb", "mlflow", "wandb,mlflow"])
def test_a_silent_ranks_pickle_names_only_the_loggers_class(monkeypatch, keys):
    monkeypatch.setenv("RANK", "1")
    logger = sglog.create_logger(keys, training_params={"lr": 0.1})
    assert sglog_names(logger) == {type(logger).__name__}


def test_the_main_ranks_pickle_names_only_the_loggers_class(logger):
    assert sglog_names(logger) == {"TensorBoardLogger"}


@pytest.mark.parametrize("name", ["tensorboard_main", "wandb_silent", "mlflow_silent"])
def test_an_old_pickle_is_pickled_again_in_the_new_form(name):
    logger = load_pickle(name)
    assert sglog_names(logger) == {type(logger).__name__}


def test_a_silent_ranks_copy_opens_the_run_with_its_config(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    data = pickle.dumps(sglog.TensorBoardLogger(training_params={"lr": 0.1}))
    monkeypatch.setenv("RANK", "0")
    with pickle.loads(data) as logger:
        logger.add_scalar("x", 1)
    assert [record["value"] for record in records()] == [{"lr": 0.1}, 1]


class CopiesItsDict(sglog.TensorBoardLogger):
    def __getstate__(self):
        return {key: value for key, value in vars(self).items() if key != "callback"}

    def __setstate__(self, state):
        vars(self).update(state, callback=None)


class WrapsItsDict(sglog.TensorBoardLogger):
    def __getstate__(self):
        return "version 3", {"attributes": {**vars(self), "callback": None}}

    def __setstate__(self, state):
        vars(self).update(state[1]["attributes"])


@pytest.mark.parametrize("cls", [CopiesItsDict, WrapsItsDict])
@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_subclass_may_pickle_in_its_own_way(cls, duplicate):
    with cls() as logger:
        logger.callback = lambda: None
        assert sglog_names(logger) == set()
        duplicate(duplicate(logger)).add_scalar("x", 1)
    assert points("x") == [(0, 1)]


def test_a_later_releases_pickle_loads_with_its_checkpoint_and_raises_at_use(logger, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("sglog.loggers.pickling.VERSION", 3)
        data = pickle.dumps({"weights": [1.0], "logger": logger})
    checkpoint = pickle.loads(pickle.dumps(pickle.loads(data)))
    assert checkpoint["weights"] == [1.0]
    with pytest.raises(sglog.LoggerError, match=r"version 3.*Upgrade sglog"):
        checkpoint["logger"].add_scalar("x", 1)


def test_a_logger_that_was_pickled_without_a_gate_still_logs(logger):
    ref, old = logger._session_ref, object.__new__(type(logger))
    options = _compat._Attributes(**ref.options)
    old.__setstate__(
        {"_handle": _compat._Attributes(_options=options, _run_id=ref.run_id, _first=None)}
    )
    old.add_scalar("x", 1.0)
    logger.flush()
    assert points("x") == [(0, 1)]
