"""The model with one part switched off. Each is a context in which new detectors lack it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np

from hyperwatch_models.stream import calibration, rows, window
from hyperwatch_models.stream.propagation import Hypergraph
from hyperwatch_models.stream.surge import Surge
from hyperwatch_models.stream.weighting import Weighting


def _altered(owner: object, name: str, change) -> AbstractContextManager[object]:
    """Pass a function's results through `change`."""
    original = getattr(owner, name)
    return patch.object(owner, name, lambda *arguments: change(original(*arguments)))


@contextmanager
def _without(*names: str, similarity: bool = True) -> Iterator[None]:
    """These families give no evidence and, unless they are all, carry no labels."""
    kept = np.array([name not in names for name in rows.FAMILIES])
    with ExitStack() as stack:
        for method in "advance", "around":
            stack.enter_context(_altered(Hypergraph, method, lambda found: found * kept[:, None]))
        if kept.any():
            pairs = zip(window.FAMILIES, kept, strict=True)
            families = tuple(family._replace(weight=family.weight * on) for family, on in pairs)
            stack.enter_context(patch.object(window, "FAMILIES", families))
        if not similarity:
            # Exactly 0 would mean that no anomaly is known.
            stack.enter_context(_altered(Weighting, "similarity", lambda s: np.minimum(s, 1e-20)))
        yield


ABLATIONS = {
    "No propagation": partial(_without, *rows.FAMILIES),
    "No similarity to known anomalies": partial(_without, similarity=False),
    "Neither of those": partial(_without, *rows.FAMILIES, similarity=False),
    **{f"No {name} hyperedges": partial(_without, name) for name in rows.FAMILIES},
    "Equal vertex weights": partial(_altered, Weighting, "weights", lambda u: np.full_like(u, 0.5)),
    "No surge": partial(_altered, Surge, "advance", np.zeros_like),
}
CREDULOUS = partial(_altered, calibration, "trust", np.ones_like)
"""Every verdict is believed."""
