"""What all commands share: help, errors and the choice of tags."""

from readers import RUN, strict_json

import sglog
from sglog import EpochNumber


def test_help_version_and_errors(command, runs):
    assert command("--version").out == f"sglog {sglog.__version__}\n"
    for name in ("ls", "show", "tail", "plot", "export", "sync"):
        assert name in command("--help").out
        assert "--json" in command(name, "--help").out
    for arguments, complaint in {
        "": "required: COMMAND",
        "list": "invalid choice",
        "ls nowhere": "nowhere does not exist",
        "ls ~no-such-user/runs": "does not exist",
        "export runs/a -o ~no-such-user/x.csv": "No such file",
        "ls --sort valid/acuracy": "Did you mean 'valid/accuracy'?",
        "ls --sort *": "needs one metric",
        "show runs": "is not a run",
        "export runs/a --tag loss": "no scalar matches 'loss'",
        "export runs/a -o runs": "runs",
        "ls --summary x": "no summary matches 'x'",
        "tail runs": "folder of runs; name one, such as runs/a",
        "tail . --once": "folder of runs; name one, such as ./runs/a",
        "tail runs/a/run.json": "is not a folder",
        "tail nowhere --once": "there is no run at nowhere",
        "tail runs/a --interval 0": "expected seconds",
        "export runs --tag loss": "no scalar matches 'loss'",
        "plot runs -o x.png --top 0": "from 1 up",
        "plot runs -o x.png --max loss": "for --top",
        "plot runs/a runs/b -o x.png --top 1 --min valid/acuracy": "Did you mean",
        "plot runs/old -o x.png --top 1 --tag top/1": "add --min METRIC or --max METRIC",
        "plot runs/a": "required: -o",
        "plot runs/a -o x.bmp": "expected .png",
        "plot runs/a -o x.png --smooth 1": "below 1",
        "plot runs/a -o x.png --tag loss": "no scalar matches",
    }.items():
        printed = command(*arguments.split(), expect=2)
        (line,) = printed.err.splitlines()
        assert line.startswith("sglog: ") and complaint in line and not printed.out


def test_a_tag_chooses_all_of_its_axes(command):
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("loss", 1, 900)
        logger.add_scalar("loss", 2, EpochNumber(3))
        logger.add_scalar("loss (ema)", 3, 900)

    def exported(glob):
        rows = map(strict_json, command("export", RUN, "--tag", glob, "--json").out.splitlines())
        return [(row["axis"], row["value"]) for row in rows]

    assert exported("loss") == [("global_step", 1), ("epoch", 2)]
    assert exported("loss (epoch)") == [("epoch", 2)]
    shown = strict_json(command("show", RUN, "--tag=loss", "--json").out)
    assert list(shown["scalars"]) == ["loss", "loss (epoch)"]
    drawn = strict_json(command("plot", RUN, "--tag=loss", "-o", "x.png", "--json").out)
    assert [chart["axis"] for chart in drawn["charts"]] == ["epoch", "global_step"]
