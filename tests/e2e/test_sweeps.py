"""The samples of docs/sweeps.md, with the real Hydra and Optuna, and bash in place of SLURM."""

import os
import shlex
import signal
import subprocess
import sys
import threading
from pathlib import Path

import optuna
import pytest
from cli_runs import rows
from processes import posix_only, python, wait_for
from readers import manifest, read_points
from samples import execute, sample

import sglog


@pytest.fixture(autouse=True)
def model(isolated, monkeypatch):
    Path("model.py").write_text(sample("sweeps.md", "def train(lr"))
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("model", None)


@pytest.mark.slow
def test_hydra_multirun(command):
    Path("config.yaml").write_text(sample("sweeps.md", "seed: 0"))
    Path("train_hydra.py").write_text(sample("sweeps.md", "@hydra.main"))
    launch, listing = map(shlex.split, sample("sweeps.md", "--multirun").splitlines())
    assert "sglog" not in python(*launch[1:], "hydra.job.chdir=True").stderr
    shown = [
        (row["RUN"][-2:], row["STATUS"], row["summary test/loss"], row["optimizer/lr"], row["seed"])
        for row in rows(command(*listing[1:]).out)
    ]
    assert shown == [
        ("/2", "finished", "0.2", "0.1", "0"),
        ("/3", "finished", "0.2", "0.1", "1"),
        ("/0", "finished", "0.29", "0.01", "0"),
        ("/1", "finished", "0.29", "0.01", "1"),
    ]
    assert all(Path(run.location, ".hydra").is_dir() for run in sglog.read_runs("multirun"))


@pytest.mark.slow
def test_optuna_and_the_comparison_of_its_trials(command, capsys, warnings):
    study = execute(sample("sweeps.md", "import optuna"))["study"]
    is_pruned = [trial.state == optuna.trial.TrialState.PRUNED for trial in study.trials]
    assert 0 < sum(is_pruned) < 10
    capsys.readouterr()
    table = execute(sample("sweeps.md", "to_dataframe"))["table"]
    assert "config/lr" in capsys.readouterr().out
    assert table["name"].tolist() == [str(number) for number in range(10)]
    assert set(table["status"]) == {"finished"} and not table["alerts"].any()
    assert table["summary/pruned"].tolist() == is_pruned
    assert table["config/lr"].tolist() == [trial.params["lr"] for trial in study.trials]
    assert table["summary/test/loss"].idxmin() == study.best_trial.number

    ls, plot, export = (
        shlex.split(line.partition(">")[0], comments=True)[1:]
        for line in sample("sweeps.md", "sglog export").splitlines()
    )
    assert rows(command(*ls).out)[0]["RUN"] == str(study.best_trial.number)
    assert "5 of 10 runs with the lowest valid/loss" in command(*plot).err
    points = sum(len(trial.intermediate_values) for trial in study.trials)
    assert len(command(*export).out.splitlines()) == 1 + points
    assert not warnings()


def test_optuna_trials_in_threads_and_one_that_fails():
    code = sample("sweeps.md", "import optuna").replace("n_trials=10", "n_trials=0")
    names = execute(code)
    train, together = names["train"], threading.Barrier(3, timeout=60)

    def train_side_by_side(lr):
        if together.wait() == 0:
            raise MemoryError
        return train(lr)

    names["train"] = train_side_by_side
    names["study"].optimize(names["objective"], n_trials=3, n_jobs=3, catch=MemoryError)
    expected = {
        str(trial.number): "failed" if trial.state == optuna.trial.TrialState.FAIL else "finished"
        for trial in names["study"].trials
    }
    assert sorted(expected.values()) == ["failed", "finished", "finished"]
    assert {run.name: run.status for run in sglog.read_runs("runs/sweep")} == expected


def array_task(number):
    variables = {"JOB_ID": 70 + number, "ARRAY_JOB_ID": 70, "ARRAY_TASK_ID": number}
    variables |= {"ARRAY_TASK_COUNT": 3, "PROCID": 0, "LOCALID": 0, "NODEID": 0, "NNODES": 1}
    env = {**os.environ, **{f"SLURM_{name}": str(value) for name, value in variables.items()}}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    return subprocess.Popen(["bash", "sweep.sbatch"], env=env)


@posix_only
@pytest.mark.slow
def test_a_slurm_array_with_a_requeued_task():
    Path("sweep.sbatch").write_text(sample("sweeps.md", "#SBATCH --array"))
    Path("train_task.py").write_text(sample("sweeps.md", "download_remote_ckpt"))
    model = Path("model.py").read_text()
    hang = "        if (lr, epoch, first_epoch) == (0.1, 2, 0):\n"
    hang += "            open('hangs', 'w'), __import__('time').sleep(400)\n"
    Path("model.py").write_text(model.replace("        yield", f"{hang}        yield"))
    with array_task(0) as first, array_task(1) as second:
        try:
            wait_for(lambda: Path("hangs").exists() or second.poll() is not None, 300)
        finally:
            second.terminate()
    assert (first.returncode, second.returncode) == (0, -signal.SIGTERM)
    assert [run.status for run in sglog.read_runs("runs/sweep")] == ["finished", "interrupted"]
    assert array_task(1).wait() == 0

    runs = sglog.read_runs("runs/sweep")
    table = runs.to_dataframe()
    assert table["config/lr"].tolist() == [0.01, 0.1]
    assert table["summary/test/loss"].tolist() == pytest.approx([0.29, 0.2])
    assert read_points(runs[1], "valid/loss") == [(epoch, 1 / (epoch + 1)) for epoch in range(5)]
    launches = manifest(Path(runs[1].location))["launches"]
    assert [launch["status"] for launch in launches] == ["interrupted", "finished"]
