"""Which process is the main rank, by the variables of each launcher."""

import pickle
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from readers import RUN, points

import sglog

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
