"""docs/porting.md followed as written, and `SummaryWriter` on services and in several processes."""

import json
import re
import shutil
import signal
from pathlib import Path

import pytest
import torch
import wandb
from processes import posix_only, run, wait_for
from readers import event_points, manifest, pixels, points, tensorboard, wandb_media, wandb_points
from samples import execute, sample
from torchrun import on_ranks

import sglog

TORCHS_IMPORT = "from torch.utils.tensorboard import SummaryWriter"


def before_porting(code):
    """A sample with each changed line as the comment above it says that it was."""
    return re.sub(r"# was: (.*)\n.*", r"\1", code)


@pytest.mark.slow
def test_the_summary_writer_script_before_and_after():
    ported = sample("porting.md", "from sglog import SummaryWriter")
    assert TORCHS_IMPORT in before_porting(ported)
    for name, code in {"torch": before_porting(ported), "sglog": ported}.items():
        execute(code.replace("runs/demo", f"runs/{name}"))
    assert manifest("runs/sglog")["status"] == "finished"
    assert not Path("runs/torch/run.json").exists()
    curves = {"": "train/loss", "/error_train": "error", "/error_valid": "error", "/a": "best"}
    with tensorboard("runs", "rust") as board:  # the unit tests use the other loader
        for folder, tag in curves.items():
            for name in ("torch", "sglog"):
                board.wait_for_tag(tag, name + folder)
            expected = event_points(tag, "runs/torch" + folder)
            wait_for(lambda t=tag, f=folder, e=expected: board.points(t, "sglog" + f) == e)
        assert len(board.get("runs").json()) == 2 * len(curves)
        assert board.tags("histograms", "sglog") == {"weight"}
        assert board.tags("images", "sglog") == {"inputs"}


@pytest.mark.slow
def test_that_script_with_wandb_and_storage(wandb_server, bucket):
    opening = sample("porting.md", "storage_location").replace("s3://bucket", bucket.url)
    ported = sample("porting.md", "from sglog import SummaryWriter")
    execute(ported.replace('writer = SummaryWriter("runs/demo")', opening))
    (sent,) = wandb_server.runs
    assert (sent.project, sent.attrs["displayName"]) == ("vision", "demo")
    for tag in ("train/loss", "error/train", "error/valid"):
        assert wandb_points(sent, tag) == points(tag, "runs/demo") != []
    assert sent.raw_config["lr"]["value"] == 0.1
    assert sent.summary["best"] == sglog.read_run("runs/demo").summary["best"]
    events = {name for name in bucket.names("team/demo/") if "tfevents" in name}
    assert {str(Path(name).parent) for name in events} == {".", "a", "error_train", "error_valid"}


@pytest.mark.slow
def test_the_wandb_script_before_and_after_and_on_another_logger(wandb_server):
    ported = sample("porting.md", "wandb.Histogram")
    for code in (before_porting(ported), ported):
        execute(code)
    before, after = wandb_server.runs
    curve = wandb_points(before, "train/loss", "_step")
    assert wandb_points(after, "train/loss") == curve and len(curve) == 20
    for sent, axis in ((before, "_step"), (after, "global_step")):
        assert (sent.project, sent.attrs["displayName"]) == ("vision", "demo")
        assert sent.raw_config["lr"]["value"] == 0.1
        assert len(wandb_points(sent, "weight", axis)) == 20
    assert wandb_points(before, "inputs", "_step")[0][0] == 19
    assert wandb_points(after, "inputs")[0][0] == 20
    pictures = [pixels(wandb_media(sent, "inputs")[0]).squeeze() for sent in (before, after)]
    assert pictures[0].tolist() == pictures[1].tolist()
    tables = [json.loads(wandb_media(sent, "outputs")[0])["data"] for sent in (before, after)]
    assert tables[0] == tables[1]

    execute(ported.replace("WandbLogger", "TensorBoardLogger"))
    assert len(wandb_server.runs) == 2 and points("train/loss", "runs/demo") == curve
    read = sglog.read_run("runs/demo")
    kinds = {"train/loss": "scalar", "weight": "histogram", "inputs": "image", "outputs": "table"}
    assert kinds.items() <= read.tags.items()
    assert read.summary == {"best": before.summary["best"]}


