"""Ranks and independent tasks as real processes, with and without a process group."""

import os
import pickle
import platform
import sys
from pathlib import Path

import pytest
from processes import posix_only, python, run, script
from readers import points

import sglog

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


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
