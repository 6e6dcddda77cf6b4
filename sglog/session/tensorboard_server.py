"""A TensorBoard server on localhost that lives as long as its logger."""

from __future__ import annotations

import contextlib
import socket
import subprocess
import sys
from pathlib import Path

import psutil

_HOST = "127.0.0.1"
_DEFAULT_PORT = 6006
_reserved_ports: set[int] = set()  # a server takes seconds to start listening on its port

# Its stdin is a pipe from this process, so the server ends even if this process is killed.
_PROGRAM = """
import os, sys, threading
sys.path[:] = filter(None, sys.path)  # a folder here named "tensorboard" must not be imported
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
from tensorboard import main
main.run_main()
"""


class TensorBoardServer:
    """Runs TensorBoard on `folder` in a subprocess, which serves at `url` until `close`.

    With `port=None` it takes 6006, or else any free port. Raises OSError if a given port is taken.
    """

    def __init__(self, folder: Path, port: int | None) -> None:
        self._port = port = _free_port(port)
        _reserved_ports.add(port)
        self.url = f"http://{_HOST}:{port}/"
        arguments = [f"--logdir={folder}", f"--host={_HOST}", f"--port={port}"]
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def close(self) -> None:
        """Kill the server and its children."""
        _reserved_ports.discard(self._port)
        with contextlib.suppress(psutil.Error):
            for data_server in psutil.Process(self._process.pid).children():
                data_server.kill()
        self._process.kill()
        self._process.communicate()


def _free_port(wanted: int | None) -> int:
    """Return `wanted`, or for None 6006 or else any free port. Raises OSError if it is taken."""
    port = _DEFAULT_PORT if wanted is None else wanted
    try:
        if port in _reserved_ports:
            raise OSError("another logger has it")
        with socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        if wanted is not None:
            raise
        return _free_port(0)
