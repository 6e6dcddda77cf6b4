"""Checkpoints and other files, to a W&B run and back."""

from __future__ import annotations

import base64
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import wandb

from sglog.backends.wandb import internals
from sglog.backends.wandb.internals import Run
from sglog.backends.wandb.server import Server
from sglog.records import Record, inside
from sglog.run import atomic, folders, layout, saves

_CLIENTS_OWN = re.compile(r"config\.yaml|output\.log|requirements\.txt|diff.*\.patch|wandb-.*")


def name_in_run(name: str) -> str:
    return f"{layout.FILES}/{name}" if _CLIENTS_OWN.fullmatch(name) else name


def send(run: Run, path: Path, name: str) -> None:
    """A link is enough: sglog replaces a checkpoint, and never writes into one."""
    target = inside(Path(run.dir), name)
    try:
        with atomic.staged(target) as temporary:
            os.symlink(path, temporary)
    except OSError:  # Windows, without the right to make links
        atomic.link_or_copy(path, target)
    internals.publish_file(run, name)


def is_held(path: Path, held: Mapping[str, Any] | None) -> bool:
    """Whether the server's file is this one. Some servers' checksums are not an MD5."""
    if held is None or held["sizeBytes"] != path.stat().st_size:
        return False
    return not str(held["md5"]).endswith("==") or held["md5"] == _md5(path)


def _md5(path: Path) -> str:
    return base64.b64encode(folders.file_hash(path, "md5")).decode()


def _collection(run: Run) -> str:
    return f"{re.sub(r'[^A-Za-z0-9._-]', '-', run.id)[:100]}-checkpoint"


def saved_version(record: Record, folder: Path) -> Path | None:
    """The file with what this record's save wrote, if that is still on the disk."""
    paths = (inside(folder, name) for name in (record.meta.get("version"), record.tag) if name)
    return next((path for path in paths if saves.is_save(path, record.meta)), None)


def send_artifact(run: Run, record: Record, path: Path) -> Any:
    metadata = {"axis": record.axis, "step": record.step, "time": record.time}
    artifact = wandb.Artifact(_collection(run), type="model", metadata=metadata)
    artifact.add_file(str(path), name=record.tag, skip_cache=True)
    return run.log_artifact(artifact, aliases=[record.tag])


def find_artifact(server: Server, run: Run, name: str) -> Any:
    """The last version of the checkpoint `name`; None if there is none."""
    api = wandb.Api(overrides={"base_url": server.url}, timeout=30, api_key=server.api_key)
    try:
        return api.artifact(f"{run.entity}/{run.project}/{_collection(run)}:{name}")
    except (ValueError, wandb.errors.CommError) as error:
        if "not found" in str(error).lower():
            return None
        raise


def download(server: Server, run: Run, name: str, target: Path, prefer_artifact: bool) -> bool:
    def from_artifact() -> bool:
        if not layout.is_checkpoint(name) or (artifact := find_artifact(server, run, name)) is None:
            return False
        folder = target.with_name(f"{target.name}-artifact")
        try:
            os.replace(Path(artifact.download(str(folder), skip_cache=True), name), target)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        return True

    def from_files() -> bool:
        if (file := server.files(run, name_in_run(name)).get(name_in_run(name))) is None:
            return False
        server.download(file["url"], target)
        return True

    server.probe()
    return any(fetch() for fetch in (from_artifact, from_files)[:: 1 if prefer_artifact else -1])
