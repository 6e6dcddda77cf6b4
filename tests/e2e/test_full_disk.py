"""A process whose disk takes no more."""

import re
import textwrap

import torch
from processes import posix_only, run
from readers import RUN, event_points, events, manifest, points, records, wandb_points

pytestmark = posix_only

# The system then refuses every write past `room` bytes into a file, as a full disk does.
DISK = """
import contextlib, resource, numpy
@contextlib.contextmanager
def full_disk(room=0):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
logger = sglog.TensorBoardLogger()
"""


def with_disk(code):
    return run(DISK + textwrap.dedent(code), PYTHONDONTWRITEBYTECODE="1").stderr


def test_values_wait_for_room():
    said = with_disk("""
        with full_disk(room=1000):  # so that a record is cut in two
            for step in range(100):
                logger.add_scalars({"x": step})
                logger.add_image("image", numpy.random.rand(40, 40))
                logger.flush()
        logger.add_scalar("x", 100)
    """)
    assert points("x") == event_points("x") == [(step, step) for step in range(101)]
    assert len(records(kind="image")) == len(events().Images("image")) == 100
    assert len(said.splitlines()) == 1
    assert "Training goes on" in said


def test_what_cannot_wait_is_counted():
    said = with_disk("""
        with full_disk():
            for step in range(60):
                logger.add_audio("long", numpy.zeros(2**19, "int16"))
                logger.add_scalar("x", step)
            logger.flush()
        logger.flush()
        logger.add_audio("later", [0])
    """)
    lost = int(re.search(r"writable again; (\d+) values could not be kept", said)[1])
    assert 0 < lost == 60 - len(records(tag="long"))
    assert (len(points("x")), len(records(tag="later"))) == (60, 1)


def test_a_disk_that_is_still_full_at_close():
    said = with_disk("""
        with full_disk():
            logger.add_scalars({"a": 1, "b": 2})
            logger.close()
    """)
    assert "2 values could not be kept" in said
    assert manifest()["id"]


def test_a_checkpoint_raises_and_the_previous_one_loads():
    with_disk("""
        import torch
        logger.add_checkpoint("c", torch.ones(1))
        with full_disk(room=100_000):
            try:
                logger.add_checkpoint("c", torch.ones(100_000))
            except OSError:
                logger.add_scalar("raised", 1)
    """)
    assert (torch.load(RUN / "c.pth").tolist(), points("raised")) == ([1], [(0, 1)])


def test_a_file_that_cannot_be_copied_in_is_a_warning():
    said = with_disk("""
        with full_disk():
            logger.add_file(__file__)
    """)
    assert "could not be added" in said


def test_a_disk_that_is_full_from_the_start(wandb_server):
    said = with_disk("""
        import wandb
        wandb.setup()  # its service must not inherit the limit
        with full_disk():
            logger = sglog.WandbLogger(experiment_name="full")
            logger.add_scalar("x", 0)
            logger.flush()
        logger.add_scalar("x", 1)
    """)
    assert points("x", "runs/full") == wandb_points(wandb_server.runs[0], "x") == [(0, 0), (1, 1)]
    assert "deleted" not in said
