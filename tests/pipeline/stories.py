"""A scripted scorer: a story says which events are flagged, and by which field."""

import msgspec
import numpy as np

from hyperwatch.config import Config
from hyperwatch.engine.episodes.episodes import Episodes
from hyperwatch.engine.types import Example, Explanation, Finding, Lead, Reason, Scored, Signature
from hyperwatch_connectors.events import NO_TIME, Events, event_key, event_keys, split_key
from tests.pipeline.feeds import START

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
YEAR_2099 = 4_070_908_800 * SECOND


class Story:
    """A letter is an event that is flagged by the field of that name, and a dot a normal one."""

    def __init__(self, letters, spacing=SECOND, entities=None, subject=None, **attention):
        self.letters, self.entities, self.subject = letters, entities, subject
        rows = np.arange(len(letters))
        self.times = START + rows * spacing if spacing else np.full(len(rows), NO_TIME)
        self.probability = np.where(np.array(list(letters), str) == ".", 0.01, 0.2)
        self.interest = np.zeros(len(rows))
        self.ids, self.findings, self.flags = {}, [], []
        self.observed, self.usual, self.texts = 70.0, 50.0, {}
        self.explained = 0
        self.episodes = None
        self.restart(**{"reviews_per_hour": 0} | attention)

    def restart(self, **attention):
        """Go on from the exported parts alone, with other settings if any are given."""
        if attention:
            self.config = msgspec.convert({"attention": attention}, Config)
        parts = {} if self.episodes is None else dict(sorted(self.episodes.export().items()))
        self.episodes = Episodes(self.config, "t:0", parts, self.subject == "hosts")

    def find(self, row, entity, field, rule, starts=True, value=None, shifts=()):
        time = int(self.times[row])
        key, began = event_key(row), float(row) if time == NO_TIME else time / SECOND
        self.findings.append(
            Finding(entity, field, rule, starts, key, time, None, value, shifts, began)
        )
        self.findings.sort(key=lambda finding: finding.key)

    def drivers(self, scored, rows):
        return [self.letters[split_key(key)[0]] for key in scored.events.keys[rows]]

    def explain(self, key):
        self.explained += 1
        field = self.letters[split_key(key)[0]]
        return Explanation([Reason(field, self.observed, self.usual, 1.0)], None)

    def example(self, key):
        return Example("", {"row": float(split_key(key)[0])}, self.texts, {}, {})

    def tell(self, start=0, stop=None):
        cut = slice(start, stop)
        rows, probability = np.arange(len(self.letters))[cut], self.probability[cut]
        events = Events(
            event_keys(rows),
            self.times[rows],
            ("x", "y"),
            np.zeros((len(rows), 2)),
            entities=self.entities and self.entities[cut],
            stamps=np.where(self.times[rows] == NO_TIME, START, self.times[rows]),
            ids={name: column[cut] for name, column in self.ids.items()},
        )
        score = np.log(probability / (1 - probability))
        span = range(len(self.letters))[cut]
        findings = [each for each in self.findings if split_key(each.key)[0] in span]
        leads = self._leads(span, score) if self.subject == "hosts" else None
        scored = Scored(events, score, probability, self.interest[cut], leads=leads)
        flags, alerts = self.episodes.observe(self, scored, findings)
        self.flags += flags.tolist()
        return alerts

    def _leads(self, span, score):
        """On a network, a letter is an anomaly on the port of that name."""
        leads = []
        for place, row in enumerate(span):
            if (letter := self.letters[row]) != "." and (host := self.entities[row]):
                signature = Signature(host, letter, "outbound", "anomaly", 1.0, 1.0)
                details = "", lambda: Explanation([], None), None, (), (), 0.0
                leads.append(Lead(place, letter + host, signature, float(score[place]), *details))
        return leads


def actions(alerts):
    return [alert.event.action for alert in alerts]


def causes(alerts):
    return [alert.hyperwatch.cause for alert in alerts]


def openings(alerts):
    return [alert.hyperwatch.position for alert in alerts if alert.event.action == "open"]
