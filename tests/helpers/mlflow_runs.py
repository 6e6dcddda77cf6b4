"""Small runs that several of the MLflow tests log and check."""

import sglog

CURVE = [(step, step) for step in range(30)]


def log(logger, part):
    for step, value in CURVE[10 * part : 10 * part + 10]:
        logger.add_scalar("loss", value, step)
    logger.add_text("note", f"part {part}", part)
    logger.flush()


def assert_whole(run):
    assert run.points("loss") == CURVE
    assert [run.read(name) for name in run.names("media")] == [b"part %d" % n for n in range(3)]
    assert run.info.status == "FINISHED"


def log_one(value, **options):
    with sglog.MLflowLogger(strict=True, **options) as logger:
        logger.add_scalar("loss", value)
    return logger.mlflow_id
