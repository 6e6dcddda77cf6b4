"""The training job that the crash test kills. It reports what it logs on stdout."""

import itertools
import os
import sys
import time

import torch

import sglog


def report(*words):
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


def train(logger, launch, last_step):
    try:
        state = torch.load(logger.download_remote_ckpt(), weights_only=True)
        assert (state["weights"] == state["step"]).all(), "resumed from wrong weights"
        first_step = state["step"] + 1
    except FileNotFoundError:
        first_step = 0
    except sglog.LoggerError:  # the link is cut, and there is no sound checkpoint here
        time.sleep(600)
    for step in itertools.count(first_step):
        logger.add_scalar("loss", launch, sglog.GlobalBatchStepNumber(step))
        report("logged", step, time.time())
        if step % 7 == 0:
            logger.add_image("image", torch.rand(3, 16, 16), global_step=step)
        if step % 10 == 0:
            logger.add_scalars({"accuracy": launch}, sglog.EpochNumber(step // 10))
        if step % 60 == 15:
            logger.flush()
            report("flushed", step)
        if step % 60 == 59:
            state = {"launch": launch, "step": step, "weights": torch.full((2**20,), float(step))}
            logger.add_checkpoint("ckpt_latest", state, step)
            report("flushed", step)
            logger.add_checkpoint(None, state, step, blocking=False)
        if step >= last_step:
            return
        time.sleep(0.005)


if __name__ == "__main__":
    storage, launch, last_step = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
    report("started")
    with sglog.WandbLogger(
        storage_location=storage, resumed=True, keep_last=2, upload_interval=0.5
    ) as logger:
        train(logger, launch, last_step)
