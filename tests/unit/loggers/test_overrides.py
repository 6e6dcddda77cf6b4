"""A subclass's `add_*` overrides see what `log()` is given, exactly once."""

import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image
from readers import RUN, points, records

import sglog

METHODS = ("scalar", "scalars", "text", "image", "figure", "table", "histogram")


def spying(*kinds, base=sglog.TensorBoardLogger):
    """A subclass that overrides these `add_*` methods, and the list of the tags that they see."""
    seen = []

    def override(kind):
        def method(self, first, *args, **kwargs):
            seen.extend((kind, tag) for tag in (first if kind == "scalars" else [first]))
            getattr(super(cls, self), f"add_{kind}")(first, *args, **kwargs)

        return method

    cls = type("Spy", (base,), {f"add_{kind}": override(kind) for kind in kinds})
    return cls, seen


def every_type():
    return {
        "loss": 0.5,
        "nested": {"count": 3, "skipped": None},
        "note": "hello",
        "photo": Image.new("RGB", (2, 2)),
        "plot": Figure(figsize=(1, 1), dpi=10),
        "rows": [{"a": 1}],
        "weights": np.arange(5),
    }


@pytest.mark.parametrize(
    "send", [lambda to: to.log(every_type(), 7), lambda to: to.log(every_type())]
)
def test_each_value_reaches_its_override_once(send):
    cls, seen = spying(*METHODS)
    with cls() as logger:
        send(logger)
    assert sorted(seen) == [
        ("figure", "plot"),
        ("histogram", "weights"),
        ("image", "photo"),
        ("scalars", "loss"),
        ("scalars", "nested/count"),
        ("table", "rows"),
        ("text", "note"),
    ]
    assert sorted(record["tag"] for record in records()) == sorted(tag for _, tag in seen)


def test_scalars_go_one_by_one_unless_add_scalars_is_overridden():
    cls, seen = spying("scalar")
    with cls() as logger:
        logger.log({"a": 1.0, "b": 2.0, "c": "text"})
        logger.add("d", {"e": 3})
        sglog.MetricsCallback(logger).on_loader_end("valid", {"loss": 4}, 0)
    assert seen == [("scalar", tag) for tag in ("a", "b", "d/e", "loss/valid")]


STEPS = st.sampled_from([None, None, 3, 9, sglog.EpochNumber(2)])
VALUES = st.sampled_from([1.5, 2, "n/a", "words", None, [1, 2, 3], [{"a": 1}]])
CALLS = st.tuples(st.dictionaries(st.sampled_from("abc"), VALUES), STEPS, st.booleans())


@settings(max_examples=20)
@given(st.lists(CALLS, max_size=6), st.sets(st.sampled_from(METHODS), min_size=1))
def test_overrides_that_pass_all_on_change_no_record(tmp_path_factory, calls, kinds):
    def logged(cls):
        folder = tmp_path_factory.mktemp("run")
        with cls(checkpoints_dir_path=folder) as logger:
            for data, step, commit in calls:
                logger.log(data, step, commit=commit)
            logger.log({"last": 0})
        assert not (folder / "experiment_logs.txt").exists()
        keys = ("kind", "tag", "name", "axis", "step", "value", "path")
        return sorted(str([record.get(key) for key in keys]) for record in records(folder))

    assert logged(spying(*kinds)[0]) == logged(sglog.TensorBoardLogger)


class Percent(sglog.TensorBoardLogger):
    @sglog.multi_process_safe
    def add_scalar(self, tag, scalar_value, global_step=None):
        if tag != "dropped":
            super().add_scalar(tag, 100 * scalar_value, global_step)


def test_an_override_can_change_or_drop_a_value_and_the_counter_goes_on():
    with Percent() as logger:
        logger.log({"x": 1})
        logger.log({"dropped": 1})
    with Percent(resumed=True) as logger:
        logger.log({"x": 2, "y": 3})
    assert (points("x"), points("y"), points("dropped")) == ([(0, 100), (2, 200)], [(2, 300)], [])


