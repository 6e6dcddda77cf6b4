"""`sglog sync` refuses bad flags. What it sends is tested with the backends and the storage."""

from pathlib import Path

import pytest
from readers import RUN
from small_runs import finished_run

from sglog.cli import main


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--to wand", "Did you mean 'wandb'"),
        ("--to tensorboard", "already"),
        ("--to ./runs", "already"),
        ("--to nope://bucket", "expected a folder or a URL"),
        ("--to wandb --set entty=lab", "Did you mean 'entity'"),
        ("--to wandb --set entity", "NAME=VALUE"),
        ("--to ./copies --set entity=lab", "option for storage"),
        ("--set entity=lab", "needs --to"),
    ],
)
def test_bad_input_changes_nothing(flags, complaint, capsys):
    finished_run()
    before = set(Path().rglob("*"))
    with pytest.raises(SystemExit, match="2"):
        raise SystemExit(main(["sync", str(RUN), *flags.split()]))
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line and set(Path().rglob("*")) == before


def test_a_folder_of_runs_is_told_from_a_run(command, runs):
    assert "For the runs in it" in command("sync", "runs/sweep", expect=2).err
    assert "For the runs in it" not in command("sync", "runs/old", expect=2).err
