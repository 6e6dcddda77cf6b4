"""`SummaryWriter`: the interface of torch's TensorBoard writer, as an adapter over a logger."""

from sglog.summary_writer.writer import SummaryWriter

__all__ = ["SummaryWriter"]
