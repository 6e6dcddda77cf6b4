"""What the first release stored, moved into this test's folder. See `fixtures/README.md`."""

import base64
import io
import json
import os
import pickle
import pickletools
import re
import shutil
from pathlib import Path
from unittest import mock

from paths import FIXTURES
from readers import RUN
from wandb_server import API_KEY, Row, Run

from sglog.session import ref

V1 = FIXTURES / "v1"
_PROJECT, _PICKLED_RUN = "/tmp/project", "/tmp/sglog-pickled-run"


def _here(text):
    return text.replace(_PROJECT, os.getcwd()).replace(_PICKLED_RUN, str(RUN.absolute()))


def restore(name, *parts):
    """Copy a fixture's `runs` and `store`, or only these parts, with the times that git drops."""
    for path, mtime in json.loads((V1 / name / "mtimes.json").read_text()).items():
        target = Path(path)
        if target.parts[0] in (parts or ("runs", "store")):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(V1 / name / path, target)
            if target.suffix == ".json":  # not the records, which are known by their offsets
                target.write_text(_here(target.read_text()))
            os.utime(target, ns=(mtime, mtime))


def restore_wandb(name, server):
    """Give the stand-in server the run as W&B held it."""
    held = json.loads((V1 / name / "wandb_server.json").read_text())
    run = Run(held["id"], held["project"], held["entity"], held["attrs"], held["config"])
    run.summary, run.summaries = held["summary"], [(0.0, held["summary"])]
    run.rows = [Row(offset, line, 0.0) for offset, line in enumerate(held["history"])]
    run.files = {name: base64.b64decode(data) for name, data in held["files"].items()}
    server.runs.append(run)
    return run


class _Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if (module, name) == ("pathlib", "PosixPath"):
            return lambda *parts: Path(_here(Path(*parts).as_posix()))
        return super().find_class(module, name)


def _read_pickle(name):
    return (V1 / f"pickles/{name}.pickle").read_bytes()


def load_pickle(name, port="00000"):
    """Unpickle with this test's folder, key and port in place of the placeholders."""
    data, pieces = _read_pickle(name), []
    operations = list(pickletools.genops(data))
    ends = [start for _, _, start in operations[1:]] + [len(data)]
    for (opcode, argument, start), end in zip(operations, ends, strict=True):
        if opcode.name.endswith("UNICODE"):
            text = _here(argument).replace(":00000", f":{port}").replace("d" * 40, API_KEY).encode()
            pieces.append(pickle.BINUNICODE + len(text).to_bytes(4, "little") + text)
        elif opcode.name != "FRAME":  # optional, and its length would be wrong now
            pieces.append(data[start:end])
    return _Unpickler(io.BytesIO(b"".join(pieces))).load()


def leave_run_of(name, logger_class, **options):
    """Make the closed run that a main rank's pickle stands for, as another process would."""
    texts = (str(text) for _, text, _ in pickletools.genops(_read_pickle(name)))
    (run_id,) = (text for text in texts if re.fullmatch("[0-9a-f]{12}", text))
    with mock.patch.object(ref, "new_run_id", return_value=run_id):
        logger = logger_class("vision", "resnet", checkpoints_dir_path=RUN, **options)
    with logger:
        logger.add_scalar("x", 0)
    del ref._launches[run_id]
