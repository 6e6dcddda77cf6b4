"""`report_to="sglog"`: which run a Trainer logs to, when nobody hands it a logger."""

import shutil
from pathlib import Path

import pytest
import transformers
from paths import HELPERS
from processes import python
from readers import event_points, manifest, points
from samples import execute, sample
from transformers_job import DATA, trainer

from sglog.integrations import _transformers_runs


def end_the_process():
    while _transformers_runs._runs:
        _transformers_runs._runs.popitem()[1].close()


@pytest.fixture(autouse=True)
def own_process(isolated):
    yield
    end_the_process()


@pytest.fixture
def configure(monkeypatch):
    def write(text):
        Path("logger.yaml").write_text(text)
        monkeypatch.setenv("SGLOG_CONFIG", "logger.yaml")

    return write


def steps(folder, tag="train/loss"):
    return [step for step, _ in points(tag, folder)]


def test_the_manuals_sample(warnings):
    settings = {"max_steps": 2, "logging_steps": 1, "use_cpu": True}
    names = {"transformers": transformers, "model": trainer(None).model, "dataset": DATA}
    execute(sample("integrations.md", "TrainingArguments"), settings=settings, **names)
    end_the_process()
    assert steps("runs/bert") == [1, 2] and warnings() == []


def test_a_resume_continues_the_run_of_the_config_file(configure, wandb_server, curve, bucket):
    configure(f"logger: wandb\nexperiment_name: bert\nstorage_location: {bucket.url}\n")
    trainer(None, max_steps=4).train()
    end_the_process()
    shutil.rmtree("runs")
    trainer(None).train(resume_from_checkpoint=True)
    end_the_process()
    assert [step for step, _ in curve("train/loss", folder="runs/bert")] == [1, 2, 3, 4, 5, 6]
    assert any("/checkpoint-6/" in name for name in bucket.names())


def test_trainers_of_one_name_share_a_run_until_training_starts_over():
    fitter = trainer(None)
    fitter.evaluate()
    fitter.train()
    fitter.predict(DATA)
    fresh = trainer(None).evaluate()["eval_loss"]
    trainer(None, max_steps=2, eval_strategy="no").train()
    end_the_process()
    (first,) = Path("runs/out/previous").iterdir()
    assert (steps(first, "eval/loss")[:3], steps(first, "test/loss")) == ([0, 3, 6], [6])
    assert event_points("eval/loss (evaluation)", first) == [(0, fresh)]
    assert steps("runs/out") == [1, 2]


def test_a_loop_over_names_leaves_one_run_open(warnings):
    first, second = (trainer(None, run_name=name, max_steps=2) for name in ("./a/1", "/a/../2"))
    first.train()
    second.train()
    assert [manifest(f"runs/a/{n}")["status"] for n in (1, 2)] == ["finished", "running"]
    first.predict(DATA)
    assert [manifest(f"runs/a/{n}")["status"] for n in (1, 2)] == ["running", "finished"]
    end_the_process()
    assert (steps("runs/a/1"), steps("runs/a/1", "test/loss")) == ([1, 2], [2])
    assert warnings() == []


def test_a_trainer_within_a_training_does_not_close_it(warnings):
    class Probe(transformers.TrainerCallback):
        def on_save(self, *args, **kwargs):
            trainer(None, run_name="probe").evaluate()

    trainer(None, Probe(), max_steps=4).train()
    end_the_process()
    assert steps("runs/out") == [1, 2, 3, 4] and len(steps("runs/probe", "eval/loss")) == 2
    assert warnings() == []


def test_each_named_trial_of_a_search_has_a_run():
    base = trainer(None, max_steps=2, save_strategy="no")
    data = {"train_dataset": DATA, "eval_dataset": DATA}
    searcher = transformers.Trainer(args=base.args, model_init=lambda: trainer(None).model, **data)
    searcher.hyperparameter_search(
        lambda trial: {"learning_rate": trial.suggest_float("learning_rate", 1e-4, 1e-3)},
        n_trials=2,
        backend="optuna",
        hp_name=lambda trial: f"trial-{trial.number}",
    )
    end_the_process()
    assert steps("runs/out/trial-0") == steps("runs/out/trial-1") == [1, 2]


def test_a_script_that_only_evaluates_can_add_to_the_run(configure):
    trainer(None, max_steps=2).train()
    end_the_process()
    configure("resumed: true")
    trainer(None).predict(DATA)
    end_the_process()
    assert (steps("runs/out"), steps("runs/out", "test/loss")) == ([1, 2], [0])


def test_an_output_dir_under_runs_keeps_its_own_config():
    fitter = trainer(None, output_dir="runs/bert", max_steps=2)
    fitter.train()
    fitter.save_model()
    end_the_process()
    assert transformers.AutoConfig.from_pretrained("runs/bert").hidden_size == 8
    assert steps("runs/bert/sglog") == [1, 2]


def test_a_bad_config_file_fails_before_training(configure):
    configure("logger: [")
    with pytest.raises(ValueError, match=r"SGLOG_CONFIG: logger\.yaml"):
        trainer(None)
    Path("logger.yaml").unlink()
    with pytest.raises(FileNotFoundError, match=r"SGLOG_CONFIG .*'logger\.yaml'"):
        trainer(None)


def test_two_ranks_and_the_end_of_their_processes(two_ranks):
    Path("job.py").write_text(
        f"import sys, torch\nsys.path.append({str(HELPERS)!r})\nimport transformers_job\n"
        "transformers_job.trainer(None, ddp_backend='gloo').train()\n"
        "torch.distributed.barrier()\ntorch.distributed.destroy_process_group()\n"
    )
    python(*two_ranks, "job.py")
    assert steps("runs/out") == [1, 2, 3, 4, 5, 6]
    assert manifest("runs/out")["status"] == "finished" and not Path("runs/out/previous").exists()
