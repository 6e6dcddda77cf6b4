"""Finding this process's rank in a distributed job, and working together with the other ranks."""

from sglog.distributed import ranks
from sglog.distributed.collectives import served_device
from sglog.distributed.exchange import Exchange, GroupExchange
from sglog.distributed.file_exchange import FileExchange
from sglog.distributed.ranks import RankGate, RankGated, has_process_group, multi_process_safe
from sglog.distributed.reduce import reduce_numbers

__all__ = [
    "Exchange",
    "FileExchange",
    "GroupExchange",
    "RankGate",
    "RankGated",
    "has_process_group",
    "multi_process_safe",
    "ranks",
    "reduce_numbers",
    "served_device",
]
