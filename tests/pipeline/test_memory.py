"""Memory follows what is held: fields earn their columns, and the models keep to a budget."""

import tracemalloc
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from hyperwatch import UnknownEventError
from hyperwatch.config.model import ModelSettings
from hyperwatch.engine.monitoring import tag_settings
from hyperwatch.engine.pipeline import Pipeline
from hyperwatch.engine.scoring.fields import GONE
from tests.features.stories import Story
from tests.pipeline.feeds import as_events, readings
from tests.snapshots import restarted, saved

START = 1_767_225_600
STRAY = {f"extra{n}": n for n in range(600)}


def records(count, names=("a", "b", "c"), seed=0, start=0):
    values = np.random.default_rng([seed, start]).normal(50, 1, (count, len(names))).round(3)
    return [dict(zip(names, row, strict=True)) for row in values.tolist()]


def lines(rows, machine="P1", start=0, kind="pump"):
    """As Telegraf writes them, one a second."""
    cells = (",".join(f"{name}={value}" for name, value in row.items()) for row in rows)
    return [f"{kind},asset={machine} {c} {START + t}000000000" for t, c in enumerate(cells, start)]


def played(feed, rows, **options):
    return Story(feed).play(lines(rows) if feed else rows, **options)


def with_budget(feed, megabytes):
    story = Story(feed)
    model = ModelSettings(memory_mb=megabytes)
    story.pipeline = Pipeline(
        msgspec.structs.replace(story.pipeline.config, model=model), "topic:0"
    )
    return story


@pytest.mark.parametrize("feed", ["", "telegraf"])
@pytest.mark.parametrize("at", [0, 1500])
def test_a_stray_wide_record_takes_no_room_and_a_later_field_is_watched(feed, at):
    rows = records(2000) + records(3000, ("a", "b", "c", "later"), start=2000)
    rows[4800]["later"] += 30
    plain = played(feed, rows)
    rows[at] = rows[at] | STRAY
    story = played(feed, rows)
    assert story.widths() == [4]
    assert story.pipeline.stats()["ignored_values"] == 0
    size = len(saved(plain.pipeline))
    # A machine's snapshot is small beside the note that is kept of each name, in case it recurs.
    assert len(saved(story.pipeline)) - size < (200 * len(STRAY) if feed else 0.1 * size)
    assert story.flagged[4800]


def test_a_verdict_widens_no_model_and_counts_once_its_fields_come():
    rows = records(1600, ("a", "b", "c", "later"))
    rows[1500] |= STRAY | {"later": 80}
    stored = played("", rows).judge("normal", event="topic:0:1500")
    assert stored.examples[0].numbers.keys() == rows[1500].keys()

    other = Story(source="topic:1").play(records(1500, seed=1))
    other.pipeline.apply(stored)
    assert other.play(records(500, start=1500)).pipeline.stats()["fields"] == 3
    other.pipeline = restarted(other.pipeline)
    rows = records(2000, ("a", "b", "c", "later"), start=2000)
    rows[1800]["later"], rows[1900]["later"] = 80, 20
    assert other.play(rows).flagged[[3800, 3900]].tolist() == [False, True]


def test_a_field_that_is_gone_loses_its_column_but_not_its_verdicts():
    wide = ("a", *(f"old{n}" for n in range(20)))
    rows = records(2000, wide)
    rows[1500]["old3"] = 80
    story = played("", rows)
    story.judge("normal", event="topic:0:1500")
    assert story.play(records(GONE + 1, ("a",))).pipeline.stats()["fields"] == 1
    rows = records(4000, wide, start=1)
    rows[3800]["old3"], rows[3900]["old4"] = 80, 80
    assert story.play(rows).flagged[[-200, -100]].tolist() == [False, True]


@pytest.mark.parametrize("batch", [97, 6000])
def test_fields_that_are_gone_soon_make_room_for_one_that_waits(batch, caplog):
    rows = records(10, ("a", *(f"old{n}" for n in range(511)))) + records(5990, ("a", "later"))
    rows[5900]["later"] += 30
    story = played("", rows, batch=batch)
    assert story.pipeline.stats()["fields"] == 2
    assert story.pipeline.stats()["ignored_values"] == 2990 - 3 * 3
    assert caplog.text.count("some fields are not watched") == 1
    assert story.flagged[5900]


