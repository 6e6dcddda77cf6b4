"""`sglog sync` finishes what a job could not send during an outage."""

import threading

import pytest
from outages import CURVE, OUTAGES, holds_the_records
from processes import posix_only, run, start, sync
from readers import RUN, wandb_points

pytestmark = pytest.mark.slow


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
    last_warning = [line for line in capfd.readouterr().err.splitlines() if "sglog:" in line][-1]
    for part in ("wandb lacks", f"{bucket.url}/experiment lacks", f"sglog sync {RUN.absolute()}"):
        assert part in last_warning
    if outage == "refuse":
        assert "wandb lacks" in sync(RUN, "--timeout=1", expect=1).stderr
    set_outage(None)
    sync(RUN)
    assert wandb_points(wandb_server.runs[0], "x") == CURVE
    assert holds_the_records(bucket)
    before = len(wandb_server.operations), len(s3_proxy.puts)
    sync(RUN)
    assert (len(wandb_server.operations), len(s3_proxy.puts)) == before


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


@posix_only
@pytest.mark.usefixtures("short_wait_for_lost_rows")
def test_a_joined_run_that_died_in_an_outage_is_settled_by_sync(wandb_server, command):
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
    command("sync", RUN)
    assert wandb_points(wandb_server.runs[0], "x") == CURVE
