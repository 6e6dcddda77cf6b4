"""The options `keep_last` and `keep_best`: which checkpoints to delete, locally and in storage."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec

from sglog._util import json_number
from sglog.checkpoints.fingerprint import Meta


@dataclasses.dataclass(frozen=True)
class Retention:
    """Keeps the newest and the best of the numbered checkpoints: those saved with `tag=None`."""

    keep_last: int | None = None
    keep_best: int | None = None
    best_metric: str | None = None
    best_mode: str = "min"

    @classmethod
    def recorded(cls, options: object) -> Retention:
        """Read the options that `score` has put in a record. Damaged ones keep everything."""
        try:
            return msgspec.convert(options, cls)
        except msgspec.ValidationError:
            return cls()

    @property
    def keeps_all(self) -> bool:
        """Whether no checkpoint is ever deleted."""
        return self.keep_last is None and self.keep_best is None

    def score(self, scalars: Mapping[str, float]) -> dict[str, Any]:
        """Return the meta that a save is judged by, given the latest value of each tag.

        It includes these options, so that a later `sglog sync` can apply them to storage.
        """
        meta: dict[str, Any] = {} if self.keeps_all else {"retention": dataclasses.asdict(self)}
        if self.best_metric is not None:
            score = json_number(scalars.get(self.best_metric, math.nan))
            meta.update(metric=self.best_metric, score=score)
        return meta

    def surplus(
        self,
        checkpoints: Mapping[str, Meta],
        exists: Callable[[str], bool],
        protected: Collection[str] = (),
    ) -> list[str]:
        """Return the names to delete, given the meta of all checkpoints in the order of saving.

        The `protected` ones stay too: each is the last from before a curve became non-finite.
        """
        if self.keeps_all:
            return []
        # One that has vanished must not hold a place.
        numbered = {n: meta for n, meta in checkpoints.items() if meta["numbered"] and exists(n)}
        kept = set(list(numbered)[::-1][: self.keep_last or 0])
        if self.keep_best:
            best = self.best(numbered)
            if not best and not kept:  # a misspelt metric must not cost every checkpoint
                return []
            kept.update(best, numbered.keys() - self._scores(numbered).keys())
        return [name for name in numbered if name not in kept and name not in protected]

    def best(self, checkpoints: Mapping[str, Meta]) -> list[str]:
        """Return the names that `keep_best` keeps. On a tie, the earlier save is the better."""
        scores, sign = self._scores(checkpoints), 1 if self.best_mode == "min" else -1
        ranked = (name for name, score in scores.items() if not math.isnan(score))
        return sorted(ranked, key=lambda name: sign * scores[name])[: self.keep_best or 0]

    def _scores(self, checkpoints: Mapping[str, Meta]) -> dict[str, float]:
        return {
            name: float(meta["score"])
            for name, meta in checkpoints.items()
            if "score" in meta and meta.get("metric") == self.best_metric
        }

    def surplus_in_store(self, stored: Mapping[str, Meta], kept: Collection[str]) -> list[str]:
        """Return the names to delete from a store that still lacks some of the `kept` checkpoints.

        `stored` has the meta of the whole copies there, in the order of saving. The newest and the
        best of those stand in for the ones that have yet to arrive, and no fewer than `kept` stay.
        """
        surplus = [name for name in self.surplus(stored, lambda name: True) if name not in kept]
        return surplus[: max(0, len(stored) - len(kept))]
