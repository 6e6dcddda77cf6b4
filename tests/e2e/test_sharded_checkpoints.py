"""`collective=True` on the ranks of real jobs."""

import shutil

import pytest
import torch
from processes import posix_only
from readers import RUN, manifest
from samples import sample
from torchrun import SHARDING, needs_fsdp2, on_ranks

import sglog

pytestmark = [posix_only, pytest.mark.slow]


@needs_fsdp2
def test_fsdp2_resumes_on_an_empty_disk_with_another_number_of_ranks(bucket):
    resume, save = (
        sample("sharded-checkpoints.md", "set_state_dict"),
        sample("sharded-checkpoints.md", "blocking"),
    )
    code = f"""
        from torch.distributed.checkpoint import state_dict as gather
        size = dist.get_world_size()
        torch.manual_seed(size)
        model = fully_shard(nn.Sequential(nn.Linear(5, 7), nn.Linear(7, 2)), mesh=mesh)
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.1 * size)
        logger = sglog.TensorBoardLogger(storage_location="{bucket.url}", resumed=True)

        def train():
            model(torch.randn(4, 5)).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()

        def write_whole_state():
            whole = gather.StateDictOptions(full_state_dict=True)
            state = gather.get_state_dict(model, optimizer, options=whole)
            if rank == 0:
                torch.save((step, *state), f"{{size}}_ranks.pt")

        exec({resume!r})
        write_whole_state()
        for step in range(step + 1, 4):
            train()
            write_whole_state()
            exec({save!r})
        train()  # while the last save is being written
    """
    # The process group goes before the save has ended, and nothing calls close().
    on_ranks(2, code, SHARDING)
    stored = bucket.names("experiment/last.dcp/")
    assert (len(stored), sum(name.endswith(".distcp") for name in stored)) == (4, 2)
    shutil.rmtree("runs")
    on_ranks(3, code, SHARDING)

    (step, weights, optimizer), loaded = (torch.load(f"{size}_ranks.pt") for size in (2, 3))
    assert (step, optimizer["param_groups"]) == (3, loaded[2]["param_groups"])
    assert optimizer["state"]["0.weight"]["exp_avg"].any()
    torch.testing.assert_close(loaded[:2], (step, weights), rtol=0, atol=0)
    torch.testing.assert_close(loaded[2]["state"], optimizer["state"], rtol=0, atol=0)


@pytest.mark.oldest
def test_every_rank_raises_and_the_job_goes_on():
    on_ranks(
        2,
        """
        import contextlib, errno, pytest, resource, threading
        import torch.distributed.checkpoint as dcp
        from sglog.checkpoints import collective
        from sglog.distributed import exchange
        exchange._KEEP_ALIVE_SECONDS = 0  # so that the ranks meet many times in one download

        class Logger(sglog.TensorBoardLogger):
            @sglog.multi_process_safe
            def add_checkpoint(self, *args, **kwargs):
                super().add_checkpoint(*args, **kwargs)

        def save(value, tag="last", to=None, **options):
            state = {f"of_{rank}": torch.full((50_000,), value), **options.pop("more", {})}
            (to or logger).add_checkpoint(tag, state, collective=True, **options)

        def load():
            state = {f"of_{n}": torch.zeros(50_000) for n in range(2)}
            dcp.load(state, checkpoint_id=logger.download_remote_ckpt("last", collective=True))
            return torch.cat(list(state.values())).unique().item()

        def limit_file_size(size):
            if rank == 0:
                resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        logger = Logger(main_rank=1)
        with pytest.raises(FileNotFoundError, match="last"):
            load()
        save(1.0)
        with pytest.raises(ValueError, match="same checkpoint"):
            save(2.0, tag=f"tag {rank}")
        with pytest.raises(TypeError, match="rank 0: add_checkpoint"):
            save(2.0, global_step=[3, "three"][rank == 0])
        with pytest.raises(TypeError, match="rank 1: .*pickle"):
            save(2.0, more={"lock": threading.Lock()} if rank else {}, blocking=False)

        limit_file_size(100_000)
        with pytest.raises(OSError, match="rank 0") as raised:
            save(2.0)
        assert (raised.value.errno, load()) == (errno.EFBIG, 1)
        save(2.0, blocking=False)
        assert load() == 1  # which waits for that save
        limit_file_size(resource.RLIM_INFINITY)
        with pytest.raises(sglog.LoggerError, match="background save.*rank 0"):
            save(3.0)
        assert load() == 3
        limit_file_size(100_000)
        save(4.0, blocking=False)
        with pytest.raises(sglog.LoggerError, match="background save.*rank 0"):
            logger.close()

        collective._VISIBLE_SECONDS = 0
        with sglog.TensorBoardLogger(checkpoints_dir_path=f"disk_{rank}") as apart:
            with pytest.raises(sglog.LoggerError, match="rank 1: .*file system that they all"):
                save(1.0, to=apart)
            with pytest.raises(sglog.LoggerError, match="file system that they all share"):
                apart.download_remote_ckpt("last", collective=True)
        with sglog.TensorBoardLogger(experiment_name=f"own_{rank}", main_rank=rank) as own:
            with pytest.raises(sglog.LoggerError, match="one main rank"):
                save(1.0, to=own)
        """,
    )
    assert not list(RUN.rglob(".sglog-tmp-*"))


def test_a_rank_that_is_killed_in_a_background_save_costs_only_that_save():
    code = """
        from sglog.checkpoints.shard_writer import ShardWriter
        logger = sglog.TensorBoardLogger(storage_location="mount")
        logger.add_checkpoint("last", {"weight": torch.ones(3)}, 1, collective=True)
        if rank == 1:
            ShardWriter.write = lambda self: time.sleep(600)
        logger.add_checkpoint("last", {"weight": torch.ones(3)}, 2, collective=True, blocking=False)
        logger.add_scalar("loss", 0.5)
        dist.barrier()
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(600)  # until torchrun sends SIGTERM, and then allows 30 seconds
    """
    on_ranks(2, code, ending="", expect=1)
    stored = sglog.read_run("mount/experiment")
    assert (manifest()["status"], stored.status) == ("interrupted", "interrupted")
    assert (stored.checkpoints["last.dcp"].step, stored.scalars("loss").values[0]) == (1, 0.5)
