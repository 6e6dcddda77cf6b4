"""Measure the main rows of docs/performance.md in about five minutes, and print them as Markdown.

Progress and the detailed figures go to standard error.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from environment import describe_machine, isolate
from rounds import Comparison, duration

_ROUNDS = 3


def main() -> None:
    isolate()
    with contextlib.redirect_stdout(sys.stderr):
        import calls
        import models
        import training

        for_scalars = {n: c for n, c in calls.FOR_SCALARS.items() if n != "tensorboardX"}
        for_arrays = {name: calls.LOCAL[name] for name in ("sglog", "SummaryWriter")}
        comparisons = [
            *(work(_ROUNDS, for_scalars) for work in (calls.scalar, calls.tensor, calls.scalars)),
            calls.image(_ROUNDS, for_arrays),
            *calls.histogram(_ROUNDS, for_arrays),
            calls.video(rounds=1),
            *models.watch(_ROUNDS),
        ]
        slowdowns = training.training(_ROUNDS, training.SGLOG_SETUPS)

    print(describe_machine())
    print("\n| Work | Peer | Peer's total | In the call | In total |\n|---|---|---|---|---|")
    for comparison in comparisons:
        print(*_rows(comparison), sep="\n")
    print(*(f"\n{c.title}: {c.remark}." for c in comparisons if c.remark), sep="\n")
    print("\n| sglog writes to | A step | Slowdown (95% interval) | Pairs |\n|---|---|---|---|")
    for item in slowdowns:
        print(f"| {item.title} | {duration(item.step_seconds)} | {item} | {item.pairs} |")


def _rows(comparison: Comparison) -> Iterator[str]:
    """Yield a row for each peer. The last two figures are the time in the call and the total."""
    (_, ours), *peers = comparison.results.items()
    for name, figures in peers:
        pairs = zip(ours[-2:], figures[-2:], strict=True)
        cells = [f"{duration(own)}, {_ratio(peer / own)}" for own, peer in pairs]
        cells = [""] * (2 - len(cells)) + cells
        yield f"| {comparison.title} | {name} | {duration(figures[-1])} | {' | '.join(cells)} |"


def _ratio(times: float) -> str:
    return f"{times:.{0 if times >= 10 else 1}f}\N{MULTIPLICATION SIGN}"


if __name__ == "__main__":
    main()
