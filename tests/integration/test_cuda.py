"""Logging from a GPU. The order of work on its stream stands in for a clock."""

import math
import signal
import time

import pytest
import torch
from processes import run
from readers import last_file, manifest, pixels, points, records

import sglog

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ABOUT_A_SECOND = 2 * 10**9  # in the GPU's cycles


def log_in_each_way(logger, value, step):
    logger.add_scalar("one", value, step)
    logger.add_scalars({"many": value, "host": 1.0}, step)
    logger.log({"log": value}, step)
    sglog.MetricsCallback(logger).on_loader_end("train", {"loss": value}, step)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64, torch.int64])
def test_a_scalar_is_snapshotted_without_waiting_for_the_device(logger, dtype):
    value = torch.ones(1, dtype=dtype, device="cuda").add_(0)
    log_in_each_way(logger, value, 0)  # CUDA loads a kernel when it is first used
    logger.flush()

    torch.cuda._sleep(ABOUT_A_SECOND)
    log_in_each_way(logger, value.add_(1), 1)
    value.add_(1)
    logger.add_scalar("one", 7.0)
    is_still_busy = not torch.cuda.current_stream().query()
    logger.flush()

    assert is_still_busy
    assert points("one") == [(0, 1), (1, 2), (2, 7)]
    assert points("many") == points("log") == points("loss/train") == [(0, 1), (1, 2)]


def test_many_scalars_are_exact_from_any_stream_and_mode(logger):
    values = torch.rand(3000, dtype=torch.float64, device="cuda", requires_grad=True) + 1e-300
    values = torch.cat([values, torch.tensor([math.inf], device="cuda")])
    torch.cuda.synchronize()
    side = torch.cuda.Stream()
    for step, value in enumerate(values):
        with torch.inference_mode(step % 2 == 0), torch.cuda.stream(side if step % 3 else None):
            logger.add_scalar("x", value, step)
    logger.flush()

    assert points("x") == list(enumerate(values.tolist()))


def test_a_graph_can_be_captured_while_values_are_on_their_way(logger):
    value, graph, side = torch.zeros((), device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    logger.add_scalar("x", value.add_(1))
    torch.cuda.synchronize()
    torch.cuda._sleep(ABOUT_A_SECOND)
    logger.add_scalar("x", value)
    with torch.cuda.stream(side):
        graph.capture_begin()
        value.add_(1)
        time.sleep(0.5)  # the writer asks after the second value meanwhile
        with pytest.raises(ValueError, match="being captured"):
            logger.add_scalar("x", value)
        graph.capture_end()
    graph.replay()
    logger.add_scalar("x", value)
    logger.flush()

    assert points("x") == [(0, 1), (1, 1), (2, 2)]


def test_only_counts_of_a_histogram_leave_the_device(logger):
    values = torch.randn(5_000_000, device="cuda")
    copied = []

    class Spy(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor) and result.is_cpu:
                copied.append(result.numel())
            return result

    with Spy():
        logger.add_histogram("device", values)
    logger.add_histogram("host", values.cpu())
    logger.flush()

    device, host = (record["value"] for record in records(kind="histogram"))
    assert (device["edges"], device["counts"]) == (host["edges"], host["counts"])
    assert 0 < max(copied) < 100


def test_a_device_that_hangs_costs_only_its_own_values():
    ended = run(f"""
        import torch
        logger, value = sglog.TensorBoardLogger(), torch.ones((), device="cuda")
        logger.add_scalar("before", value)
        logger.flush()
        torch.cuda._sleep({25 * ABOUT_A_SECOND})
        logger.add_scalar("stuck", value)
        logger.add_scalar("behind", 2.0)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(100)
    """, expect=-signal.SIGTERM)  # fmt: skip

    assert "'stuck' is lost" in ended.stderr
    assert [record["tag"] for record in records(kind="scalar")] == ["before", "behind"]
    assert manifest()["status"] == "interrupted"


@pytest.mark.parametrize(("backend", "offload"), [("nccl", False), (None, False), (None, True)])
def test_reducing_and_watching_a_sharded_model_over_nccl(backend, offload):
    run(f"""
        import torch, torch.distributed as dist
        from torch.distributed.fsdp import CPUOffloadPolicy, OffloadPolicy, fully_shard

        dist.init_process_group({backend!r}, f"file://{{os.getcwd()}}/group", world_size=1, rank=0)
        policy = CPUOffloadPolicy() if {offload} else OffloadPolicy()
        model = fully_shard(torch.nn.Linear(4, 2, bias=False), offload_policy=policy)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        with sglog.TensorBoardLogger() as logger:
            logger.watch(model, log_freq=1, collective=True)
            model(torch.arange(4.0).cuda()).sum().backward()
            optimizer.step()
            logger.add_scalars(sglog.reduce_metrics(dict(x=torch.tensor(0.5).cuda())))
        dist.destroy_process_group()
    """)

    (gradient,) = (record["value"] for record in records(tag="gradients/weight"))
    assert (gradient["count"], gradient["max"], gradient["sum"]) == (8, 3, 12)
    assert points("norms/gradients") == [(0, math.sqrt(28))]
    assert points("x") == [(0, 0.5)]


def test_the_monitor_sees_the_memory_in_use():
    held = torch.ones(10**9, dtype=torch.uint8, device="cuda")
    with sglog.TensorBoardLogger(monitor_system=True):
        pass
    memory = [r["value"] for r in records() if r["tag"].endswith("/memory_gb")]
    assert max(memory) >= held.nbytes / 1e9


def test_lightning_in_mixed_precision_logs_unscaled_gradients(logger):
    lightning = pytest.importorskip("lightning")
    from sglog.integrations.lightning import LightningLogger, Watch

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1, bias=False)

        def training_step(self, batch, _):
            self.log("mark", batch.sum())
            return self.layer(batch).float().sum() / 1024

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    options = {"accelerator": "gpu", "devices": 1, "precision": "16-mixed", "log_every_n_steps": 1}
    trainer = lightning.Trainer(
        logger=LightningLogger(logger), callbacks=[Watch(1)], max_epochs=1, **options
    )
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(3, 4)))
    logger.close()

    assert points("mark") == [(step, 4) for step in range(3)]
    assert points("norms/gradients") == [(step, 2 / 1024) for step in range(3)]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_tensors(logger):
    half = torch.full((1, 2, 2), 0.5, device="cuda", dtype=torch.bfloat16)
    logger.add_scalar("x", half.mean())
    logger.add_image("image", half)
    assert (pixels(last_file(logger)) == 128).all()
    assert points("x") == [(0, 0.5)]
