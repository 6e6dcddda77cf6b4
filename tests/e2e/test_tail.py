"""`sglog tail` as a process, on a real pseudo-terminal and in a pipe, while a job runs."""

import contextlib
import os
import select
import signal
import subprocess
import sys

import pyte
import pytest
from processes import posix_only, start, wait_for
from readers import RUN

import sglog

pytestmark = posix_only

TAIL = [sys.executable, "-m", "sglog", "tail", str(RUN), "--interval=0.05"]
JOB = r"""
    logger = sglog.TensorBoardLogger(resumed=True)
    print("ready")
    for line in sys.stdin:
        exec(line)
        logger.flush()
"""


class Terminal:
    """Runs the command on a pseudo-terminal, and shows what a terminal would."""

    def __init__(self, **env):
        self._near, far = os.openpty()
        self.screen, self.received = pyte.Screen(80, 24), b""
        self._stream = pyte.ByteStream(self.screen)
        self._set_size()
        inherited = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES")}
        env = {**inherited, "TERM": "xterm", "PYTHONUTF8": "1", **env}
        self.process = subprocess.Popen(TAIL, env=env, stdin=far, stdout=far, stderr=far)
        os.close(far)

    def _set_size(self):
        import fcntl
        import struct
        import termios

        size = struct.pack("4H", self.screen.lines, self.screen.columns, 0, 0)
        fcntl.ioctl(self._near, termios.TIOCSWINSZ, size)

    def resize(self, lines, columns):
        self.screen.resize(lines, columns)
        self._set_size()

    def text(self):
        with contextlib.suppress(OSError):  # how Linux reports that the other side has closed
            while select.select([self._near], [], [], 0)[0] and (data := os.read(self._near, 9999)):
                self.received += data
                self._stream.feed(data)
        return "\n".join(self.screen.display)

    def shows(self, *parts):
        return wait_for(lambda: all(map(self.text().__contains__, parts)))

    def exit_code(self):
        wait_for(lambda: self.text() and self.process.poll() is not None)
        self.text()
        assert not self.screen.cursor.hidden and b"\x1b[?1049l" in self.received
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._near)


def tell(job, code):
    print(code, file=job.stdin, flush=True)


@pytest.mark.slow
def test_a_job_that_is_killed_and_requeued():
    with contextlib.closing(Terminal()) as terminal:
        terminal.shows("waiting")
        with start(JOB) as job:
            tell(job, "for step in range(8): logger.add_scalar('[red]loss', 7 - step, step)")
            tell(job, r"logger.alert('\x1b]0;title\x07 [/bold]')")
            terminal.shows("running", "step 7 (", "/s)", "[red]loss", "█▇▆▅▄▃▂▁")
            terminal.shows(r"\x1b]0;title\x07 [/bold]")
        terminal.shows("interrupted")
        with start(JOB) as job:
            tell(job, "logger.add_scalar('[red]loss', float('nan'), 2)")
            terminal.shows("running (launch 2)", "step 2", "nan  2  █▁!")
            terminal.resize(12, 40)
            tell(job, "logger.add_scalars({f'layer/{n}': n for n in range(300)}, 2)")
            terminal.shows("running", "more; --tag chooses")
            tell(job, "logger.close()")
            assert terminal.exit_code() == 0
        assert "finished (launch 2)" in terminal.text() and terminal.screen.title == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_restores_an_ascii_terminal(logger, number):
    for step in range(3):
        logger.add_scalar("é", step)
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with contextlib.closing(Terminal(**locale)) as terminal:
        terminal.shows(r"\xe9", "_=#")
        terminal.process.send_signal(number)
        assert terminal.exit_code() == 130
        assert terminal.received.isascii() and b"Traceback" not in terminal.received


def test_each_line_reaches_a_pipe_at_once():
    with subprocess.Popen(TAIL, stdout=subprocess.PIPE, text=True) as tail:
        try:
            assert "waiting" in tail.stdout.readline()
            with sglog.TensorBoardLogger() as logger:
                logger.add_scalar("loss", 0.5)
                assert "running  step 0" in next(line for line in tail.stdout if "loss=0.5" in line)
            rest = tail.stdout.read()
            assert "finished" in rest and "\x1b" not in rest and tail.wait() == 0
        finally:
            tail.kill()