@pytest.mark.parametrize("seed", range(3))
def test_fields_that_come_and_go_score_alike_in_any_batches_and_across_restarts(seed):
    random, rows = np.random.default_rng(seed), records(4000, seed=seed)
    for n in range(30):
        first, share = random.integers(4000), random.choice([0.002, 0.01, 0.5])
        for row in first + np.flatnonzero(random.random(4000 - first) < share):
            rows[row][f"x{n}"] = f'"{row % 3}"' if n % 2 else float(random.normal())
    whole, cut, sent = played("telegraf", rows), Story("telegraf"), lines(rows)
    for start in range(0, 4000, 571):
        cut.play(sent[start : start + 571], batch=53)
        cut.pipeline = restarted(cut.pipeline)
    np.testing.assert_array_equal(cut.score, whole.score)
    assert cut.alerts == whole.alerts


def unlike(machines, seconds, tags=20, shared=()):
    """Return the lines of machines that name their tags after themselves."""
    each = [
        lines(records(seconds, [*shared, *(f"M{m}_{n}" for n in range(tags))], m), f"M{m}")
        for m in range(machines)
    ]
    return [line for moment in zip(*each, strict=True) for line in moment]


@pytest.mark.parametrize("shared", [(), ("status",)])
def test_unlike_machines_have_small_models_of_their_own(shared):
    first = lines(records(5, shared), "plain") if shared else []
    story = Story("telegraf").play(first + unlike(100, 35, shared=shared))
    assert story.widths() == [1] * len(shared) + [20 + len(shared)] * 100
    used = story.pipeline.models.roster.used  # A baseline has its full size from the start.
    assert used < 8000 * sum(story.widths())
    assert len(saved(story.pipeline)) - used < 2_000_000


def test_over_the_budget_the_horizon_is_cut_first(caplog):
    story = with_budget("", 16).play(records(24_000, [f"f{n}" for n in range(60)]))
    stats = story.pipeline.stats()
    assert (stats["horizon_cut_events"], stats["unwatched_events"]) == (22_500, 0)
    assert len(saved(story.pipeline)) < 16 * 2**20
    assert "can now name only the last 7,500 events" in caplog.text
    story.judge("normal", event="topic:0:17000")
    with pytest.raises(UnknownEventError, match=r"last 7,500 events .*model\.memory_mb"):
        story.judge("normal", event="topic:0:16000")


def test_models_that_do_not_fit_are_counted_and_logged_and_the_rest_go_on(caplog):
    sent = unlike(12, 1500, tags=10)
    sent[1400 * 12] = sent[1400 * 12].replace("M0_1=", "M0_1=9")
    whole, cut = with_budget("telegraf", 1).play(sent), with_budget("telegraf", 1)
    stats = whole.pipeline.stats()
    assert 2 <= stats["models"] < 12
    assert stats["unwatched_events"] >= 1400 * (12 - stats["models"])
    assert len(saved(whole.pipeline)) < 17 / 16 * 2**20
    assert "go unwatched" in caplog.text
    assert whole.flagged[1400 * 12]
    assert whole.widths()[0] == 10
    for start in range(0, len(sent), 4321):
        cut.play(sent[start : start + 4321], batch=333)
        cut.pipeline = restarted(cut.pipeline)
    np.testing.assert_array_equal(cut.score, whole.score)


def test_with_the_budget_spent_a_new_tag_or_mode_does_not_blind_a_machine():
    story = with_budget("telegraf", 1).play(unlike(12, 400, tags=10))
    rows = records(100, [f"M0_{n}" for n in range(10)] + [f"new{n}" for n in range(30)], start=400)
    rows[50]["M0_1"] += 30
    rows[90:] = [row | {"mode": '"other"', "M0_2": 0} for row in rows[90:]]
    story.play(lines(rows, "M0", start=400))
    assert story.flagged[[-50, -10]].all()
    assert story.pipeline.stats()["ignored_values"] > 30 * 90
    assert story.pipeline.stats()["model_memory_bytes"] <= 2**20


