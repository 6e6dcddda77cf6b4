"""Finding the checkpoints that transformers saved without telling its callbacks.

It calls none for the save on SIGTERM, and a kill can come between any save and its callback.
`latest_checkpoint` needs this too, so the module does not import transformers.
"""

from __future__ import annotations

from pathlib import Path

from sglog.integrations.checkpoint_follower import CheckpointFollower

SAVER = "transformers"  # the `saver` of its checkpoints, which is stored in the run's catalogue


def add_unannounced(
    follower: CheckpointFollower, output_dir: str | Path, since: float, rotates: bool
) -> None:
    """Follow each whole checkpoint in `output_dir` that was saved after the Unix time `since`."""
    saves = Path(output_dir).glob("checkpoint-*/trainer_state.json")  # written last
    best = follower.best
    for saved, path in sorted((state.stat().st_mtime, state.parent) for state in saves):
        is_whole = not (path / "checkpoint-is-incomplete.txt").exists()
        if saved > since and is_whole and path not in follower:
            follower.add(path, SAVER, rotates=rotates, best=best)
