import os
import pickle
import platform
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from processes import posix_only, python, run, script
from readers import RUN, points

import sglog

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
PTY = "SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_NTASKS=1 SLURM_LOCALID=0"  # srun --pty bash
TASK_0 = "SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_NTASKS=2 SLURM_LOCALID=0"
TASK_1 = "SLURM_PROCID=1 SLURM_STEP_ID=0 SLURM_NTASKS=2 SLURM_LOCALID=0"  # on a second node
LIGHTNING_1 = "NODE_RANK=0 LOCAL_RANK=1 WORLD_SIZE=2"  # the child of its `ddp` strategy
TORCHRUN = "TORCHELASTIC_RUN_ID=a"


def set_variables(monkeypatch, variables):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))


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
        ("JSM_NAMESPACE_RANK=5 JSM_NAMESPACE_SIZE=8 JSM_NAMESPACE_LOCAL_RANK=1", 5),
        ("MV2_COMM_WORLD_RANK=2", 2),
        ("PALS_RANKID=2", 2),
        ("PMIX_RANK=2", 2),
        ("GROUP_RANK=1 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2", 3),
        ("RANK=3 WORLD_SIZE=4", 3),  # Kubeflow
        # Lightning's own launcher, within each other one
        (f"{PTY} LOCAL_RANK=1", 1),
        (f"{PTY} NODE_RANK=0 LOCAL_RANK=0 WORLD_SIZE=2", 0),
        (f"{PTY} PMI_RANK=0 PMI_SIZE=1 PMIX_RANK=0 {LIGHTNING_1}", 1),
        (f"{PTY} PMIX_RANK=0 NODE_RANK=1 LOCAL_WORLD_SIZE=2", 2),
        (f"{TASK_0} {LIGHTNING_1}", 1),
        (f"{TASK_1} NODE_RANK=1 LOCAL_RANK=0 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2", 2),
        (f"{TASK_1} PMIX_RANK=1 NODE_RANK=0 LOCAL_RANK=0 WORLD_SIZE=4", 0),
        ("SLURM_PROCID=3 SLURM_LOCALID=0 LOCAL_RANK=1", 1),
        (f"OMPI_COMM_WORLD_RANK=0 {LIGHTNING_1}", 1),
        (f"JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=1 {LIGHTNING_1}", 1),
        (f"RANK=0 {LIGHTNING_1}", 1),
        ("RANK=1 NODE_RANK=1 LOCAL_RANK=1 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2", 3),
        (f"{TORCHRUN} RANK=0 GROUP_RANK=0 WORLD_SIZE=1 LOCAL_RANK=1", 1),
        # torchrun and mpirun, within others
        (f"{TASK_0} {TORCHRUN} RANK=3 LOCAL_RANK=1", 3),
        (f"{TASK_1} {TORCHRUN} NODE_RANK=1 RANK=1 LOCAL_RANK=1", 1),
        (f"OMPI_COMM_WORLD_RANK=1 {TORCHRUN} RANK=0 LOCAL_RANK=0 WORLD_SIZE=1", 0),
        (f"{TASK_1} OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8", 5),
        (f"{TASK_1} PMIX_RANK=1 PMI_RANK=0 PMI_SIZE=8", 0),
        (f"{PTY} PMIX_RANK=0 PMI_RANK=3", 3),
        ("RANK=0 WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4", 3),
        (f"{TASK_1} PMI_RANK=0 PMI_SIZE=1", 1),  # srun, from the shell of another
        # What job scripts export
        (f"{TASK_1} NODE_RANK=0 LOCAL_RANK=0 WORLD_SIZE=2", 1),
        (f"{TASK_0} NODE_RANK=1", 0),
        (f"{TASK_1} PMI_RANK=1 PMI_SIZE=2 RANK=0 WORLD_SIZE=1", 0),
        ("SLURM_PROCID=5 SLURM_LOCALID=1 SLURM_NTASKS=8 NODE_RANK=1 LOCAL_RANK=1 WORLD_SIZE=8", 5),
        ("RANK=0 WORLD_SIZE=1 LOCAL_RANK=2", 0),
    ],
)
def test_only_the_main_rank_writes(monkeypatch, variables, rank):
    set_variables(monkeypatch, variables)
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


