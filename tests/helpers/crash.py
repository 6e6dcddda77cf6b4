"""Kill and resume a run at random moments, then compare every copy with what was logged.

Between launches the disk may be wiped, put back to an earlier state or damaged, and during one the
link to storage may be cut.
"""

import collections
import contextlib
import io
import math
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import torch
from processes import python
from readers import LOADERS, RUN, points, records, tensorboard, wandb_points
from stored_runs import DAMAGES

from sglog.format import journal

JOB = Path(__file__).with_name("crash_job.py")
AXES = {"loss": "global_batch_step", "accuracy": "epoch"}
MISHAPS = ["none", "wiped disk", "stale copy", "damaged files", "cut link"]


@dataclass
class Tally:
    kills: int = 0
    mishaps: collections.Counter = field(default_factory=collections.Counter)
    records: int = 0
    checkpoints_loaded: int = 0
    longest_unflushed_loss_seconds: float = 0.0
    pictures_lost_with_the_disk: int = 0  # their records had reached storage, but they had not
    points_only_in_tensorboard: int = 0  # their events had reached storage, but not their records
    corrupt_checkpoints: int = 0
    flushed_records_lost: int = 0
    lost_from_storage: int = 0
    checkpoints_rolled_back: int = 0
    duplicates: int = 0
    missing_in_wandb: int = 0
    wrong_tensorboard_curves: int = 0
    files_that_differ_in_s3: int = 0

    def faults(self):
        return {name: count for name, count in list(vars(self).items())[7:] if count}


def crash_and_compare(kills, random, wandb_server, bucket, proxy, tally):
    """One run, in the working directory. The job reaches the bucket through `proxy`."""
    held, damaged = _Held(bucket, tally), set()
    logged, on_lost_disks = set(), set()  # the losses, as (step, launch)
    mishaps = random.sample(MISHAPS * math.ceil(kills / len(MISHAPS)), kills)

    def cut_link():
        # With no run on its disk, a job that cannot ask storage for one rightly raises.
        if mishap == "cut link" and (RUN / "run.json").exists():
            proxy.set_outage(random.choice(["refuse", "hang", "503"]))

    for launch, mishap in enumerate(mishaps):
        tally.mishaps[mishap] += 1
        if mishap == "stale copy" and RUN.exists():
            _copy_run(RUN, "stale")
        logged |= {(step, launch) for step in _kill_once(launch, random, bucket, cut_link, tally)}
        proxy.set_outage(None)
        _load_checkpoints(bucket, damaged, tally)
        held.check()
        _befall(mishap, random, bucket, damaged)
        if mishap in ("wiped disk", "stale copy"):
            on_lost_disks |= logged
        if RUN.joinpath("run.json").exists() and random.random() < 0.2:
            done = subprocess.run([sys.executable, "-m", "sglog", "sync", RUN], capture_output=True)
            assert done.returncode in (0, 1), done.stderr  # W&B may be ahead of a stale copy
            held.check()
    python(JOB, bucket.url, kills, max(logged, default=[0])[0] + 100)
    _load_checkpoints(bucket, damaged, tally)
    held.check()
    (sent,) = wandb_server.runs
    _compare_wandb(sent, tally)
    _compare_tensorboard(on_lost_disks, tally)
    _compare_s3(bucket, tally)


class _Held:
    """All that the bucket has ever been seen to hold, to check that it still does."""

    def __init__(self, bucket, tally):
        self._bucket, self._tally = bucket, tally
        self._files, self._saves = {}, {}

    def check(self):
        now = self._bucket.contents("experiment/")
        for name, data in self._files.items():
            whole = data[: data.rfind(b"\n") + 1] if name.endswith(("jsonl", "txt")) else data
            self._tally.lost_from_storage += not now.get(name, b"").startswith(whole)
        kept = ("records.", "media/", "events.", "experiment_logs")
        self._files = {name: data for name, data in now.items() if name.startswith(kept)}
        saves = {
            kind: max(
                (_launch_and_step(data) for name, data in now.items() if name.startswith(kind)),
                default=(),
            )
            for kind in ("ckpt_latest", tuple(f"ckpt_{digit}" for digit in range(10)))
        }
        self._tally.checkpoints_rolled_back += sum(saves[k] < v for k, v in self._saves.items())
        self._saves = saves


def _launch_and_step(data):
    state = torch.load(io.BytesIO(data), weights_only=True)
    return state["launch"], state["step"]


def _copy_run(source, target):
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("wandb", ".sglog-tmp*"))


