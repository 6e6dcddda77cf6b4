"""Runs with a copy in remote storage, and ways to damage a file."""

import io
from pathlib import Path

import numpy as np
import torch
from readers import RUN

import sglog

DAMAGES = {
    "emptied": lambda data: b"",
    "halved": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "holed": lambda data: data[: len(data) // 2] + bytes(40) + data[len(data) // 2 + 40 :],
}


class Folder:
    """A folder as the store, with the methods of `s3_server.Bucket`."""

    def __init__(self):
        self.url = str(Path("mount").absolute())

    def names(self, prefix=""):
        root = Path(self.url, prefix)
        files = (path for path in root.rglob("*") if path.is_file() and "-tmp-" not in path.name)
        return {path.relative_to(root).as_posix() for path in files}

    def read(self, key):
        return Path(self.url, key).read_bytes()

    def contents(self, prefix=""):
        return {name: self.read(prefix + name) for name in self.names(prefix)}

    def write(self, key, data):
        Path(self.url, key).write_bytes(data)

    def delete(self, key):
        Path(self.url, key).unlink()


def local_files():
    files = {path.relative_to(RUN).as_posix(): path for path in RUN.rglob("*") if path.is_file()}
    return {
        name: path.read_bytes()
        for name, path in files.items()
        if name[0] != "." or "listings" in name
    }


def log_a_bit(logger, value=1):
    logger.add_config("c", {"value": value})
    logger.add_scalars({"x": value})
    logger.add_image("image", np.full((2, 2), value))
    logger.add_checkpoint("ckpt_latest", {"value": value})


def damage(path, how):
    """Damages the file in place, and returns what it held."""
    data = path.read_bytes()
    path.write_bytes(DAMAGES[how](data)[: len(data)])
    assert path.read_bytes() != data
    return data


def stored_checkpoints(store, prefix="experiment/"):
    names = [name for name in store.names(prefix) if name.endswith(".pth")]
    return {name: torch.load(io.BytesIO(store.read(prefix + name))) for name in names}


def stored_points(store, tag, name="experiment"):
    return sglog.read_run(f"{store.url}/{name}").scalars(tag).values.tolist()
