"""`sglog plot`."""

import json
import math
import re
from pathlib import Path

import numpy as np
from cli_runs import train
from PIL import Image
from readers import strict_json

import sglog
from sglog import EpochNumber
from sglog.cli import chart, curves, main


def test_plot(command, runs):
    flags = ["--tag=valid/*", "--smooth=0.5", "--log-y", "--json"]
    report = strict_json(command("plot", "runs", "runs/a/", *flags, "-o", "out/x.png").out)
    chart = {"tag": "valid/accuracy", "axis": "epoch", "runs": ["a", "b", "sweep/3", "old"]}
    assert report["charts"] == [chart]
    picture = np.asarray(Image.open("out/x.png").convert("RGB"))
    below_the_legend = picture[len(picture) // 8 :]
    for color in [(31, 119, 180), (255, 127, 14), (44, 160, 44), (214, 39, 40)]:
        assert (below_the_legend == color).all(axis=2).any()


def test_plot_tells_the_lone_points_of_many_runs_apart():
    lines = [
        curves.Line(str(run), "x", "step", (np.zeros(1), np.ones(1)), None, np.zeros(0))
        for run in range(40)
    ]
    figure = chart._figure([curves.Panel("x", "step", lines)], {n.run: n.run for n in lines}, False)
    assert len({(line.get_color(), line.get_marker()) for line in figure.axes[0].lines}) == 40


def test_plot_writes_plain_numbers_on_a_logarithmic_scale(command):
    train("a", 0.1, [0.6, 0.2])
    command("plot", "runs", "--log-y", "-o", "x.svg")
    assert r"<!-- $\mathdefault{0.4}$ -->" in Path("x.svg").read_text("utf-8")


def test_plot_keeps_axes_apart_and_names_as_they_are(command):
    with sglog.TensorBoardLogger(experiment_name="_a$b$") as logger:
        logger.add_scalar(r"$\nothing$", 1e308, EpochNumber(0))
        logger.add_scalar(r"$\nothing$", math.nan, 5)
    sglog.TensorBoardLogger(experiment_name="empty").close()
    printed = command("plot", "runs", "-o", "x.svg", "--json", "--log-y")
    assert [chart["axis"] for chart in strict_json(printed.out)["charts"]] == [
        "epoch",
        "global_step",
    ]
    assert printed.err == "sglog: empty has none of these scalars\n"
    texts = re.findall("<!-- (.*) -->", Path("x.svg").read_text("utf-8"))
    assert {"_a$b$", r"$\nothing$"} <= set(texts)


def test_plot_draws_diagnostics_only_if_no_run_has_a_metric(command):
    def drawn():
        charts = strict_json(command("plot", "runs", "-o", "x.png", "--json").out)["charts"]
        return [chart["tag"] for chart in charts]

    with sglog.TensorBoardLogger(experiment_name="starting") as logger:
        logger.add_scalar("system/cpu", 1)
    assert drawn() == ["system/cpu"]
    train("a", 0.1, [0.5])
    assert drawn() == ["valid/accuracy"]


def test_plot_shows_the_middle_of_long_names(command):
    names = [f"resnet18_imagenet_adamw_lr{lr}_wd0.05_bs256_cosine_seed0" for lr in (0.1, 0.3)]
    tag = "activations/model.encoder.layers.10.self_attn.q_proj.weight"
    for name in names:
        with sglog.TensorBoardLogger(experiment_name=name) as logger:
            logger.add_scalar(tag, 1)
    command("plot", "runs", "-o", "x.svg")
    texts = re.findall("<!-- (.*) -->", Path("x.svg").read_text("utf-8"))
    assert set(names) <= set(texts) and tag in "".join(texts)


def test_smoothing_and_thinning():
    values = np.array([1, math.nan, 4, 4])
    np.testing.assert_allclose(curves.smoothed(values, 0.5), [1, math.nan, 3, 25 / 7])
    values = np.zeros(100_003)
    values[[777, 778, 100_001]] = math.nan, 9, -9
    steps, kept = curves.thinned(np.arange(len(values)), values)
    assert len(steps) < 5000 and (steps[0], steps[-1]) == (0, 100_002)
    assert (steps[kept.argmax()], steps[kept.argmin()]) == (778, 100_001)


def test_plot_labels_curves_with_what_differs(command):
    for name, lr in {"a": 0.1, "b": 1 / 3}.items():
        with sglog.TensorBoardLogger(experiment_name=name) as logger:
            config = {"run": name, "optimizer": {"lr": lr}, "seed": 1, "net": {"name": f"${name}$"}}
            config["output"] = f"/scratch/a/long/path/to/the/run/{name}"
            logger.add_config("hp", config)
            logger.add_scalar("loss", 1)
    labels = strict_json(command("plot", "runs", "-o", "x.svg", "--json").out)["labels"]
    assert labels == {"a": "a: lr=0.1, net/name=$a$", "b": "b: lr=0.33333, net/name=$b$"}
    assert set(labels.values()) <= set(
        re.findall("<!-- (.*) -->", Path("x.svg").read_text("utf-8"))
    )


def test_plot_chooses_the_best_runs_or_all(command, monkeypatch):
    def drawn(*flags, expect=0):
        printed = command("plot", "runs", "-o", "x.svg", "--json", *flags, expect=expect)
        return strict_json(printed.out)["charts"][0]["runs"], printed.err

    monkeypatch.setattr(chart, "draw", lambda *_: None)
    for name, accuracies in {"a": [0.1, 0.6], "b": [0.9, math.nan], "c": [math.nan]}.items():
        train(name, 0.1, accuracies)
    with sglog.TensorBoardLogger(experiment_name="a", resumed=True) as logger:
        logger.add_summary({"cost": 3})
    notice = "sglog: drawing the 2 of 3 runs with the highest valid/accuracy\n"
    assert drawn("--top=5") == (["b", "a"], notice)
    assert drawn("--top=1", "--min=valid/accuracy") == drawn("--top=2", "--max=cost") == (["a"], "")
    train("b", 0.1, [0.2])
    assert drawn("--top=1")[0] == ["a"]
    assert drawn("--top=1", "--all")[0][0].startswith("b/previous/")
    Path("runs/a/run.json").write_text('{"format_version": 99}')
    assert drawn(expect=1)[0] == ["b", "c"]


def test_the_top_runs_are_those_of_their_own_best_metric(capsys):
    def top():
        assert main(["plot", "runs", "--top=1", "--json", "-o", "top.svg"]) == 0
        return list(json.loads(capsys.readouterr().out)["labels"])

    train("a", 0.1, [0.2], best_metric="valid/accuracy", best_mode="min")
    train("b", 0.1, [0.9])
    assert top() == ["a"]
    train("c", 0.1, [0.5], best_metric="valid/accuracy", best_mode="max")
    assert top() == ["b"]  # they disagree, so the name decides