def test_a_worker_of_xla_asks_only_a_runtime_that_has_started(monkeypatch):
    """torch_xla is a stand-in here."""
    is_started = False
    xla = SimpleNamespace(
        _XLAC=SimpleNamespace(_xla_runtime_is_initialized=lambda: is_started),
        runtime=SimpleNamespace(global_ordinal=lambda: 5),
    )
    monkeypatch.setitem(sys.modules, "torch_xla", xla)
    monkeypatch.setenv("PJRT_LOCAL_PROCESS_RANK", "1")
    assert sglog.multi_process_safe(lambda: "ran")() == "ran"
    is_started = True
    assert sglog.multi_process_safe(lambda: "ran")() is None


def test_a_process_group_decides_for_loggers_and_for_their_copies():
    """No variable tells these ranks apart."""
    result = python(
        script("""
        import multiprocessing, pickle

        def log(logger, tag, rank):
            logger.add_scalar(tag, rank)

        def train(rank):
            import torch.distributed as dist

            store = dist.FileStore("rendezvous", 2)
            dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
            with sglog.TensorBoardLogger(main_rank=1) as logger:
                log(logger, "rank", rank)
                with open(f"{rank}.pickle", "wb") as file:
                    pickle.dump(logger, file)
                dist.barrier()
                with open(f"{1 - rank}.pickle", "rb") as file:
                    swapped = pickle.load(file)
                dist.destroy_process_group()
                log(swapped, "swapped", rank)
                for method in {"spawn", "fork"} & {*multiprocessing.get_all_start_methods()}:
                    context = multiprocessing.get_context(method)
                    worker = context.Process(target=log, args=(logger, "worker", rank))
                    worker.start()
                    worker.join()

        if __name__ == "__main__":
            context = multiprocessing.get_context("spawn")
            ranks = [context.Process(target=train, args=(rank,)) for rank in (0, 1)]
            for process in ranks:
                process.start()
            for process in ranks:
                process.join()
            with open("1.pickle", "rb") as file:  # this process is rank 0, and no child of rank 1
                log(pickle.load(file), "stranger", 0)
            sys.exit(any(process.exitcode for process in ranks))
        """),
        GLOO_SOCKET_IFNAME=LOOPBACK,
    )
    assert points("rank") == points("swapped") == [(0, 1)]
    assert [value for _, value in points("worker")] == [1] * (2 if os.name == "posix" else 1)
    assert (points("stranger"), "sglog:" in result.stderr) == ([], False)


@pytest.mark.parametrize(
    ("made", "main_rank", "loaded"),
    [
        ("RANK=1", 1, "RANK=0"),
        ("RANK=1", 1, ""),
        ("SGLOG_RANK=1", 1, ""),
        ("RANK=0", 0, "RANK=1"),
        ("", 0, "SLURM_PROCID=1"),
    ],
)
def test_a_pickle_of_the_main_rank_is_silent_elsewhere_even_under_an_equal_pid(
    monkeypatch, made, main_rank, loaded
):
    with monkeypatch.context() as first:
        set_variables(first, made)
        with sglog.TensorBoardLogger(main_rank=main_rank) as logger:
            data = pickle.dumps(logger)
            first.undo()
            set_variables(monkeypatch, loaded)
            pickle.loads(data).add_scalar("x", 1)
    assert points("x") == []


def test_a_pickle_from_a_container_with_this_pid_and_host_name_finds_its_own_rank():
    run(f"""
        import pickle, platform, sglog.distributed.ranks
        os.getpid, platform.node = lambda: {os.getpid()}, lambda: {platform.node()!r}
        sglog.distributed.ranks.global_rank = lambda: 1  # as a process group would say
        with sglog.TensorBoardLogger(main_rank=1) as logger, open("logger.pickle", "wb") as file:
            pickle.dump(logger, file)
    """)
    with pickle.loads(Path("logger.pickle").read_bytes()) as logger:
        logger.add_scalar("x", 1)
    assert points("x") == []


