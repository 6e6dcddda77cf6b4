"""Reading a process's rank from the variables of the launchers that started it.

Launchers nest, and a process inherits the variables of them all. Only the innermost one's are
about the process itself, so a variable gives way when another shows that it was inherited.
"""

from __future__ import annotations

import os
from typing import NamedTuple


class LaunchRank(NamedTuple):
    rank: int
    task_variable: str | None = None
    """Where it was read, if from a launcher that also starts unrelated tasks, such as srun."""


class _TaskLauncher(NamedTuple):
    """The names of a launcher's variables. "" where it has none."""

    rank: str
    size: str = ""
    local_rank: str = ""


# The innermost first: mpirun starts its helpers with srun, and each sets the PMI variables too.
_TASK_LAUNCHERS = (
    _TaskLauncher("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    _TaskLauncher("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"),
    _TaskLauncher("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_LOCAL_RANK"),
    _TaskLauncher("PALS_RANKID", local_rank="PALS_LOCAL_RANKID"),
    _TaskLauncher("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    _TaskLauncher("PMIX_RANK"),
    _TaskLauncher("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
)
_UNKNOWN_NODE_SIZE = 1_000_000  # then only the first node's ranks are exact


def launch_rank() -> LaunchRank:
    """The rank that the environment gives this process; 0 if it gives none."""
    node = env_int("NODE_RANK" if "NODE_RANK" in os.environ else "GROUP_RANK") or 0
    local = env_int("LOCAL_RANK") or 0
    rank, launcher = env_int("RANK"), next(filter(_has_several_tasks, _TASK_LAUNCHERS), None)
    if rank is not None and not _is_inherited_rank(rank, node, local, launcher):
        return LaunchRank(rank)
    if launcher is not None and not _has_inner_launcher(launcher, node, local):
        return LaunchRank(env_int(launcher.rank) or 0, launcher.rank)
    return LaunchRank(node * (env_int("LOCAL_WORLD_SIZE") or _UNKNOWN_NODE_SIZE) + local)


def env_int(name: str) -> int | None:
    """An environment variable's whole number. Launchers write -1 for "not distributed"."""
    text = os.environ.get(name, "").strip()
    return int(text) if text.isdecimal() else None


def _has_several_tasks(launcher: _TaskLauncher) -> bool:
    """False for a launcher of a single task, such as the shell of sbatch or `srun --pty`."""
    rank = env_int(launcher.rank)
    if launcher.rank == "PMIX_RANK":  # it has no size, so srun's own variables say more
        return rank not in (None, 0, env_int("SLURM_PROCID"))
    if rank != 0:
        return rank is not None
    if launcher.rank == "SLURM_PROCID" and env_int("SLURM_STEP_ID") is None:
        return False  # the batch script, whatever SLURM_NTASKS says
    return env_int(launcher.size) != 1


def _is_inherited_rank(rank: int, node: int, local: int, launcher: _TaskLauncher | None) -> bool:
    """Whether RANK is that of a whole pod or shell, in which another launcher then ran."""
    if "TORCHELASTIC_RUN_ID" in os.environ:  # torchrun orders its nodes whatever NODE_RANK says
        return rank < local
    if env_int("WORLD_SIZE") == 1:  # a LOCAL_RANK then only picks a GPU
        if launcher is None or "LOCAL_RANK" in os.environ:
            return False
        return env_int(launcher.rank) != env_int("SLURM_PROCID")  # mpirun, within the one pod
    return _is_impossible(rank, node, local)


def _has_inner_launcher(launcher: _TaskLauncher, node: int, local: int) -> bool:
    """Whether the task started ranks of its own, as Lightning does, with only LOCAL_RANK set."""
    if _is_impossible(env_int(launcher.rank) or 0, node, local):
        return True
    if local and env_int(launcher.local_rank) not in (None, local):
        return True
    sizes = {env_int("WORLD_SIZE"), env_int(launcher.size)}
    is_set_as_by_lightning = None not in (env_int("NODE_RANK"), env_int("LOCAL_RANK"), *sizes)
    return is_set_as_by_lightning and len(sizes) == 2


def _is_impossible(rank: int, node: int, local: int) -> bool:
    """A rank comes after those before it on its node, and after one at least on each earlier node.

    A first local rank is never doubted: job scripts export LOCAL_RANK=0 for all their tasks.
    """
    return local > 0 and rank < node + local