def test_an_override_that_calls_log_sees_each_value_once():
    class ThroughLog(sglog.TensorBoardLogger):
        def add_scalar(self, tag, scalar_value, global_step=None):
            self.log({tag: 2 * scalar_value}, global_step)

    with ThroughLog() as logger:
        logger.add_scalar("x", 1)
        logger.log({"x": 2})
        logger.log({"x": 3})
    assert points("x") == [(0, 2), (1, 4), (2, 6)]


def test_a_class_that_overrides_log_too_sees_the_values_only_there():
    class Mirroring(Percent):
        def log(self, data, global_step=None, *, commit=True):
            super().log({tag: 100 * value for tag, value in data.items()}, global_step)

    further, seen = spying("text", base=Mirroring)
    with further() as logger:
        logger.log({"x": 1, "note": "a"})
    assert (points("x"), seen) == ([(0, 100)], [("text", "note")])


def test_a_mixins_override_counts_and_may_forward_to_another_logger():
    class Tee:
        def add_scalar(self, tag, scalar_value, global_step=None):
            super().add_scalar(tag, scalar_value, global_step)
            other.log({tag: scalar_value}, global_step)

    class Teed(Tee, sglog.TensorBoardLogger):
        pass

    with Percent(experiment_name="other") as other, Teed() as logger:
        logger.log({"x": 1}, 4)
    assert (points("x"), points("x", Path("runs/other"))) == ([(4, 1)], [(4, 100)])


def test_overrides_may_have_super_gradients_signatures_or_their_own():
    class Varied(sglog.TensorBoardLogger):
        def add_histogram(self, tag, values, bins, global_step=None):
            super().add_histogram(tag, values, bins, global_step)

        def add_scalar(self, name, value, step=None, **kwargs):
            super().add_scalar(name, value, step, **kwargs)

        def add_text(self, tag, text, **kwargs):
            super().add_text(tag, text, **kwargs)

        def add_image(self, tag, image, global_step=None, data_format="CHW"):
            super().add_image(tag, image, data_format, global_step)

    with Varied() as logger:
        logger.log(every_type(), 7)
        logger.add("more", [1, 2], 7)
    assert [record["step"] for record in records()] == [7] * 8


def test_a_checkpoint_that_an_override_saves_is_judged_by_the_value_just_logged():
    class Saving(sglog.TensorBoardLogger):
        def add_scalar(self, tag, scalar_value, global_step=None):
            super().add_scalar(tag, scalar_value, global_step)
            self.add_checkpoint(None, {})

    with Saving(keep_best=1, best_metric="loss") as logger:
        for loss in (3, 1, 2):
            logger.log({"loss": loss})
    assert [path.name for path in RUN.glob("*.pth")] == ["ckpt_1.pth"]
    assert points("loss") == [(0, 3), (1, 1), (2, 2)]


def test_a_bad_value_raises_after_the_others_are_logged():
    with Percent() as logger, pytest.raises(TypeError, match=r"^log\('bad'\): expected a number"):
        logger.log({"bad": object(), "x": 1})
    assert points("x") == [(0, 100)]


def test_an_override_gets_a_secret_masked():
    texts = []

    class Printing(sglog.TensorBoardLogger):
        def add_text(self, tag, text_string, global_step=None):
            texts.append(text_string)

    with Printing() as logger:
        logger.log({"api_secret": "hunter2hunter2"})
    assert texts == ["***"]


def test_another_threads_call_is_not_taken_for_an_overrides():
    class Waiting(sglog.TensorBoardLogger):
        def add_text(self, tag, text_string, global_step=None):
            thread = threading.Thread(target=self.add_scalar, args=("own", 1))
            thread.start()
            thread.join()

    with Waiting() as logger:
        logger.log({"x": 0}, 50)
        logger.log({"note": "a"})
    assert points("own") == [(0, 1)]


@pytest.mark.parametrize("cls", [sglog.TensorBoardLogger, sglog.WandbLogger, sglog.MLflowLogger])
def test_the_built_in_loggers_keep_the_fast_path(cls):
    assert cls._overridden_methods == {}


def test_a_dropped_logger_with_its_own_close_makes_way_for_the_next():
    class Closing(sglog.TensorBoardLogger):
        def close(self):
            super().close()

    Closing().add_scalar("x", 1)
    with Closing(resumed=True) as logger:
        logger.add_scalar("x", 2)
    assert points("x") == [(0, 1), (1, 2)]