def test_a_silent_ranks_pickle_continues_the_run_of_its_job_on_the_main_rank(monkeypatch):
    with sglog.TensorBoardLogger() as logger:
        monkeypatch.setenv("RANK", "1")
        data = pickle.dumps(sglog.TensorBoardLogger())
        time.sleep(0.02)  # the clock of files is coarser
        logger.add_scalar("x", 0)
    monkeypatch.delenv("RANK")
    with pickle.loads(data) as logger:
        logger.add_scalar("x", 1)
    assert (points("x"), (RUN / "previous").exists()) == ([(0, 0), (1, 1)], False)


TASK = """
    logger = sglog.TensorBoardLogger(experiment_name="own")
    logger.add_scalar("x", 1)
"""


@pytest.mark.parametrize(
    ("variable", "end"),
    [("SLURM_PROCID", ""), ("OMPI_COMM_WORLD_RANK", "logger.close(); logger.close(); os._exit(0)")],
)
def test_an_independent_task_is_told_once_that_it_saves_nothing(variable, end):
    (warning,) = run(f"{TASK}    {end}", **{variable: "1"}).stderr.splitlines()
    assert f"{variable}=1" in warning and "set SGLOG_RANK=0" in warning
    assert not Path("runs").exists()


def test_an_independent_task_that_follows_the_advice_is_saved_and_a_rerun_is_told_again():
    assert run(TASK, SLURM_PROCID="1", SGLOG_RANK="0").stderr == ""
    assert points("x", "runs/own") == [(0, 1)]
    assert run(TASK, SLURM_PROCID="1").stderr.count("SGLOG_RANK") == 1


def test_a_long_task_is_told_before_its_end():
    result = run(
        f"""{TASK}
    print("still early", file=sys.stderr)
    sglog.session.silent_task._GRACE_SECONDS = 0
    logger.add_scalar("x", 2)
    logger.add_scalar("x", 3)
    os._exit(0)
    """,
        SLURM_PROCID="1",
    )
    first, second = result.stderr.splitlines()
    assert (first, "SGLOG_RANK" in second) == ("still early", True)


def test_ranks_with_no_process_group_are_not_told_if_they_are_clearly_of_one_job():
    with sglog.TensorBoardLogger(experiment_name="own"):  # as with JAX or Horovod
        assert run(TASK, SLURM_PROCID="1").stderr == ""
    for variable in ("RANK", "LOCAL_RANK", "SGLOG_RANK"):
        assert run(TASK, SLURM_PROCID="1", SLURM_LOCALID="0", **{variable: "1"}).stderr == ""


@posix_only
def test_tasks_are_told_apart_from_ranks_by_their_process_group():
    code = """
        import multiprocessing, torch.distributed as dist

        def task(rank, size, logs):
            os.environ["SLURM_PROCID"] = str(rank if size == 2 else 1)
            logger = sglog.TensorBoardLogger(checkpoints_dir_path=f"node_{rank}_of_{size}")
            store = dist.FileStore(f"rendezvous{size}", size)
            dist.init_process_group("gloo", store=store, rank=rank, world_size=size)
            if logs:
                logger.add_scalar("x", 1)
            dist.barrier()
            dist.destroy_process_group()

        # A job whose rank 1 never calls its logger, and a task with a group of its own.
        fork = multiprocessing.get_context("fork")
        tasks = [fork.Process(target=task, args=a) for a in [(0, 2, 1), (1, 2, 0), (0, 1, 1)]]
        for process in tasks:
            process.start()
        for process in tasks:
            process.join()
        sys.exit(any(process.exitcode for process in tasks))
    """
    lines = run(code, GLOO_SOCKET_IFNAME=LOOPBACK).stderr.splitlines()
    assert ["node_0_of_1" in line for line in lines if "SGLOG_RANK" in line] == [True]
