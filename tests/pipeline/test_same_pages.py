"""Machines give the same records, scores and snapshot however their feed is cut and restored."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from hyperwatch.engine.pipeline import Pipeline
from tests.features.stories import Story
from tests.pipeline import works
from tests.pipeline.works import COMMON_CAUSE, CROWD, STANDING, offset, time_of
from tests.snapshots import loaded, restarted, saved

LINES = works.lines()


def first_page(story, entity, row):
    return story.opened(entity, since=offset(row))[0]


def dismiss(story):
    return story.judge("normal", alert=first_page(story, "P-3", 250).event.id)


def confirm(story):
    return story.judge("anomalous", event=first_page(story, "P-2", STANDING[0]).hyperwatch.event_id)


def accept_range(story):
    return story.judge("normal", entity="P-1", start=time_of(550), end=time_of(554))


def retract(story):
    return story.judge("retract", alert=first_page(story, "P-3", 250).event.id)


VERDICTS = {offset(255): dismiss, offset(420): confirm, offset(556): accept_range}
VERDICTS[offset(670)] = retract
# In warm-up, while pages wait for other machines, and all through the episodes.
STOPS = [3, offset(20), offset(121), offset(255) + 2, offset(420), offset(590), offset(602)]
STOPS += [offset(row) + n for row in (COMMON_CAUSE, COMMON_CAUSE + 1, CROWD) for n in range(2, 9)]
STOPS += range(500, len(LINES), 611)


class Run(Story):
    def __init__(self, batch, at_stop=None, stops=()):
        super().__init__("telegraf")
        self.pipeline, self.stored = Pipeline(works.CONFIG, "topic:0"), {}
        self.snapshot, self.snapshots = (0, saved(self.pipeline)), {}
        for start, stop in pairwise(sorted({0, *VERDICTS, *stops, len(LINES)})):
            if start in stops:
                at_stop(self)
            if start in VERDICTS:
                self.snapshots[start] = saved(self.pipeline)
                self.stored[start] = VERDICTS[start](self)
            self.play(LINES[start:stop], batch)
        self.snapshots[len(LINES)] = saved(self.pipeline)

    def play(self, lines, batch):
        for start in range(0, len(lines), batch):
            super().play(lines[start : start + batch], batch)
            self.pipeline.export_parts()  # As the daemon does, so that a stale part would show.

    def restart(self):
        self.pipeline = restarted(self.pipeline)

    def crash(self):
        """Go on from an older snapshot and the journal, as the daemon does."""
        (first, data), parts, last = self.snapshot, self.pipeline.export_parts(), self.offset
        if last - first > 1000:
            self.snapshot = last, saved(self.pipeline)
        self.pipeline, self.offset = loaded(data, works.CONFIG, "topic:0"), first
        self.pipeline.restore_parts(dict(sorted(parts.items())))
        for start, stop in pairwise(
            sorted({first, last, *(at for at in VERDICTS if first < at < last)})
        ):
            if start in VERDICTS:
                self.pipeline.apply(self.stored[start])
            for events in self.decode(LINES[start:stop]):
                self.pipeline.catch_up(events)


@cache
def undisturbed():
    return Run(2000)


def test_the_plant_has_what_it_is_meant_to():
    story = undisturbed()
    common = story.records_of(first_page(story, "P-3", COMMON_CAUSE))
    assert {"P-1", "P-2", "P-3", "P-4"} <= set(common[-1].hyperwatch.members)
    crowd = first_page(story, "F-0", CROWD)
    assert crowd.hyperwatch.members == ["F-0", "F-1", "F-2"]
    standing = story.records_of(first_page(story, "P-2", STANDING[0]))[-1].hyperwatch
    assert (standing.cause, standing.position > offset(STANDING[-2])) == ("quiet", True)
    assert first_page(story, "P-2", 600).hyperwatch.position < offset(601)
    assert first_page(story, "P-1", 630).hyperwatch.reasons[0].field == "bearing"
    assert story.records_of(first_page(story, "P-3", 250))[-1].hyperwatch.cause == "accepted"
    assert not story.flagged[offset(450) + 3]  # P-3 again, as it was judged normal.
    assert any(alert.event.action == "review" for alert in story.alerts)
    assert story.pipeline.episodes.take_counts().mute_hits["works"]
    assert story.pipeline.stats()["model_evictions"]
    assert story.pipeline.stats()["accepted_changes"]


@pytest.mark.parametrize(
    "how",
    [(1,), (7,), (2000, Run.restart, STOPS), (7, Run.crash, STOPS)],
    ids=["one by one", "in sevens", "saved and loaded", "with the journal ahead"],
)
def test_nothing_depends_on_batches_or_restarts(how):
    ours, theirs = Run(*how), undisturbed()
    np.testing.assert_array_equal(ours.score, theirs.score)
    np.testing.assert_array_equal(ours.flagged, theirs.flagged)
    assert ours.alerts == theirs.alerts
    assert [at for at, data in ours.snapshots.items() if data != theirs.snapshots[at]] == []
