"""SPARC's classifier: one layer of rectifiers on a node's attributes, and one on its vector."""

import math

import numpy as np
from numpy.random import Generator
from sklearn.preprocessing import normalize

from hyperwatch_models.graphs.nodes import Sparse
from hyperwatch_models.stream.kernel import Doubles, Floats, Ints, reordering_kernel

_UNITS = 16
_ROWS_A_BLOCK = 1 << 14


class Towers:
    """The log-odds a [h(x); g(e / |e|)] + b of attributes x and a vector e.

    The input weights begin at zero with every unit active. So the model begins linear, and an
    attribute that training never meets adds no noise, which matters when labels are few.
    """

    def __init__(self, attributes: int, dimension: int, random: Generator) -> None:
        self.attribute_weights = np.zeros((attributes, _UNITS))
        self.vector_weights = np.zeros((dimension, _UNITS))
        self.biases = random.uniform(0, 0.5, 2 * _UNITS)
        self.output = np.append(np.resize([1.0, -1.0], 2 * _UNITS) / math.sqrt(_UNITS), 0.0)

    def log_odds(self, attributes: Sparse, vectors: Floats) -> Doubles:
        parts = []
        for first in range(0, len(vectors), _ROWS_A_BLOCK):
            rows = slice(first, first + _ROWS_A_BLOCK)
            of_vectors = normalize(vectors[rows].astype(np.float64)) @ self.vector_weights
            hidden = np.hstack([attributes[rows] @ self.attribute_weights, of_vectors])
            parts.append(np.maximum(hidden + self.biases, 0) @ self.output[:-1] + self.output[-1])
        return np.concatenate(parts)

    def train(
        self, attributes: Sparse, vectors: Floats, nodes: Ints, targets: Doubles, rate: float
    ) -> None:
        """Take a gradient step on the cross-entropy of each node in turn. Changes `vectors` too."""
        _descend(
            self.attribute_weights,
            self.vector_weights,
            self.biases,
            self.output,
            attributes.indptr.astype(np.int64, copy=False),
            attributes.indices.astype(np.int64, copy=False),
            attributes.data,
            vectors,
            nodes,
            targets,
            rate,
        )

    def shrink(self, factor: float) -> None:
        """Decay the input weights."""
        self.attribute_weights *= factor
        self.vector_weights *= factor


@reordering_kernel
def _descend(
    attribute_weights: Doubles,
    vector_weights: Doubles,
    biases: Doubles,
    output: Doubles,
    offsets: Ints,
    columns: Ints,
    values: Doubles,
    vectors: Floats,
    nodes: Ints,
    targets: Doubles,
    rate: float,
) -> None:
    dimension, units = vector_weights.shape
    hidden, back = np.empty(2 * units), np.empty(2 * units)
    unit_vector, pull = np.empty(dimension), np.empty(dimension)
    for sample in range(len(nodes)):
        node = nodes[sample]
        square = 0.0
        for k in range(dimension):
            square += vectors[node, k] * vectors[node, k]
        inverse = 1 / math.sqrt(square) if square > 0 else 0.0
        for j in range(2 * units):
            hidden[j] = biases[j]
        for at in range(offsets[node], offsets[node + 1]):
            for j in range(units):
                hidden[j] += values[at] * attribute_weights[columns[at], j]
        for k in range(dimension):
            unit_vector[k] = vectors[node, k] * inverse
            for j in range(units):
                hidden[units + j] += unit_vector[k] * vector_weights[k, j]
        log_odds = output[-1]
        for j in range(2 * units):
            log_odds += max(hidden[j], 0.0) * output[j]

        step = rate * (targets[sample] - 1 / (1 + math.exp(min(-log_odds, 700.0))))
        output[-1] += step
        for j in range(2 * units):
            back[j] = step * output[j] if hidden[j] > 0 else 0.0
            output[j] += step * max(hidden[j], 0.0)
            biases[j] += back[j]
        for at in range(offsets[node], offsets[node + 1]):
            for j in range(units):
                attribute_weights[columns[at], j] += values[at] * back[j]
        along = 0.0
        for k in range(dimension):
            total = 0.0
            for j in range(units):
                total += vector_weights[k, j] * back[units + j]
                vector_weights[k, j] += unit_vector[k] * back[units + j]
            pull[k] = total
            along += total * unit_vector[k]
        for k in range(dimension):
            vectors[node, k] += (pull[k] - along * unit_vector[k]) * inverse
