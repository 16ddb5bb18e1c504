"""Plays a generated situation through a pipeline."""

from datetime import datetime

import numpy as np

from hyperwatch.config import load_config
from hyperwatch.engine.pipeline import Pipeline
from hyperwatch_connectors.events import Events, event_keys
from simulation.situations import MONDAY

SEEDS = (1, 2, 3)


def since_monday(iso):
    return datetime.fromisoformat(iso).timestamp() - MONDAY


def raised(alert):
    return since_monday(alert.hyperwatch.raised_at)


class Replay:
    """`settings` are dotted keys with `__` for the dot, as in `input__timezone`."""

    def __init__(self, situation, **settings):
        given = {key.replace("__", "."): value for key, value in settings.items()}
        pipeline = Pipeline(load_config(None, {"input.feed": "historian", **given}), "export")
        table = situation.table()
        times = table.pop("timestamp").to_numpy(np.int64) * 10**9
        entities = table.pop("machine").tolist()
        texts = {name: table.pop(name).tolist() for name in table.select_dtypes(exclude="number")}
        keys = event_keys(range(len(table)))
        events = Events(keys, times, tuple(table), table.to_numpy(float), texts, entities)
        alerts = pipeline.process(events).alerts + pipeline.finish()
        self.records = [alert for alert in alerts if alert.event.kind == "alert"]

    def pages(self, start=0, end=np.inf):
        return [
            alert
            for alert in self.records
            if alert.event.action != "close" and alert.hyperwatch.cause != "grew"
            if start <= raised(alert) <= end
        ]

    def episode(self, page):
        return [each for each in self.records if each.hyperwatch.episode == page.hyperwatch.episode]
