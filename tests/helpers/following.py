"""A follower and its jobs as real processes, each job as if on another machine."""

import contextlib
import json
import subprocess
import sys
import threading

from processes import kill_with_children, script, wait_for

# As on a mount whose locks are local to each node, with a clock that is an hour behind.
ON_ANOTHER_MACHINE = """
import fcntl, platform
fcntl.flock, platform.node = lambda *_: None, lambda: "node7"
_time, _time_ns = time.time, time.time_ns
time.time, time.time_ns = lambda: _time() - 3600, lambda: _time_ns() - 3600 * 10**9
"""


class Job:
    """Makes `logger`, and then runs each line of Python that it is told."""

    def __init__(self, logger, env, prelude):
        code = f"""{prelude}
os.environ.update({env!r})
logger = sglog.{logger}
def log(steps):
    for step in steps:
        logger.add_scalar("x", step, step)
    logger.flush()
print("done")
for line in sys.stdin:
    exec(line)
    print("done")
"""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([sys.executable, "-u", script(code)], text=True, **pipes)

    def wait_until_ready(self):
        assert self.process.stdout.readline() == "done\n"
        return self

    def do(self, line):
        print(line, file=self.process.stdin, flush=True)
        self.wait_until_ready()

    def end(self, line=""):
        """Returns the exit code."""
        self.process.communicate(f"{line}\n", timeout=120)
        return self.process.returncode


class Follower:
    def __init__(self, *arguments):
        command = [sys.executable, "-m", "sglog", "sync", "--follow", "--json", *arguments]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.events = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.events.append(json.loads(line))

    def reported(self, event, **wanted):
        wanted["event"] = event
        return [item for item in self.events if wanted.items() <= item.items()]

    def wait_for(self, event, count=1, **wanted):
        return wait_for(lambda: self.reported(event, **wanted)[count - 1 :], timeout=120)[0]

    def stop(self, number):
        """Returns the exit code."""
        self.process.send_signal(number)
        code = self.process.wait(60)
        self._reader.join(5)
        return code


class Cluster(contextlib.ExitStack):
    """Starts jobs and followers, and kills those that are left."""

    def job(self, logger, prelude=ON_ANOTHER_MACHINE, **env):
        return self._keep(Job(logger, env, prelude)).wait_until_ready()

    def follower(self, *arguments):
        return self._keep(Follower(*arguments))

    def _keep(self, started):
        self.enter_context(started.process)
        self.callback(self.kill, started)
        return started

    @staticmethod
    def kill(started):
        if started.process.poll() is None:
            kill_with_children(started.process)
