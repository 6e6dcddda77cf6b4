"""What a running TensorBoard serves, in both of its loaders."""

import html
import os
import re
import shutil
import socket

import numpy as np
import pytest
import requests
from processes import sync, wait_for
from readers import LOADERS, RUN, Board, pixels, points, tensorboard
from s3_server import free_port, is_listening

import sglog
from sglog import EpochNumber, GlobalBatchStepNumber

TEXT = "a*b*c __init__ <b>\n```\n<script>alert(1)</script> | # &amp;"


def shown(page):
    return html.unescape(re.sub(r"<[^>]+>", "", page)).strip()


@pytest.mark.parametrize("loader", LOADERS)
def test_every_kind_is_served(logger, loader):
    logger.add_config("c", {"lr": 0.5, "sizes": [1, 2], "net": {"name": "cnn"}})
    logger.add_scalars({f"key {number}%": number for number in range(20)}, 3)
    for value, step in enumerate([0, 1, 1, 2]):
        logger.add_scalar("repeated", value, step)
    logger.add_image("image", np.full((3, 2, 2), 0.5))
    logger.add_video("video", np.random.default_rng(0).random((4, 3, 8, 8)))
    logger.add_audio("audio", np.zeros(80))
    logger.add_histogram("histogram", [0, 1, 1, 2], bins=2)
    logger.add_text("text", TEXT)
    logger.add_text("markdown", "**bold**", markdown=True)
    logger.add_table("table", [["*a* <b>`"]], columns=["__c__"])
    logger.flush()
    logger.add_scalar("last", 1)
    logger.close()
    assert len(list(RUN.glob("*tfevents*"))) == 1
    with tensorboard(RUN, loader) as board:
        board.wait_for_tag("last")
        assert [board.points(f"key {n}%") for n in range(20)] == [[(3, n)] for n in range(20)]
        assert board.points("repeated") == [(0, 0), (1, 2), (2, 3)]
        assert board.hparams() == {"lr": 0.5, "sizes": "[1, 2]", "net/name": "cnn"}
        assert (pixels(board.images("image")[0].content) == 128).all()
        assert board.images("video")[0].headers["Content-Type"] == "image/gif"
        assert board.tags("audio") == {"audio"}
        ((_, _, bins),) = board.get("plugin/histograms/histograms", run=".", tag="histogram").json()
        assert bins == [[0, 1, 1], [1, 2, 3]]
        assert shown(board.texts("text")[0]) == TEXT
        assert "<strong>bold</strong>" in board.texts("markdown")[0]
        assert shown(board.texts("table")[0]) == "__c__*a* <b>`"


@pytest.mark.slow
@pytest.mark.parametrize(("loader", "config"), [("rust", {}), ("python", {"lr": 0.5})])
def test_the_summary_is_in_the_hparams_table_and_alerts_are_text(loader, config):
    with sglog.TensorBoardLogger(best_metric="loss") as logger:
        for loss in (3, 2, 1):
            logger.add_scalar("loss", loss)
        logger.add_summary({"accuracy": 0.75, "loss": 9})
    with sglog.TensorBoardLogger(resumed=True, training_params=config or None) as logger:
        logger.add_scalar("loss", 4, 2)
        logger.add_summary({"accuracy": 0.5})
        logger.alert("Hello", TEXT)
    wanted = {"loss": 4, "accuracy": 0.5, "loss (summary)": 9, "best/step": 1, "best/loss": 2}
    with tensorboard(RUN.parent, loader) as board:  # it finds no metrics for the run "."
        board.wait_for_tag("accuracy", RUN.name)
        wait_for(lambda: board.results() == wanted)
        assert board.hparams() == (config or {"config": "none"})
        assert board.points("accuracy", RUN.name) == [(0, 0.5)]
        (alert,) = board.get("plugin/text/text", run=RUN.name, tag="sglog/alerts").json()
        assert shown(alert["text"]) == f"WARNING: Hello\n{TEXT}"


