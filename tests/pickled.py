"""Loading the loggers that earlier versions pickled, into this test's folder."""

import io
import pickle
import pickletools
import re
import uuid
from pathlib import Path
from unittest import mock

from readers import RUN
from wandb_server import API_KEY

from sglog.session import handle

PICKLES = Path(__file__).parent / "pickles/v1"


class _Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if (module, name) == ("pathlib", "PosixPath"):  # the one path is the run folder
            return lambda *parts: RUN.absolute()
        return super().find_class(module, name)


def load_pickle(name, port="00000"):
    """`port` has five digits, like the placeholder."""
    data = (PICKLES / f"{name}.pickle").read_bytes().replace(b":00000", f":{port}".encode())
    data = data.replace(b"d" * 40, API_KEY.encode())
    return _Unpickler(io.BytesIO(data)).load()


def leave_run_of(name, logger_class, **options):
    """Make the closed run that a main rank's pickle stands for, as another process would."""
    texts = (
        str(text) for _, text, _ in pickletools.genops((PICKLES / f"{name}.pickle").read_bytes())
    )
    (run_id,) = (text for text in texts if re.fullmatch("[0-9a-f]{12}", text))
    with mock.patch.object(handle, "uuid", uuid4=lambda: uuid.UUID(run_id.ljust(32, "0"))):
        logger = logger_class("vision", "resnet", checkpoints_dir_path=RUN, **options)
    with logger:
        logger.add_scalar("x", 0)
    del handle._launches[run_id]
