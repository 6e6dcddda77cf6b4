"""`BaseLogger`: each method checks and snapshots its input, and hands it to the session."""

from __future__ import annotations

import abc
import functools
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, SupportsIndex, TypeVar

from typing_extensions import Unpack

from sglog._util import describe_value, optional, read_option, with_subject
from sglog.backends import Backend
from sglog.checkpoints import SaveRequest
from sglog.distributed import RankGate, RankGated, multi_process_safe
from sglog.format import ALERTS_TAG, SUMMARY_TAG, layout
from sglog.loggers import amendments, display, overrides, pickling, registry
from sglog.loggers.signatures import check_parameters, lists_options
from sglog.session import (
    DEFAULT_EXPERIMENT,
    DEFAULT_PROJECT,
    FirstLaunch,
    LoggerOptions,
    Session,
    SessionRef,
    check_options,
    warn_of_unlikely_mode,
)
from sglog.values import (
    CHW,
    NCHW,
    TCHW,
    Boxes,
    Call,
    CallSource,
    GlobalStep,
    Image,
    Payload,
    ScalarsCall,
    ShortList,
    any_payload,
    fields_of,
    is_omegaconf,
    known_tags,
    method_for,
    to_leaves,
    to_scalar,
    to_step,
    to_tag,
    wandb_type,
)
from sglog.values.encoders.alerts import alert_payload, announce
from sglog.values.encoders.config import config_payload
from sglog.values.encoders.summary import summary_payload
from sglog.values.encoders.text import text_payload

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from torch import nn
    from torch.optim import Optimizer

    from sglog.values.types import (
        BoxesLike,
        ClassNames,
        ImageLike,
        MasksLike,
        PlotlyFigure,
        ScalarLike,
        TableLike,
        TensorLike,
    )

_Self = TypeVar("_Self", bound="BaseLogger")


