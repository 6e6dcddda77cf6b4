"""How these pickles were made, by the code of commit 19ea96c. Never run it again: add a `v2`.

A pickle holds its run folder as an absolute path, and a silent rank's holds W&B's key or MLflow's
address. All are placeholders that `tests/pickled.py` replaces as it loads them.
"""

import os
import pickle
import shutil
import tempfile
from pathlib import Path

import sglog

FOLDER = "/tmp/sglog-pickled-run"


def loggers(is_main, store):
    common = {"checkpoints_dir_path": FOLDER, "training_params": {"lr": 0.1}, "keep_last": 2}
    uri = f"sqlite:///{store}/mlflow.db" if is_main else "http://user:dummy@127.0.0.1:00000"
    yield "tensorboard", sglog.TensorBoardLogger("vision", "resnet", **common)
    yield "wandb", sglog.WandbLogger(
        "vision", "resnet", tags=["old"], settings={"api_key": "d" * 40}, **common
    )  # fmt: skip
    yield "mlflow", sglog.MLflowLogger(
        "vision", "resnet", tags={"age": "old"}, tracking_uri=uri, **common
    )  # fmt: skip


if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    os.environ.update(WANDB_X_DISABLE_STATS="true", WANDB_X_DISABLE_META="true")
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="")
    with tempfile.TemporaryDirectory() as store:
        os.chdir(store)
        for rank, role in enumerate(["main", "silent"]):
            os.environ["RANK"] = str(rank)
            for key, logger in loggers(rank == 0, store):
                with logger:
                    logger.add_scalar("x", 0)
                    (here / f"{key}_{role}.pickle").write_bytes(pickle.dumps(logger, protocol=4))
                shutil.rmtree(FOLDER, ignore_errors=True)
