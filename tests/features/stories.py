"""Plays lines of JSON through a preset and a pipeline."""

import json
from collections import Counter

import numpy as np

from hyperwatch.config import Config
from hyperwatch.config.entities import EntitySettings
from hyperwatch.config.model import ModelSettings
from hyperwatch.engine.monitoring.monitors import Monitors
from hyperwatch.engine.pipeline import Pipeline
from hyperwatch.engine.verdicts import VerdictRequest
from hyperwatch_connectors.messages import Decoder
from hyperwatch_connectors.settings import InputSettings


def configured(feed="", horizon=30_000, **entities):
    return Config(
        model=ModelSettings(horizon=horizon),
        input=InputSettings(feed=feed),
        entities=EntitySettings(**entities),
    )


class Story:
    def __init__(self, feed="", source="topic:0", **settings):
        self.pipeline = Pipeline(configured(feed, **settings), source)
        self._decoder = Decoder(self.pipeline.config.input)
        self.offset = 0
        self.alerts, self.score, self.flagged = [], np.empty(0), np.empty(0, bool)

    def decode(self, lines, batch=2000):
        payloads = [
            (each if isinstance(each, str) else json.dumps(each)).encode() for each in lines
        ]
        for start in range(0, len(payloads), batch):
            some = payloads[start : start + batch]
            offsets = range(self.offset, self.offset + len(some))
            self.offset += len(some)
            for decoded in self._decoder.decode_runs(some, list(offsets), [0] * len(some)):
                assert not decoded.rejects
                yield decoded.events

    def play(self, lines, batch=2000):
        outs = [self.pipeline.process(events) for events in self.decode(lines, batch)]
        self.alerts += [alert for out in outs for alert in out.alerts]
        self.score = np.concatenate([self.score, *(out.score for out in outs)])
        self.flagged = np.concatenate([self.flagged, *(out.flagged for out in outs)])
        return self

    def finish(self):
        self.alerts += self.pipeline.finish()
        return self

    def opened(self, entity=None, since=0):
        return [
            alert
            for alert in self.alerts
            if alert.event.action == "open"
            and entity in (None, alert.hyperwatch.entity)
            and alert.hyperwatch.position >= since
        ]

    def widths(self):
        """Return how many fields each model has."""
        models = self.pipeline.models
        if not isinstance(models, Monitors):
            return [scorer.stats()["fields"] for scorer in models.scorers.values()]
        machines = models.roster.watched.values()
        return [len(baseline.names) for each in machines for baseline in each.baselines.values()]

    def peer_groups(self):
        return sorted(
            Counter(m.group for m in self.pipeline.models.roster.watched.values()).values()
        )

    def records_of(self, alert):
        return [each for each in self.alerts if each.hyperwatch.episode == alert.hyperwatch.episode]

    def judge(self, verdict, **target):
        stored = self.pipeline.resolve(VerdictRequest(verdict=verdict, by="analyst", **target))
        self.pipeline.apply(stored)
        return stored
