"""Reading a process's rank from the environment variables of the launchers that started it.

Launchers nest, and a process inherits the variables of them all. Only the innermost one's are about
the process itself, so a variable is ignored when another shows that it was inherited.
"""

from __future__ import annotations

import os
from typing import NamedTuple


class LaunchRank(NamedTuple):
    """A rank that was read from the environment."""

    rank: int
    task_variable: str | None = None
    """The variable that held it, if its launcher also numbers unrelated tasks, as srun does."""


class _TaskLauncher(NamedTuple):
    """The names of the variables that a launcher such as srun or mpirun sets; "" if it has none."""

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
_UNKNOWN_NODE_SIZE = 1_000_000  # without LOCAL_WORLD_SIZE, only node 0's ranks are exact


def launch_rank() -> LaunchRank:
    """Return the rank that the environment gives this process, or 0 if it gives none."""
    node = env_int("NODE_RANK" if "NODE_RANK" in os.environ else "GROUP_RANK") or 0
    local = env_int("LOCAL_RANK") or 0
    rank, launcher = env_int("RANK"), next(filter(_has_several_tasks, _TASK_LAUNCHERS), None)
    if rank is not None and not _is_inherited_rank(rank, node, local, launcher):
        return LaunchRank(rank)
    if launcher is not None and not _has_inner_launcher(launcher, node, local):
        return LaunchRank(env_int(launcher.rank) or 0, launcher.rank)
    return LaunchRank(node * (env_int("LOCAL_WORLD_SIZE") or _UNKNOWN_NODE_SIZE) + local)


def env_int(name: str) -> int | None:
    """Return an environment variable as a whole number from 0 up, or None if it is not one.

    That includes -1, which launchers write for "not distributed".
    """
    text = os.environ.get(name, "").strip()
    return int(text) if text.isdecimal() else None


def _has_several_tasks(launcher: _TaskLauncher) -> bool:
    """Return whether this launcher started several tasks, unlike sbatch or `srun --pty`."""
    rank = env_int(launcher.rank)
    if launcher.rank == "PMIX_RANK":  # it has no size, so srun's own variables say more
        return rank not in (None, 0, env_int("SLURM_PROCID"))
    if rank != 0:
        return rank is not None
    if launcher.rank == "SLURM_PROCID" and env_int("SLURM_STEP_ID") is None:
        return False  # the batch script, whatever SLURM_NTASKS says
    return env_int(launcher.size) != 1


def _is_inherited_rank(rank: int, node: int, local: int, launcher: _TaskLauncher | None) -> bool:
    """Return whether RANK is that of a whole pod or shell, in which another launcher then ran."""
    if "TORCHELASTIC_RUN_ID" in os.environ:  # torchrun orders its nodes whatever NODE_RANK says
        return rank < local
    if env_int("WORLD_SIZE") == 1:  # a LOCAL_RANK then only picks a GPU
        if launcher is None or "LOCAL_RANK" in os.environ:
            return False
        return env_int(launcher.rank) != env_int("SLURM_PROCID")  # mpirun, within the one pod
    return _is_impossible(rank, node, local)


def _has_inner_launcher(launcher: _TaskLauncher, node: int, local: int) -> bool:
    """Return whether the task started ranks of its own, as Lightning does without setting RANK."""
    if _is_impossible(env_int(launcher.rank) or 0, node, local):
        return True
    if local and env_int(launcher.local_rank) not in (None, local):
        return True
    sizes = {env_int("WORLD_SIZE"), env_int(launcher.size)}
    is_set_as_by_lightning = None not in (env_int("NODE_RANK"), env_int("LOCAL_RANK"), *sizes)
    return is_set_as_by_lightning and len(sizes) == 2


def _is_impossible(rank: int, node: int, local: int) -> bool:
    """Return whether `rank` is too low for a process with this node rank and local rank.

    A rank comes after those before it on its node, and after at least one on each earlier node.
    Local rank 0 always passes, because job scripts export LOCAL_RANK=0 for all their tasks.
    """
    return local > 0 and rank < node + local
