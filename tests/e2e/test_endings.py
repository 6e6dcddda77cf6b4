"""Every way to end a process, each in a fork of one process, since starting Python is slow."""

import json
import signal
import textwrap
from pathlib import Path

import pytest
from processes import posix_only, python
from readers import manifest, points

pytestmark = posix_only

# A child runs its case at the top level, and then ends as a program does.
FORKING = """
import argparse, asyncio, atexit, contextlib, faulthandler, hashlib, json, multiprocessing
import os, resource, signal, sys, threading, time
import sglog, sglog.session.primary

def new(name="experiment", **options):
    logger = sglog.create_logger({"experiment_name": name, **options})
    for step in range(10):
        logger.add_scalar("x", step)
    return logger

def get_stuck(number):
    threading.Timer(0.2, os.kill, (os.getpid(), number)).start()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for number in (signal.SIGHUP, signal.SIGQUIT):  # nohup and a shell's & ignore them
    signal.signal(number, signal.SIG_DFL)
children = {}
for name in json.loads(sys.argv[1]):
    if not (child := os.fork()):
        os.chdir(name)
        os.dup2(os.open("stderr", os.O_WRONLY | os.O_CREAT), 2)
        signal.alarm(120)
        exec(open("case.py").read())
        break
    children[name] = child
else:
    statuses = {name: os.waitpid(child, 0)[1] for name, child in children.items()}
    print(json.dumps({name: os.waitstatus_to_exitcode(item) for name, item in statuses.items()}))
"""

EXITS = {
    "exit(1)": ("new(); exit(1)", 1, "failed"),
    "quit(code=2)": ("new(); quit(code=2)", 2, "failed"),
    "exit()": ("new(); exit()", 0, "finished"),
    "quit taken early": ("leave = quit; new(); leave('why')", 1, "failed"),
    "a message": ("new(); sys.exit('why')", 1, "failed"),
    "a float": ("new(); sys.exit(0.0)", 1, "failed"),
    "False": ("new(); sys.exit(False)", 0, "finished"),
    "argparse": ("new(); argparse.ArgumentParser().error('why')", 2, "failed"),
    "in a thread": ("new(); threading.Thread(target=sys.exit, args=[1]).start()", 0, "finished"),
    "a thread's error": ("new(); threading.Thread(target=lambda: 1 / 0).start()", 0, "finished"),
    "caught": ("new()\nwith contextlib.suppress(SystemExit): exit(1)", 0, "finished"),
    "caught and kept": (
        "new()\ntry: sys.exit(1)\nexcept SystemExit as error: kept = error",
        0,
        "finished",
    ),
    "caught in main": (
        """
        def main():
            new()
            with contextlib.suppress(SystemExit): sys.exit(2)
        sys.exit(main())
        """,
        0,
        "finished",
    ),
    "caught and raised": ("new()\ntry: sys.exit(3)\nexcept SystemExit: raise", 3, "failed"),
    "a second logger": ("new('first').close(); new(); sys.exit(1)", 1, "failed"),
    "another has closed": ("new(); new('other').close(); exit(1)", 1, "failed"),
    "StopIteration": ("new(); next(iter([]))", 1, "failed"),
    "StopIteration in with": ("with new(): next(iter([]))", 1, "failed"),
    "StopIteration handled": (
        "logger = new()\ntry: next(iter([]))\nexcept StopIteration: logger.close()",
        0,
        "finished",
    ),
    "StopIteration in a worker": (
        "def work(): new(); next(iter([]))\n"
        "multiprocessing.get_context('fork').Process(target=work).start()",
        0,
        "failed",
    ),
    "with in except": (
        "logger = new()\ntry: 1 / 0\nexcept Exception:\n with logger: pass",
        0,
        "finished",
    ),
    "close in with in except": (
        "logger = new()\ntry: 1 / 0\nexcept Exception:\n with logger: logger.close()",
        0,
        "finished",
    ),
    "a stack closed in except": (
        """
        stack = contextlib.ExitStack()
        stack.enter_context(new())
        try: 1 / 0
        except Exception: stack.close()
        """,
        0,
        "finished",
    ),
    "close in except": (
        "logger = new()\ntry: 1 / 0\nexcept Exception: logger.close()",
        0,
        "failed",
    ),
    "raised again": ("try: 1 / 0\nexcept Exception: new(); raise", 1, "failed"),
    "raised again in with": ("try: 1 / 0\nexcept Exception:\n with new(): raise", 1, "failed"),
    "atexit, an error": ("atexit.register(new().close); 1 / 0", 1, "failed"),
    "atexit, an exit": ("atexit.register(new().close); sys.exit(4)", 4, "failed"),
    "excepthook": (
        "logger = new(); sys.excepthook = lambda *_: logger.close(); 1 / 0",
        1,
        "failed",
    ),
    "an error that a notebook caught": (
        "import code; new(); code.InteractiveInterpreter().runsource('1 / 0')",
        0,
        "finished",
    ),
    "an exit after Ctrl-C": (
        "new()\ntry: raise KeyboardInterrupt\nexcept KeyboardInterrupt: sys.exit(130)",
        130,
        "interrupted",
    ),
    "a cancelled task": (
        """
        async def train():
            with new():
                asyncio.current_task().cancel()
                await asyncio.sleep(100)
        with contextlib.suppress(asyncio.CancelledError): asyncio.run(train())
        """,
        0,
        "interrupted",
    ),
    "raise in with": ("with new(): raise SystemExit(1)", 1, "failed"),
    "exit taken early, finally": (
        "from sys import exit\nlogger = new()\ntry: exit(1)\nfinally: logger.close()",
        1,
        "failed",
    ),
}

