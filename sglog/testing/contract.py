"""What every backend promises, as tests that pytest collects from a subclass."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any
from unittest import SkipTest

from sglog._util import unknown_name_message
from sglog.backends import Backend, RunInfo
from sglog.format import KINDS, Record, journal, layout, with_fallback
from sglog.loggers import BaseLogger, TensorBoardLogger
from sglog.testing.expected import Point, first_difference, point_of, run_info
from sglog.values import Boxes, EpochNumber, Image, Step

# Those that the tests log and compare. A graph would need a model, and a chart W&B's client.
_KINDS = {name for name in KINDS if KINDS[name].role in ("scalar", "media")} - {"graph", "chart"}
_NUMBERS = (0.1, 0.0, -2.5, 1 / 3, 1e-30, 2.0**53 - 1, math.nan, math.inf, -math.inf)
# In groups that a careless backend would take for one tag.
_TAGS = (
    *("a b", "a_b", "a-b", "a.b", "a/b", "a//b", "a\\b", "a:b", "a@b", "a%2Fb", "a\nb", "A_B"),
    *("x", "x ", "/x", "x/", "./x", "../x", "x'; --", "<b>x</b>", "=x", "é", "损失", "📉", "📈"),
    *("long" * 250 + end for end in "12"),
)
_TEXT = "<b>not bold</b> *nor this* & 'quotes' é 损失\n\tsecond line"


class BackendContract:
    """The tests that every `Backend` must pass, for pytest to collect from a subclass.

    Subclass it under a name that starts with `Test`, write `create_backend` and `read`, and set
    `kinds`. Each test logs through a real logger, and compares what the backend then holds with the
    run folder.

    The tests that need `read_config`, `read_status` or `outage` are skipped without it. Alerts and
    summaries are compared as texts, unless the backend takes them as they are: write `read_alerts`
    and `read_summary` then. Override `as_stored` if the destination rounds numbers.
    """

    kinds: Collection[str] = ("scalar",)
    """Which of scalar, text, image, video, audio, histogram and table the backend keeps.

    It can also name those of pr_curve, confusion_matrix, embedding, mesh and plotly that the
    backend takes as they are. Otherwise the first two are compared as images.
    """

    def create_backend(self) -> Backend:
        """Return a new, unopened backend. Within a test, all must write to the same place."""
        raise NotImplementedError(f"{type(self).__name__} needs create_backend()")

    def read(self, run: RunInfo, kind: str, name: str) -> Iterable[Point]:
        """Read one series back from the destination.

        Args:
            run: The run, as `Backend.open` got it. Find it by `run.id` or `run.folder`.
            kind: One of `kinds`.
            name: The series' name, as in `Record.name`.

        Returns:
            `(step, time, value)` for each value that the destination holds, in any order. The time
            is in seconds since 1970, or None if none is kept. The value is a float, a str, the
            bytes of a media file, a histogram's `(edges, counts)` or a table's `(columns, rows)`.
            For the other kinds it is a PR curve's `(precision, recall)` pairs at the thresholds
            that some score reaches, a confusion matrix's `(true name, predicted name, count)` for
            each count above 0 by rows, an embedding's vectors or a mesh's vertices as lists, or
            the "data" of a plotly figure.
        """
        raise NotImplementedError(f"{type(self).__name__} needs read()")

    def read_config(self, run: RunInfo) -> Mapping[str, Any]:
        """Read a run's configs back from the destination. Optional.

        Args:
            run: The run, as `Backend.open` got it.

        Returns:
            The current values of all its configs, by key and without the configs' tags. They are
            compared as text.
        """
        raise NotImplementedError

    def read_status(self, run: RunInfo) -> str:
        """Read back from the destination how a run ended. Optional.

        Args:
            run: The run, as `Backend.open` got it.

        Returns:
            "finished", "failed" or "interrupted".
        """
        raise NotImplementedError

    def read_alerts(self, run: RunInfo) -> Iterable[tuple[str, str, str]]:
        """Read a run's alerts back from the destination. Optional.

        Args:
            run: The run, as `Backend.open` got it.

        Returns:
            `(title, text, level)` for each, in any order, with "info", "warning" or "error".
        """
        raise NotImplementedError

    def read_summary(self, run: RunInfo) -> Mapping[str, Any]:
        """Read a run's summary back from the destination. Optional.

        Args:
            run: The run, as `Backend.open` got it.

        Returns:
            Its current values by key. Further keys do no harm. A number that was removed can be
            NaN. Text can be missing, if the destination has no place for it.
        """
        raise NotImplementedError

    def outage(self) -> contextlib.AbstractContextManager[object]:
        """Return a context manager inside which the destination fails. Optional."""
        raise NotImplementedError

    def as_stored(self, number: float) -> float:
        """Return what becomes of a number in a destination that cannot hold every float64.

        Args:
            number: A logged scalar, which can be NaN or infinite. By default it is unchanged.
        """
        return number

    def test_numbers_arrive_exactly(self, tmp_path: Path) -> None:
        """Tiny, huge and non-finite numbers, a large step and a long curve all arrive."""
        with self._launch(tmp_path) as logger:
            for number in _NUMBERS:
                logger.add_scalar("number", number)
            logger.add_scalar("late", 1.0, 2**40)
            for step in range(1300):  # more than most services take in one request
                logger.add_scalars({"long/up": step, "long/down": -step}, step)
        self._assert_holds(tmp_path)

    def test_tags_never_merge(self, tmp_path: Path) -> None:
        """Tags that differ only in punctuation, case or a late character stay separate series."""
        with self._launch(tmp_path) as logger:
            for number, tag in enumerate(_TAGS):
                logger.add_scalar(tag, number, 0)
        self._assert_holds(tmp_path)

    def test_a_low_step_after_a_high_one_is_kept(self, tmp_path: Path) -> None:
        """Each series has steps of its own, whatever steps the others have reached."""
        with self._launch(tmp_path) as logger:
            logger.add_scalar("batch", 1, 900)
            logger.add_scalar("epoch", 2, EpochNumber(2))
            logger.add_scalar("batch", 3, Step("tokens", 5))  # a second series of one tag
            logger.add_scalar("other", 4, 1)
        self._assert_holds(tmp_path)

    def test_a_step_that_is_logged_again_has_its_new_value(self, tmp_path: Path) -> None:
        """After a restart from an earlier step the new points are there. The old may stay or go."""
        if "scalar" not in self.kinds:
            raise SkipTest("the backend keeps no scalars")
        with self._launch(tmp_path) as logger:
            for value, step in enumerate((0, 1, 2, 1, 2, 3)):
                logger.add_scalar("loss", value, step)
        found = {
            (step, value) for step, _, value in self.read(run_info(tmp_path), "scalar", "loss")
        }
        missing = {(0, 0), (1, 3), (2, 4), (3, 5)} - found
        _check(not missing, f"after a restart, these steps and values are missing: {missing}")

    def test_every_kind_arrives_or_is_ignored(self, tmp_path: Path) -> None:
        """The kinds in `kinds` arrive, and the others cause no error."""
        with self._launch(tmp_path) as logger:
            _log_every_kind(logger, 3)
            _log_every_kind(logger, 4)
        self._assert_holds(tmp_path)

    def test_evaluation_kinds_arrive_or_are_ignored(self, tmp_path: Path) -> None:
        """Curves, matrices, vectors, meshes and figures arrive once, as they are or as images."""
        with self._launch(tmp_path) as logger:
            states = {path: path.read_bytes() for path in (tmp_path / layout.MIRRORS).glob("[!.]*")}
            _log_evaluation(logger, 3, with_plotly="plotly" in self.kinds)
        for path, content in states.items():
            path.write_bytes(content)
        with self._launch(tmp_path, resumed=True) as logger:
            _log_evaluation(logger, 4, with_plotly="plotly" in self.kinds)
        self._assert_holds(tmp_path)

    def test_layers_and_media_cells_arrive_or_are_ignored(self, tmp_path: Path) -> None:
        """A picture with layers arrives drawn or clean, and a table keeps its media cells."""
        with self._launch(tmp_path) as logger:
            states = {path: path.read_bytes() for path in (tmp_path / layout.MIRRORS).glob("[!.]*")}
            _log_vision(logger, 3)
        for path, content in states.items():
            path.write_bytes(content)
        with self._launch(tmp_path, resumed=True) as logger:
            _log_vision(logger, 4)
        self._assert_holds(tmp_path)

    def test_resuming_continues_the_run_without_duplicates(self, tmp_path: Path) -> None:
        """Records that were sent before a kill, and are offered again, are held only once."""
        with self._launch(tmp_path) as logger:
            states = {path: path.read_bytes() for path in (tmp_path / layout.MIRRORS).glob("[!.]*")}
            _log_every_kind(logger, 0)
        for path, content in states.items():  # as a kill leaves them: sent, but not saved as sent
            path.write_bytes(content)
        with self._launch(tmp_path, resumed=True) as logger:
            _log_every_kind(logger, 1)
        self._assert_holds(tmp_path)

    def test_a_config_can_change_on_resume(self, tmp_path: Path) -> None:
        """A resumed launch can change and add config keys, and the other keys stay."""
        self._require("read_config")
        with self._launch(tmp_path) as logger:
            logger.add_config("hyper", {"lr": 0.5, "optimizer": "sgd"})
        with self._launch(tmp_path, resumed=True) as logger:
            logger.add_config("hyper", {"lr": 0.25, "decay": 1.5})
        held = self.read_config(run_info(tmp_path))
        wanted = {"lr": "0.25", "optimizer": "sgd", "decay": "1.5"}
        found = {key: str(held[key]) for key in wanted if key in held}
        _check(found == wanted, f"expected the config {wanted}, found {found}")

    def test_each_alert_arrives_once(self, tmp_path: Path) -> None:
        """Alerts arrive as typed, and one that is offered again after a kill notifies nobody."""
        alerts: list[Any] = [("<b>é</b> & co", _TEXT, "info"), ("Again", "one", "warning")]
        alerts.append(("Again", "two", "error"))
        with self._launch(tmp_path) as logger:
            states = {path: path.read_bytes() for path in (tmp_path / layout.MIRRORS).glob("[!.]*")}
            logger.alert(*alerts[0])
            logger.alert(*alerts[1])
            logger.add_scalar("loss", 1, 0)
        for path, content in states.items():
            path.write_bytes(content)
        with self._launch(tmp_path, resumed=True) as logger:
            logger.alert(*alerts[2])
        self._assert_holds(tmp_path)
        if self._has("read_alerts"):
            found = sorted(map(tuple, self.read_alerts(run_info(tmp_path))))
            _check(found == sorted(alerts), f"expected the alerts {alerts}, found {found}")

    def test_the_summary_has_the_latest_values(self, tmp_path: Path) -> None:
        """A later value replaces an earlier one, even a higher, and no curve gains a point."""
        with self._launch(tmp_path) as logger:
            logger.add_scalar("loss", 3, 7)
            logger.add_summary({"loss": 2, "test/acc": 0.75, "kept": 1.5, "gone": 1, "note": "a"})
        with self._launch(tmp_path, resumed=True) as logger:
            logger.add_summary({"test/acc": 0.25, "gone": None, "note": _TEXT})
        self._assert_holds(tmp_path)
        if self._has("read_summary"):
            held = self.read_summary(run_info(tmp_path))
            wanted = {"test/acc": 0.25, "kept": 1.5, "note": _TEXT}
            found = {key: held.get(key, _TEXT if key == "note" else None) for key in wanted}
            _check(found == wanted, f"expected the summary {wanted}, found {found}")
            gone = held.get("gone")
            _check(gone is None or math.isnan(float(gone)), f"a removed value is still {gone}")

    def test_two_runs_of_one_name_stay_apart(self, tmp_path: Path) -> None:
        """A new run with the names of an earlier one neither joins nor replaces it."""
        for value in (1, 2):
            with self._launch(tmp_path) as logger:
                logger.add_scalar("loss", value, 0)
        for folder in (tmp_path, *(tmp_path / layout.PREVIOUS).iterdir()):
            self._assert_holds(folder)

    def test_a_finished_run_can_be_sent_later(self, tmp_path: Path) -> None:
        """A backend that is made from its `options()`, as by `sglog sync`, takes a whole run."""
        with self._launch(tmp_path, backends=[]) as logger:
            _log_every_kind(logger, 0)
        original = self.create_backend()
        backend = type(original)(**json.loads(json.dumps(original.options(), allow_nan=False)))
        backend.insist()
        self._launch(tmp_path, resumed=True, backends=[backend]).close()
        self._assert_holds(tmp_path)

    def test_what_is_called_delivered_has_arrived(self, tmp_path: Path) -> None:
        """What `delivered` reports is there before `close`, which a killed process never calls."""
        with self._launch(tmp_path, backends=[]) as logger:
            _log_every_kind(logger, 0)
        first, *records = journal.read(tmp_path)
        backend = self.create_backend()
        backend.check()
        backend.open(run_info(tmp_path))
        try:
            for record in (dataclasses.replace(first, kind="of a later release"), *records):
                backend.write(record)
            backend.flush()
            delivered = backend.delivered(records[-1].position)
            self._assert_holds(tmp_path, [r for r in records if r.position <= delivered])
        finally:
            backend.close("finished")

    def test_the_run_ends_with_its_status(self, tmp_path: Path) -> None:
        """The destination shows how the latest launch ended."""
        self._require("read_status")
        endings = {"failed": RuntimeError(), "interrupted": KeyboardInterrupt(), "finished": None}
        for status, ending in endings.items():
            try:
                with self._launch(tmp_path, resumed=True):
                    if ending is not None:
                        raise ending
            except BaseException as error:
                if error is not ending:
                    raise
            found = self.read_status(run_info(tmp_path))
            _check(found == status, f"expected the status {status!r}, found {found!r}")

    def test_an_outage_loses_nothing(self, tmp_path: Path) -> None:
        """What was logged during an outage arrives after it."""
        self._require("outage")
        with self._launch(tmp_path, strict=False) as logger:
            _log_every_kind(logger, 0)
            logger.flush()
            with self.outage():
                _log_every_kind(logger, 1)
                logger.flush()
            _log_every_kind(logger, 2)
        self._assert_holds(tmp_path)

    def test_the_last_checkpoint_comes_back_unless_it_was_to_stay(self, tmp_path: Path) -> None:
        """`download` gives the last save, and nothing saved with `save_checkpoints_remote` off."""
        if type(self.create_backend()).download is Backend.download:
            raise SkipTest("the backend has no download()")
        kept, private = tmp_path / "kept.pth", tmp_path / "private.pth"
        with self._launch(tmp_path) as logger:
            for epoch in range(2):
                logger.add_checkpoint(kept.stem, {"epoch": epoch})
                logger.flush()
        with self._launch(tmp_path, resumed=True, save_checkpoints_remote=False) as logger:
            logger.add_checkpoint(private.stem, {})
        saved = kept.read_bytes()
        kept.unlink()
        private.unlink()
        with self._launch(tmp_path, resumed=True) as logger:
            logger.download_remote_ckpt(kept.name)
            _check(kept.read_bytes() == saved, f"the downloaded {kept.name} is not its last save")
            with contextlib.suppress(FileNotFoundError):
                logger.download_remote_ckpt(private.name)
            _check(not private.exists(), "a checkpoint was sent with save_checkpoints_remote off")

    def _launch(self, folder: Path, **options: Any) -> BaseLogger:
        if "backends" not in options:
            options["backends"] = [self.create_backend()]
        options.setdefault("strict", True)
        options.setdefault("alert_webhook", False)
        return TensorBoardLogger("sglog-contract", checkpoints_dir_path=folder, **options)

    def _has(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(BackendContract, method)

    def _require(self, method: str) -> None:
        if not self._has(method):
            raise SkipTest(f"needs {method}()")

    def _assert_holds(self, folder: Path, records: Iterable[Record] | None = None) -> None:
        for kind in self.kinds:  # else a misspelt one would pass with nothing compared
            _check(kind in _KINDS, unknown_name_message("kind", kind, _KINDS))
        series: dict[tuple[str, str], list[Point]] = {}
        native_kinds = {*self.kinds, *self.create_backend().native_kinds}
        for logged in journal.read(folder) if records is None else records:
            record = with_fallback(logged, native_kinds, folder)
            if record.kind in self.kinds:
                point = point_of(record, self.as_stored)
                series.setdefault((record.kind, record.name), []).append(point)
        run = run_info(folder)
        for (kind, name), points in series.items():
            problem = first_difference(points, self.read(run, kind, name))
            _check(problem is None, f"{kind} {name!r:.80}: {problem}")


def _log_every_kind(logger: BaseLogger, step: int) -> None:
    import numpy as np

    pixels = np.random.default_rng(step).integers(0, 256, (2, 3, 8, 8), dtype=np.uint8)
    logger.add_config("setup", {"step": step})
    logger.add_scalar("loss", step + 0.5, step)
    logger.add_text("../odd: text?", f"{_TEXT} {step}", step)
    logger.add_image("../odd: image?", pixels[0], global_step=step)
    logger.add_image("a/b", pixels[0], global_step=step)
    logger.add_image("a~b", pixels[1], global_step=step)
    logger.add_video("video", pixels, step)
    logger.add_audio("audio", pixels.ravel() / 255, step)
    logger.add_histogram("histogram", pixels, 4, step)
    logger.add_table("table", {"text": [_TEXT, "=1+1"], "number": [step, 0.1]}, step)
    logger.add_checkpoint("ckpt_latest", {"step": step})


def _log_vision(logger: BaseLogger, step: int) -> None:
    boxes = {"../odd: layer?": Boxes([[0, 1, step, 9]], [1], [0.5]), "truth": Boxes([])}
    pixels, mask = [[step, 80, 160, 240]] * 4, [[0, 1, -1, 255]] * 4
    picture = Image(pixels, boxes=boxes, masks=mask, class_names=["007", "<b>é</b>"])
    sound = {"array": [0.0, step / 8], "sampling_rate": 8000}
    logger.add_image("../odd: layers?", picture, global_step=step)
    logger.add_images(
        "grid", [Image(pixels), Image(pixels[:2])], global_step=step, captions=["", _TEXT]
    )
    logger.add_table("cells", [[picture, sound, _TEXT], [Image(pixels), None, "=1+1"]], step)


def _log_evaluation(logger: BaseLogger, step: int, with_plotly: bool) -> None:
    points: list[list[float]] = [[0, 0, step], [1, 0, 0.5], [0, 1, 0.25]]
    logger.add_pr_curve("../odd: curve?", [0, 1, 1, 0], [0.1, 0.4, 0.8, step / 8], step)
    names = ["007", "<b>é</b>", "never"]
    logger.add_confusion_matrix("matrix", [0, 1, 1], [1, 1, step % 2], step, class_names=names)
    logger.add_embedding("../odd: vectors?", points, step, metadata=[_TEXT, "", "=1+1"])
    logger.add_mesh("cloud", points, step, colors=[[255, 0, 0]] * 3)
    logger.add_mesh("mesh", points, step, faces=[[0, 1, 2]])
    if with_plotly:
        from plotly.graph_objects import Bar, Figure

        logger.add_figure("figure", Figure(Bar(x=names, y=[1, 2, step])), step)


def _check(holds: bool, message: str) -> None:
    if not holds:  # pytest explains no `assert` outside a test file, and -O would drop it
        raise AssertionError(message)
