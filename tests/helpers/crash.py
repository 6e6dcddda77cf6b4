"""Kill and resume a run at random moments, then compare every copy with what was logged."""

import collections
import contextlib
import io
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
from processes import python, sync
from readers import LOADERS, RUN, records, tensorboard, wandb_points

JOB = Path(__file__).with_name("crash_job.py")
AXES = {"loss": "global_batch_step", "accuracy": "epoch"}


@dataclass
class Tally:
    kills: int = 0
    records: int = 0
    checkpoints_loaded: int = 0
    longest_unflushed_loss_seconds: float = 0.0
    corrupt_checkpoints: int = 0
    flushed_records_lost: int = 0
    duplicates: int = 0
    missing_in_wandb: int = 0
    wrong_tensorboard_curves: int = 0
    files_that_differ_in_s3: int = 0

    def faults(self):
        return {name: count for name, count in list(vars(self).items())[4:] if count}


def crash_and_compare(kills, random, wandb_server, bucket, tally):
    """One run, in the working directory."""
    for launch in range(kills):
        _kill_once(launch, random, bucket, tally)
        _load_checkpoints(bucket, tally)
        if RUN.joinpath("run.json").exists() and random.random() < 0.2:
            sync(RUN)
    highest = max((r["step"] for r in records(tag="loss")), default=0)
    python(JOB, bucket.url, kills, highest + 100)
    _load_checkpoints(bucket, tally)
    (sent,) = wandb_server.runs
    _compare_wandb(sent, tally)
    _compare_tensorboard(tally)
    _compare_s3(bucket, tally)


def _kill_once(launch, random, bucket, tally):
    command = [sys.executable, JOB, bucket.url, str(launch), "inf"]
    how = random.choice(["machine", "machine", "process", "sigterm"])
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout.readline() == "started\n"
        time.sleep(random.uniform(0, 6))
        assert job.poll() is None, "the job ended by itself"
        helpers = psutil.Process(job.pid).children(recursive=True)  # the wandb client's service
        killed_at = time.time()
        job.terminate() if how == "sigterm" else job.kill()
        for helper in helpers if how == "machine" else ():
            with contextlib.suppress(psutil.NoSuchProcess):
                helper.kill()
        lines = [line.split() for line in job.stdout]
    tally.kills += 1

    logged = {int(line[1]): float(line[2]) for line in lines if line[0] == "logged"}
    flushed = max((int(line[1]) for line in lines if line[0] == "flushed"), default=-1)
    kept = {r["step"] for r in records(tag="loss", value=launch)} if RUN.exists() else set()
    for step in logged.keys() - kept:
        tally.flushed_records_lost += how == "sigterm" or step <= flushed
        age = round(killed_at - logged[step], 2)
        tally.longest_unflushed_loss_seconds = max(tally.longest_unflushed_loss_seconds, age)


def _load_checkpoints(bucket, tally):
    files = [path.read_bytes() for path in RUN.glob("*.pth")]
    files += [bucket.read(name) for name in bucket.names() if name.endswith(".pth")]
    for data in files:
        tally.checkpoints_loaded += 1
        try:
            state = torch.load(io.BytesIO(data), weights_only=True)
            tally.corrupt_checkpoints += not (state["weights"] == state["step"]).all()
        except Exception:
            tally.corrupt_checkpoints += 1


def _compare_wandb(sent, tally):
    for tag, axis in AXES.items():
        local = collections.Counter((r["step"], r["value"]) for r in records(tag=tag))
        remote = collections.Counter(wandb_points(sent, tag, axis))
        tally.records += local.total()
        tally.duplicates += local.total() - len(local) + (remote - local).total()
        tally.missing_in_wandb += (local - remote).total()
    local = collections.Counter((RUN / r["path"]).read_bytes() for r in records(tag="image"))
    paths = [row["image"]["path"] for row in sent.history if "image" in row]
    remote = collections.Counter(sent.files[path] for path in paths if path in sent.files)
    tally.records += local.total()
    tally.duplicates += (remote - local).total()
    tally.missing_in_wandb += (local - remote).total()
    tally.missing_in_wandb += (
        sent.files["ckpt_latest.pth"] != (RUN / "ckpt_latest.pth").read_bytes()
    )


def _compare_tensorboard(tally):
    """The last launch went past every earlier one, so the last value of each step counts."""
    curves = {
        tag: sorted({r["step"]: r["value"] for r in records(tag=tag)}.items()) for tag in AXES
    }
    for loader in LOADERS:
        with tensorboard(RUN, loader) as board:
            deadline = time.monotonic() + 30
            for tag, curve in curves.items():
                board.wait_for_tag(tag)
                while board.points(tag) != curve and time.monotonic() < deadline:
                    time.sleep(0.2)
                tally.wrong_tensorboard_curves += board.points(tag) != curve


def _compare_s3(bucket, tally):
    paths = {path.relative_to(RUN).as_posix(): path for path in RUN.rglob("*") if path.is_file()}
    names = [name for name in paths if not name.startswith("wandb/") and ".sglog" not in name]
    local = {name: paths[name].read_bytes() for name in names}
    remote = {k: v for k, v in bucket.contents("experiment/").items() if ".sglog" not in k}
    tally.files_that_differ_in_s3 += sum(
        local.get(name) != remote.get(name) for name in local | remote
    )
