"""Has the kernels compiled, or loaded from their cache, before any partition depends on them."""

import msgspec
import numpy as np

from hyperwatch.config import Config
from hyperwatch.config.attention import AttentionSettings
from hyperwatch.engine.features import subject_of
from hyperwatch.engine.features.machines import Machines
from hyperwatch.engine.network.flows import EXPORTER
from hyperwatch.engine.pipeline import Pipeline
from hyperwatch.engine.verdicts import VerdictRequest
from hyperwatch_connectors.events import Events, event_keys
from hyperwatch_connectors.floats import canonical
from hyperwatch_connectors.framings import influx_tokens
from hyperwatch_models.signals.peers import LEAST_PEERS

_EVENTS = 2200


def compile_kernels(config: Config) -> None:
    """Take a throwaway pipeline through warm-up, an alert, a verdict and a refit."""
    if config.input.load_feed().framing == "influx":
        influx_tokens.cut(b"pump flow=1\n")
    rows = np.arange(_EVENTS)
    numbers = canonical(np.random.default_rng(0).normal(size=(_EVENTS, 3)))
    numbers[1100:1110] += 50
    numbers[1050, 0] = np.nan
    times = rows * 10**9
    texts = {"kind": ["a", "b"] * (_EVENTS // 2)}
    peers = [str(row % LEAST_PEERS) for row in rows] if subject_of(config) is Machines else None
    ids = {EXPORTER: ["192.0.2.1"] * _EVENTS} if subject_of(config).has_flows else {}
    events = Events(event_keys(rows), times, ("x", "y", "z"), numbers, texts, peers, times, ids=ids)
    # The user's mutes would be reported as matching none of these events.
    config = msgspec.structs.replace(config, attention=AttentionSettings())
    pipeline = Pipeline(config, "warm-up:0")
    pipeline.process(events[:1200])
    for event, verdict in ("warm-up:0:1100", "anomalous"), ("warm-up:0:1150", "normal"):
        request = VerdictRequest(event=event, verdict=verdict, by="warm-up")  # type: ignore[arg-type]
        pipeline.apply(pipeline.resolve(request))
    pipeline.process(events[1200:])
