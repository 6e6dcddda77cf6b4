import shutil
from pathlib import Path

import pytest
import torch
from processes import python
from readers import events, manifest


def test_nequip_train_logs_through_its_hydra_config(wandb_server, curve):
    shutil.copy(Path(__file__).with_name("nequip.yaml"), "config.yaml")
    result = python("-m", "nequip.scripts.train", "hydra.run.dir=out")
    assert "sglog:" not in result.stdout + result.stderr
    assert [step for step, _ in curve("train_loss_step/weighted_sum")] == [0, 1, 2, 3]
    assert len(curve("test0_epoch/forces_mae")) == 1

    (saver,) = torch.load("out/best.ckpt", weights_only=False)["callbacks"].values()
    best = min(event.value for event in events().Scalars("val0_epoch/weighted_sum"))
    assert best == pytest.approx(saver["best_model_score"].item())

    (mirrored,) = wandb_server.runs
    assert mirrored.files["checkpoints/best.ckpt"] == Path("out/best.ckpt").read_bytes()
    assert mirrored.config["optimizer"]["lr"] == 0.01
    watched = events().Tags()["histograms"]
    assert watched
    assert all(sum(tag in row for row in mirrored.history) == 2 for tag in watched)
    assert (manifest()["status"], mirrored.exit_code) == ("finished", 0)
