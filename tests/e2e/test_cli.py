"""The `sglog` command as a process: pipes, terminals, locales and runs of other processes."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cli_runs import train, without_times
from processes import on_terminal, posix_only, python, start
from readers import RUN

import sglog

HOSTILE = "é\x1b[2J\n\u202e"


def test_ls_tells_a_killed_run_from_a_live_one(command):
    with start("logger = sglog.TensorBoardLogger(); print('ready'); time.sleep(200)"):
        assert without_times(command("ls").out)[1] == ["experiment", "running", "-"]
    assert without_times(command("ls").out)[1] == ["experiment", "interrupted", "-"]


def test_export_to_a_reader_that_leaves():
    train("a", 0.1, range(20_000))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "sglog", "export", "runs/a"], **pipes) as export:
        assert export.stdout.readline() == b"tag,axis,step,time,value\n"
        export.stdout.close()
        assert (export.stderr.read(), export.wait()) == (b"", 141)


@pytest.fixture
def hostile():
    with sglog.TensorBoardLogger() as logger:
        logger.add_config("hp", {HOSTILE: HOSTILE})
        logger.add_scalar(HOSTILE, 1, sglog.Step(HOSTILE, 0))


@posix_only
def test_a_run_cannot_steer_the_terminal(hostile):
    shutil.copytree(RUN, f"runs/{HOSTILE}")
    Path(f"runs/{HOSTILE}/records.0.jsonl").write_text("damage\n")
    shown = on_terminal(f"""
        from sglog.cli import main
        main(["ls"]), main(["show", {f"runs/{HOSTILE}"!r}]), main(["export", {str(RUN)!r}])
    """)
    assert "damaged line 1" in shown and r"\x1b[2J\n\u202e" in shown
    assert "\x1b" not in shown and "\u202e" not in shown


def test_an_ascii_locale(hostile):
    code = (
        f"from sglog.cli import main; main(['ls']); main(['export', {str(RUN)!r}, '-o', 'x.csv'])"
    )
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert r"\xe9" in python("-c", code, **locale).stdout
    assert HOSTILE in Path("x.csv").read_text("utf-8")
