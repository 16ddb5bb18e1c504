"""Keeps the models of one source within `model.memory_mb`.

It acts after every `PERIOD` rows, when each model has had exactly its share of them, so batching
changes nothing. First every model keeps fewer recent events, down to its window. If that is not
enough, the models that have learned least are given up, and their events go unwatched.
"""

import logging

import msgspec

from hyperwatch.config.model import ModelSettings
from hyperwatch.engine.codes import MAX_FIELDS
from hyperwatch.engine.scoring.scorer import Scorer
from hyperwatch.text import plain

log = logging.getLogger(__name__)

PERIOD = 1000
RETRY_PERIODS = 100
"""So often, the kinds that were refused may try again."""
_LEARNED = 10_000
"""Events from which a model is worth as much as any older one."""
_PATIENCE = 30
"""A model is worth half as much once it has been unheard for this many of its usual gaps."""


class BudgetState(msgspec.Struct):
    rows: int = 0
    heard: dict[str, tuple[int, int]] = {}
    """For each model, the first and the latest period in which it had rows."""
    refused: dict[str, None] = {}
    unwatched: int = 0
    """Rows of refused kinds."""
    horizon: int | None = None
    """The recent events that a model keeps, if the budget has cut them."""


class Budget:
    def __init__(self, settings: ModelSettings, source: str, state: BudgetState) -> None:
        self._settings, self._source, self.state = settings, source, state
        self._whole = max(settings.horizon, settings.window)
        self._has_given_up = False
        self._crowded: set[str] = set()

    @property
    def room(self) -> int:
        """How many rows may be scored before `enforce` is due again."""
        return PERIOD - self.state.rows % PERIOD

    @property
    def horizon(self) -> int:
        return self.state.horizon or self._whole

    def admits(self, kind: str, rows: int) -> bool:
        """Note that a kind has rows, and tell whether it may have a model."""
        state, period = self.state, self.state.rows // PERIOD
        if kind in state.refused:
            state.unwatched += rows
            return False
        state.heard[kind] = state.heard.get(kind, (period,))[0], period
        return True

    def used(self, scorers: dict[str, Scorer], horizon: int) -> int:
        return sum(scorer.nbytes(horizon) for scorer in scorers.values())

    def enforce(self, scorers: dict[str, Scorer]) -> None:
        """Take models out of `scorers` if need be, and tell the others how much they may hold."""
        budget, window = self._settings.memory_bytes, self._settings.window
        if self.state.rows % (RETRY_PERIODS * PERIOD) == 0:
            self.state.refused = {}
        least = self._give_up(scorers, budget)
        horizon = self._whole
        while horizon > window and self.used(scorers, horizon) > budget:
            horizon = max(horizon // 2, window)
        if horizon < self.horizon:
            self._warn(f"verdicts can now name only the last {horizon:,} events of each kind")
        self.state.horizon = horizon if horizon < self._whole else None
        for kind, scorer in scorers.items():
            scorer.confine(horizon, max(budget - least, 0) // len(scorers))
            if scorer.ignored and kind not in self._crowded:
                self._crowded.add(kind)
                log.warning(
                    "%s: some fields%s are not watched: a model has room for %d at most, and for "
                    "fewer when model.memory_mb is used up; leave fields out in the feed",
                    self._source,
                    f" of {plain(kind, 80)!r}" if kind else "",
                    MAX_FIELDS,
                )

    def _give_up(self, scorers: dict[str, Scorer], budget: int) -> int:
        """Return what the models that stay would need with no more events than their windows."""
        window = self._settings.window
        least = self.used(scorers, window)
        newest_first = list(scorers)[::-1]
        for kind in sorted(newest_first, key=lambda kind: self._worth(kind, scorers[kind])):
            if least > budget and len(scorers) > 1:
                if not self._has_given_up:
                    self._has_given_up = True
                    self._warn(f"kinds of event go unwatched, the first being {plain(kind, 80)!r}")
                least -= scorers.pop(kind).nbytes(window)
                self.state.heard.pop(kind, None)
                self._crowded.discard(kind)
                self.state.refused[kind] = None
        return least

    def _worth(self, kind: str, scorer: Scorer) -> float:
        period = self.state.rows // PERIOD
        first, last = self.state.heard.get(kind, (period, period))
        gap = max((last - first + 1) / max(scorer.seen, 1), 1)
        return min(scorer.seen, _LEARNED) / (1 + (period - last) / (_PATIENCE * gap))

    def _warn(self, what: str) -> None:
        log.warning(
            "%s: the models need more than %d MB, so %s; raise model.memory_mb, or add partitions",
            self._source,
            self._settings.memory_bytes >> 20,
            what,
        )
