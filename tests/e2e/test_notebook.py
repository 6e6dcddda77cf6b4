"""Loggers in a real IPython kernel, and at Python's own prompt."""

import subprocess
import sys
from pathlib import Path

import pytest
from jupyter_client.manager import KernelManager
from readers import manifest, points, wandb_points
from samples import sample

pytestmark = pytest.mark.slow


class Notebook:
    def __init__(self):
        self._manager = KernelManager(ip="127.0.0.1")
        self._manager.shutdown_wait_time = 120  # or a loaded machine has the kernel killed
        self._manager.start_kernel()
        self._client = self._manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(120)

    def run(self, cell, expect="ok"):
        """Returns what the cell printed, and its result by MIME type."""
        got = []
        reply = self._client.execute_interactive(cell, output_hook=got.append, timeout=120)
        assert reply["content"]["status"] == expect, reply["content"]
        printed = "".join(m["content"]["text"] for m in got if m["msg_type"] == "stream")
        results = (m["content"]["data"] for m in got if m["msg_type"] == "execute_result")
        return printed, next(results, None)

    def shut_down(self):
        if self._manager.has_kernel:
            self._client.stop_channels()
            self._manager.shutdown_kernel()


@pytest.fixture
def notebook(wandb_server, monkeypatch, tmp_path):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    notebook = Notebook()
    yield notebook
    notebook.shut_down()


def test_a_cell_that_is_run_twice(notebook, wandb_server):
    cell, folder = sample("notebooks.md", "import sglog"), Path("runs/mnist")
    losses = [(step, 1 / (step + 1)) for step in range(3)]
    printed, _ = notebook.run(cell)
    assert "sglog:" not in printed
    printed, shown = notebook.run(cell)
    assert printed.count("closing the earlier logger") == 1
    first, second = wandb_server.runs
    link = f"/{second.entity}/{second.project}/runs/{second.id}"
    assert str(folder.absolute()) in shown["text/plain"] and link in shown["text/plain"]
    assert f'{link}" target=' in shown["text/html"] and "running" in shown["text/html"]

    notebook.run("1 / 0", expect="error")
    notebook.run("logger.add_scalar('loss', 0.1, 3)")
    notebook.shut_down()
    (earlier,) = folder.glob("previous/*")
    assert points("loss", earlier) == wandb_points(first, "loss") == losses
    assert points("loss", folder) == wandb_points(second, "loss") == [*losses, (3, 0.1)]
    assert manifest(earlier)["status"] == manifest(folder)["status"] == "finished"


def test_pythons_own_prompt():
    lines = "logger = sglog.TensorBoardLogger(resumed=True)\nlogger.add_scalar('loss', 1.0)\n"
    command = [sys.executable, "-i", "-c", "import sglog"]
    done = subprocess.run(command, input=lines * 2, capture_output=True, text=True, timeout=120)
    assert "closing the earlier logger" in done.stderr and "Error" not in done.stderr
    assert points("loss") == [(0, 1.0), (1, 1.0)]
