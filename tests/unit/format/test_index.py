"""The index, which spares a resume from reading every record."""

from pathlib import Path

import numpy as np
from readers import RUN

from sglog import Step
from sglog.format import IndexSummary, journal
from sglog.format.index import Index


def test_the_index_is_trusted_with_every_kind_of_file(logger):
    Path("plots").mkdir()
    Path("plots/a.txt").write_text("a")
    logger.add_file("plots")
    logger.add_file("plots/a.txt")
    logger.add_checkpoint(None, {})
    logger.add_config("c", {"lr": None})
    logger.add_scalar("x", float("nan"))
    logger.close()
    index = IndexSummary.read(RUN)
    assert (list(index.folders), list(index.checkpoints)) == (["plots"], ["ckpt_0.pth"])


def test_skimming_the_records_gives_the_index_that_all_of_them_give(logger):
    for step in range(4):
        logger.log({'a,"step":': step, "b": 1 / (step + 1), "text": "x" if step < 2 else None})
        logger.add_scalar("b", -step, 10 + step)
        logger.add_scalar("axes", step, Step(f"axis {step % 2}", step))
        logger.add_image("image", np.eye(2))
    logger.close()
    (segment,) = RUN.glob("records.*")
    with segment.open("ab") as file:
        file.write(b'{"kind":"scalar","tag":"b","axis":"global_step","step":?}\n{"kind":"sca')
    (RUN / ".sglog/index.json").unlink()

    whole = Index()
    for record in journal.read(RUN):
        whole.apply(record)
        whole.end = record.position
    assert Index.load(RUN) == whole
    assert (whole.log_step, whole.scalars["b"], whole.media_files) == (4, -3, 4)
