"""A whole recipe of SuperGradients as the config of a logger."""

from pathlib import Path

import pytest
from omegaconf import OmegaConf
from readers import manifest

import sglog

RECIPE = """
defaults: [{training_hyperparams: cifar10_resnet_train_params}, _self_]
architecture: resnet18
experiment_name: ${architecture}_cifar
resume: true
num_gpus: 1
ckpt_root_dir:
arch_params: {num_classes: 10}
dataset_params: {batch_size: "???", workers: "${absent}"}
hydra: {run: {dir: "${hydra_output_dir:${ckpt_root_dir}, ${experiment_name}}"}}
training_hyperparams:
  max_epochs: 250
  resume: ${resume}
  loss: "???"
  sg_logger: base_sg_logger
  sg_logger_params:
    project_name: ${architecture}
    tb_files_user_prompt: false
    tensorboard_port:
    save_logs_remote: false
"""


@pytest.mark.parametrize("load", [sglog.load_config, OmegaConf.load])
def test_a_whole_recipe(load, warnings):
    Path("recipe.yaml").write_text(RECIPE)
    sglog.create_logger(load("recipe.yaml")).close()
    run = manifest("runs/resnet18_cifar")
    assert (run["project_name"], run["settings"]["save_logs_remote"]) == ("resnet18", False)
    assert run["launches"][0]["resumed"] is True
    assert warnings() == []


def test_a_recipe_whose_other_files_are_not_read_says_so(warnings):
    recipe = {
        "defaults": [{"training_hyperparams": "cifar10_resnet_train_params"}, "_self_"],
        "arch_params": {"depth": 18},
        "dataset_name": "???",
        "experiment_name": "resnet${arch_params.depth}",
        "project_name": "${dataset_name}",
    }
    with sglog.create_logger(recipe) as logger:
        assert logger.experiment_name == "resnet18"
    unread, unfilled = warnings()
    assert "compose the recipe with Hydra" in unread and "${dataset_name}" in unfilled


@pytest.mark.parametrize(
    "keys",
    [
        {"sg_logger": "wandb_sg_logger", "sg_logger_params": {"project_name": "vision"}},
        {"sg_logger": "sglog", "sg_logger_params": {"logger": "wandb", "project_name": "vision"}},
    ],
)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda keys: keys,
        lambda keys: {"max_epochs": 2, "optimizer_params": {"momentum": 0.9}, **keys},
        lambda keys: {"training_hyperparams": keys, "experiment_name": "overridden"},
    ],
)
def test_the_keys_choose_the_logger(keys, wrap, monkeypatch):
    made = []
    monkeypatch.setattr(sglog.WandbLogger, "create_backends", lambda self: made.append(self) or [])
    with sglog.create_logger(wrap(keys), experiment_name="mine") as logger:
        assert made == [logger]
        assert (logger.project_name, logger.experiment_name) == ("vision", "mine")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"training_hyperparams": {"sg_logger_params": {"keep_lst": 2}}}, "'keep_last'"),
        ({"sg_logger": "base_sg_logger", "keep_lst": 2}, "'keep_last'"),
        ({"training_hyperparams": "cifar10_resnet_train_params"}, "Compose the recipe"),
    ],
)
def test_a_mistake_is_still_named(config, message):
    with pytest.raises(TypeError, match=message):
        sglog.create_logger(config)


def test_an_interpolation_that_nothing_fills_in_warns(warnings):
    sglog.create_logger({"project_name": "${oc.env:USER}-vision"}).close()
    (warning,) = warnings()
    assert "project_name has ${oc.env:USER}" in warning


@pytest.mark.parametrize(
    ("key", "advice"),
    [("dagshub_sg_logger", "use 'mlflow'"), ("deci_platform_sg_logger", "use 'tensorboard'")],
)
def test_a_logger_that_sglog_lacks_says_what_to_use(key, advice):
    recipe = {"sg_logger": key, "sg_logger_params": {"dagshub_repository": "a/b"}, "max_epochs": 1}
    for spec in (key, recipe):
        with pytest.raises(ValueError, match=advice):
            sglog.create_logger(spec)
