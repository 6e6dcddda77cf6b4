"""`RowBatcher` sends each value once and in order, whatever fails or is refused."""

import contextlib
import random
from types import SimpleNamespace

import pytest

from sglog.backends.access import RefusedError
from sglog.backends.rows import RowBatcher


@pytest.mark.parametrize("seed", range(20))
def test_only_what_is_refused_by_itself_is_lost(seed):
    chance, held, refused, wanted, too_large = random.Random(seed), {}, [], [], 0

    def send(rows):
        if len(rows) > 5 or any("large" in row.values for row in rows):
            raise RefusedError
        for row in rows:  # as a service that ignores a known id
            held.setdefault(row.last.position, (row.last.axis, row.last.step, dict(row.values)))
        if chance.random() < 0.2:
            raise TimeoutError

    batcher = RowBatcher(SimpleNamespace(report_refusal=lambda *what: refused.append(what)), send)
    for position in range(200):
        record = SimpleNamespace(position=position, axis=chance.choice("xxy"), step=position // 7)
        if (key := chance.choice([*"abcdabcd", "large"])) == "large":
            batcher.add_alone(record, {key: position})
            too_large += 1
        else:
            batcher.add_number(record, key, position)
            wanted.append((record.axis, record.step, key, position))
        while batcher.rows and (chance.random() < 0.1 or position == 199):
            with contextlib.suppress(TimeoutError):
                batcher.send()
    found = [(axis, step, *item) for axis, step, row in held.values() for item in row.items()]
    assert found == wanted and len(refused) == too_large
    assert len(held) < len(wanted)
