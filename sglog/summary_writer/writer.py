"""`SummaryWriter`: each of torch's methods, in its signature, as calls of a logger."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sglog.distributed import RankGate, RankGated, multi_process_safe
from sglog.loggers import BaseLogger
from sglog.summary_writer import composite
from sglog.summary_writer.file_writer import FileWriter, shown, whole_step
from sglog.summary_writer.location import LoggerFactory, LoggerSpec
from sglog.values import GlobalStep

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from torch import Tensor, nn

    from sglog.values.types import ImageLike, ScalarLike, TensorLike

_Self = TypeVar("_Self", bound="SummaryWriter")
_MAX_THRESHOLDS = 127  # torch takes this many in place of more


class SummaryWriter(RankGated):
    """A replacement for `torch.utils.tensorboard.SummaryWriter` that logs to any backend.

    Change the import, and a script runs as it did. `docs/porting.md` lists the few differences.
    In every method, `global_step` is the value's place on the x-axis, where None means one past
    the tag's last step. `walltime` is its time in seconds since 1970, where None means now.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        *,
        logger: LoggerSpec | BaseLogger = "tensorboard",
        **options: Any,
    ) -> None:
        """Open a run in `log_dir`, or add to the one that is there.

        Args:
            log_dir: The run folder, or a URL such as "s3://bucket/run" to keep a local one in
                step with. By default it is `runs/<date>_<host><comment>`.
            comment: The end of the default folder's name.
            purge_step: Tell TensorBoard to drop the earlier events from this step on.
            max_queue: Not used: a call waits only if tens of thousands are queued.
            flush_secs: Not used: events are written five times a second.
            filename_suffix: The end of the event files' names.
            logger: A key such as "wandb", a list of keys or a config, as for `create_logger`.
                Or a logger to write to, which `close` then leaves open.
            **options: The logger's, such as `project_name` and `storage_location`. Every rank
                writes, unless `main_rank` names one.

        Raises:
            TypeError, ValueError: An option is unknown or bad, or it contradicts `log_dir`.
            LoggerError: Storage or a backend rejects the credentials.
        """
        if isinstance(logger, BaseLogger):
            folder = Path(logger.local_dir()).resolve()
            if options or filename_suffix or (log_dir and Path(log_dir).resolve() != folder):
                raise ValueError(
                    f"{logger!r} has its folder and options already; pass a key such as "
                    "logger='wandb' to choose them here"
                )
            self._sglog_file = FileWriter(logger)
        else:
            factory = LoggerFactory(log_dir, comment, filename_suffix, logger, options)
            self._sglog_file = FileWriter(factory)
        self.log_dir = log_dir or self._sglog_file.get_logdir()
        self.purge_step, self.filename_suffix = purge_step, filename_suffix
        self.max_queue, self.flush_secs = max_queue, flush_secs
        self.file_writer: FileWriter | None = None
        self.all_writers: dict[str, FileWriter] | None = None
        self._sglog_file.start(purge_step)
        self._get_file_writer()

    @property
    def _gate(self) -> RankGate:  # type: ignore[override]
        return self._sglog_file._gate

    def _get_file_writer(self) -> FileWriter:
        """Return `file_writer`, which is None after `close`. Scripts for torch call this too."""
        if self.file_writer is None:
            self.file_writer = self._sglog_file
            self.all_writers = {self.file_writer.get_logdir(): self.file_writer}
        return self.file_writer

    @functools.cached_property
    def default_bins(self) -> list[float]:
        """The edges that `bins="tensorflow"` stands for. A script may set others."""
        from sglog.values.encoders.torch_numbers import default_bins

        return default_bins()

    def get_logdir(self) -> str | os.PathLike[str]:
        """Return `log_dir` as it was given, or else the folder that was chosen."""
        return self.log_dir

    @multi_process_safe
    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, ScalarLike],
        hparam_domain_discrete: Mapping[str, list[Any]] | None = None,
        run_name: str | None = None,
        global_step: GlobalStep = None,
    ) -> None:
        """Log a trial as a row of TensorBoard's HParams. Backends get a config and a summary.

        Args:
            hparam_dict: The hyperparameters by name. Their secrets are masked.
            metric_dict: The results by tag.
            hparam_domain_discrete: The values that a hyperparameter can take, by its name.
            run_name: The trial's sub-folder, by default the time. "." is the writer's own folder.
            global_step: The step of the results.
        """
        trial = hparam_dict, metric_dict, hparam_domain_discrete, run_name
        composite.add_hparams(self._get_file_writer(), *trial, whole_step(global_step))

    def add_scalar(
        self,
        tag: str,
        scalar_value: ScalarLike,
        global_step: GlobalStep = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Log one number.

        Args:
            tag: The curve's name, such as "train/loss".
            scalar_value: A number, or a tensor or array with one element. The call does not wait
                for a CUDA tensor.
            global_step: The step.
            walltime: The time.
            new_style: Not used: TensorBoard draws both of its styles alike.
            double_precision: Not used: the records and the backends always get a float64.
        """
        file = self.file_writer or self._get_file_writer()
        step = global_step if type(global_step) is int else whole_step(global_step)
        if walltime is None:
            file.logger().add_scalar(tag, scalar_value, step)
        else:
            file.add_scalar(tag, scalar_value, step, walltime)

    @multi_process_safe
    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, ScalarLike],
        global_step: GlobalStep = None,
        walltime: float | None = None,
    ) -> None:
        """Log numbers that TensorBoard draws in one chart. Backends get `<main_tag>/<key>`.

        Args:
            main_tag: The chart's name.
            tag_scalar_dict: The numbers, by the name of their curve.
            global_step: The step.
            walltime: The time.
        """
        step = whole_step(global_step)
        composite.add_scalars(self._get_file_writer(), main_tag, tag_scalar_dict, step, walltime)

    @multi_process_safe
    def add_tensor(
        self,
        tag: str,
        tensor: Tensor,
        global_step: GlobalStep = None,
        walltime: float | None = None,
    ) -> None:
        """Log a whole tensor, to TensorBoard's event file only.

        Args:
            tag: The name of the series.
            tensor: Of any shape and dtype.
            global_step: The step.
            walltime: The time.
        """
        self._get_file_writer().add_built("tensor_proto", (tag, tensor), global_step, walltime)

    @multi_process_safe
    def add_histogram(
        self,
        tag: str,
        values: TensorLike,
        global_step: GlobalStep = None,
        bins: int | str | TensorLike = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Log the distribution of some values, in up to 512 bins.

        Args:
            tag: The name of the series.
            values: Real numbers, in any shape.
            global_step: The step.
            bins: "tensorflow" for `default_bins`, a count, edges, or a numpy rule such as "auto".
            walltime: The time.
            max_bins: Merge neighbouring bins until there are about this many.
        """
        from sglog.values.encoders.torch_numbers import as_torchs_histogram, to_bins

        def edit(histogram: Any) -> Any:
            return as_torchs_histogram(histogram, max_bins)

        with self._get_file_writer().call("add_histogram", tag, walltime, edit) as logger:
            bins, max_bins = to_bins(bins, max_bins, self.default_bins)
            logger.add_histogram(tag, values, bins, whole_step(global_step))

    @multi_process_safe
    def add_histogram_raw(
        self,
        tag: str,
        min: ScalarLike,
        max: ScalarLike,
        num: ScalarLike,
        sum: ScalarLike,
        sum_squares: ScalarLike,
        bucket_limits: TensorLike,
        bucket_counts: TensorLike,
        global_step: GlobalStep = None,
        walltime: float | None = None,
    ) -> None:
        """Log a histogram whose values are counted already.

        Args:
            tag: The name of the series.
            min: The least value.
            max: The greatest value.
            num: How many values there are.
            sum: Their sum.
            sum_squares: The sum of their squares.
            bucket_limits: The upper edge of each bin.
            bucket_counts: How many values each bin has.
            global_step: The step.
            walltime: The time.
        """
        from sglog.values.encoders.torch_numbers import raw_histogram_payload as encode

        parts = (min, max, num, sum, sum_squares), bucket_limits, bucket_counts
        with self._get_file_writer().call("add_histogram_raw", tag, walltime) as logger:
            logger._add("add_histogram_raw", tag, whole_step(global_step), encode, *parts)

    @multi_process_safe
    def add_image(
        self,
        tag: str,
        img_tensor: ImageLike,
        global_step: GlobalStep = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log a picture, or with an N in `dataformats` a batch as one grid.

        Args:
            tag: The name of the series.
            img_tensor: uint8 from 0 to 255, or any other dtype from 0 to 1. The rest is clipped.
            global_step: The step.
            walltime: The time.
            dataformats: The order of the dimensions, such as "CHW", "HWC" or "HW".
        """
        file, step = self._get_file_writer(), whole_step(global_step)
        composite.add_pictures(file, "add_image", tag, img_tensor, dataformats, step, walltime)

    @multi_process_safe
    def add_images(
        self,
        tag: str,
        img_tensor: TensorLike,
        global_step: GlobalStep = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Log a batch of pictures as one grid, with eight to a row.

        Args:
            tag: The name of the series.
            img_tensor: The batch, with values as in `add_image`.
            global_step: The step.
            walltime: The time.
            dataformats: The order of the dimensions, such as "NCHW" or "NHWC".
        """
        file, step = self._get_file_writer(), whole_step(global_step)
        composite.add_pictures(file, "add_images", tag, img_tensor, dataformats, step, walltime)

    @multi_process_safe
    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: ImageLike,
        box_tensor: TensorLike,
        global_step: GlobalStep = None,
        walltime: float | None = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: str | Sequence[str] | None = None,
    ) -> None:
        """Log a picture with bounding boxes.

        Args:
            tag: The name of the series.
            img_tensor: The picture, as in `add_image`.
            box_tensor: Shape (N, 4): left, top, right and bottom, in pixels.
            global_step: The step.
            walltime: The time.
            rescale: Enlarge the picture by this factor.
            dataformats: The order of the dimensions, such as "CHW" or "HWC".
            labels: A text for each box. If their number differs, they are left out.
        """
        from sglog.values.encoders.torch_pictures import boxed, value_range_of

        file, names = self._get_file_writer(), [labels] if isinstance(labels, str) else labels
        with file.call("add_image_with_boxes", tag, walltime) as logger:
            if names is not None and len(names) != (count := len(box_tensor)):  # type: ignore[arg-type]
                problem = f"{tag!r} has {len(names)} labels for {count} boxes"
                file.warn(f"labels {tag}", f"{problem}, so it is shown without them.")
                names = None
            picture, boxes = boxed(img_tensor, dataformats, box_tensor, names, rescale)
            step, value_range = whole_step(global_step), value_range_of(picture)
            logger.add_image(tag, picture, "HWC", step, value_range=value_range, boxes=boxes)

    @multi_process_safe
    def add_figure(
        self,
        tag: str,
        figure: Figure | list[Figure],
        global_step: GlobalStep = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """Log a matplotlib figure as a picture, or a list of them as one grid.

        Args:
            tag: The name of the series.
            figure: A figure, or a list of them.
            global_step: The step.
            close: Close the figures afterwards, so that pyplot frees them.
            walltime: The time.
        """
        from sglog.values.encoders.torch_pictures import drawn

        with self._get_file_writer().call("add_figure", tag, walltime) as logger:
            if isinstance(figure, list):
                logger.add_images(tag, drawn(figure, close), global_step=whole_step(global_step))
            else:
                logger.add_figure(tag, figure, whole_step(global_step), close=close)

    @multi_process_safe
    def add_video(
        self,
        tag: str,
        vid_tensor: TensorLike,
        global_step: GlobalStep = None,
        fps: float = 4,
        walltime: float | None = None,
    ) -> None:
        """Log a batch of clips side by side, as one GIF. It needs no moviepy.

        Args:
            tag: The name of the series.
            vid_tensor: Shape (N, T, C, H, W), with values as in `add_image`.
            global_step: The step.
            fps: Frames a second.
            walltime: The time.
        """
        from sglog.values.encoders.torch_pictures import tiled_clips

        with self._get_file_writer().call("add_video", tag, walltime) as logger:
            step = whole_step(global_step)
            logger.add_video(tag, tiled_clips(vid_tensor), step, fps=fps, data_format="THWC")

    @multi_process_safe
    def add_audio(
        self,
        tag: str,
        snd_tensor: TensorLike,
        global_step: GlobalStep = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        """Log a sound.

        Args:
            tag: The name of the series.
            snd_tensor: Shape (1, T) or (T,), from -1 to 1. A louder one is scaled down to fit.
            global_step: The step.
            sample_rate: Samples a second.
            walltime: The time.
        """
        with self._get_file_writer().call("add_audio", tag, walltime) as logger:
            logger.add_audio(tag, snd_tensor, whole_step(global_step), sample_rate=sample_rate)

    @multi_process_safe
    def add_text(
        self,
        tag: str,
        text_string: str,
        global_step: GlobalStep = None,
        walltime: float | None = None,
    ) -> None:
        """Log a piece of text, which TensorBoard renders as Markdown.

        Args:
            tag: The name of the series. In TensorBoard it is `<tag>/text_summary`.
            text_string: The text.
            global_step: The step.
            walltime: The time.
        """
        edit = shown(tag=f"{tag}/text_summary")
        with self._get_file_writer().call("add_text", tag, walltime, edit) as logger:
            logger.add_text(tag, text_string, whole_step(global_step), markdown=True)

    @multi_process_safe
    def add_onnx_graph(self, prototxt: str | os.PathLike[str]) -> None:
        """Log the graph of an ONNX model, to TensorBoard only. It needs the package `onnx`.

        Args:
            prototxt: The path of the .onnx file.
        """
        from torch.utils.tensorboard._onnx_graph import load_onnx_graph

        graph = load_onnx_graph(os.fspath(prototxt))  # type: ignore[no-untyped-call]
        self._get_file_writer().add_onnx_graph(graph)

    @multi_process_safe
    def add_graph(
        self,
        model: nn.Module,
        input_to_model: object = None,
        verbose: bool = False,
        use_strict_trace: bool = True,
    ) -> None:
        """Log a model's graph. One that cannot be traced is logged as text, with a warning.

        Args:
            model: It is traced in eval mode. It and the random state are left as they were.
            input_to_model: What to call the model with: a tensor, or a list or tuple of them.
            verbose: Print the graph.
            use_strict_trace: Not used: a model may always return a list or a dict.
        """
        edit = composite.graph_edit(verbose)
        with self._get_file_writer().call("add_graph", "graph", None, edit) as logger:
            logger.add_model_graph("graph", model, input_to_model)

    @multi_process_safe
    def add_embedding(
        self,
        mat: TensorLike,
        metadata: Sequence[object] | TensorLike | None = None,
        label_img: TensorLike | None = None,
        global_step: GlobalStep = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Log up to 100,000 vectors, for the projector.

        Args:
            mat: Shape (N, D).
            metadata: N labels, or with `metadata_header` N rows.
            label_img: A picture for each vector, of shape (N, C, H, W).
            global_step: The step.
            tag: The name of the series.
            metadata_header: The names of the rows' columns.
        """
        from sglog.values.encoders.torch_numbers import metadata_columns

        edit = shown(hidden=True)  # the note among the texts, and not the projector
        with self._get_file_writer().call("add_embedding", tag, None, edit) as logger:
            step, columns = whole_step(global_step), metadata_columns(metadata, metadata_header)
            logger.add_embedding(tag, mat, step, metadata=columns, images=label_img)

    @multi_process_safe
    def add_pr_curve(
        self,
        tag: str,
        labels: TensorLike,
        predictions: TensorLike,
        global_step: GlobalStep = None,
        num_thresholds: int = 127,
        weights: TensorLike | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log a binary classifier's precision-recall curve.

        Args:
            tag: The name of the series.
            labels: 1 or True for each positive example, and 0 for each negative.
            predictions: The probability of each.
            global_step: The step.
            num_thresholds: How many thresholds to spread evenly from 0 to 1, up to 127.
            weights: How much each example counts.
            walltime: The time.
        """
        with self._get_file_writer().call("add_pr_curve", tag, walltime) as logger:
            step, count = whole_step(global_step), min(num_thresholds, _MAX_THRESHOLDS)
            logger.add_pr_curve(
                tag, labels, predictions, step, num_thresholds=count, weights=weights
            )

    @multi_process_safe
    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: TensorLike,
        false_positive_counts: TensorLike,
        true_negative_counts: TensorLike,
        false_negative_counts: TensorLike,
        precision: TensorLike,
        recall: TensorLike,
        global_step: GlobalStep = None,
        num_thresholds: int = 127,
        weights: TensorLike | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log a precision-recall curve that is computed already, at thresholds from 0 to 1.

        Args:
            tag: The name of the series.
            true_positive_counts: One number for each threshold, as in the next five.
            false_positive_counts: The negatives that pass each threshold.
            true_negative_counts: The negatives that do not.
            false_negative_counts: The positives that do not.
            precision: The precision at each threshold.
            recall: The recall at each threshold.
            global_step: The step.
            num_thresholds: Not used: it is the length of the lists.
            weights: Not used, as in torch.
            walltime: The time.
        """
        from sglog.values.encoders.torch_numbers import raw_pr_curve_payload as encode

        rows = true_positive_counts, false_positive_counts, true_negative_counts
        rest = false_negative_counts, precision, recall
        with self._get_file_writer().call("add_pr_curve_raw", tag, walltime) as logger:
            logger._add("add_pr_curve_raw", tag, whole_step(global_step), encode, rows + rest)

    def add_custom_scalars_multilinechart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """Lay out one chart of several curves, in TensorBoard's Custom Scalars.

        Args:
            tags: The curves, as regular expressions.
            category: The heading above the chart.
            title: The chart's own.
        """
        self.add_custom_scalars({category: {title: ["Multiline", tags]}})

    def add_custom_scalars_marginchart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """Lay out one chart of a curve within a band, in TensorBoard's Custom Scalars.

        Args:
            tags: The curve, its lower bound and its upper bound.
            category: The heading above the chart.
            title: The chart's own.
        """
        self.add_custom_scalars({category: {title: ["Margin", tags]}})

    @multi_process_safe
    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> None:
        """Lay out the charts of TensorBoard's Custom Scalars. No other backend gets it.

        Args:
            layout: `{category: {title: [kind, tags]}}`, where kind is "Multiline" or "Margin".
        """
        self._get_file_writer().add_built("custom_scalars", (layout,), 0, None)

    @multi_process_safe
    def add_mesh(
        self,
        tag: str,
        vertices: TensorLike,
        colors: TensorLike | None = None,
        faces: TensorLike | None = None,
        config_dict: Mapping[str, Any] | None = None,
        global_step: GlobalStep = None,
        walltime: float | None = None,
    ) -> None:
        """Log a batch of triangle meshes, or without `faces` of point clouds.

        Args:
            tag: The name of the series. Backends get a larger batch as `tag_0`, `tag_1` and so on.
            vertices: Shape (B, N, 3).
            colors: RGB for each vertex from 0 to 255, in the same shape.
            faces: The three vertex numbers of each triangle, of shape (B, F, 3).
            config_dict: The camera, lights and material for TensorBoard's three.js.
            global_step: The step.
            walltime: The time.
        """
        parts, step = (vertices, colors, faces), whole_step(global_step)
        composite.add_mesh(self._get_file_writer(), tag, parts, config_dict, step, walltime)

    def flush(self) -> None:
        """Write out all that was logged, so that TensorBoard can read it."""
        self._sglog_file.flush()

    def close(self) -> None:
        """Write and upload all that was logged, and end the run. A later call opens it again.

        The end of the process does the same.
        """
        self.file_writer = self.all_writers = None
        self._sglog_file.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, exc_type: object, exc_val: object, exc_tb: object) -> None:
        self.close()
