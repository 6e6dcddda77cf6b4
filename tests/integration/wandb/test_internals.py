"""A wandb client that lacks one of the private parts that sglog uses."""

import ast
import importlib
import inspect
import sys
import types
from pathlib import Path

import pytest
import torch
import wandb
from readers import wandb_axis, wandb_points

import sglog
from sglog.backends.wandb import internals, metrics

# Each use in internals.py: what holds the part, its name, and the first client that has it.
PARTS = {
    "apply_login": ("wandb.sdk.lib.wbauth", "authenticate_session", (0, 31)),
    "transport": ("wandb.apis.public.service_api", "ServiceApi", (0, 31)),
    "is_finished": ("wandb:Run", "_is_finished", ()),
    "latest_open_run": ("wandb.sdk.wandb_setup:_WandbSetup", "most_recent_active_run", ()),
    "before_finish": ("wandb:Run", "_teardown_hooks", ()),
    "release_id": ("wandb.sdk.wandb_setup:_WandbSetup", "ensure_service", ()),
    "stop_console": ("wandb:Run", "_console_stop", ()),
    "upload_state": ("wandb.sdk.interface.interface:InterfaceBase", "deliver_poll_exit", ()),
    "listen_through_teardown": ("wandb.sdk.wandb_setup:_WandbSetup", "_connection", ()),
    "skip_teardown_at_exit": (
        "wandb.sdk.lib.service.service_connection:ServiceConnection",
        "_cleanup",
        (),
    ),
    "replace_arguments": ("pydantic._internal._model_construction:ModelMetaclass", "_args", ()),
    "filter_console": ("wandb:Run", "_console_raw_callback", ()),
    "filter_config": ("wandb.sdk.wandb_config:Config", "_set_callback", ()),
    "metric_table": ("wandb.sdk.interface.interface:InterfaceBase", "deliver_attach", (0, 32)),
    "replace_metric_table": ("wandb:Run", "_config_callback", (0, 32)),
    "define_literal_metric": ("wandb:Run", "_metric_callback", ()),
    "log_rows": ("wandb.proto.wandb_server_pb2", "ServerRequest", ()),
    "publish_file": ("wandb:Run", "_publish_file", ()),
    "bind_media": ("wandb.sdk.data_types.utils", "_log_table_artifact", ()),
    "bind_layered_images": ("wandb:Run", "_add_singleton", ()),
    "restore_class_labels": ("wandb:Run", "_add_singleton", ()),
}


def hide(monkeypatch, owner_name, part):
    """From internals.py only: the client itself cannot do without its parts."""
    module, _, name = owner_name.partition(":")
    owner = importlib.import_module(module)
    base = getattr(owner, name) if name else types.ModuleType
    get = base.__getattribute__

    def get_unless_hidden(self, attribute):
        if attribute == part and sys._getframe(1).f_globals is vars(internals):
            raise AttributeError(part)
        return get(self, attribute)

    if name:
        monkeypatch.setattr(base, "__getattribute__", get_unless_hidden)
    else:
        hiding = type("Module", (base,), {"__getattribute__": get_unless_hidden})
        monkeypatch.setattr(owner, "__class__", hiding)


def test_the_list_is_whole_and_no_other_module_uses_a_private_part():
    guarded = {name for name, item in vars(internals).items() if hasattr(item, "__wrapped__")}
    assert guarded == set(PARTS)
    for path in Path(sglog.__file__).parent.rglob("*.py"):
        if path == Path(internals.__file__):
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else node.names
                assert not any(getattr(n, "name", n).startswith("wandb.") for n in names), path
            if isinstance(node, ast.Attribute) and path.parent.name == "wandb":
                is_ours = ast.unparse(node.value) in ("self", "info", "self.info", "super()")
                is_python = node.attr in ("_replace", "_asdict") or node.attr.endswith("__")
                assert is_ours or is_python or node.attr[0] != "_", f"{path}:{node.lineno}"


@pytest.mark.parametrize("use", PARTS)
def test_each_use_has_a_public_way_and_one_warning(wandb_server, monkeypatch, warnings, use):
    owner, part, since = PARTS[use]
    has_no_need = use == "publish_file" and "glob" in inspect.signature(wandb.Run.save).parameters
    if since > internals._VERSION or has_no_need:
        pytest.skip("this client takes the public way already")
    monkeypatch.setattr(internals, "_lacking", set())
    monkeypatch.setattr(metrics, "_MAX_ONE_BY_ONE", 1)
    monkeypatch.setattr(sys, "argv", ["train.py", "--hub_token", "Qx7vLm2pRt9sKd4w"])
    if use == "metric_table":
        monkeypatch.setattr(sys, "argv", ["train.py"])
        wandb.init(id="known", project="sglog")
    hide(monkeypatch, owner, part)

    with sglog.WandbLogger(wandb_id="known") as logger:
        for step in range(3):
            logger.add_scalars({"x": step, "y.z": step})
        logger.add_image("../image", torch.ones(2, 2), boxes=[] if "layered" in use else None)
        logger.add_checkpoint("c", 1)
        rare = {  # what only a failure would call
            "release_id": ["known"],
            "stop_console": [logger.run],
            "upload_state": [logger.run],
            "skip_teardown_at_exit": [],
            "define_literal_metric": [logger.run, "a*b", "epoch"],
            "restore_class_labels": [logger.run, {"mask/class_labels": {"k": {"value": {1: "a"}}}}],
        }
        for _ in range(2 * (use in rare)):
            getattr(internals, use)(*rare[use])
        if use == "before_finish":
            wandb.finish()
            assert len(wandb_server.runs[0].history) == 4
    wandb.finish()

    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), wandb_axis(sent, "y.z")) == (
        [(0, 0), (1, 1), (2, 2)],
        "global_step",
    )
    assert "c.pth" in sent.files
    assert [name.startswith("media/images/") for name in sent.files if "png" in name] == [True]
    assert "Qx7vLm2pRt9sKd4w" not in repr(sent)
    assert use in internals._lacking
    assert len(set(warnings())) == len(warnings()) == len(internals._lacking)
