"""The built-in backends pickle their options as builtins, without secrets."""

import ast
import enum
import inspect
from pathlib import Path

import pytest
import wandb

from sglog.backends.mlflow import MLflowBackend
from sglog.backends.wandb import INIT_ARGUMENTS, WandbBackend, WandbInitArguments


class Resume(str, enum.Enum):
    ALLOW = "allow"


def rebuilt(backend):
    """Return the backend's state after a round trip as a literal, and a backend made from it."""
    state = ast.literal_eval(repr(backend.__getstate__()))
    copy = type(backend).__new__(type(backend))
    copy.__setstate__(state)
    assert (copy.__getstate__(), copy.options()) == (state, backend.options())
    return state


@pytest.mark.parametrize("settings_type", [dict, wandb.Settings])
def test_wandb_state_is_builtins_without_secrets(settings_type):
    settings = settings_type(api_key="d" * 40, fork_from="abc?_step=5", root_dir=Path("root"))
    backend = WandbBackend(
        api_server="https://user:dummy-password@wandb.example.com",
        dir=Path("client"),
        resume=Resume.ALLOW,
        config_exclude_keys={"seed"},
        settings=settings,
    )
    state = rebuilt(backend)
    assert state["_api_server"] == "https://wandb.example.com"
    assert state["_arguments"] == {
        "dir": "client",
        "resume": "allow",
        "config_exclude_keys": ["seed"],
        "settings": {"fork_from": "abc?_step=5", "root_dir": "root"},
    }


def test_mlflow_state_is_builtins_without_secrets():
    uri = "https://user:dummy-password@mlflow.example.com"
    state = rebuilt(MLflowBackend(tracking_uri=uri, mlflow_id="abc", tags={"seed": 1}))
    assert list(state.values()) == ["https://mlflow.example.com", "abc", {"seed": "1"}]


def test_every_argument_of_wandb_init_is_declared():
    assert {*INIT_ARGUMENTS, "save_code"} >= set(inspect.signature(wandb.init).parameters)
    assert set(INIT_ARGUMENTS) - WandbInitArguments.__optional_keys__ == {"entity"}
