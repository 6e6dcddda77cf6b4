"""A subclass's own `close()` runs once, however the process ends."""

import pytest
from processes import posix_only, run
from readers import manifest, points

JOB = """
class Summing(sglog.TensorBoardLogger):
    def close(self):
        print("closing", flush=True)
        self.add_scalar("summary", 1)
        {rest}

def main():
    {body}

main()
{ending}
"""
DROPPED, TERM = "Summing().add_scalar('x', 0)", "signal.raise_signal(signal.SIGTERM)"


@pytest.mark.parametrize(
    ("ending", "code", "status"),
    [
        ("import gc; gc.collect()", 0, "finished"),
        ("sys.exit(3)", 3, "failed"),
        ("1 / 0", 1, "failed"),
        pytest.param(TERM, -15, "interrupted", marks=posix_only),
    ],
)
def test_it_runs_at_the_end_of_the_process(ending, code, status):
    result = run(JOB.format(rest="super().close()", body=DROPPED, ending=ending), code)
    assert result.stdout == "closing\n"
    assert (points("summary"), manifest()["status"]) == ([(0, 1)], status)


@pytest.mark.parametrize(
    ("rest", "body"),
    [
        ("super().close()", "Summing().close()"),
        ("pass", "with Summing(): pass"),
        ("pass", DROPPED),
        ("raise OSError('no disk')", DROPPED),
    ],
)
def test_it_runs_once_and_the_run_ends_whatever_it_does(rest, body):
    result = run(JOB.format(rest=rest, body=body, ending=""))
    assert result.stdout == "closing\n"
    assert ("close() failed (OSError: no disk)" in result.stderr) == rest.startswith("raise")
    assert (points("summary"), manifest()["status"]) == ([(0, 1)], "finished")
