"""Skip-gram with negative sampling: node vectors that predict which nodes are near in a walk."""

import math

import numpy as np
from numpy.random import Generator

from hyperwatch_models.graphs.walks import END, Walker
from hyperwatch_models.stream.kernel import Doubles, Flags, Floats, Ints, reordering_kernel

_NOISE_SLOTS_A_NODE = 32


class SkipGram:
    """The vectors f of nodes and g of contexts, trained by stochastic gradient descent.

    A node u with c near it in a walk costs -log s(g_c f_u) - sum log s(-g_n f_u), where s is the
    logistic function and the sum is over noise nodes n. Those are drawn by their number of visits
    to the power 0.75, as counted in one walk from every node.
    """

    def __init__(
        self, walker: Walker, dimension: int, window: int, negatives: int, random: Generator
    ) -> None:
        nodes = len(walker.is_isolated)
        self.vectors = (random.random((nodes, dimension), np.float32) - 0.5) / dimension
        self.vectors[walker.is_isolated] = 0
        self.contexts = np.zeros_like(self.vectors)
        self._walker, self._window, self._negatives = walker, window, negatives
        self._random = random
        visits = np.zeros(nodes)
        for walks in walker.blocks(np.arange(nodes), random):
            np.add.at(visits, walks[walks != END], 1)
        self._noise = noise_table(visits)
        self._losses, self._terms = np.zeros(nodes), np.zeros(nodes)

    def train(self, starts: Ints, rate: float, chosen: Flags | None = None) -> None:
        """Learn from one walk from each start. Nodes outside `chosen` are only measured."""
        chosen = np.ones(len(self.vectors), np.bool_) if chosen is None else chosen
        for walks in self._walker.blocks(starts, self._random):
            descend(
                self.vectors,
                self.contexts,
                walks,
                chosen,
                self._noise,
                self._window,
                self._negatives,
                rate,
                self._random,
                self._losses,
                self._terms,
            )

    def take_losses(self) -> Doubles:
        """Each node's mean loss a term since the last call; log 2, a guess's, if it had none."""
        losses = np.full(len(self._terms), math.log(2))
        np.divide(self._losses, self._terms, out=losses, where=self._terms > 0)
        self._losses[:] = self._terms[:] = 0
        return losses


def noise_table(visits: Doubles) -> Ints:
    """A table in which each node stands in proportion to its visits to the power 0.75."""
    sums = np.cumsum(visits**0.75)
    slots = _NOISE_SLOTS_A_NODE * len(visits)
    table: Ints = np.searchsorted(sums, (np.arange(slots) + 0.5) * (sums[-1] / slots))
    return table


@reordering_kernel
def descend(
    vectors: Floats,
    contexts: Floats,
    walks: Ints,
    chosen: Flags,
    noise: Ints,
    window: int,
    negatives: int,
    rate: float,
    random: Generator,
    losses: Doubles,
    terms: Doubles,
) -> None:
    """Take a gradient step for each pair of nodes that are near in a walk.

    As in word2vec, each position draws its reach from 1 to `window`, so near nodes count more. Its
    pairs pool their noise: one node a pair, or `negatives` if that is more, weighted to stand for
    `negatives` a pair. Changes `vectors` and `contexts`, and adds to each node's `losses` and count
    of `terms`.
    """
    dimension = vectors.shape[1]
    step = np.empty(dimension, np.float32)
    others = np.empty(4 * window + negatives, np.int64)
    for walk in walks:
        length = int(np.count_nonzero(walk != END))
        for at in range(length):
            node, reach = walk[at], 1 + int(random.random() * window)
            near = 0
            for other in range(max(at - reach, 0), min(at + reach + 1, length)):
                if other != at:
                    others[near] = walk[other]
                    near += 1
            if near == 0:
                continue
            drawn = max(near, negatives)
            for term in range(near, near + drawn):
                others[term] = noise[int(random.random() * len(noise))]
            step[:] = 0
            likelihood = 0.0
            for term in range(near + drawn):
                other = others[term]
                dot = np.float32(0)
                for k in range(dimension):
                    dot += vectors[node, k] * contexts[other, k]
                sign, weight = (1, 1.0) if term < near else (-1, negatives * near / drawn)
                right = 1 / (1 + math.exp(min(-sign * float(dot), 30.0)))
                likelihood += weight * math.log(right)
                if chosen[node]:
                    slope = np.float32(rate * weight * sign * (1 - right))
                    for k in range(dimension):
                        step[k] += slope * contexts[other, k]
                    for k in range(dimension):
                        contexts[other, k] += slope * vectors[node, k]
            for k in range(dimension):
                vectors[node, k] += step[k]
            losses[node] -= likelihood
            terms[node] += near * (1 + negatives)
