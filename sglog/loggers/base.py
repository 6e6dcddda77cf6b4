"""`BaseLogger`: each method checks and snapshots its input, and hands it to the session."""

from __future__ import annotations

import abc
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from sglog._util import describe_value, optional, read_option, with_subject
from sglog._util.secrets import mask_tagged
from sglog.backends import Backend
from sglog.distributed import RankGated, multi_process_safe
from sglog.format import layout
from sglog.loggers import registry
from sglog.session import (
    DEFAULT_EXPERIMENT,
    DEFAULT_PROJECT,
    FirstLaunch,
    Options,
    Session,
    SessionRef,
)
from sglog.values import (
    Call,
    CallSource,
    GlobalStep,
    Payload,
    any_payload,
    fields_of,
    flatten,
    is_omegaconf,
    kind_of,
    to_scalar,
    to_step,
    to_tag,
)
from sglog.values.encoders.config import config_payload
from sglog.values.encoders.text import text_payload

if TYPE_CHECKING:
    pass

_Self = TypeVar("_Self", bound="BaseLogger")


class BaseLogger(RankGated, registry.RegistrableLogger, abc.ABC):
    """Writes a run folder with TensorBoard files, and keeps remote storage and backends in step.

    `docs/configuration.md` explains the options, and `docs/api.md` the methods.
    """

    def __init__(
        self,
        project_name: str = DEFAULT_PROJECT,
        experiment_name: str = DEFAULT_EXPERIMENT,
        storage_location: str | os.PathLike[str] = "local",
        resumed: bool = False,
        training_params: Any = None,
        *,
        checkpoints_dir_path: str | os.PathLike[str] | None = None,
        tb_files_user_prompt: bool = False,
        launch_tensorboard: bool = False,
        tensorboard_port: int | None = None,
        save_checkpoints_remote: bool = True,
        save_tensorboard_remote: bool = True,
        save_logs_remote: bool = True,
        monitor_system: bool = False,
        capture_console: bool = False,
        keep_last: int | None = None,
        keep_best: int | None = None,
        best_metric: str | None = None,
        best_mode: str = "min",
        backends: Iterable[str | Backend] = (),
        main_rank: int = 0,
        strict: bool = False,
        close_timeout: float = 60.0,
        handle_signals: bool = True,
    ) -> None:
        options = Options.checked(
            project_name=project_name,
            experiment_name=experiment_name,
            storage_location=storage_location,
            resumed=resumed,
            checkpoints_dir_path=checkpoints_dir_path,
            tb_files_user_prompt=tb_files_user_prompt,
            launch_tensorboard=launch_tensorboard,
            tensorboard_port=tensorboard_port,
            save_checkpoints_remote=save_checkpoints_remote,
            save_tensorboard_remote=save_tensorboard_remote,
            save_logs_remote=save_logs_remote,
            monitor_system=monitor_system,
            capture_console=capture_console,
            keep_last=keep_last,
            keep_best=keep_best,
            best_metric=best_metric,
            best_mode=best_mode,
            main_rank=main_rank,
            strict=strict,
            close_timeout=close_timeout,
            handle_signals=handle_signals,
        )
        self.project_name = options.project_name
        self.experiment_name = options.experiment_name
        self.storage_location = options.storage_location
        self.resumed = options.resumed
        params = read_option("training_params", optional(config_payload), training_params)
        first = FirstLaunch(self.create_backends, registry.to_backends(backends), params)
        self._handle = SessionRef(options, first, registry.recorded_backends)
        self._gate = self._handle.gate
        if self._on_main_rank():
            self._handle.open()

    @abc.abstractmethod
    def create_backends(self) -> Sequence[Backend]:
        """The backends to mirror to, beside TensorBoard. Called once, on the main rank."""

    @multi_process_safe
    def add_config(self, tag: str, config: Any) -> None:
        """A mapping, dataclass, Namespace, pydantic model or OmegaConf. Secrets are masked."""
        self._add("add_config", tag, None, config_payload, config)

    @multi_process_safe
    def add_scalar(self, tag: str, scalar_value: Any, global_step: GlobalStep = None) -> None:
        """One number: a Python, numpy, torch or array-like value with one element."""
        try:
            name, (axis, step), value = to_tag(tag), to_step(global_step), to_scalar(scalar_value)
        except (TypeError, ValueError) as error:
            raise with_subject(_subject("add_scalar", tag), error) from None
        if type(value) is float:
            self._handle.session().submit_number((name, value, axis, step, time.time()))
        else:
            self._session().submit(Call([(name, value)], axis, step, time.time()))

    @multi_process_safe
    def add_scalars(
        self, tag_scalar_dict: Mapping[Any, Any], global_step: GlobalStep = None
    ) -> None:
        """A chart for each tag, and one line in the text log. Nested keys are joined by "/"."""
        self._add_many("add_scalars", tag_scalar_dict, global_step, to_scalar, "scalars")

    @multi_process_safe
    def add_image(
        self,
        tag: str,
        image: Any,
        data_format: str = "CHW",
        global_step: GlobalStep = None,
        *,
        value_range: tuple[float, float] | None = None,
        caption: str | None = None,
    ) -> None:
        """A tensor, array or PIL image with 1, 3 or 4 channels: integers to 255, floats to 1."""
        from sglog.values.encoders.images import image_payload

        encode = image_payload
        self._add("add_image", tag, global_step, encode, image, data_format, value_range, caption)

    @multi_process_safe
    def add_images(
        self,
        tag: str,
        images: Any,
        data_format: str = "NCHW",
        global_step: GlobalStep = None,
        *,
        value_range: tuple[float, float] | None = None,
    ) -> None:
        """A batch, or a list of images, as one grid with eight to a row."""
        from sglog.values.encoders.images import grid_payload

        encode = grid_payload
        self._add("add_images", tag, global_step, encode, images, data_format, value_range)

    @multi_process_safe
    def add_video(
        self, tag: str, video: Any, global_step: GlobalStep = None, *, fps: float = 4
    ) -> None:
        """Shape (T, C, H, W). A batch (N, T, C, H, W) gives the tags `tag_0`, `tag_1` and so on."""
        from sglog.values.encoders.video import video_payloads

        try:
            axis, step = to_step(global_step)
            clips = video_payloads(to_tag(tag), video, fps)
        except (TypeError, ValueError) as error:
            raise with_subject(_subject("add_video", tag), error) from None
        self._session().submit(Call(clips, axis, step, time.time()))

    @multi_process_safe
    def add_audio(
        self, tag: str, audio: Any, global_step: GlobalStep = None, *, sample_rate: int = 44100
    ) -> None:
        """Shape (T,), (C, T) or (T, C): floats from -1 to 1, or 16-bit integers."""
        from sglog.values.encoders.audio import audio_payload

        self._add("add_audio", tag, global_step, audio_payload, audio, sample_rate)

    @multi_process_safe
    def add_histogram(
        self, tag: str, values: Any, bins: Any = 64, global_step: GlobalStep = None
    ) -> None:
        """`bins` is a count, a list of edges, a numpy rule such as "auto", or "tensorflow"."""
        from sglog.values.encoders.histograms import histogram_payload

        self._add("add_histogram", tag, global_step, histogram_payload, values, bins)

    @multi_process_safe
    def add_text(
        self, tag: str, text_string: str, global_step: GlobalStep = None, *, markdown: bool = False
    ) -> None:
        """Shown as typed, unless `markdown` is set."""
        self._add("add_text", tag, global_step, text_payload, text_string, markdown)

    @multi_process_safe
    def add_figure(
        self, tag: str, figure: Any, global_step: GlobalStep = None, *, close: bool = True
    ) -> None:
        """A matplotlib figure, as a picture."""
        from sglog.values.encoders.figures import figure_payload

        self._add("add_figure", tag, global_step, figure_payload, figure, close)

    @multi_process_safe
    def add_table(
        self,
        tag: str,
        rows: Any,
        global_step: GlobalStep = None,
        *,
        columns: Sequence[str] | None = None,
    ) -> None:
        """A list of rows or of dicts, a dict of columns, a 2-D array or a DataFrame."""
        from sglog.values.encoders.tables import table_payload

        self._add("add_table", tag, global_step, table_payload, rows, columns)

    @multi_process_safe
    def add_model_graph(self, tag: str, model: Any, dummy_input: Any) -> None:
        """Traces the model in eval mode, and leaves it and the random state as they were."""
        from sglog.values.encoders.graphs import graph_payload

        self._add("add_model_graph", tag, None, graph_payload, model, dummy_input)

    @multi_process_safe
    def add_checkpoint(
        self,
        tag: str | None,
        state_dict: Any,
        global_step: GlobalStep = None,
        *,
        blocking: bool = True,
    ) -> None:
        """Save `<tag>.pth` atomically; with no tag, `ckpt_<step>.pth`. It uploads meanwhile."""
        try:
            name = None if tag is None else layout.checkpoint_name(to_tag(tag))
            axis, step = to_step(global_step)
        except (TypeError, ValueError) as error:
            raise with_subject(_subject("add_checkpoint", tag), error) from None
        self._session().save_checkpoint(name, state_dict, axis, step, blocking)

    @multi_process_safe
    def add_file(self, file_name: str | os.PathLike[str]) -> None:
        """A file or folder in the run folder. One that lies elsewhere is copied in."""
        self._session().add_file(file_name)

    @multi_process_safe
    def add(self, tag: str, obj: Any, global_step: GlobalStep = None) -> None:
        """Log `obj` by the method that its type calls for."""
        if isinstance(obj, Mapping) and not is_omegaconf(obj):
            self._add_many("add", {tag: obj}, global_step, any_payload, "add")
        elif fields_of(obj) is not None:
            self.add_config(tag, obj)
        else:
            try:
                kind = kind_of(obj)
            except TypeError as error:
                raise with_subject(_subject("add", tag), error) from None
            getattr(self, f"add_{kind}")(tag, obj, global_step=global_step)

    @multi_process_safe
    def log(
        self, data: Mapping[Any, Any], global_step: GlobalStep = None, *, commit: bool = True
    ) -> None:
        """A nested dict of mixed kinds. With no step, one counter advances at each commit."""
        self._add_many(
            "log", data, global_step, any_payload, "log" if commit else "log_uncommitted"
        )

    def watch(
        self,
        models: Any,
        criterion: Any = None,
        log: str | None = "gradients",
        log_freq: int = 1000,
        idx: int | None = None,
        log_graph: bool = False,
        *,
        optimizer: Any = None,
        include: str | Iterable[str] | None = None,
        collective: bool = False,
    ) -> None:
        """Log histograms and norms of one model or a list, every `log_freq` optimizer steps.

        Gradients are those that the optimizer is about to use. For sharded parameters, call it
        on every rank with `collective=True`.
        """
        if not (collective or self._on_main_rank()):
            return
        from sglog.watching import to_count, to_models, to_settings

        try:
            listed = to_models(models)
            settings = to_settings(log, log_freq, optimizer, include, collective)
            idx = None if idx is None else to_count("idx", idx, lowest=0)
        except (TypeError, ValueError) as error:
            raise with_subject("watch", error) from None
        graph = log_graph and self._on_main_rank()
        self._handle.watcher().watch(listed, criterion, idx, graph, settings)

    def unwatch(self, models: Any = None) -> None:
        """Stop watching one model, a list, or all."""
        if self._handle.active_watcher or (models is not None and self._on_main_rank()):
            from sglog.watching import to_models

            self._handle.watcher().unwatch(None if models is None else to_models(models))

    @multi_process_safe
    def flush(self) -> None:
        """Put all that was logged on the local disk. Never waits for a network."""
        if watcher := self._handle.active_watcher:
            watcher.flush()
        self._session().flush()

    @multi_process_safe
    def upload(self) -> None:
        """Flush, then start sending what changed. Cheap enough to call every epoch."""
        self._session().upload()

    def close(self) -> None:
        """Flush, upload, wait and finish. Safe to call twice; also done by `with` and at exit."""
        self._handle.warn_if_silent_task()
        if (owner := self._handle.owner()) is not None:
            owner.close()
        elif watcher := self._handle.active_watcher:
            watcher.unwatch()

    def local_dir(self) -> str:
        """The run folder, as an absolute path that is the same on every rank."""
        return str(self._handle.folder)

    @multi_process_safe
    def download_remote_ckpt(self, ckpt_name: str = "ckpt_latest.pth") -> str:
        """Fetch the run's latest copy of a checkpoint, file or folder, and return its path."""
        name = to_tag(os.fspath(ckpt_name), "ckpt_name")
        return str(self._session().download(name))

    def __enter__(self: _Self) -> _Self:
        if (owner := self._handle.owner()) is not None:
            owner.note_block(None)
        return self

    def __exit__(self, *exception: Any) -> None:
        if (owner := self._handle.owner()) is not None:
            owner.note_block(exception[1] if exception else None)
        self.close()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_gate" not in state:  # as in `SessionRef`
            self._gate = self._handle.gate

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.local_dir()!r})"

    def _session(self) -> Session:
        return self._handle.session()

    def _add(
        self, method: str, tag: Any, global_step: Any, encode: Callable[..., Payload], *given: Any
    ) -> None:
        try:
            name, (axis, step) = to_tag(tag), to_step(global_step)
            payload = encode(*given)
        except (TypeError, ValueError) as error:
            raise with_subject(_subject(method, tag), error) from None
        self._session().submit(Call([(name, payload)], axis, step, time.time()))

    def _add_many(
        self,
        method: str,
        data: Any,
        global_step: Any,
        encode: Callable[[Any], Payload],
        source: CallSource,
    ) -> None:
        """One bad value raises, but only after its good neighbours are logged."""
        try:
            flat, (axis, step) = flatten(data), to_step(global_step)
        except (TypeError, ValueError) as error:
            raise with_subject(method, error) from None
        if set(map(type, flat.values())) == {float}:
            return self._session().submit(Call(flat.items(), axis, step, time.time(), source))
        payloads, complaint = [], None
        for tag, value in flat.items():
            try:
                if isinstance(value, str):
                    value = mask_tagged(tag, value)
                if value is not None or source == "scalars":
                    payloads.append((tag, encode(value)))
            except (TypeError, ValueError) as error:
                complaint = complaint or with_subject(_subject(method, tag), error)
        self._session().submit(Call(payloads, axis, step, time.time(), source))
        if complaint is not None:
            raise complaint


def to_logger(logger: object) -> BaseLogger:
    if not isinstance(logger, BaseLogger):
        raise TypeError(
            f"expected a logger, such as sglog.create_logger('wandb'), got {describe_value(logger)}"
        )
    return logger


def _subject(method: str, tag: object) -> str:
    return f"{method}({tag[:80]!r})" if isinstance(tag, str) else method
