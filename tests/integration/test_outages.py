"""W&B or S3 refusing, answering 503 or hanging: training goes on, and all arrives in the end."""

import threading
import tracemalloc

import pytest
import wandb
from processes import posix_only, run, start, sync, wait_for
from readers import RUN, points, wandb_media, wandb_points

import sglog

OUTAGES = ["refuse", "503", "hang"]
CURVE = [(step, step) for step in range(50)]


def train(logger):
    for step in range(50):
        logger.add_scalar("x", step)
        if step % 10 == 0:
            logger.flush()
            logger.upload()


def holds_the_records(bucket):
    (path,) = RUN.glob("records*")
    return bucket.contents("experiment/").get(path.name) == path.read_bytes()


@pytest.mark.parametrize("outage", OUTAGES)
@pytest.mark.parametrize("at_start", [True, False])
def test_wandb_catches_up(wandb_server, warnings, outage, at_start):
    wandb_server.set_outage(outage if at_start else None)
    with sglog.WandbLogger() as logger:
        wandb_server.set_outage(outage)
        train(logger)
        wandb.log({})  # users' own calls do not raise meanwhile
        assert not any(sent.history for sent in wandb_server.runs)
        wandb_server.set_outage(None)
        wandb_server.wait_for(lambda: any(len(sent.history) >= 50 for sent in wandb_server.runs))
        assert wandb.run is logger.run
    assert wandb_points(wandb_server.runs[0], "x") == CURVE
    assert ["sglog sync" in warning for warning in warnings()] == [True] * at_start


@pytest.mark.parametrize("outage", OUTAGES)
@pytest.mark.parametrize("at_start", [True, False])
def test_s3_catches_up(bucket, s3_proxy, warnings, outage, at_start):
    s3_proxy.set_outage(outage if at_start else None)
    with sglog.TensorBoardLogger(storage_location=bucket.url) as logger:
        s3_proxy.set_outage(outage)
        train(logger)
        logger.upload()
        if outage != "hang":
            wait_for(warnings)
        assert not holds_the_records(bucket)
        s3_proxy.set_outage(None)
        wait_for(lambda: holds_the_records(bucket))
    assert len(warnings()) <= 1


@pytest.mark.parametrize("outage", OUTAGES)
@pytest.mark.parametrize("at_start", [True, False])
def test_close_gives_up_and_sync_finishes(wandb_server, bucket, s3_proxy, capfd, outage, at_start):
    def set_outage(state):
        wandb_server.set_outage(state)
        s3_proxy.set_outage(state)

    set_outage(outage if at_start else None)
    with start(f"""
        logger = sglog.WandbLogger(storage_location="{bucket.url}", close_timeout=1)
        for step in range(50):
            logger.add_scalar("x", step)
            if step == 24:
                print("ready")
                input()
    """) as process:
        if not at_start:
            wandb_server.wait_for(lambda: len(wandb_server.runs[0].history) == 25)
        set_outage(outage)
        process.communicate("\n", timeout=60)
    assert process.returncode == 0
    last_words = [line for line in capfd.readouterr().err.splitlines() if "sglog:" in line][-1]
    for part in ("wandb lacks", f"{bucket.url}/experiment lacks", f"sglog sync {RUN.absolute()}"):
        assert part in last_words
    if outage == "refuse":
        assert "wandb lacks" in sync(RUN, "--timeout=1", expect=1).stderr
    set_outage(None)
    sync(RUN)
    assert wandb_points(wandb_server.runs[0], "x") == CURVE
    assert holds_the_records(bucket)
    before = len(wandb_server.operations), len(s3_proxy.puts)
    sync(RUN)
    assert (len(wandb_server.operations), len(s3_proxy.puts)) == before


def test_resuming_raises_only_if_unreachable_storage_would_have_to_tell(bucket, s3_proxy):
    options = {"storage_location": bucket.url, "resumed": True, "close_timeout": 0}
    s3_proxy.set_outage("refuse")
    with pytest.raises(sglog.LoggerError, match="cannot be read to tell"):
        sglog.TensorBoardLogger(**options)
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("x", 0)
    with sglog.TensorBoardLogger(**options) as logger:
        logger.add_scalar("x", 1)
        with pytest.raises(sglog.LoggerError, match="could not download"):
            logger.download_remote_ckpt()
    assert points("x") == [(0, 0), (1, 1)]


class Flaky(sglog.Backend):
    def __init__(self, failures=0):
        self.failures, self.steps = failures, []
        self.unstuck = threading.Event()
        self.unstuck.set()

    def write(self, record):
        self.unstuck.wait()
        if record.step == 7 and self.failures:
            self.failures -= 1
            raise KeyError("a bug")
        self.steps.append(record.step)


