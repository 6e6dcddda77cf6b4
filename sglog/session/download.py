"""Fetching a checkpoint from wherever the run has it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

from sglog.errors import LoggerError, MissingFileError
from sglog.records import inside
from sglog.run import atomic
from sglog.session.delivery import Delivery
from sglog.session.local import LocalRun
from sglog.storage import remote_run
from sglog.storage.ledger import version_of
from sglog.storage.store import Store
from sglog.trouble import reason


def download(name: str, local: LocalRun, delivery: Delivery) -> Path:
    path = inside(local.folder, name)
    if path.is_file() and _is_latest(name, path, local, delivery):
        return path
    sources: dict[str, Callable[[Path], bool]] = {}
    if uploader := delivery.uploader:
        sources[uploader.name] = functools.partial(_from_store, uploader.store, name)
    for mirror in delivery.mirrors:
        sources[mirror.name] = functools.partial(mirror.backend.download, name)
    failures = []
    for source, fetch in sources.items():
        try:
            with atomic.staged(path) as temporary:
                if not fetch(temporary):
                    raise FileNotFoundError(name)
                if uploader and source == uploader.name:
                    uploader.note_fetched(name, version_of(temporary.stat()))
            return path
        except FileNotFoundError:
            continue
        except Exception as error:
            failures.append(f"{source}: {reason(error)}")
    if failures:  # not "missing": the caller would start training anew
        raise LoggerError(f"could not download {name} ({'; '.join(failures)})")
    # A launch that resumes must not go on from the weights of a run that was set aside.
    if path.is_file() and (
        _is_this_runs(path, local) or not local.manifest.launches[-1]["resumed"]
    ):
        return path
    raise MissingFileError(
        f"this run has no {name} in {' or '.join([str(local.folder), *sources])}"
    )


def _is_latest(name: str, path: Path, local: LocalRun, delivery: Delivery) -> bool:
    """Whether the local file is the run's last save of it, so that no copy can be newer."""
    saved, status = local.index.checkpoints.get(name), path.stat()
    if saved is not None and [saved["bytes"], saved["mtime_ns"]] == version_of(status):
        return True
    is_this_runs = _is_this_runs(path, local)
    if delivery.uploader:
        return is_this_runs and not delivery.uploader.holds_latest(name)
    return is_this_runs and saved is not None and status.st_mtime_ns > saved["mtime_ns"]


def _is_this_runs(path: Path, local: LocalRun) -> bool:
    return path.stat().st_mtime_ns > local.manifest.earlier_run_ns


def _from_store(store: Store, name: str, target: Path) -> bool:
    remote_run.fetch(store, name, target)
    return True
