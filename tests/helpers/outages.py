"""What the tests of outages log, and expect to arrive."""

from readers import RUN

OUTAGES = ["refuse", "503", "hang"]
CURVE = [(step, step) for step in range(50)]


def train(logger):
    for step in range(50):
        logger.add_scalar("x", step)
        if step % 10 == 0:
            logger.flush()
            logger.upload()


def holds_the_records(bucket):
    (path,) = RUN.glob("records*")
    return bucket.contents("experiment/").get(path.name) == path.read_bytes()
