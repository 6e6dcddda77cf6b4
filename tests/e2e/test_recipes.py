"""The tutorial and the task pages, followed as written."""

import json
import shutil
import signal
import textwrap
from pathlib import Path

import pytest
from processes import posix_only, run
from readers import LOADERS, manifest, tensorboard, wandb_points
from samples import execute, sample

import sglog

pytestmark = pytest.mark.slow


def steps(folder, tag):
    return sglog.read_run(folder).scalars(tag).steps.tolist()


def test_the_tutorial(shell, capsys, warnings):
    Path("train.py").write_text(sample("tutorial.md", "import argparse"))
    shell("python train.py first")
    shown = shell(sample("tutorial.md", "sglog show"))
    assert all(
        words in shown for words in ("lr", "valid/accuracy", "valid/boundary", "ckpt_latest")
    )

    shell(sample("tutorial.md", "first --epochs 10"))
    assert len(manifest("runs/first")["launches"]) == 2
    assert sglog.read_run("runs/first").checkpoints["ckpt_latest.pth"].step == 300
    assert steps("runs/first", "train/loss") == list(range(300))
    assert steps("runs/first", "valid/accuracy") == list(range(10))

    listed = shell(sample("tutorial.md", "sglog ls"))
    assert all(words in listed for words in ("first", "second", "lr"))
    assert Path("accuracy.png").read_bytes().startswith(b"\x89PNG")
    capsys.readouterr()
    execute(sample("tutorial.md", "read_runs"))
    results = sorted(line.split() for line in capsys.readouterr().out.splitlines())
    assert [words[:2] for words in results] == [["first", "0.1"], ["second", "1.0"]]
    assert all(float(words[2].rstrip("%")) > 85 for words in results)
    assert warnings() == []


@posix_only
def test_a_preempted_job_goes_on_from_another_machine(wandb_server, bucket, warnings):
    code = sample("preemptible.md", "download_remote_ckpt").replace("s3://bucket", bucket.url)
    notice = """
        import itertools
        from torch.optim.optimizer import register_optimizer_step_post_hook

        def preempt(*_, count=itertools.count()):
            if next(count) == 450:
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(300)

        register_optimizer_step_post_hook(preempt)
    """
    run(textwrap.dedent(notice) + code, expect=-signal.SIGTERM)
    assert json.loads(bucket.read("runs/regression/run.json"))["status"] == "interrupted"

    shutil.rmtree("runs")
    assert execute(code)["first_step"] == 400
    assert steps("runs/regression", "loss") == list(range(1000))
    (sent,) = wandb_server.runs
    assert [step for step, _ in wandb_points(sent, "loss")] == [*range(450), *range(400, 1000)]
    assert warnings() == []


@posix_only
def test_a_job_that_saves_on_sigterm_goes_on_by_the_first_script(bucket):
    job = """
        import torch

        model, first_step = torch.nn.Linear(8, 1), 0
        optimizer = torch.optim.AdamW(model.parameters())

        def train_one_step(step):
            if step == 7:
                os.kill(os.getpid(), signal.SIGTERM)
    """
    code = sample("preemptible.md", "is_stopping").replace("s3://bucket", bucket.url)
    run(textwrap.dedent(job) + code, expect=143)
    stored = sglog.read_run(f"{bucket.url}/runs/regression")
    assert stored.checkpoints["ckpt_latest.pth"].step == 7
    assert stored.status == "interrupted"

    shutil.rmtree("runs")
    code = sample("preemptible.md", "download_remote_ckpt").replace("s3://bucket", bucket.url)
    assert execute(code)["first_step"] == 8


def test_a_language_models_samples(shell, capsys):
    tokens = iter(range(64, 10**6, 64))
    given = {
        "train_one_step": lambda: (0.5, next(tokens)),
        "generate": lambda prompt: "<b>*Paris*</b><|endoftext|>",
    }
    execute(sample("language-models.md", "create_logger"), **given)
    with sglog.TensorBoardLogger(experiment_name="tiny-lm", resumed=True) as logger:
        execute(sample("language-models.md", "add_text"), logger=logger, step=200)
    with tensorboard("runs/tiny-lm", LOADERS[0]) as board:
        board.wait_for_tag("train/loss")
        pages = {tag: "".join(board.texts(tag)) for tag in board.tags("text")}
    for tag in ("samples", "chat", "chat/turns"):
        (page,) = [
            page for name, page in pages.items() if name.removesuffix("/text_summary") == tag
        ]
        assert "&lt;b&gt;" in page and "&lt;|endoftext|&gt;" in page and "<em>" not in page

    capsys.readouterr()
    execute(sample("language-models.md", "read_run"), sglog=sglog)
    answer = given["generate"]("")
    assert capsys.readouterr().out == f"6400 {answer}\n12800 {answer}\n"
    shell(sample("language-models.md", "sglog export"))
    rows = [json.loads(line) for line in Path("samples.jsonl").read_text().splitlines()]
    assert [(row["step"], row["value"]["completion"]) for row in rows] == [
        (step, answer) for step in (6400, 6400, 12800, 12800)
    ]
