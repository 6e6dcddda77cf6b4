import sys
from pathlib import Path

import pytest
from processes import python, script
from readers import points

import sglog


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ("", 0),
        ("SLURM_PROCID=4 LOCAL_RANK=0", 4),
        ("OMPI_COMM_WORLD_RANK=3", 3),
        ("PMI_RANK=2", 2),
        ("RANK=8 LOCAL_RANK=0 SLURM_PROCID=1", 8),
        ("RANK=0 SLURM_PROCID=1", 0),
        ("SLURM_PROCID=0 OMPI_COMM_WORLD_RANK=3", 3),
        ("SLURM_PROCID=0 LOCAL_RANK=1", 1),
        ("NODE_RANK=1 LOCAL_RANK=0 LOCAL_WORLD_SIZE=4", 4),
        ("LOCAL_RANK=-1", 0),
        ("SGLOG_RANK=0 RANK=5", 0),
    ],
)
def test_only_the_main_rank_writes(monkeypatch, variables, rank):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    for main_rank in range(9):
        sglog.TensorBoardLogger(experiment_name=f"r{main_rank}", main_rank=main_rank).close()
    assert [path.name for path in Path("runs").iterdir()] == [f"r{rank}"]
    assert sglog.multi_process_safe(lambda: "ran")() == ("ran" if rank == 0 else None)


def test_other_ranks_touch_nothing(monkeypatch, wandb_server, bucket, s3_proxy):
    monkeypatch.setenv("RANK", "1")
    with sglog.WandbLogger(storage_location=bucket.url, monitor_system=True) as logger:
        logger.add_scalar("x", 1)
        logger.log({"x": 1})
        logger.add_checkpoint("c", {})
        logger.add_file("absent")
        logger.upload()
        assert logger.download_remote_ckpt() is logger.run is None
        assert logger.local_dir() == str(Path("runs/experiment").absolute())
    assert (list(Path().iterdir()), wandb_server.operations, s3_proxy.received) == ([], [], 0)


def test_a_process_group_decides_when_no_variable_does():
    python(
        script("""
        import torch, torch.distributed as dist

        def train(rank):
            store = dist.FileStore("rendezvous", 2)
            dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
            with sglog.TensorBoardLogger(main_rank=1) as logger:
                logger.add_scalar("rank", rank)
                dist.barrier()
            dist.destroy_process_group()

        if __name__ == "__main__":
            torch.multiprocessing.spawn(train, nprocs=2)
        """),
        GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
    )
    assert points("rank") == [(0, 1)]
