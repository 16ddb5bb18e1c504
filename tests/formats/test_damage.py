"""State with a sound checksum and wrong contents is refused, and state of other code is adapted."""

import hashlib
import io
import json
import lzma
import tracemalloc
from copy import deepcopy
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from hyperwatch import Detector, SnapshotError
from hyperwatch.config import Config
from hyperwatch.engine.detector import DetectorState
from hyperwatch.engine.monitoring.baseline import Texts
from hyperwatch.engine.pipeline import Pipeline, PipelineState
from hyperwatch.engine.state import FORMAT, archive, migrations
from hyperwatch.engine.types import Label
from hyperwatch_models.stream.evidence import EVIDENCE
from tests.detector.streams import boiler
from tests.features.stories import Story, configured
from tests.formats.fixtures import FORMAT_1
from tests.pipeline import stories
from tests.pipeline.feeds import as_events, readings
from tests.snapshots import loaded, saved

HEADER = 44
OLD = {"office.model": "zeek", "plant.model": "telegraf"}


def old_arrays(name):
    data = lzma.decompress((FORMAT_1 / f"{name}.xz").read_bytes())
    return dict(np.load(io.BytesIO(data[HEADER:])))


def as_format_1(arrays):
    np.savez(body := io.BytesIO(), **arrays)
    return b"HYPERWATCH\0\1" + hashlib.sha256(body.getvalue()).digest() + body.getvalue()


def misshapen(array):
    yield array[..., :-1] if array.shape[-1] else np.zeros((*array.shape[:-1], 1), array.dtype)
    yield np.zeros(array.shape, np.float32 if array.dtype != np.float32 else np.float64)


@pytest.mark.parametrize(("name", "feed"), OLD.items())
def test_a_fact_of_format_1_that_is_missing_or_misshapen_is_a_snapshot_error(name, feed):
    arrays, config = old_arrays(name), configured(feed)
    loaded(as_format_1(arrays), config, "t:0")
    history = "model.models.0.history"
    if feed == "zeek":
        ends = "recent.rows.values", "pins.accepted", "active", "entities.average"
        paths = [f"{history}.{end}" for end in ends]
    else:  # Machines are learned anew from these alone.
        ends = "raw", "position", "key", "time", "entity"
        paths = [f"{history}.recent.rows.{end}" for end in ends]
    for path in paths:
        for wrong in {}, {path: next(misshapen(arrays[path]))}:
            others = {name: array for name, array in arrays.items() if name != path}
            with pytest.raises(SnapshotError, match="the snapshot is damaged"):
                loaded(as_format_1(others | wrong), config, "t:0")


def array_holders(part):
    for name, value in vars(part).items():
        if isinstance(value, np.ndarray):
            yield part, name
        elif hasattr(value, "__dataclass_fields__"):
            yield from array_holders(value)


def assert_refused(story, state):
    data = b"".join(story.pipeline.dump(PipelineState(state, {})))
    with pytest.raises(SnapshotError, match="the snapshot is damaged"):
        loaded(data, story.pipeline.config, "topic:0")


def assert_each_array_is_checked(story, state, holders):
    for part, name in holders:
        sound = getattr(part, name)
        for wrong in misshapen(sound):
            setattr(part, name, wrong)
            assert_refused(story, state)
        setattr(part, name, sound)


def test_no_stored_array_of_the_wrong_width_or_type_reaches_a_kernel():
    story = Story().play({"a": i % 7, "b": i % 5, "t": "x"} for i in range(1100))
    story.judge("normal", event="topic:0:1050")
    state = story.pipeline.tracker.state()
    holders = list(array_holders(state.models.scorers[""].history))
    assert len(holders) >= 48
    assert_each_array_is_checked(story, state, holders)


@pytest.fixture
def pumps():
    lines = [f'pump,asset=P{i % 3} a={i % 7},b={i % 5},t="x" {i}000000000' for i in range(300)]
    return Story("telegraf").play(lines)


def parts_of(state):
    roster = state.models.roster
    (group,), machine = roster.groups.values(), roster.watched[0]
    return SimpleNamespace(
        recent=state.models.recent, group=group, machine=machine, baseline=machine.baselines[""]
    )


def test_no_stored_array_of_machines_with_the_wrong_width_or_type_reaches_a_kernel(pumps):
    state = pumps.pipeline.tracker.state()
    parts = parts_of(state)
    owners = parts.recent, parts.group.peers, parts.baseline.memory
    holders = [holder for part in owners for holder in array_holders(part)]
    assert len(holders) > 15
    assert_each_array_is_checked(pumps, state, holders)


@pytest.mark.parametrize(
    ("part", "name", "wrong"),
    [
        *(("machine", "place", place) for place in (-1, 1, 3)),
        ("machine", "group", "another"),
        ("machine", "home", "another"),
        ("machine", "rows", 0),
        *(("group", "free", [place]) for place in (-1, 0, 10**9)),
        *(("group", "places", places) for places in (2, 10**12)),
        ("group", "names", ["a"]),
        ("baseline", "names", ("a", "b")),
        ("baseline", "names", ("a", "a", "b")),
        ("baseline", "names", ("a", "a", "b", "c")),
        ("baseline", "texts", {"t": Texts(total=-1)}),
        *(("recent", "layout_of", np.full(300, index)) for index in (-1, 99)),
    ],
)
def test_no_stored_index_of_machines_that_points_nowhere_is_used(pumps, part, name, wrong):
    state = pumps.pipeline.tracker.state()
    assert len(state.models.recent.keys) == 300
    setattr(getattr(parts_of(state), part), name, wrong)
    assert_refused(pumps, state)