class BaseLogger(RankGated, registry.RegistrableLogger, abc.ABC):
    """Writes a run folder with TensorBoard files, and keeps remote storage and backends in step.

    Type your trainer against this class, and pass it any logger. The logging methods return at
    once, take a snapshot of their value, and do nothing off the main rank. Bad input raises
    TypeError or ValueError at the call. Any other failure warns once and is retried.

    A subclass implements `create_backends`, and may override any method. Its `add_*` overrides
    also see what `log` is given, and its `close` also runs when the process ends.
    """

    _overridden_methods: ClassVar[Mapping[str, frozenset[str]]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._overridden_methods = overrides.find_overrides(cls, BaseLogger)
        overrides.add_step_keyword(cls)

    @lists_options
    def __init__(
        self,
        project_name: str = DEFAULT_PROJECT,
        experiment_name: str = DEFAULT_EXPERIMENT,
        storage_location: str | os.PathLike[str] = "local",
        resumed: bool = False,
        training_params: object = None,
        **options: Unpack[LoggerOptions],
    ) -> None:
        """Open the run, on the main rank.

        Args:
            project_name: The project in W&B, and the experiment in MLflow.
            experiment_name: The name of the run and of its folder. It may have parts: "sweep/3".
            storage_location: "local", or where to keep a copy: "s3://bucket/prefix" or a folder.
            resumed: Continue the run in the folder or in storage, if there is one. Otherwise an
                earlier run of this name is moved under `previous/`.
            training_params: A config to log under the tag "training_params".
            **options: Such as `checkpoints_dir_path`, `keep_last` and `strict`.

        Raises:
            TypeError, ValueError: An option is unknown, or its value is bad.
            LoggerError: The folder is in use, or storage or a backend rejects the credentials.
        """
        check_parameters(BaseLogger, options, type(self).__name__)
        checked = check_options(project_name, experiment_name, storage_location, resumed, options)
        self.project_name = checked["project_name"]
        self.experiment_name = checked["experiment_name"]
        self.storage_location = checked["storage_location"]
        self.resumed = checked["resumed"]
        params = read_option("training_params", optional(config_payload), training_params)
        backends = registry.to_backends(checked.pop("backends"))
        first = FirstLaunch(self.create_backends, backends, params.value if params else None)
        gate = RankGate(checked["main_rank"])
        self._bind(SessionRef(checked, gate, first, registry.recorded_backends))
        if self._on_main_rank() and checked["writer_suffix"] is None:  # else at its first use
            warn_of_unlikely_mode(checked, options)
            self._session_ref.open()

    @abc.abstractmethod
    def create_backends(self) -> Sequence[Backend]:
        """Return the backends to mirror the run to, beside TensorBoard.

        It is called once, on the main rank, from `BaseLogger.__init__`.
        """

    @multi_process_safe
    def add_config(self, tag: str, config: object) -> None:
        """Log hyperparameters, with their secrets masked.

        Args:
            tag: The config's name. Logging a tag again updates its keys.
            config: A mapping, dataclass, Namespace, pydantic model or OmegaConf; any class,
                instance or module with public attributes; or the path of a YAML or JSON file.
        """
        self._add("add_config", tag, None, config_payload, config)

    def add_scalar(
        self, tag: str, scalar_value: ScalarLike, global_step: GlobalStep = None
    ) -> None:
        """Log one number.

        Args:
            tag: The curve's name, such as "train/loss".
            scalar_value: A number, or a tensor or array with one element. The call does not wait
                for a CUDA tensor.
            global_step: An integer, or a time unit such as `EpochNumber(3)`. None means one past
                the tag's last step.
        """
        # What `multi_process_safe` does. As a decorator it would take a third of this call's time.
        if not (is_main := self._gate.is_open) and (is_main is False or not self._gate.is_main()):
            return
        try:
            name, (axis, step) = to_tag(tag), to_step(global_step)
            value = scalar_value if type(scalar_value) is float else to_scalar(scalar_value)
        except (TypeError, ValueError) as error:
            raise with_subject(_subject("add_scalar", tag), error) from None
        if type(value) is float and not self._overridden_methods:
            self._session_ref.session().submit_number((name, value, axis, step, time.time()))
        else:
            self._submit_call(Call([(name, value)], axis, step, time.time()))

    @multi_process_safe
    def add_scalars(
        self,
        tag_scalar_dict: Mapping[Any, ScalarLike | Mapping[Any, Any]],
        global_step: GlobalStep = None,
    ) -> None:
        """Log several numbers, each as a curve of its own, and write one line in the text log.

        Args:
            tag_scalar_dict: The numbers by tag. The keys of nested dicts are joined by "/". A
                vector, such as a score for each class, gives `tag/0`, `tag/1` and so on.
            global_step: An integer or a time unit. None means one past each tag's last step.

        Raises:
            TypeError, ValueError: A key is bad, or a value is no number or vector. The others are
                logged first.
        """
        self._add_many("add_scalars", tag_scalar_dict, global_step, to_scalar, "scalars")

    @multi_process_safe
    def add_image(
        self,
        tag: str,
        image: ImageLike | Image,
        data_format: str = CHW,
        global_step: GlobalStep = None,
        *,
        value_range: tuple[float, float] | None = None,
        caption: str | None = None,
        boxes: Boxes | BoxesLike | None = None,
        masks: MasksLike | None = None,
        class_names: ClassNames | None = None,
    ) -> None:
        """Log a picture, perhaps with boxes and masks.

        Args:
            tag: The name of the series.
            image: A PIL image, or a tensor or array of shape (H, W), or with 1, 3 or 4 channels.
                Integers run from 0 to 255, and floats from 0 to 1. Other values are rescaled,
                with a warning.
            data_format: The order of the dimensions, such as "CHW" or "HWC". It is never guessed.
            global_step: An integer or a time unit. None means one past the tag's last step.
            value_range: The values that stand for black and for white.
            caption: Text to show with the picture.
            boxes: `sglog.Boxes`, a dict as torchvision's detectors give, or several of those by
                layer name, such as "prediction" and "truth".
            masks: Class ids of shape (H, W), one-hot planes or logits of shape (C, H, W), or
                several of those by layer name.
            class_names: The name of each class id, as a list or a dict.
        """
        from sglog.values.encoders.images import image_payload

        arguments = image, data_format, value_range, caption, boxes, masks, class_names
        self._add("add_image", tag, global_step, image_payload, *arguments)
        self._session_ref.mistakes.note_data_format("add_image", tag, data_format)

    @multi_process_safe
    def add_images(
        self,
        tag: str,
        images: TensorLike | Sequence[ImageLike | Image],
        data_format: str = NCHW,
        global_step: GlobalStep = None,
        *,
        value_range: tuple[float, float] | None = None,
        captions: Sequence[str | None] | None = None,
    ) -> None:
        """Log a batch of pictures as one grid. A plain batch has eight to a row.

        Args:
            tag: The name of the series.
            images: A batch, or a list of pictures of any sizes, each as `add_image` takes it.
            data_format: The order of the dimensions, such as "NCHW" or "NHWC".
            global_step: An integer or a time unit. None means one past the tag's last step.
            value_range: The values that stand for black and for white.
            captions: Text to write under each picture.
        """
        from sglog.values.encoders.images import grid_payload

        arguments = images, data_format, value_range, captions
        self._add("add_images", tag, global_step, grid_payload, *arguments)
        self._session_ref.mistakes.note_data_format("add_images", tag, data_format)

    @multi_process_safe
    def add_video(
        self,
        tag: str,
        video: TensorLike | Sequence[ImageLike],
        global_step: GlobalStep = None,
        *,
        fps: float = 4,
        data_format: str = TCHW,
        format: Literal["gif", "mp4"] = "gif",
    ) -> None:
        """Log a clip.

        Args:
            tag: The name of the series. A batch gets the tags `tag_0`, `tag_1` and so on.
            video: Shape (T, C, H, W), a batch (N, T, C, H, W), or a list of PIL images. The
                values are as in `add_image`.
            global_step: An integer or a time unit. None means one past the tag's last step.
            fps: Frames a second.
            data_format: The order of the dimensions, such as "TCHW" or "THWC". A batch has N
                first, unless this names it elsewhere.
            format: With "mp4", W&B and MLflow get H.264, which is smaller and has all colours.
                TensorBoard plays only GIF, so it gets one either way.

        Raises:
            ImportError: `format` is "mp4", and sglog's extra "video" is not installed.
        """
        from sglog.values.encoders.video import video_payloads

        try:
            axis, step = to_step(global_step)
            clips = video_payloads(to_tag(tag), video, fps, data_format, format)
        except (TypeError, ValueError) as error:
            raise with_subject(_subject("add_video", tag), error) from None
        self._submit_call(Call(clips, axis, step, time.time()))

    @multi_process_safe
    def add_audio(
        self,
        tag: str,
        audio: TensorLike,
        global_step: GlobalStep = None,
        *,
        sample_rate: int = 44100,
    ) -> None:
        """Log a sound, as a WAV file.

        Args:
            tag: The name of the series.
            audio: Shape (T,), (C, T) or (T, C), of floats from -1 to 1 or of 16-bit integers.
            global_step: An integer or a time unit. None means one past the tag's last step.
            sample_rate: Samples a second.
        """
        from sglog.values.encoders.audio import audio_payload

        self._add("add_audio", tag, global_step, audio_payload, audio, sample_rate)

    @multi_process_safe
    def add_histogram(
        self,
        tag: str,
        values: TensorLike,
        bins: int | str | TensorLike = 64,
        global_step: GlobalStep = None,
    ) -> None:
        """Log the distribution of some values.

        Args:
            tag: The name of the series. `<tag>/non_finite` counts NaN and infinite values.
            values: Real numbers, in any shape. A CUDA tensor is binned on its GPU.
            bins: A count up to 512, a list of edges, a numpy rule such as "auto", or "tensorflow".
            global_step: An integer or a time unit. None means one past the tag's last step.
        """
        from sglog.values.encoders.histograms import histogram_payload

        self._add("add_histogram", tag, global_step, histogram_payload, values, bins)
        self._session_ref.mistakes.note_bins(to_tag(tag), bins, global_step)

    @multi_process_safe
    def add_text(
        self, tag: str, text_string: str, global_step: GlobalStep = None, *, markdown: bool = False
    ) -> None:
        """Log a piece of text.

        Args:
            tag: The name of the series.
            text_string: The text. Secrets that sglog has seen in a config are masked in it.
            global_step: An integer or a time unit. None means one past the tag's last step.
            markdown: Let TensorBoard render it as Markdown, instead of showing it as typed.
        """
        self._add("add_text", tag, global_step, text_payload, text_string, markdown)

    @multi_process_safe
    def add_figure(
        self,
        tag: str,
        figure: Figure | Axes | PlotlyFigure,
        global_step: GlobalStep = None,
        *,
        close: bool = True,
    ) -> None:
        """Log a matplotlib figure as a picture, or a plotly figure as an interactive one.

        A matplotlib figure is drawn on the calling thread.

        Args:
            tag: The name of the series.
            figure: A figure, or matplotlib's axes of one.
            global_step: An integer or a time unit. None means one past the tag's last step.
            close: Close a matplotlib figure afterwards, so that pyplot frees it.
        """
        from sglog.values.encoders.figures import figure_payload

        self._add("add_figure", tag, global_step, figure_payload, figure, close)

    @multi_process_safe
    def add_table(
        self,
        tag: str,
        rows: TableLike,
        global_step: GlobalStep = None,
        *,
        columns: Sequence[str] | None = None,
    ) -> None:
        """Log a table of up to 200,000 rows.

        Args:
            tag: The name of the series.
            rows: A list of rows or of dicts, a dict of columns, a 2-D array or a DataFrame. A dict
                of dicts, such as scikit-learn's report, gives a row for each key. A cell can hold
                an `sglog.Image`, a PIL image, a matplotlib figure, or a sound as
                `{"array": samples, "sampling_rate": hertz}`.
            global_step: An integer or a time unit. None means one past the tag's last step.
            columns: The columns' names. Where `rows` names its own, which of them to take.
        """
        from sglog.values.encoders.tables import table_payload

        self._add("add_table", tag, global_step, table_payload, rows, columns)

    @multi_process_safe
    def add_pr_curve(
        self,
        tag: str,
        labels: TensorLike,
        scores: TensorLike,
        global_step: GlobalStep = None,
        *,
        num_thresholds: int = 127,
        weights: TensorLike | None = None,
    ) -> None:
        """Log a binary classifier's precision-recall curve.

        Args:
            tag: The name of the series.
            labels: 1 or True for each positive example and 0 for each negative, in any shape.
                Examples with the label -1, -100 or 255 are ignored.
            scores: The probability of each, in the same shape, or those of both classes on axis
                1. If any are outside 0 to 1, all are taken for logits, with a warning.
            global_step: An integer or a time unit. None means one past the tag's last step.
            num_thresholds: How many thresholds to spread evenly from 0 to 1, up to 1,001.
            weights: How much each example counts, in the labels' shape.
        """
        from sglog.values.encoders.pr_curves import pr_curve_payload

        arguments = labels, scores, num_thresholds, weights
        self._add("add_pr_curve", tag, global_step, pr_curve_payload, *arguments)

    @multi_process_safe
    def add_confusion_matrix(
        self,
        tag: str,
        labels: TensorLike,
        predictions: TensorLike,
        global_step: GlobalStep = None,
        *,
        class_names: Sequence[str] | Mapping[int, str] | None = None,
    ) -> None:
        """Log how often each true class was predicted as each class, for up to 2,000 classes.

        Args:
            tag: The name of the series.
            labels: Class ids in any shape, such as (N,) or (N, H, W), or one-hot. Examples with
                the label -1 or -100 are ignored, and so is 255 unless there are that many classes.
            predictions: Class ids in the same shape, or a score for each class on one more axis,
                such as (N, C) or (N, C, H, W). For two classes, one probability or logit will do.
            global_step: An integer or a time unit. None means one past the tag's last step.
            class_names: A list of all the classes' names, or a dict of some by id.
        """
        from sglog.values.encoders.confusion_matrices import confusion_matrix_payload

        arguments = labels, predictions, class_names
        self._add("add_confusion_matrix", tag, global_step, confusion_matrix_payload, *arguments)

    @multi_process_safe
    def add_embedding(
        self,
        tag: str,
        vectors: TensorLike,
        global_step: GlobalStep = None,
        *,
        metadata: Iterable[object] | Mapping[str, Iterable[object]] | None = None,
        images: TensorLike | Sequence[ImageLike] | None = None,
    ) -> None:
        """Log up to 100,000 vectors, for TensorBoard's projector and W&B's.

        Args:
            tag: The name of the series.
            vectors: Shape (N, D).
            global_step: An integer or a time unit. None means one past the tag's last step.
            metadata: N labels, N dicts, a dict of columns or a DataFrame.
            images: A picture to show for each vector: shape (N, C, H, W) or (N, H, W), or a list
                of PIL images. The values are as in `add_image`.
        """
        from sglog.values.encoders.embeddings import embedding_payload

        self._add("add_embedding", tag, global_step, embedding_payload, vectors, metadata, images)

    @multi_process_safe
    def add_mesh(
        self,
        tag: str,
        vertices: TensorLike,
        global_step: GlobalStep = None,
        *,
        colors: TensorLike | None = None,
        faces: TensorLike | None = None,
    ) -> None:
        """Log a triangle mesh, or without `faces` a point cloud, of up to a million vertices.

        Args:
            tag: The name of the series.
            vertices: Shape (N, 3), or a batch of one, (1, N, 3).
            global_step: An integer or a time unit. None means one past the tag's last step.
            colors: RGB for each vertex, shape (N, 3): from 0 to 255, or floats from 0 to 1.
            faces: The three vertex numbers of each triangle, from 0, shape (F, 3).
        """
        from sglog.values.encoders.meshes import mesh_payload

        self._add("add_mesh", tag, global_step, mesh_payload, vertices, colors, faces)

    @multi_process_safe
    def add_model_graph(self, tag: str, model: nn.Module, dummy_input: object) -> None:
        """Log a model's graph. One that cannot be traced is logged as text, with a warning.

        Args:
            tag: The graph's name.
            model: It is traced in eval mode. It and the random state are left as they were.
            dummy_input: What to call the model with: a tensor, or a tuple of arguments.
        """
        from sglog.values.encoders.graphs import graph_payload

        self._add("add_model_graph", tag, None, graph_payload, model, dummy_input)

    @multi_process_safe
    def add_checkpoint(
        self,
        tag: str | None,
        state_dict: object,
        global_step: GlobalStep = None,
        *,
        blocking: bool = True,
        collective: bool = False,
    ) -> None:
        """Save a checkpoint in the run folder, atomically, and upload it in the background.

        Args:
            tag: The file is `<tag>.pth`. With None it is `ckpt_<step>.pth`, and the options
                `keep_last` and `keep_best` apply to it.
            state_dict: Anything that `torch.save` takes.
            global_step: An integer or a time unit. With no tag, None means one past the last.
            blocking: If False, return once the state is copied to the CPU. A failure then raises
                LoggerError at the next save or at `close`.
            collective: Set it for a sharded state, and then make the call on every rank. The
                checkpoint is the folder `<tag>.dcp`, for `torch.distributed.checkpoint.load`, and
                the state is a dict as its `save` takes. Every rank raises if one fails.

        Raises:
            OSError: The file cannot be written. The one that it would replace stays whole.
            ValueError: The state holds only this rank's shard of a tensor.
            LoggerError: The call is collective, and the ranks do not share the run folder.
        """

        def check() -> SaveRequest:
            to_name = layout.sharded_name if collective else layout.checkpoint_name
            try:
                name = None if tag is None else to_name(to_tag(tag))
                axis, step = to_step(global_step)
            except (TypeError, ValueError) as error:
                raise with_subject(_subject("add_checkpoint", tag), error) from None
            return SaveRequest(name, axis, step, blocking)

        if collective:
            get_manager = (lambda: self._session().checkpoints) if self._on_main_rank() else None
            self._session_ref.collective_checkpoints().save(check, state_dict, get_manager)
        else:
            call = check()
            self._session().save_checkpoint(call.name, state_dict, call.axis, call.step, blocking)

    @multi_process_safe
    def add_file(self, file_name: str | os.PathLike[str]) -> None:
        """Send a file or folder to storage and to the backends, whatever the `save_*` flags say.

        Args:
            file_name: A path in the run folder, or else any path. One from elsewhere is copied in.

        Raises:
            FileNotFoundError: There is no such file or folder.
        """
        self._session().add_file(file_name)

    @multi_process_safe
    def add(self, tag: str, obj: object, global_step: GlobalStep = None) -> None:
        """Log any value, by the method that its type calls for.

        Args:
            tag: The name of the series.
            obj: Any value that `log` takes, a dict of them, or a config that is not a dict.
            global_step: An integer or a time unit. None means one past the tag's last step.
        """
        if isinstance(obj, Mapping) and not is_omegaconf(obj):
            self._add_many("add", {tag: obj}, global_step, any_payload, "add")
        elif not wandb_type(obj) and fields_of(obj) is not None:
            self.add_config(tag, obj)
        else:
            try:
                leaves, errors = to_leaves({(name := to_tag(tag)): obj})
                is_single = name in leaves or not (leaves or errors)
                method = method_for(leaf := leaves.get(name, obj)) if is_single else None
            except (TypeError, ValueError) as error:
                raise with_subject(_subject("add", tag), error) from None
            if method is not None and type(leaf) is ShortList:
                self._session_ref.mistakes.note_short_list("add", name)
            if method is None:
                self._add_many("add", leaves, global_step, any_payload, "add")
            elif self._overridden_methods:
                overrides.call_method(self, method, (tag, leaf), global_step)
            else:
                getattr(self, method)(tag, leaf, global_step=global_step)
            _raise_first("add", errors)

    @multi_process_safe
    def log(
        self,
        data: Mapping[Any, object],
        global_step: GlobalStep = None,
        *,
        commit: bool | None = True,
        step: GlobalStep = None,
    ) -> None:
        """Log a dict of values of mixed kinds at one step, as `wandb.log` does.

        Args:
            data: The values by tag. The keys of nested dicts are joined by "/", and None is
                skipped. A number, a list of one or a metric is a scalar. A str, a date, an enum or
                a path is text. An `sglog.Image`, a PIL image or a figure is a picture, and a list
                of them a grid. A frame or a list of dicts is a table. Any other array is a
                histogram. W&B's `Image`, `Table`, `Video` and their like keep their kinds.
            global_step: An integer or a time unit. None means the step of `log`'s own counter.
            commit: Advance that counter. With False, the next call adds to the same step. None is
                as in W&B: it advances only if no step is given.
            step: W&B's name for `global_step`. Pass one or the other.

        Raises:
            TypeError, ValueError: A key is bad, or a value is of none of those types. The others
                are logged first.
        """
        if step is not None:
            global_step = overrides.either_step(global_step, step)
        advances = commit or (commit is None and global_step is None)
        source: CallSource = "log" if advances else "log_uncommitted"
        self._add_many("log", data, global_step, any_payload, source)

    @multi_process_safe
    def add_summary(self, values: Mapping[Any, object]) -> None:
        """Record the run's final figures, by which a table of runs compares it with others.

        Args:
            values: Numbers, bools, texts or flat lists, by key. The keys of nested dicts are joined
                by "/". A later value replaces an earlier one, and None removes the key and
                those under it.

        Raises:
            TypeError, ValueError: A value is of none of those types. The others are recorded first.
        """
        try:
            payload, first_error = summary_payload(values)
        except (TypeError, ValueError) as error:
            raise with_subject("add_summary", error) from None
        if payload.value:
            self._session().submit(Call([(SUMMARY_TAG, payload)], None, None, time.time()))
        if first_error is not None:
            raise first_error

    @multi_process_safe
    def alert(
        self, title: str, text: str = "", level: Literal["info", "warning", "error"] = "warning"
    ) -> None:
        """Tell the run's owner something, in the Python log, every backend and `alert_webhook`.

        Args:
            title: What has happened, in one line.
            text: The details. It is shown as typed, with its secrets masked.
            level: "info", "warning" or "error".
        """
        try:
            payload = alert_payload(title, text, level)
        except (TypeError, ValueError) as error:
            raise with_subject("alert", error) from None
        self._session().submit(Call([(ALERTS_TAG, payload)], None, None, time.time()))
        announce(payload)

    def watch(
        self,
        models: nn.Module | Iterable[nn.Module],
        criterion: object = None,
        log: str | None = "gradients",
        log_freq: int = 1000,
        idx: int | None = None,
        log_graph: bool = False,
        *,
        optimizer: Optimizer | Iterable[Optimizer] | None = None,
        include: str | Iterable[str] | None = None,
        collective: bool = False,
    ) -> None:
        """Log histograms and norms of models as they train.

        The gradients are those that the optimizer is about to use: after accumulation, DDP's
        averaging, unscaling and clipping.

        Args:
            models: A module, or a list of them.
            criterion: The loss. It is watched too, if it has parameters.
            log: "gradients", "parameters" or "all". None logs no histograms and no norms.
            log_freq: Optimizer steps between samples. The first step is sampled.
            idx: Log the model under `graph_<idx>/`.
            log_graph: Also log the graph, traced with the inputs of the next forward pass.
            optimizer: Follow only this one, or this list. It is needed only if it does not hold
                the model's own parameters.
            include: A glob, or a list, that a parameter's name must match to get histograms.
            collective: Set it for sharded parameters, and then call `watch` on every rank.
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
        self._session_ref.watcher().watch(listed, criterion, idx, graph, settings)

    def unwatch(self, models: nn.Module | Iterable[nn.Module] | None = None) -> None:
        """Stop watching models.

        Args:
            models: A module, or a list of them. None means all that are watched.
        """
        if self._session_ref.active_watcher or (models is not None and self._on_main_rank()):
            from sglog.watching import to_models

            self._session_ref.watcher().unwatch(None if models is None else to_models(models))

    @multi_process_safe
    def flush(self) -> None:
        """Put all that was logged on the local disk. It never waits for a network."""
        if watcher := self._session_ref.active_watcher:
            watcher.flush()
        self._session().flush()

    @multi_process_safe
    def upload(self) -> None:
        """Flush, then start sending the files that changed. It is cheap enough for every epoch."""
        self._session().upload()

    def close(self) -> None:
        """Flush, upload, wait until all has arrived, and end the run.

        It is safe to call twice, and `with` and the end of the process call it too. It gives up
        on a destination after `close_timeout` seconds without progress, and says how to send the
        rest later.

        Raises:
            LoggerError: A save with `blocking=False` failed, or anything did under `strict=True`.
        """
        overrides.submit_gathered(self)
        self._session_ref.warn_if_silent_task()
        if (primary := self._session_ref.primary()) is not None:
            primary.close()
        elif watcher := self._session_ref.active_watcher:
            watcher.unwatch()
        self._session_ref.collective_checkpoints().finish()

    def local_dir(self) -> str:
        """Return the run folder, as an absolute path that is the same on every rank."""
        return str(self._session_ref.folder)

    @multi_process_safe
    def download_remote_ckpt(
        self, ckpt_name: str | os.PathLike[str] = "ckpt_latest.pth", *, collective: bool = False
    ) -> str:
        """Return the local path of the run's latest copy of a checkpoint, fetching it if need be.

        Args:
            ckpt_name: A checkpoint's tag or file name, or the name of any other file or added
                folder in the run folder.
            collective: Make the call on every rank. The main rank fetches, and all return the
                path or raise the same error. Without it, the other ranks return None at once.

        Raises:
            FileNotFoundError: The run has nothing of that name.
            LoggerError: There is no good local copy, and an outage hides whether there is a
                remote one. Or the only copy is damaged.
        """

        def check() -> str:
            return to_tag(os.fspath(ckpt_name), "ckpt_name")

        if not collective:
            return str(self._session().download(check()))
        get_download = (lambda: self._session().download) if self._on_main_rank() else None
        return str(self._session_ref.collective_checkpoints().download(check, get_download))

    def __enter__(self: _Self) -> _Self:
        if (primary := self._session_ref.primary()) is not None:
            primary.on_with_block(None)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None = None,
        error: BaseException | None = None,
        traceback: TracebackType | None = None,
    ) -> None:
        if (primary := self._session_ref.primary()) is not None:
            primary.on_with_block(error)
            primary.close_override = None  # it is called here, even if it leaves the run open
        self.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.local_dir()!r})"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return display.mime_bundle(type(self).__name__, self._session_ref)

    # Not `__getstate__`, which a subclass may replace by one that copies `__dict__`.
    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        self._restore()
        return pickling.pack(super().__reduce_ex__(protocol))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._restore()

    # These two are plain attributes, unless a subclass's `__setstate__` has not called ours.
    @functools.cached_property
    def _session_ref(self) -> SessionRef:
        return self._bind(pickling.unpack(vars(self), self.create_backends))

    @functools.cached_property
    def _gate(self) -> RankGate:  # type: ignore[override]
        return self._session_ref.gate

    def _restore(self) -> None:
        """Rebuild an unpickled logger. One from a later release raises only when it is used."""
        if pickling.can_unpack(vars(self)):
            self._bind(pickling.unpack(vars(self), self.create_backends))

    def _bind(self, ref: SessionRef) -> SessionRef:
        self._session_ref, self._gate = ref, ref.gate
        if type(self).close is not BaseLogger.close:
            ref.close_override = self.close
        return ref

    def _session(self) -> Session:
        if self._overridden_methods:
            overrides.submit_gathered(self)
        return self._session_ref.session()

    def _submit_call(self, call: Call) -> None:
        amendments.amend(self, call)
        if not self._overridden_methods:
            self._session_ref.session().submit(call)
        elif not overrides.gather(self, call):
            self._session().submit(call)

    def _add(
        self,
        method: str,
        tag: object,
        global_step: GlobalStep,
        encode: Callable[..., Payload],
        *arguments: object,
    ) -> None:
        """Log one value: `encode(*arguments)` checks and snapshots it."""
        try:
            name, (axis, step) = to_tag(tag), to_step(global_step)
            payload = encode(*arguments)
        except (TypeError, ValueError) as error:
            raise with_subject(_subject(method, tag), error) from None
        self._submit_call(Call([(name, payload)], axis, step, time.time()))

    def _add_many(
        self,
        method: str,
        data: object,
        global_step: GlobalStep,
        encode: Callable[[Any], Payload],
        source: CallSource,
    ) -> None:
        """Log a nested dict. A bad value raises, but only after the others are logged."""
        try:
            plain = None if self._overridden_methods else _plain_scalars(data)
            axis, step = to_step(global_step)
            if not plain:
                leaves, errors = to_leaves(data, as_curves=source == "scalars")
        except (TypeError, ValueError) as error:
            raise with_subject(method, error) from None
        if plain:
            scalars = ScalarsCall(*plain, axis, step, time.time(), source)
            return self._session_ref.session().submit_scalars(scalars)
        for tag, value in leaves.items():
            if type(value) is ShortList:
                self._session_ref.mistakes.note_short_list(method, tag)
        call = Call(leaves.items(), axis, step, time.time(), source)
        if method in self._overridden_methods and not overrides.is_called_by_override(self):
            names, submit = self._overridden_methods[method], self._session().submit
            overrides.log_through_overrides(self, method, names, call, global_step, submit)
            return _raise_first(method, errors)
        payloads = []
        for tag, value in leaves.items():
            try:
                payloads.append((tag, encode(value)))
            except (TypeError, ValueError) as error:
                errors.append((tag, error))
        call.values, call.time = payloads, time.time()
        self._submit_call(call)
        if errors:
            _raise_first(method, errors)


def to_logger(logger: object) -> BaseLogger:
    """Return `logger` if it is one of sglog's, and else raise a TypeError with an example."""
    if not isinstance(logger, BaseLogger):
        raise TypeError(
            f"expected a logger, such as sglog.create_logger('wandb'), got {describe_value(logger)}"
        )
    return logger


def _plain_scalars(data: object) -> tuple[tuple[str, ...], tuple[float, ...]] | None:
    """Return the tags and values of the usual dict, with valid tags and floats, or else None."""
    if type(data) is not dict:
        return None
    copy = data.copy()  # another thread may be changing it
    values = tuple(copy.values())
    tags = known_tags(tuple(copy)) if set(map(type, values)) == {float} else None
    return (tags, values) if tags else None


def _raise_first(method: str, errors: Sequence[tuple[str | None, TypeError | ValueError]]) -> None:
    for tag, error in errors[:1]:
        raise with_subject(_subject(method, tag), error) from None


def _subject(method: str, tag: object) -> str:
    return f"{method}({tag[:80]!r})" if isinstance(tag, str) else method
