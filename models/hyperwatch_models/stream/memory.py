"""The normal memory: a long sample of the stream that suspects rarely enter."""

from dataclasses import dataclass

import numpy as np

from hyperwatch_models.stream.evidence import ANOMALY_SCORE, PERSISTENCE, SIMILARITY, THRESHOLD
from hyperwatch_models.stream.kernel import Doubles, Flags, Floats, Ints, bare_kernel, helper
from hyperwatch_models.stream.rows import UNUSED, Rows

CAPACITY = 4000
RATE = 0.4
"""The share of normal events that enter a full memory, whose mean age is then 10,000 events."""
FEWEST = 1000
MIN_THRESHOLD = 9.0
"""The least score threshold. Clean Gaussian data passes it once in 10,000 events."""
MARGIN = 1.4
LEAK = 0.5
"""The chance that a suspect just over the threshold enters. It falls as the cube of the excess."""
SUSTAINED = 0.3
"""With its entity's slow average at this share of the threshold, an event enters half as often."""
SUSTAINED_LEAK = 0.02
"""However high that average, it leaves this much of the chance."""
LONGEST_FAULT = 6000
"""A whole stream that stays suspect for more events than this is rebaselined."""
ALIKE = 0.5
"""The similarity to a known anomaly from which a suspect is never learned."""


def sustained(evidence: Floats) -> Flags:
    """Tell which events are of an entity that has been suspect for a while."""
    return evidence[:, PERSISTENCE] > evidence[:, THRESHOLD] / 2


@dataclass
class NormalMemory:
    rows: Rows

    def sample(self, count: int, random: np.random.Generator) -> Ints:
        """Return the places of `count` rows, or of all, shuffled."""
        return random.permutation(self.rows.used())[:count]

    def threshold(self) -> float:
        """Return the score threshold, which lies above all but the rarest normal events."""
        anomaly_score = np.sort(self.rows.evidence[self.rows.used(), ANOMALY_SCORE])
        return max(MIN_THRESHOLD, MARGIN * float(anomaly_score[-max(5, len(anomaly_score) // 500)]))

    def forget(self, places: Ints) -> None:
        """Free these places, but keep enough rows to fit on."""
        self.rows.position[places[: max(len(self.rows.used()) - FEWEST, 0)]] = UNUSED

    def admit(
        self, rows: Rows, probability: Doubles, barred: Flags, seed: int, in_alarm: int
    ) -> None:
        """Let some of `rows` replace random older ones.

        An event over the score threshold, or with a `probability` over a third, enters less often
        the further out it is, so heavy tails are learned and spikes are not. While suspicion
        of its entity is sustained hardly any event enters, so a long fault is not learned,
        until the stream has been `in_alarm` for longer than `LONGEST_FAULT`.
        """
        # There is always a free place, until the memory has its full size.
        if len(self.rows) < CAPACITY:
            self.rows.lengthen(min((int(rows.position[-1]) // FEWEST + 1) * FEWEST, CAPACITY))
        drawn, is_rebaselined = np.empty((2, len(rows)), np.int64), in_alarm > LONGEST_FAULT
        events, held = (rows.position, rows.evidence, probability, barred), self.rows
        if count := _draw(*events, is_rebaselined, seed, held.position, drawn):
            entering = rows[drawn[0, :count]]
            entering.evidence[sustained(entering.evidence), ANOMALY_SCORE] = 0
            held[drawn[1, :count]] = entering  # Of two that drew one place, the later stays.


@helper
def _hash(position: int, seed: int) -> int:
    """Return 53 bits that look random (SplitMix64), so that no draw depends on an earlier one."""
    x = (np.uint64(position) + np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((x ^ x >> np.uint64(31)) >> np.uint64(11)))


@bare_kernel
def _draw(
    position: Ints,
    evidence: Floats,
    probability: Doubles,
    barred: Flags,
    is_rebaselined: bool,
    seed: int,
    held: Ints,
    drawn: Ints,
) -> int:
    """Write the events that enter and their places, and count them. Free places go first."""
    free = count = 0
    for i in range(len(position)):
        row = evidence[i]
        over = max(np.float64(row[ANOMALY_SCORE] / row[THRESHOLD]), 3 * probability[i])
        while free < len(held) and held[free] >= 0:
            free += 1
        if barred[i] or (over > 1 and row[SIMILARITY] > ALIKE):
            continue
        lately = row[PERSISTENCE] / (SUSTAINED * row[THRESHOLD])
        calm = max(1 / (1 + lately * lately * lately * lately), SUSTAINED_LEAK)
        leak = LEAK / (over * over * over) if over > 1 else 1.0
        chance = 1.0 if is_rebaselined else calm * leak
        bits = _hash(position[i], _hash(seed, 1))
        if bits / 2.0**53 < chance * (1 if free < len(held) else RATE):
            drawn[0, count], drawn[1, count] = i, free if free < len(held) else bits % len(held)
            free, count = free + 1, count + 1
    return count
