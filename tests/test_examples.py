import shutil
from pathlib import Path

from processes import python
from readers import events, points, records, wandb_points

EXAMPLES = Path(__file__).parents[1] / "examples"
DIGITS = Path("runs/digits")


def test_minimal():
    python(EXAMPLES / "minimal.py")
    assert len(events("runs/minimal").Scalars("loss")) == 100


def test_digits_with_no_arguments_logs_every_kind():
    output = python(EXAMPLES / "train_digits.py").stdout
    assert f"tensorboard --logdir {DIGITS.absolute()}" in output
    assert points("valid/accuracy", DIGITS)[-1][1] > 0.95
    kinds = "config scalar image video audio histogram text table graph checkpoint removal file"
    assert {record["kind"] for record in records(DIGITS)} == set(kinds.split())


def test_digits_fills_wandb_and_s3_and_resumes_on_an_empty_disk(wandb_server, bucket):
    config = (EXAMPLES / "logger.yaml").read_text().replace("logger: tensorboard", "logger: wandb")
    Path("logger.yaml").write_text(config)
    command = [EXAMPLES / "train_digits.py", "--config=logger.yaml", f"--storage={bucket.url}"]
    python(*command, "--epochs=2")
    shutil.rmtree("runs")
    result = python(*command, "--epochs=4", "--resume")
    assert ("Resuming at epoch 2" in result.stdout, "sglog:" in result.stderr) == (True, False)
    (sent,) = wandb_server.runs
    losses = wandb_points(sent, "train/loss", "global_batch_step")
    assert losses == points("train/loss", DIGITS)
    assert [step for step, _ in losses] == list(range(4 * 45))
    checkpoint = (DIGITS / "ckpt_latest.pth").read_bytes()
    assert sent.files["ckpt_latest.pth"] == bucket.read("digits/ckpt_latest.pth") == checkpoint
