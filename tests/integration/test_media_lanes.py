"""Numbers overtake slow media, and every series still comes out as if they had not."""

import os
import random
import threading

import numpy as np
import pytest
import torch
from processes import wait_for
from readers import RUN, event_points, events, points, records

import sglog
from sglog.format import Index, Position, all_files, extra_files, journal, layout
from sglog.values import Call, Encoded, png
from sglog.writer import media, thread
from sglog.writer.inbox import InboxSender
from sglog.writer.tensorboard import EventFile, backfill

PICTURE = np.eye(2)


@pytest.fixture
def gate(monkeypatch):
    """No picture is encoded until this is set. List it after `logger`, whose close waits."""
    gate, encode = threading.Event(), png.encode
    monkeypatch.setattr(png, "encode", lambda levels: gate.wait() and encode(levels))
    monkeypatch.setattr(thread, "IN_ORDER_SECONDS", 0)
    monkeypatch.setattr("sglog.checkpoints.manager._MEDIA_TIMEOUT_SECONDS", 0)
    yield gate
    gate.set()


def places(**wanted):
    return [(r.get("name", r["tag"]), r["axis"], r["step"]) for r in records(**wanted)]


def test_quick_media_keeps_its_place_among_the_numbers(logger, monkeypatch):
    monkeypatch.setattr(thread, "IN_ORDER_SECONDS", 60)
    for _ in range(2):
        logger.log({"loss": 1.0, "weights": [1, 2]})
    logger.flush()
    assert [record["tag"] for record in records()] == ["loss", "weights"] * 2


def test_names_axes_and_steps_follow_the_order_of_the_calls(logger, gate):
    logger.add_image("x", PICTURE, global_step=sglog.EpochNumber(4))
    logger.add_image("x", PICTURE)
    logger.add_image("x", PICTURE, global_step=7)
    logger.add_image("x", PICTURE)
    logger.add_scalar("x", 1.0)
    assert logger._session().index().last_steps("epoch") == {"x": 5}
    assert places() == [("x (scalar)", "global_step", 0)]

    gate.set()
    logger.close()
    on_steps = [("x (global_step)", "global_step", step) for step in (7, 8)]
    assert places(kind="image") == [("x", "epoch", 4), ("x", "epoch", 5), *on_steps]


def log_at_random(logger, seed):
    """Calls of every shape, on few tags, so that kinds, axes and steps keep colliding."""
    choose = random.Random(seed).choice
    for number in range(150):
        tag, other = choose(["ab", "ba", "ac", "cb"])
        step = choose([None, None, choose(range(9)), sglog.EpochNumber(choose(range(9)))])
        value = choose([float(number), float(number), [1, number], "text"])
        match choose(range(5)):
            case 0:
                logger.add_image(tag, PICTURE * number / 150, global_step=step)
            case 1:
                logger.add(tag, value, step)
            case 2:
                logger.add_scalars({tag: 1.0, other: 2.0}, step)
            case _:
                logger.log({tag: value, other: choose([3.0, None])}, step, commit=number % 3 > 0)


@pytest.mark.parametrize("seed", range(3))
def test_any_calls_give_the_same_series_and_index_whether_media_is_slow(seed, gate, monkeypatch):
    def series_of(name):
        with sglog.TensorBoardLogger(experiment_name=name) as logger:
            log_at_random(logger, seed)
            live = logger._session().index()
            gate.set()
        folder = RUN.with_name(name)
        (folder / ".sglog/index.json").unlink()
        assert Index.load(folder) == live
        keys = "kind", "tag", "name", "axis", "step", "value", "path"
        in_order = sorted(records(folder), key=lambda record: (record["kind"], record["tag"]))
        return live.log_step, [[record.get(key) for key in keys] for record in in_order]

    overtaken = series_of("slow")
    monkeypatch.setattr(thread, "IN_ORDER_SECONDS", 60)
    assert overtaken == series_of("quick")


def test_a_value_that_is_ready_waits_for_those_of_its_own_series(logger, gate):
    logger.add_histogram("w", [1, 2])
    logger.flush()
    binned = Encoded("histogram", {**records()[0]["value"], "sum": 0.0})  # as from a GPU
    logger.add_image("slow", PICTURE)
    logger.add_histogram("w", [3, 4])
    logger._session().submit(Call([("w", binned), ("other", binned)], None, None, 1.0))
    wait_for(lambda: records(tag="other"))
    gate.set()
    logger.flush()
    assert [(r["step"], r["value"]["sum"]) for r in records(tag="w")] == [(0, 3), (1, 7), (2, 0)]


def test_overtaken_media_does_not_set_back_the_counter_of_log(logger, gate):
    logger.add_image("slow", PICTURE)
    logger.log({"weights": [1, 2]})
    logger.log({"weights": [3, 4], "loss": 1.0})
    wait_for(lambda: points("loss"))
    assert Index.load(RUN).log_step == 2  # what a resume after a kill would find
    logger.log({"loss": 2.0})
    wait_for(lambda: len(points("loss")) == 2)
    gate.set()
    logger.flush()
    assert Index.load(RUN).log_step == 3

    logger.log({"loss": 3.0})
    logger.flush()
    assert points("loss") == [(1, 1.0), (2, 2.0), (3, 3.0)]
    assert [record["step"] for record in records(tag="weights")] == [0, 1]


