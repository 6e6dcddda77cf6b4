"""Real Python processes for tests."""

import contextlib
import os
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import psutil
import pytest

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, fork or a pty")


def wait_for(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition was never met"
        time.sleep(0.02)
    return result


def script(code):
    path = Path(f"script_{uuid.uuid4().hex[:8]}.py")
    path.write_text("import os, signal, sys, time\nimport sglog\n" + textwrap.dedent(code), "utf-8")
    return path


def python(*arguments, expect=0, **env):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **env},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=360,
    )
    assert result.returncode == expect, result.stdout + result.stderr
    return result


def kill_with_children(process):
    """As when the machine is lost: the wandb client's service gets no chance either."""
    family = psutil.Process(process.pid)
    for member in [family, *family.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


def run(code, expect=0, **env):
    return python(script(code), expect=expect, **env)


@contextlib.contextmanager
def start(code):
    """Yields the process once it has printed a line "ready"."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", script(code)], text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
        finally:
            process.kill()


def on_terminal(code, typed=""):
    """What a script shows on a terminal where `typed` is typed."""
    import pty

    screen, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    env = {**os.environ, "TQDM_NCOLS": "200", "TQDM_NROWS": "50"}
    with subprocess.Popen([sys.executable, script(code)], env=env, **streams) as process:
        os.close(terminal)
        os.write(screen, typed.encode())
        shown = b""
        try:
            while chunk := os.read(screen, 4096):
                shown += chunk
        except OSError:  # how Linux reports that the other side has closed
            pass
    os.close(screen)
    assert process.returncode == 0, shown
    return shown.decode()


def sync(folder, *flags, expect=0, **env):
    return python("-m", "sglog", "sync", folder, *flags, expect=expect, **env)