def test_a_stored_excursion_of_no_known_shape_is_refused(pumps):
    state = pumps.pipeline.tracker.state()
    parts_of(state).baseline.memory.tags["shape"] = 99
    assert_refused(pumps, state)


@pytest.fixture
def taught():
    """A pipeline that knows one anomaly and one accepted oddity, and the events that follow."""
    numbers = readings(3000)
    numbers[[1500, 2600], 0] += 20
    numbers[[1700, 2700], 1] += 200
    pipeline, events = Pipeline(Config(), "t:0"), as_events(numbers)
    pipeline.process(events[:2000])
    for row, anomalous in (1500, True), (1700, False):
        example = pipeline.models.example(int(events.keys[row]))
        pipeline.models.teach(str(row), Label([example], anomalous))
    pipeline.process(events[2000:2500])
    return pipeline, events[2500:]


def from_other_code(pipeline, state):
    data = archive.dump(archive.Snapshot(PipelineState(state, {}), "another layout"), "other code")
    return loaded(b"".join(data), pipeline.config, "t:0")


def test_without_its_cache_a_model_is_fitted_anew_and_knows_the_same(taught):
    pipeline, later = taught
    heir = from_other_code(pipeline, pipeline.tracker.state())
    ours, theirs = heir.process(later), pipeline.process(later)
    assert ours.flagged[[100, 200]].tolist() == theirs.flagged[[100, 200]].tolist() == [True, False]
    assert np.corrcoef(ours.score, theirs.score)[0, 1] > 0.8


def test_evidence_goes_by_name_whatever_another_release_recorded(taught):
    pipeline, _ = taught
    state = deepcopy(pipeline.tracker.state())
    history, ours = (s.models.scorers[""].history for s in (state, pipeline.tracker.state()))
    order = [column for column, name in enumerate(EVIDENCE) if name != "drift"][::-1]
    for rows in (
        history.recent.rows,
        history.suspects.rows,
        history.memory.rows,
        history.labelled.rows,
    ):
        rows.evidence = rows.evidence[:, [0, *order]]
    history.evidence_names = ("since removed", *(EVIDENCE[column] for column in order))
    history.align()

    expected = ours.recent.rows.evidence[1000:].copy()
    expected[:, EVIDENCE.index("drift")] = 0
    np.testing.assert_array_equal(history.recent.rows.evidence[1000:], expected)
    assert np.isnan(history.recent.rows.evidence[:1000]).all()


def test_a_verdict_that_lacks_one_kind_of_evidence_keeps_the_rest(taught):
    scorer = taught[0].models.scorers[""]
    (example,) = scorer.examples_of("1500")
    evidence = {name: x for name, x in example.evidence.items() if name != "drift"}
    scorer.teach("old", Label([msgspec.structs.replace(example, evidence=evidence)], True))
    assert scorer.examples_of("old")[0].evidence == evidence | {"drift": 0}


@pytest.mark.parametrize("damaged", ["episode/1", "progress", "notes"])
def test_a_damaged_part_costs_no_other_episode(damaged, caplog):
    story = stories.Story("xyz" + "." * 9 + "x", entities=[*"abc" * 4, "d"])
    opened = {alert.hyperwatch.episode for alert in story.tell(0, 3)}
    parts = story.episodes.export() | {damaged: b'{"type": 7'}
    story.episodes = stories.Episodes(story.config, "t:0", parts)
    alerts = story.tell(3) + story.episodes.close_all("end")
    closed = [alert.hyperwatch.episode for alert in alerts if alert.event.action == "close"]
    lost = {"t:0:1/episode"} if damaged == "episode/1" else set()
    assert sorted(closed) == sorted(opened - lost | {"t:0:12/episode"})
    assert f"{damaged} is damaged" in caplog.text


def test_a_file_of_another_kind_is_named(tmp_path):
    (tmp_path / "model").write_bytes(saved(Pipeline(Config(), "t:0")))
    with pytest.raises(SnapshotError, match=r"not written by Detector\.save"):
        Detector.load(tmp_path / "model")


def test_saving_copies_nothing_and_loading_takes_only_the_model(tmp_path):
    detector, path = Detector(), tmp_path / "model"
    detector.process(boiler(20_000).assign(**{f"x{n}": n for n in range(40)}))
    tracemalloc.start()
    detector.save(path)
    saving = tracemalloc.get_traced_memory()[1]
    Detector.load(path)
    loading = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert saving < 0.05 * path.stat().st_size
    assert loading < 1.1 * path.stat().st_size


def test_a_later_migration_sees_plain_json_however_old_the_snapshot(monkeypatch):
    def snapshot(document):
        assert json.loads(json.dumps(document.facts)) == document.facts
        seen.append(document.arrays[document.facts["scorer"]["history"]["is_text"]].dtype)
        return document

    seen, data = [], lzma.decompress((FORMAT_1 / "detector.xz").read_bytes())
    monkeypatch.setattr(migrations, "FORMAT", FORMAT + 1)
    monkeypatch.setitem(migrations.STEPS, FORMAT, SimpleNamespace(snapshot=snapshot))
    archive.load(io.BytesIO(data), "the file", DetectorState, list, "")
    assert seen == [bool]
