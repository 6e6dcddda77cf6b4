"""A user's classes and functions, as written for the first release.

Its pickles name them by this module's name, so it must stay importable as `release_user_code`.
"""

import json
from pathlib import Path

import sglog


class LinesBackend(sglog.Backend):
    """Appends each scalar to a file in the working directory."""

    def __init__(self, path):
        self.path = path

    def options(self):
        return {"path": self.path}

    def write(self, record):
        if record.kind == "scalar":
            with Path(self.path).open("a") as file:
                print(json.dumps([record.name, record.step, record.value]), file=file)


class ScaledLogger(sglog.BaseLogger):
    """Has state, an overridden method and a backend of its own."""

    def __init__(self, factor, **options):
        self.factor = factor
        super().__init__(**options)

    def create_backends(self):
        return [LinesBackend("own.jsonl")]

    @sglog.multi_process_safe
    def add_scalar(self, tag, scalar_value, global_step=None):
        super().add_scalar(tag, self.factor * scalar_value, global_step)


def plot(prediction):
    from matplotlib.figure import Figure

    return Figure(figsize=(1, 1), dpi=20)