NAMES = ("SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU")
USR1 = "signal.raise_signal(signal.SIGUSR1)"
HANDLER = "signal.signal(signal.SIGUSR1, lambda *_: heard.append(1))"
SIGNALS = {
    **{
        name: (
            f"new(); signal.raise_signal(signal.{name})",
            -getattr(signal, name, 0),
            "interrupted",
        )
        for name in NAMES
    },
    "stuck": ("new(); get_stuck(signal.SIGHUP)", -1, "interrupted"),
    "stuck, with a SIGTERM handler": (
        "signal.signal(signal.SIGTERM, print); new(); get_stuck(signal.SIGHUP)",
        -1,
        "interrupted",
    ),
    "stuck, after a handler came and went": (
        """
        new()
        signal.signal(signal.SIGHUP, signal.signal(signal.SIGHUP, print))
        get_stuck(signal.SIGHUP)
        """,
        -1,
        "interrupted",
    ),
    "nohup": (
        "signal.signal(signal.SIGHUP, signal.SIG_IGN); new(); signal.raise_signal(signal.SIGHUP)",
        0,
        "finished",
    ),
    "an earlier handler": (f"heard = []; {HANDLER}; new(); {USR1}; assert heard", 0, "finished"),
    "a later handler": (f"heard = []; new(); {HANDLER}; {USR1}; assert heard", 0, "finished"),
    "a later handler that calls ours": (
        f"new(); ours = signal.signal(signal.SIGUSR1, lambda *given: ours(*given)); {USR1}",
        0,
        "finished",
    ),
    "a one-shot handler": (
        f"""
        new()
        ours = signal.signal(signal.SIGUSR1, lambda *_: signal.signal(signal.SIGUSR1, ours))
        sys.setswitchinterval(10)  # the watchdog wakes only when ours is back
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        {USR1}
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1])
        time.sleep(3)
        """,
        0,
        "finished",
    ),
    "a handler only if the signal is free": (
        f"""
        heard = []
        new()
        if signal.getsignal(signal.SIGUSR1) in (None, signal.SIG_DFL): {HANDLER}
        {USR1}
        assert heard
        """,
        0,
        "finished",
    ),
    "an earlier native handler": (
        f"faulthandler.register(signal.SIGUSR1); new(); {USR1}",
        0,
        "finished",
    ),
    "a later native handler": (
        f"logger = new(); faulthandler.register(signal.SIGUSR1); logger.close(); {USR1}",
        0,
        "finished",
    ),
    "ours is put back after its logger has closed": (
        """
        with new("first"): ours = signal.signal(signal.SIGTERM, print)
        signal.signal(signal.SIGTERM, ours)
        new()
        signal.raise_signal(signal.SIGTERM)
        """,
        -15,
        "interrupted",
    ),
    "closed in a thread": (
        """
        thread = threading.Thread(target=new().close)
        thread.start(), thread.join()
        signal.raise_signal(signal.SIGHUP)
        """,
        -1,
        "finished",
    ),
    "process 1": (
        "os.getpid = lambda: 1; new(); assert signal.getsignal(signal.SIGHUP) is signal.SIG_DFL",
        0,
        "finished",
    ),
    "opted out": (
        "new(handle_signals='false').flush(); signal.raise_signal(signal.SIGTERM)",
        -15,
        "running",
    ),
    "opted out, an exit": ("new(handle_signals=False); exit(1)", 1, "failed"),
    "opted out, beside another": (
        "new(handle_signals=False); new('other'); signal.raise_signal(signal.SIGTERM)",
        -15,
        "interrupted",
    ),
    "opted out, after another": (
        "other = new('other'); new(handle_signals=False).flush(); other.close()\n"
        "signal.raise_signal(signal.SIGTERM)",
        -15,
        "running",
    ),
}


@pytest.mark.parametrize("cases", [EXITS, SIGNALS], ids=["exits", "signals"])
def test_the_exit_code_is_unchanged_the_status_fits_and_nothing_is_lost(cases):
    for name, (code, _, _) in cases.items():
        Path(name).mkdir()
        Path(name, "case.py").write_text(textwrap.dedent(code))
    codes = json.loads(python("-c", FORKING, json.dumps(list(cases))).stdout)
    wrong = {}
    for name, (_, code, status) in cases.items():
        folder = Path(name, "runs/experiment")
        found = (codes[name], manifest(folder)["status"], len(points("x", folder)))
        if found != (code, status, 10):
            wrong[name] = (*found, Path(name, "stderr").read_text()[-300:])
    assert wrong == {}
