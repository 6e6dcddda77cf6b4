"""Real torchrun jobs with gloo, on loopback."""

import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from paths import EXAMPLES
from processes import posix_only, python, script
from readers import RUN, points, records, wandb_points
from s3_server import free_port
from torchrun import LOOPBACK, SHARDING, needs_fsdp2, on_ranks, torchrun

pytestmark = [
    posix_only,
    pytest.mark.filterwarnings("ignore:(torch.distributed is|Detected an)"),
    pytest.mark.slow,
    pytest.mark.oldest,
]
EXAMPLE = EXAMPLES / "train_ddp.py"


@pytest.fixture(autouse=True)
def loopback(isolated, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_job_makes_one_of_everything(wandb_server, bucket, s3_proxy, nodes):
    job = [EXAMPLE, "--logger=wandb", f"--storage={bucket.url}", "--epochs=1"]
    port, launchers = free_port(), []
    for node in range(nodes):
        Path(f"node{node}").mkdir()
        shape = [f"--nnodes={nodes}", f"--node-rank={node}", f"--nproc-per-node={2 // nodes}"]
        command = [sys.executable, *torchrun(*shape, port=port), *job]
        launchers.append(subprocess.Popen(command, cwd=f"node{node}"))
    try:
        assert [launcher.wait(120) for launcher in launchers] == [0] * nodes
    finally:
        for launcher in launchers:
            launcher.terminate()
    (folder,) = [path.parent for path in Path().rglob("run.json")]
    assert (folder, list(Path().glob("node1/*"))) == (Path("node0/runs/digits-ddp"), [])
    (sent,) = wandb_server.runs
    assert wandb_points(sent, "valid/loss", "epoch") == points("valid/loss", folder) != []
    assert [r["step"] for r in records(folder, tag="gradients/0.weight")] == [0, 20]
    assert "path" in records(folder, kind="graph")[0]
    assert sum(path.endswith(".pth") for path in s3_proxy.puts) == 1
    assert sum("records" in name for name in bucket.names()) == 1


@pytest.mark.slow
def test_a_metric_that_would_wait_for_the_other_ranks_is_refused():
    pytest.importorskip("torchmetrics", "1.0")
    on_ranks(
        2,
        """
        from torchmetrics import SumMetric
        shared, own = SumMetric(), SumMetric(sync_on_compute=False)
        for metric in shared, own:
            metric.update(rank + 1)
        with sglog.TensorBoardLogger() as logger:
            try:
                logger.log({"refused": shared, "own": own}, 0)
            except ValueError as error:
                logger.add_text("error", str(error))
            logger.log({"shared": shared.compute()}, 0)
        """,
    )
    assert (points("own"), points("shared"), points("refused")) == ([(0, 1)], [(0, 3)], [])
    assert "compute(), called on every rank" in records(tag="error")[0]["value"]


def test_reduce_metrics_and_ddp_gradients():
    on_ranks(
        2,
        """
        calls, all_reduce = [], dist.all_reduce
        dist.all_reduce = lambda *given: calls.append(1) or all_reduce(*given)
        own = [{"a": 1, "in": {"b": torch.tensor(10.0)}}, {"in": {"b": 30}, "a": 5}][rank]
        odd = {"a": [2, float("nan")][rank]}
        results = {op: sglog.reduce_metrics(own, op) for op in ("mean", "sum", "min", "max")}
        results["weighted"] = sglog.reduce_metrics(own, weight=[3, 1][rank])
        results["nan"] = [sglog.reduce_metrics(odd, op)["a"] for op in ("mean", "min", "max")]
        weight = 1 - rank
        results["empty"] = [sglog.reduce_metrics(odd, op, weight=weight) for op in ("mean", "min")]
        results["calls"] = len(calls)
        for op in ("mean", "max"):
            try:
                sglog.reduce_metrics({f"key{rank}": 1}, op)
            except ValueError as error:
                results.setdefault("errors", []).append(str(error))
        json.dump(results, open(f"{rank}.json", "w"))

        model = nn.parallel.DistributedDataParallel(nn.Linear(1, 1, bias=False))
        with sglog.TensorBoardLogger() as logger:
            logger.watch(model)
            model(torch.tensor([[2.0, 6.0][rank]])).sum().backward()
            torch.optim.SGD(model.parameters(), 1).step()
    """,
    )
    for rank in (0, 1):
        results = json.loads(Path(f"{rank}.json").read_text())
        assert all(map(math.isnan, results.pop("nan")))
        assert results == {
            "mean": {"a": 3, "in": {"b": 20}},
            "sum": {"a": 6, "in": {"b": 40}},
            "min": {"a": 1, "in": {"b": 10}},
            "max": {"a": 5, "in": {"b": 30}},
            "weighted": {"a": 2, "in": {"b": 15}},
            "empty": [{"a": 2}] * 2,
            "calls": 10,
            "errors": ["reduce_metrics: every rank must pass the same keys"] * 2,
        }
    assert records(tag="gradients/weight")[0]["value"]["max"] == 4


@needs_fsdp2
def test_fsdp2():
    result = on_ranks(
        2,
        """
        data = torch.linspace(-1, 2, 32).view(8, 4)
        def make():
            torch.manual_seed(0)
            return nn.Sequential(nn.Linear(4, 7), nn.Tanh(), nn.Linear(7, 1))  # uneven shards
        whole = make()
        whole(data).square().mean().backward()
        expected = {name: (p.detach(), p.grad) for name, p in whole.named_parameters()}
        torch.save(expected, f"whole{rank}.pt")

        for name, collective in [("experiment", True), ("alone", False)]:
            model = make()
            with sglog.TensorBoardLogger(experiment_name=name) as logger:
                logger.watch(model, None, "all", 1, log_graph=True, collective=collective)
                fully_shard(model[0], mesh=mesh)
                fully_shard(model, mesh=mesh)
                optimizer = torch.optim.SGD(model.parameters(), 0.1)
                for _ in range(2):
                    optimizer.zero_grad()
                    model(data[rank::2]).square().mean().backward()
                    optimizer.step()
        """,
        SHARDING,
    )
    whole = torch.load("whole0.pt")
    for name, pair in whole.items():
        for kind, tensor in zip(("parameters", "gradients"), pair, strict=True):
            (record,) = records(tag=f"{kind}/{name}", step=0)
            counts, edges = np.histogram(tensor.double().numpy(), 64)
            assert record["value"]["edges"] == pytest.approx(edges.tolist(), abs=1e-6)
            assert record["value"]["counts"] == counts.tolist() or tensor.numel() == 1
            assert record["value"]["count"] == tensor.numel()
    norm = torch.cat([gradient.flatten() for _, gradient in whole.values()]).norm().item()
    assert points("norms/gradients")[0] == (0, pytest.approx(norm))
    assert [record["kind"] for record in records("runs/alone")] == ["graph"]
    assert result.stderr.count("collective=True") == 1


@needs_fsdp2
def test_a_group_that_serves_only_the_accelerator():
    """Simulated: torch makes the group as on a GPU machine, and really refuses CPU tensors.

    Its "cuda" backend is gloo here, and a tensor on "cuda" is a marked one on the CPU.
    """
    code = """
        import torch, torch.distributed as dist
        from torch.distributed.device_mesh import DeviceMesh
        from torch.distributed.tensor import DTensor, Shard
        from unittest import mock

        cuda = torch.device("cuda")
        dist.Backend.default_device_backend_map["cuda"] = "gloo"
        with mock.patch("torch._C._get_accelerator", lambda *_: cuda):
            dist.init_process_group()
        assert (dist.get_backend(), dist.get_backend_config()) == ("undefined", "cuda:gloo")
        rank, world, refusing_all_reduce = dist.get_rank(), dist.group.WORLD, dist.all_reduce
        try:
            dist.all_reduce(torch.ones(1))
            sys.exit("the group took a CPU tensor")
        except RuntimeError:
            pass

        def on_cuda(function):
            def marking(*given, **named):
                if cuda not in devices(given, named):
                    return function(*given, **named)
                named.pop("device", None)
                result = function(given[0], **named).clone()
                result.is_marked = True
                return result
            return marking

        def devices(given, named):
            return [item for item in (*given, *named.values()) if isinstance(item, torch.device)]

        def all_reduce(tensor, op, group=None):
            if not hasattr(tensor, "is_marked"):
                return refusing_all_reduce(tensor, op, group)
            options = dist.AllreduceOptions()
            options.reduceOp = op
            world._get_backend(cuda).allreduce([tensor], options).wait()

        torch.tensor, torch.Tensor.to = on_cuda(torch.tensor), on_cuda(torch.Tensor.to)
        dist.all_reduce = all_reduce

        mesh, model = DeviceMesh.from_group(world, "cpu"), torch.nn.Module()  # as when offloaded
        shard = DTensor.from_local(torch.tensor([[3.0, 4.0][rank]]), mesh, [Shard(0)])
        model.weight = torch.nn.Parameter(shard)
        model.weight.grad = shard.clone()
        with sglog.TensorBoardLogger(strict=True) as logger:
            logger.add_scalars(sglog.reduce_metrics({"x": rank}))
            logger.watch(model, collective=True)
            torch.optim.SGD(model.parameters(), 0.1).step()
        dist.destroy_process_group()
    """
    python(*torchrun("--nproc-per-node=2"), script(code))
    assert (points("x"), points("norms/gradients")) == ([(0, 0.5)], [(0, 5)])


@needs_fsdp2
def test_a_sharded_state_is_refused_and_a_whole_one_is_saved():
    on_ranks(
        2,
        """
        import argparse, collections, pytest
        from torch.distributed._shard import sharded_tensor, sharding_spec
        from torch.distributed.checkpoint import state_dict as gather
        from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

        def chunked(*ranks):
            spec = sharding_spec.ChunkShardingSpec(0, [f"rank:{n}/cpu" for n in ranks])
            return sharded_tensor.ones(spec, 4)

        torch.manual_seed(0)
        model = fully_shard(nn.Linear(4, 6), mesh=mesh)
        optimizer = torch.optim.Adam(model.parameters(), lr=0)
        model(torch.ones(4)).sum().backward()
        optimizer.step()
        Pair = collections.namedtuple("Pair", "step state")
        sharded = [
            model.state_dict(),
            {"optimizer": optimizer.state_dict()},
            [argparse.Namespace(inner=Pair(1, {model.bias}))],
            argparse.Namespace(model=model),
            DTensor.from_local(torch.ones(2), mesh, [Partial()]),
            {"weight": chunked(0, 1)},
            argparse.Namespace(weight=chunked(0, 1)),
        ]
        alone = init_device_mesh("cpu", (2, 1))
        options = gather.StateDictOptions(full_state_dict=True)
        whole = {
            "model": gather.get_model_state_dict(model, options=options),
            "optimizer": gather.get_optimizer_state_dict(model, optimizer, options=options),
        }
        replicated = {
            "copies": DTensor.from_local(torch.ones(2), mesh, [Replicate()]),
            "one shard": DTensor.from_local(torch.ones(2), alone, [Replicate(), Shard(0)]),
        }
        on_this_rank = chunked(0)

        with sglog.TensorBoardLogger() as logger:
            for blocking in (True, False) if rank == 0 else ():
                logger.add_checkpoint("last", whole, blocking=blocking)
                for state in sharded:
                    with pytest.raises(ValueError, match="collective=True.*full_state_dict=True"):
                        logger.add_checkpoint("last", state, blocking=blocking)
                logger.add_checkpoint("local", on_this_rank, blocking=blocking)
                logger.add_checkpoint("copies", replicated, blocking=blocking)
                loaded = torch.load(logger.download_remote_ckpt("copies"))
                assert [tensor.to_local().tolist() for tensor in loaded.values()] == [[1, 1]] * 2
        """,
        SHARDING,
    )
    torch.manual_seed(0)
    loaded = torch.load(RUN / "last.pth", weights_only=True)
    assert torch.equal(loaded["model"]["weight"], torch.nn.Linear(4, 6).weight)
    assert loaded["optimizer"]["state"]["bias"]["exp_avg"].shape == (6,)
    assert [record["tag"] for record in records()] == ["last.pth", "local.pth", "copies.pth"] * 2


@needs_fsdp2
def test_an_added_folder_of_shards_goes_up_and_comes_back(bucket):
    code = f"""
        import torch.distributed.checkpoint as dcp
        torch.manual_seed(int(os.path.exists("saved")))
        model = fully_shard(nn.Linear(4, 6), mesh=mesh)
        with sglog.TensorBoardLogger(storage_location="{bucket.url}", resumed=True) as logger:
            folder = os.path.join(logger.local_dir(), "step_1")
            dist.barrier()
            if os.path.exists("saved"):
                logger.download_remote_ckpt("step_1")
                dist.barrier()
                dcp.load(model.state_dict(), checkpoint_id=folder)
            else:
                dcp.save(model.state_dict(), checkpoint_id=folder)
                logger.add_file(folder)
            logger.add_text("weights", str(model.weight.full_tensor().tolist()))
    """
    on_ranks(2, code, SHARDING)
    shutil.rmtree("runs")
    Path("saved").touch()
    on_ranks(2, code, SHARDING)
    saved, loaded = (record["value"] for record in records(tag="weights"))
    assert saved == loaded
    assert sorted(os.listdir(RUN / "step_1")) == [".metadata", "__0_0.distcp", "__1_0.distcp"]
