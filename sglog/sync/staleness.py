"""Telling whether the run went on in storage after its folder was left behind or copied."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from sglog.checkpoints import is_part_of_a_save
from sglog.format import Launch, Manifest, layout
from sglog.sync.ledger import Ledger


def is_stale(
    folder: Path, local: Manifest, remote: Manifest, sizes: Mapping[str, int], ledger: Ledger
) -> bool:
    """Whether storage has a launch, the end of one, or records that the folder has never had.

    `sizes` are those of the stored files. A record file that the ledger accounts for, and that
    is now too short, is damaged rather than stale.
    """
    ours = {_key(launch): launch for launch in local.launches}
    if any(_certainty(launch) > _certainty(ours.get(_key(launch))) for launch in remote.launches):
        return True
    return any(
        size > max(_size(folder / name), ledger.size_of(name) or 0)
        for name, size in sizes.items()
        if layout.SEGMENT.fullmatch(name)
    )


def is_later_run(remote: Manifest, local: Manifest) -> bool:
    """Whether storage holds another run, which was begun or continued after the folder's."""
    is_later = remote.last_started > local.last_started or (remote.created or "") > (
        local.created or ""
    )
    return remote.id != local.id and is_later


def contest(ledger: Ledger, stored: Iterable[str], has_diverged: bool) -> None:
    """Note which stored files a stale folder must not simply overwrite.

    These are the user's own, and the checkpoints too if the folder `has_diverged`: if it has also
    had a launch, which did not know of those in storage.
    """
    for name in stored:
        if has_diverged if is_part_of_a_save(name) else not layout.is_reserved(name):
            ledger.contested.add(name)


def merge_launches(local: Manifest | None, remote: Manifest) -> Manifest:
    """Return the stored manifest with the launches of both copies, each as it is best known."""
    if local is not None:
        by_certainty = sorted([*local.launches, *remote.launches], key=_certainty)
        launches = {_key(launch): launch for launch in by_certainty}
        remote.launches = sorted(launches.values(), key=_key)
        remote.status = remote.launches[-1].status or remote.status
        remote.settings = local.settings  # where storage is, as seen from this machine
    return remote


def _key(launch: Launch) -> tuple[str, int]:
    return launch.started, launch.pid


def _certainty(launch: Launch | None) -> int:
    """Rank what a copy knows of a launch. "interrupted" is also the guess for an unseen end."""
    if launch is None:
        return 0
    return 1 if launch.ended is None else 2 if launch.status == "interrupted" else 3


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
