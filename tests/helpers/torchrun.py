"""Real torchrun jobs with gloo, on loopback."""

import sys
import textwrap

import pytest
import torch
from processes import python, script
from s3_server import free_port

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
PREAMBLE = """
import json, torch, torch.distributed as dist
from torch import nn
dist.init_process_group("gloo")
rank = dist.get_rank()
"""
SHARDING = """
try:
    from torch.distributed.fsdp import fully_shard
except ImportError:
    pass
from torch.distributed.device_mesh import init_device_mesh
mesh = init_device_mesh("cpu", (dist.get_world_size(),))
"""
needs_fsdp2 = pytest.mark.skipif(torch.__version__ < "2.6", reason="FSDP2 on a CPU needs torch 2.6")


def torchrun(*flags, port=None):
    address = ["--master-addr=127.0.0.1", f"--master-port={port or free_port()}"]
    return ["-m", "torch.distributed.run", *address, *flags]


def on_ranks(
    count, code, setup="", ending="dist.barrier()\ndist.destroy_process_group()", expect=0
):
    body = script(f"{PREAMBLE}{setup}{textwrap.dedent(code)}\n{ending}")
    flags = torchrun(f"--nproc-per-node={count}")
    return python(*flags, body, expect=expect, GLOO_SOCKET_IFNAME=LOOPBACK)
