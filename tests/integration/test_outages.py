"""W&B or S3 refusing, answering 503 or hanging: training goes on, and all arrives in the end."""

import pytest
import wandb
from outages import CURVE, OUTAGES, holds_the_records, train
from processes import sync, wait_for
from readers import RUN, points, wandb_media, wandb_points

import sglog

pytestmark = pytest.mark.slow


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
