"""The writer thread, with values from other threads, processes and devices."""

import time
from concurrent.futures import ThreadPoolExecutor

from processes import wait_for
from readers import RUN, manifest, points

from sglog.values.payload import Call, PendingScalar
from sglog.writer.inbox import Inbox, InboxSender


def test_threads_log_at_once(logger):
    def work(number):
        for step in range(500):
            logger.add_scalar(f"own/{number}", step)
            logger.add_scalar("shared", number)
        logger.add_checkpoint(None, {})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    logger.close()
    assert all(points(f"own/{n}") == [(step, step) for step in range(500)] for n in range(8))
    assert [step for step, _ in points("shared")] == list(range(4000))
    assert len(list(RUN.glob("ckpt_*.pth"))) == 8


def test_a_childs_value_does_not_overtake_one_logged_while_the_inbox_is_read(logger, monkeypatch):
    receive, child = Inbox.receive, InboxSender(RUN, manifest()["id"])

    def log_meanwhile(*arguments):
        monkeypatch.setattr(Inbox, "receive", receive)
        logger.add_scalar("x", 0, 0)
        child.send(Call([("x", 1.0)], "global_step", 1, time.time()))
        receive(*arguments)

    monkeypatch.setattr(Inbox, "receive", log_meanwhile)
    wait_for(lambda: len(points("x")) == 2)
    assert points("x") == [(0, 0), (1, 1)]


class SlowNumber(PendingScalar):
    """What a GPU's number looks like to the writer."""

    def __init__(self, *answers):
        self.answers = list(answers)

    def poll(self):
        if isinstance(answer := self.answers[0], Exception):
            raise answer
        self.answers = self.answers[1:] or self.answers
        return answer


def test_numbers_on_their_way_keep_their_place_and_a_dead_device_holds_up_nothing(logger, warnings):
    numbers = SlowNumber(None, None, 1.0), SlowNumber(None, RuntimeError("Xid")), SlowNumber(None)
    for number in numbers:
        logger._session().submit(Call([("y", SlowNumber(5.0)), ("x", number)], None, None, 1.0))
        logger.add_scalar("x", 2.0)
    logger._session().drain(timeout=0.3)

    assert points("x") == [(0, 1), (1, 2), (2, 2), (3, 2)]
    assert len(points("y")) == 3
    assert ["'x' is lost" in warning for warning in warnings()] == [True]