def train(logger, batches, launch):
    for batch in batches:
        logger.add_scalar("loss", launch, GlobalBatchStepNumber(batch))
        if batch % 2:
            logger.add_scalar("accuracy", launch, EpochNumber(batch // 2))


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("watched", [False, True])
def test_a_restart_from_an_earlier_checkpoint_leaves_one_clean_curve(loader, watched):
    def restart():
        with sglog.TensorBoardLogger(resumed=True, training_params={"lr": 2}) as logger:
            train(logger, range(4, 7), launch=2)
            logger.flush()
            logger.add_scalar("second", 1)

    with sglog.TensorBoardLogger(training_params={"lr": 1}) as logger:
        train(logger, range(8), launch=1)
        logger.add_scalar("first", 1, 1000)
    if not watched:
        restart()
    with tensorboard(RUN, loader) as board:
        board.wait_for_tag("first")
        if watched:
            restart()
        board.wait_for_tag("second")
        assert board.points("loss") == [(n, 1 if n < 4 else 2) for n in range(7)]
        assert board.points("accuracy") == [(0, 1), (1, 1), (2, 2)]
        assert board.points("first") == [(1000, 1)]
        if not watched:
            assert board.hparams() == {"lr": 2}
    assert len(points("loss")) == 11


@pytest.mark.slow
@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize(("stored_steps", "is_synced"), [(0, False), (3, True), (8, False)])
def test_a_lost_machines_events_are_completed_from_its_records(loader, stored_steps, is_synced):
    def event_sizes():
        return {path.name: path.stat().st_size for path in RUN.glob("events.*")}

    with sglog.TensorBoardLogger(training_params={"lr": 1}) as logger:
        for step in range(9):
            logger.flush()
            if step == stored_steps:
                sizes = event_sizes()
            if step == 0:
                logger.add_config("c", {"depth": 2})
            if step < 8:
                logger.add_scalar("loss", 1, step)
                logger.add_image("image", np.full((2, 2), step, np.uint8), global_step=step)
                logger.add_checkpoint("c", {})
        shutil.copytree(RUN, "store/experiment")
    for name in event_sizes():
        os.truncate(f"store/experiment/{name}", sizes.get(name, 0))
    shutil.rmtree(RUN)
    if is_synced:
        sync("store/experiment")

    with sglog.TensorBoardLogger(storage_location="store", resumed=True, strict=True) as logger:
        logger.add_scalar("loss", 2, 6)
        logger.add_scalar("last", 1)

    with tensorboard(RUN, loader) as board:
        board.wait_for_tag("last")
        assert board.points("loss") == [*((step, 1) for step in range(6)), (6, 2)]
        assert [pixels(image.content).max() for image in board.images("image")] == [*range(8)]
        assert board.hparams()["depth"] == 2
    drawn = b"".join(path.read_bytes() for path in RUN.glob("events.*"))
    assert drawn.count(b"\x89PNG") == 8


def test_launch_tensorboard(capsys):
    port = free_port()
    with sglog.TensorBoardLogger(launch_tensorboard=True, tensorboard_port=port) as logger:
        assert capsys.readouterr().out == f"TensorBoard: http://127.0.0.1:{port}/\n"
        logger.add_scalar("x", 1)
        logger.flush()
        wait_for(lambda: is_listening(port))
        Board(f"http://127.0.0.1:{port}").wait_for_tag("x")
        assert f'href="http://127.0.0.1:{port}/"' in logger._repr_mimebundle_()["text/html"]
    assert "href" not in logger._repr_mimebundle_()["text/html"]
    with pytest.raises(requests.ConnectionError):
        requests.get(f"http://127.0.0.1:{port}", timeout=5)


def test_a_taken_port_is_only_a_warning(warnings):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        sglog.TensorBoardLogger(launch_tensorboard=True, tensorboard_port=port).close()
    assert f"cannot launch TensorBoard on port {port}" in warnings()[0]


def test_two_launched_servers_get_two_ports(capsys, monkeypatch):
    monkeypatch.setattr("sglog.session.tensorboard_server._DEFAULT_PORT", free_port())
    first, second = (sglog.TensorBoardLogger("p", name, launch_tensorboard=True) for name in "ab")
    with first, second:
        assert len(set(capsys.readouterr().out.splitlines())) == 2