def test_a_backends_bug_warns_once_and_is_retried(warnings):
    backend = Flaky(failures=3)
    with sglog.TensorBoardLogger(backends=[backend]) as logger:
        train(logger)
        wait_for(warnings)
    assert backend.steps == list(range(50))
    assert ["KeyError" in warning for warning in warnings()] == [True]


def test_strict_raises_instead():
    logger = sglog.TensorBoardLogger(backends=[Flaky(failures=1)], strict=True)
    with logger, pytest.raises(sglog.LoggerError, match="a bug"):
        train(logger)
        wait_for(logger.flush)


def test_a_stuck_backend_costs_no_memory():
    backend = Flaky()
    backend.unstuck.clear()
    with sglog.TensorBoardLogger(backends=[backend]) as logger:
        tracemalloc.start()
        for step in range(500):
            logger.add_text("x", f"{step:100000}")
        logger.flush()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        backend.unstuck.set()
    assert held < 500 * 100_000 / 20
    assert backend.steps == list(range(500))


def test_sync_explains_what_it_cannot_do(logger):
    assert "not a run folder" in sync("runs", expect=2).stderr
    assert "is in use by process" in sync(RUN, expect=2).stderr
    logger.close()
    run("""
        class Mine(sglog.Backend):
            def write(self, record): raise OSError
        sglog.TensorBoardLogger(resumed=True, backends=[Mine()], close_timeout=0).add_scalar("x", 1)
    """)
    assert "cannot send to Mine" in sync(RUN, expect=1).stderr


@pytest.mark.parametrize("rejected", ["wandb-history", "/c.pth", "CreateArtifact"])
def test_what_the_client_gave_up_on_is_not_taken_for_delivered(wandb_server, warnings, rejected):
    as_artifact = rejected == "CreateArtifact"
    with sglog.WandbLogger(save_checkpoint_as_artifact=as_artifact) as logger:
        wandb_server.rejected = rejected
        train(logger)
        logger.add_checkpoint("c", {})
    assert "wandb lacks" in warnings()[-1]
    wandb_server.rejected = None
    sync(RUN)
    (sent,) = wandb_server.runs
    assert wandb_points(sent, "x") == CURVE
    assert "c.pth" in (wandb_server.artifacts[-1] if as_artifact else sent).files


def test_a_run_that_wandb_refuses_raises_at_construction(wandb_server):
    wandb_server.rejected = "UpsertBucket"
    with pytest.raises(sglog.LoggerError, match="W&B refused the run"):
        sglog.WandbLogger()


@pytest.mark.parametrize("mode", ["online", "disabled"])
def test_the_process_ends_though_the_client_is_still_owed_replies(wandb_server, monkeypatch, mode):
    """After a refusal one late reply hangs an exit in 500. Many slow ones hang every other."""
    monkeypatch.setenv("WANDB_MODE", mode)
    wandb_server.rejected = "UpsertBucket"
    result = run("""
        import wandb
        from wandb.proto.wandb_server_pb2 import ServerRequest

        async def ask_much():
            settings = wandb.Settings(config_paths=["x"] * 10_000).to_proto()
            for _ in range(200):
                request = ServerRequest(api_init_request={"settings": settings})
                await connection._client.deliver(request)

        for _ in range(6):
            wandb.teardown()  # as at exit
            try:
                sglog.WandbLogger(mode="online")
            except sglog.LoggerError:
                print("refused")
            connection = wandb.setup()._connection
            connection._asyncer.run(ask_much)
    """)
    assert result.stdout == "refused\n" * 6


@pytest.mark.parametrize("rejected", ["/c.pth", "/media/"])
def test_a_rejected_picture_or_second_version_is_noticed(wandb_server, warnings, rejected):
    with sglog.WandbLogger() as logger:
        (sent,) = wandb_server.runs
        logger.add_checkpoint("c", 1)
        wandb_server.wait_for(lambda: "c.pth" in sent.files)
        wandb_server.rejected = rejected
        logger.add_checkpoint("c", 2)
        logger.add_image("image", [[0.5]])
    assert "wandb lacks" in warnings()[-1]
    wandb_server.rejected = None
    sync(RUN)
    assert sent.files["c.pth"] == (RUN / "c.pth").read_bytes()
    assert len(wandb_media(sent, "image")) == 1


@posix_only
def test_a_joined_run_that_died_in_an_outage_is_settled_by_sync(wandb_server):
    with start("""
        import psutil, wandb
        wandb.init()
        with sglog.WandbLogger() as logger:
            print("ready")
            input()
            for step in range(50):
                logger.add_scalar("x", step)
        for process in [*psutil.Process().children(), psutil.Process()]:
            process.kill()
    """) as process:
        wandb_server.set_outage("503")
        process.communicate("\n")
    threading.Timer(3, wandb_server.set_outage, [None]).start()  # sync waits that out too
    sync(RUN)
    assert wandb_points(wandb_server.runs[0], "x") == CURVE
