"""Which step-named checkpoints to remove."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sglog.records import json_number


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

    def surplus(self, checkpoints: Mapping[str, Mapping[str, Any]]) -> list[str]:
        """The names to remove, given the meta of all checkpoints in the order of saving."""
        if self.keep_last is None and self.keep_best is None:
            return []
        numbered = {name: meta for name, meta in checkpoints.items() if meta.get("numbered")}
        kept = set(list(numbered)[::-1][: self.keep_last or 0])
        if self.keep_best:
            scores = {
                name: float(meta["score"]) * (1 if self.best_mode == "min" else -1)
                for name, meta in numbered.items()
                if meta.get("metric") == self.best_metric and not math.isnan(float(meta["score"]))
            }
            if not scores and not kept:  # a misspelt metric must not cost every checkpoint
                return []
            kept.update(sorted(scores, key=scores.__getitem__)[: self.keep_best])
        return [name for name in numbered if name not in kept]
