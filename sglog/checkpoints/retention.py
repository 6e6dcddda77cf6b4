"""Which step-named checkpoints to remove."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sglog._util import json_number
from sglog.checkpoints.fingerprint import Meta


@dataclass(frozen=True)
class Retention:
    keep_last: int | None = None
    keep_best: int | None = None
    best_metric: str | None = None
    best_mode: str = "min"

    def score(self, scalars: Mapping[str, float]) -> dict[str, Any]:
        """What a checkpoint saved now is judged by, given the latest value of each tag."""
        if self.best_metric is None:
            return {}
        score = json_number(scalars.get(self.best_metric, math.nan))
        return {"metric": self.best_metric, "score": score}

    def surplus(self, checkpoints: Mapping[str, Meta], exists: Callable[[str], bool]) -> list[str]:
        """The names to remove, given the meta of all checkpoints in the order of saving."""
        if self.keep_last is None and self.keep_best is None:
            return []
        # One that has vanished must not hold a place.
        numbered = {n: meta for n, meta in checkpoints.items() if meta["numbered"] and exists(n)}
        kept = set(list(numbered)[::-1][: self.keep_last or 0])
        if self.keep_best:
            judged = {n: m for n, m in numbered.items() if m.get("metric") == self.best_metric}
            sign = 1 if self.best_mode == "min" else -1
            scores = {name: sign * float(meta["score"]) for name, meta in judged.items()}
            ranked = sorted(
                (n for n in scores if not math.isnan(scores[n])), key=scores.__getitem__
            )
            if not ranked and not kept:  # a misspelt metric must not cost every checkpoint
                return []
            kept.update(ranked[: self.keep_best], numbered.keys() - judged.keys())
        return [name for name in numbered if name not in kept]