@pytest.mark.slow
def test_the_other_wandb_calls_of_the_table(wandb_server):
    model = torch.nn.Linear(2, 1)
    with sglog.WandbLogger(training_params={"lr": 1}, tags=["a"], group="g") as logger:
        logger.add_config("training_params", {"more": 2})
        logger.watch(model)
        model(torch.ones(2)).backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
        logger.log({"a": {"b": 1}}, step=5, commit=False)
        logger.log({"same": 1})
        logger.log({"earlier": 1}, step=2)
        logger.log({"valid/loss": 1}, sglog.EpochNumber(3))
        wandb.log({"left": 1})
        Path(logger.local_dir(), "notes.txt").write_text("x")
        logger.add_file(Path(logger.local_dir(), "notes.txt"))
        native_id = logger.run.id
    with sglog.WandbLogger(resumed=True) as logger:
        assert logger.run.id == native_id
    (sent,) = wandb_server.runs
    assert [sent.raw_config[key]["value"] for key in ("lr", "more")] == [1, 2]
    steps = {tag: wandb_points(sent, tag)[0][0] for tag in ("a/b", "same", "earlier")}
    assert steps == {"a/b": 5, "same": 5, "earlier": 2}
    assert wandb_points(sent, "valid/loss", "epoch") == [(3, 1)]
    assert wandb_points(sent, "left", "_step") and not points("left")
    assert wandb_points(sent, "gradients/weight", "optimizer_step")
    assert sent.files["notes.txt"] == b"x"


def test_a_url_is_continued_on_another_machine(bucket):
    for step in range(2):
        with sglog.SummaryWriter(f"{bucket.url}/team/x") as writer:
            writer.add_scalars("loss", {"train": step}, step)
        assert writer.log_dir == f"{bucket.url}/team/x"
        found = event_points("loss", f"runs/{bucket.name}/team/x/loss_train")
        assert found == [(0, 0), (1, 1)][: step + 1]
        shutil.rmtree("runs")
    assert sglog.read_run(writer.log_dir).scalars("loss/train").values.tolist() == [0, 1]


@pytest.mark.slow
def test_every_rank_writes_to_one_folder_and_to_its_own():
    code = """
        shared, own = sglog.SummaryWriter("all"), sglog.SummaryWriter(f"rank{rank}")
        main = sglog.SummaryWriter("main", main_rank=0)
        for step in range(3):
            for writer in (shared, own, main):
                writer.add_scalar(f"loss{rank}", rank, step)
        if rank == 0:
            shared.close()
        dist.barrier()
        if rank == 1:
            shared.add_scalar("late", 1, 0)
    """
    assert "sglog:" not in on_ranks(2, code).stderr
    for rank in range(2):
        for folder in ("all", f"rank{rank}"):
            assert event_points(f"loss{rank}", folder) == [(step, rank) for step in range(3)]
    assert event_points("late", "all") == [(0, 1)]
    assert list(sglog.read_run("main").tags) == ["loss0"]


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_the_next_writer_continues_after_a_signal(name):
    code = f"""
        writer = sglog.SummaryWriter("out")
        for step in range(3):
            writer.add_scalar("loss", step, step, walltime=1000 - step)
            writer.add_scalars("both", {{"a": step}}, step)
        if "{name}" == "SIGKILL":
            writer.flush()
        os.kill(os.getpid(), signal.{name})
        time.sleep(60)
    """
    run(code, expect=-getattr(signal, name))
    with sglog.SummaryWriter("out") as writer:
        writer.add_scalar("loss", 3, 3)
        writer.add_scalars("both", {"a": 3}, 3)
    expected = [(step, step) for step in range(4)]
    assert event_points("loss", "out") == event_points("both", "out/both_a") == expected


@pytest.mark.slow
@posix_only
def test_forked_workers_open_writers_on_one_folder_and_never_close_them():
    result = run("""
        import multiprocessing
        import torch.utils.tensorboard  # once, and not in each worker

        def work(number):
            writer = sglog.SummaryWriter("out")
            for step in range(20):
                writer.add_scalar(f"worker{number}", number, step)
            writer.add_scalars("all", {f"w{number}": number}, 0)
            writer.add_hparams({"n": number}, {"best": number}, run_name=f"trial{number}")

        context = multiprocessing.get_context("fork")
        for _ in range(2):  # and then under a parent that has one open
            workers = [context.Process(target=work, args=[3 * _ + n]) for n in range(3)]
            [worker.start() for worker in workers]
            [worker.join() for worker in workers]
            parent = sglog.SummaryWriter("out")
    """)
    assert result.stderr == ""
    for number in range(6):
        assert event_points(f"worker{number}", "out") == [(step, number) for step in range(20)]
        assert event_points("all", f"out/all_w{number}") == [(0, number)]
        assert event_points("best", f"out/trial{number}") == [(0, number)]
    assert manifest("out")["status"] == "finished"