def test_a_rollback_supersedes_the_same_points_when_its_media_is_late(logger, gate):
    for step in (0, 1, 2, 3, 1, 2):
        logger.add_image("picture", PICTURE, global_step=step)
        logger.add_scalars({"a": float(step), "b": 0.0}, step)
    wait_for(lambda: len(points("a")) == 6)
    gate.set()
    logger.close()

    run = sglog.read_run(RUN)
    assert run.steps("picture") == run.steps("a") == [0, 1, 2]
    assert [image.step for image in events().Images("picture")] == [0, 1, 2]
    assert event_points("a") == [(0, 0), (1, 1), (2, 2)]


def test_late_media_reaches_tensorboard_when_its_events_were_lost(logger, gate):
    logger.add_image("slow", PICTURE)
    logger.add_scalar("x", 1.0)
    wait_for(records)
    (event_file,) = RUN.glob("events.*")
    uploaded = event_file.read_bytes()
    gate.set()
    logger.close()
    event_file.write_bytes(uploaded)  # as on a new machine

    restored = EventFile(RUN, Index.load(RUN))
    backfill(RUN, restored)
    restored.flush()
    restored.close()
    assert (len(events().Images("slow")), event_points("x")) == (1, [(0, 1)])


def test_a_checkpoint_follows_all_numbers_but_not_slow_media(logger, gate):
    logger.add_image("slow", PICTURE)
    logger.add_scalar("loss", 1.0)
    logger.add_checkpoint(None, {"w": torch.ones(1)})
    assert [record["kind"] for record in records()] == ["scalar", "checkpoint"]
    threading.Timer(0.05, gate.set).start()
    logger.flush()
    assert (RUN / records(kind="image")[0]["path"]).is_file()


def test_a_queue_that_is_full_of_media_holds_up_only_media(logger, gate, monkeypatch):
    monkeypatch.setattr(thread, "MAX_QUEUED_BYTES", 2**16)
    logger.add_image("large", np.zeros((512, 512)))
    second = threading.Thread(target=logger.add_image, args=("large", np.zeros((512, 512))))
    second.start()
    logger.add_scalars({"a": 1.0})
    logger.log({"a": torch.tensor(2.0), "note": "text"}, 1)
    wait_for(lambda: records(tag="note"))
    assert second.is_alive()
    gate.set()
    second.join()


def test_no_picture_waits_behind_a_video(logger, monkeypatch):
    gate, encode = threading.Event(), media._Lane._encode

    def encode_video_late(lane, job):
        assert job.record.kind != "video" or gate.wait(60)
        encode(lane, job)

    monkeypatch.setattr(media._Lane, "_encode", encode_video_late)
    monkeypatch.setattr(thread, "IN_ORDER_SECONDS", 0)
    logger.add_video("clip", np.zeros((2, 1, 2, 2)))
    logger.add_image("picture", PICTURE)
    assert [record["kind"] for record in wait_for(records)] == ["image"]
    gate.set()


def test_numbers_are_written_while_another_thread_waits_for_the_disk(logger, monkeypatch):
    is_syncing, gate = threading.Event(), threading.Event()
    logger.add_scalar("x", 0.0)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: is_syncing.set() or gate.wait(60))
        flushing = threading.Thread(target=logger.flush)
        flushing.start()
        is_syncing.wait()
        logger.add_scalar("x", 1.0)
        wait_for(lambda: len(points("x")) == 2, timeout=30)
        assert flushing.is_alive()
        gate.set()
        flushing.join()


def test_a_childs_numbers_are_not_repeated_for_the_sake_of_slow_media(logger, gate):
    logger.add_image("slow", PICTURE)
    InboxSender(RUN, logger._session().run_id).send(Call([("x", 1.0)], None, None, 1.0))
    wait_for((RUN / ".sglog/inbox/read.json").exists)
    assert places() == [("x", "global_step", 0)]


def test_close_names_the_media_that_it_gives_up(logger, gate, warnings):
    for step in range(12):
        logger.add_image("slow", PICTURE, global_step=step)
    logger.add_scalar("x", 1.0)
    logger._session().limit_wait_for_media(0)
    logger.close()
    (warning,) = warnings()
    assert "12 values" in warning
    assert "image 'slow' at global_step 9, and 2 more of 'slow'." in warning
    assert Index.load(RUN).axes() == {"x": "global_step"}


def test_each_further_file_is_named_for_its_own_contents(logger):
    files = {"a.bin": b"same", "b.bin": b"same", "c.png": b"other"}
    value = Encoded("table", data=b'{"columns":[],"rows":[]}', suffix=".json", extra_files=files)
    InboxSender(RUN, logger._session().run_id).send(Call([("t", value)], None, None, 0.0))
    logger.close()
    (record,) = journal.read(RUN, Position())
    assert {key: path.read_bytes() for key, path in extra_files(record).items()} == files
    names = [path.relative_to(RUN).as_posix() for path in all_files(record)]
    assert len(names) == 3
    assert all(layout.matches_media_name(name, (RUN / name).read_bytes()) for name in names)