def _befall(mishap, random, bucket, damaged):
    if mishap in ("wiped disk", "stale copy"):
        shutil.rmtree("runs", ignore_errors=True)
    if mishap == "stale copy" and Path("stale").exists():
        _copy_run("stale", RUN)
    if mishap == "damaged files":
        for prefix in ("ckpt_latest", "media/", "records.", "events.", "experiment_logs"):
            stored = bucket.contents(f"experiment/{prefix}")
            whole = [
                prefix + rest
                for rest in sorted(stored)
                if _read(RUN / (prefix + rest)) == stored[rest]
            ]
            if whole:  # of a file that never arrived, no copy is left to repair it from
                path = RUN / random.choice(whole)
                path.write_bytes(DAMAGES[random.choice(sorted(DAMAGES))](path.read_bytes()))
                damaged.add(path.read_bytes())


def _read(path):
    return path.read_bytes() if path.is_file() else None


def _kill_once(launch, random, bucket, cut_link, tally):
    """Returns the steps that the job logged."""
    command = [sys.executable, JOB, bucket.url, str(launch), "inf"]
    how = random.choice(["machine", "machine", "process", "sigterm"])
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout.readline() == "started\n"
        seconds = random.uniform(0, 6)
        time.sleep(seconds * (share := random.uniform(0.3, 1)))
        cut_link()
        time.sleep(seconds * (1 - share))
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
    # Not the strict reader: the job may have been killed before it had repaired a damaged file.
    found = journal.read(RUN) if RUN.exists() else ()
    kept = {record.step for record in found if (record.tag, record.value) == ("loss", launch)}
    for step in logged.keys() - kept:
        tally.flushed_records_lost += how == "sigterm" or step <= flushed
        age = round(killed_at - logged[step], 2)
        tally.longest_unflushed_loss_seconds = max(tally.longest_unflushed_loss_seconds, age)
    return logged.keys()


def _load_checkpoints(bucket, damaged, tally):
    files = [path.read_bytes() for path in RUN.glob("*.pth") if path.read_bytes() not in damaged]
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
        tally.duplicates += local.total() - len(local) + remote.total() - len(remote)
        tally.missing_in_wandb += (local - remote).total()
    local = collections.Counter(_read(RUN / r["path"]) for r in records(tag="image"))
    tally.pictures_lost_with_the_disk += local.pop(None, 0)
    paths = [row["image"]["path"] for row in sent.history if "image" in row]
    remote = collections.Counter(sent.files[path] for path in paths if path in sent.files)
    tally.records += local.total()
    tally.duplicates += remote.total() - len(remote)
    tally.missing_in_wandb += (local - remote).total()
    tally.missing_in_wandb += (
        sent.files["ckpt_latest.pth"] != (RUN / "ckpt_latest.pth").read_bytes()
    )


def _surviving(tag):
    """A curve by the records. A point replaces those from its step on."""
    curve = []
    for record in records(tag=tag):
        while curve and curve[-1][0] >= record["step"]:
            curve.pop()
        curve.append((record["step"], record["value"]))
    return curve


def _compare_tensorboard(on_lost_disks, tally):
    """Beyond the records, it may show only points that were logged, and then lost with a disk."""
    epochs = {(step // 10, launch) for step, launch in on_lost_disks if step % 10 == 0}
    lost = {
        tag: candidates - set(points(tag))
        for tag, candidates in (("loss", on_lost_disks), ("accuracy", epochs))
    }
    curves, only_there = {tag: _surviving(tag) for tag in AXES}, set()
    for loader in LOADERS:
        with tensorboard(RUN, loader) as board:
            deadline = time.monotonic() + 30
            for tag, curve in curves.items():
                board.wait_for_tag(tag)
                while True:
                    shown = board.points(tag)
                    is_right = [p for p in shown if p not in lost[tag]] == curve
                    if is_right or time.monotonic() > deadline:
                        break
                    time.sleep(0.2)
                tally.wrong_tensorboard_curves += not is_right
                only_there |= {(tag, point) for point in lost[tag].intersection(shown)}
    tally.points_only_in_tensorboard += len(only_there)


def _compare_s3(bucket, tally):
    """Checkpoints are left out: they come back only on request, and are compared by `_Held`."""

    def is_compared(name):
        return not (
            name.startswith(("wandb/", "previous/", "ckpt_")) or ".sglog-" in name or name[0] == "."
        )

    paths = {path.relative_to(RUN).as_posix(): path for path in RUN.rglob("*") if path.is_file()}
    local = {name: path.read_bytes() for name, path in paths.items()}
    remote = bucket.contents("experiment/")
    names = [*filter(is_compared, local | remote), "ckpt_latest.pth"]
    tally.files_that_differ_in_s3 += sum(local.get(name) != remote.get(name) for name in names)