def test_one_off_machines_take_no_model_and_no_room_from_a_known_one():
    rows = records(400)
    rows[390]["a"] += 30
    flood = [lines([row], f"X{n}", start=300)[0] for n, row in enumerate(records(5000))]
    story = Story("telegraf", capacity=100).play([*lines(rows[:300]), *flood])
    assert story.play(lines(rows[300:], start=300)).flagged[-10]
    assert story.widths() == [3]


def test_the_settings_of_machines_that_are_gone_are_let_go():
    story, rows = with_budget("telegraf", 1), records(3, [f"t{n}" for n in range(20)])
    sent = [line for n in range(200) for line in lines(rows, f"M{n}", start=7200 * n)]
    story.play(sent[:150])
    tracemalloc.start()
    try:
        story.play(sent[150:])
        traces = tracemalloc.take_snapshot()
    finally:
        tracemalloc.stop()
    held = traces.filter_traces([tracemalloc.Filter(True, tag_settings.__file__)]).traces
    assert story.pipeline.stats()["model_evictions"] > 150
    assert 0 < sum(each.size for each in held) < 2**20 / 16


def test_a_flood_of_names_leaves_the_same_fields_in_any_batches():
    rows = records(900)
    for at in range(3):
        rows[at]["early"] = 1
    for at in range(10, 20):
        rows[at] |= {f"junk{at}_{n}": 1 for n in range(500)}
    for at in range(30, 60):
        rows[at]["late"] = at
    rows[40]["early"] = 1
    whole, cut = (played("", rows, batch=batch).pipeline.stats() for batch in (900, 5))
    assert whole == cut


def test_a_text_in_one_event_of_a_thousand_is_watched():
    rows = records(9000)
    for row in rows[7::1000]:
        row["error"] = "timeout"
    rows[8500]["error"] = "disk failure"
    story = played("", rows)
    assert story.flagged[8500]
    assert story.judge("normal", event="topic:0:7").examples[0].texts == {"error": "timeout"}


def test_a_kind_that_was_given_up_takes_no_place_from_a_new_one_in_any_batches():
    kinds = [f"k{n}" for n in range(15)] + ["given up", "new"]
    events, found = replace(as_events(readings(len(kinds))), kinds=kinds), []
    for batch in 1, len(kinds):
        pipeline = Story().pipeline
        pipeline.models.state().budget.refused["given up"] = None
        for start in range(0, len(kinds), batch):
            pipeline.process(events[start : start + batch])
        found.append(list(pipeline.models.scorers))
    assert found == [[*kinds[:15], "new"]] * 2


def test_a_first_machine_whose_first_row_is_partial_is_of_the_class_of_its_peers():
    tags = [f"t{n}" for n in range(20)]
    each = [lines(records(30, tags, m), f"M{m}") for m in range(4)]
    each[0][:1] = lines(records(1, tags[:2]), "M0")
    story = Story("telegraf").play([line for moment in zip(*each, strict=True) for line in moment])
    assert story.peer_groups() == [4]


@pytest.mark.parametrize("seed", range(3))
def test_like_machines_that_report_by_exception_are_scored(seed):
    random, tags = np.random.default_rng(seed), [f"t{n}" for n in range(20)]
    each = []
    for machine in range(50):
        rows = records(100, tags, seed=machine)
        some = [{t: row[t] for t in random.choice(tags, 6, replace=False)} for row in rows]
        each.append(lines(some, f"M{machine}"))
    story = Story("telegraf").play(line for moment in zip(*each, strict=True) for line in moment)
    assert np.isfinite(story.score[-500:]).mean() > 0.85


def test_a_setpoint_whose_second_reading_is_a_rise_is_not_held_back_as_a_counter():
    rows = records(2000)
    rows[0]["limit"], rows[1800]["limit"] = 5, 90
    story = played("telegraf", rows)
    assert story.opened(since=1800)[0].hyperwatch.reasons[0].field == "limit"
