from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from hyperwatch import ConfigError, Detector, InputError, SnapshotError
from hyperwatch.config.model import ModelSettings
from hyperwatch.engine.scoring.scorer import Scorer
from hyperwatch.engine.state import archive
from hyperwatch.engine.types import Label
from tests.detector.streams import as_events, boiler, mixed

VERDICTS = {700: (300, True), 1400: (1200, False), 2000: (1900, True), 2777: (2250, True)}


def play(detector, events, start, stop, chunk):
    cuts = sorted({*range(start, stop, chunk), *(at for at in VERDICTS if start < at < stop), stop})
    outs = []
    for first, last in pairwise(cuts):
        outs.append(detector.process(events[first:last]))
        if last in VERDICTS:
            detector.label(*zip(VERDICTS[last]))
    return pd.concat(outs)


@pytest.fixture(scope="module")
def undisturbed():
    events = mixed(4500)
    return events, play(Detector(), events, 0, 4500, 4500)


@pytest.mark.parametrize("chunk", [7, 61, 1000])
def test_batching_changes_no_bit(undisturbed, chunk):
    events, expected = undisturbed
    out = play(Detector(), events, 0, 4500, chunk)
    pd.testing.assert_frame_equal(out, expected, check_exact=True)


def test_the_order_of_columns_changes_no_bit(undisturbed):
    events, expected = undisturbed
    out = play(Detector(), events.iloc[:, ::-1], 0, 4500, 500)
    pd.testing.assert_frame_equal(out, expected, check_exact=True)


@pytest.mark.parametrize("at", [1, 700, 1000, 1400, 1660, 2000, 2777, 3500])
def test_a_loaded_detector_continues_bit_for_bit(undisturbed, tmp_path, at):
    events, expected = undisturbed
    saved = Detector()
    play(saved, events, 0, at, 999)
    saved.save(tmp_path / "model")
    loaded = Detector.load(tmp_path / "model")
    for detector in loaded, saved:
        out = play(detector, events, at, 4500, 999)
        pd.testing.assert_frame_equal(out, expected[at:], check_exact=True)
    assert loaded.explain(4350) == saved.explain(4350)


def test_explaining_changes_nothing_and_inputs_are_not_kept(undisturbed):
    events, expected = undisturbed
    detector, first = Detector(), events[:3000].copy()
    play(detector, first, 0, 3000, 3000)
    pd.testing.assert_frame_equal(first, events[:3000])
    first.loc[:, "load"] = 0.0
    assert detector.explain(2950) == detector.explain(2950)
    pd.testing.assert_frame_equal(
        detector.process(events[3000:]), expected[3000:], check_exact=True
    )


def test_another_seed_gives_other_scores():
    first, second = (Detector(seed=seed).process(boiler(1100)).score[1000:] for seed in (0, 1))
    assert not first.equals(second)


def test_costs_decide_and_are_saved(tmp_path):
    Detector(miss_cost=200, false_alarm_cost=2).save(tmp_path / "model")
    out = Detector.load(tmp_path / "model").process(boiler(2000))[1000:]
    assert out.expected_loss.equals((200 * out.probability).rename("expected_loss"))
    assert out.alert.tolist() == (200 * out.probability > 2 * (1 - out.probability)).tolist()
    assert 0 < out.alert.mean() < 1


def test_state_stops_growing_even_with_ever_new_texts(tmp_path):
    detector, sizes = Detector(window=1000, horizon=2000), []
    for start in range(0, 80_000, 20_000):
        ids = [f"{i:09}" for i in range(start, start + 20_000)]
        detector.process(boiler(20_000, start).assign(id=ids).set_axis(ids))
        detector.save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert sizes[3] < 1.01 * sizes[1]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:], "damaged"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "damaged"),
        (lambda data: b"timestamp,load\n" * 9, "not a hyperwatch snapshot"),
        (lambda data: data[:10] + b"\x00\x63" + data[12:], "newer format 99"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_name(tmp_path, damage, message):
    path = tmp_path / "boiler.model"
    Detector().save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(SnapshotError, match=f"boiler.model .*{message}"):
        Detector.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(handle):
        raise OSError("No space left on device")

    detector, path = Detector(), tmp_path / "model"
    detector.save(path)
    before = path.read_bytes()
    detector.process(boiler(10))
    monkeypatch.setattr(archive.os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        detector.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("setting", [{"miss_cost": 0}, {"false_alarm_cost": np.nan}, {"window": 9}])
def test_a_setting_out_of_range_is_named(setting):
    with pytest.raises(ConfigError, match=next(iter(setting)).removesuffix("_cost")):
        Detector(**setting)


def test_too_wide_a_frame_is_refused_and_an_empty_one_is_not():
    with pytest.raises(InputError, match="513 columns"):
        Detector().process(pd.DataFrame(np.zeros((1, 513))))
    assert Detector().process(boiler(0)).shape == (0, 4)


def test_a_verdict_from_before_the_warm_up_raises_no_flood_after_it():
    events, teacher = boiler(1600), Scorer(ModelSettings())
    events.loc[1500, "pressure"] = 16
    list(teacher.score(as_events(events, [""] * 1600)))
    for seed in range(3):
        scorer = Scorer(ModelSettings(seed=seed))
        scorer.teach("old", Label([teacher.example(1500)], anomalous=True))
        runs = scorer.score(as_events(boiler(3000, seed + 1), [""] * 3000))
        flagged = np.concatenate([run.probability for run in runs])[1000:] > 1 / 11
        assert flagged[:200].sum() < 3
        assert flagged.mean() < 0.005


def test_a_text_field_that_comes_late_scores_alike_in_any_batches():
    events = boiler(5000)
    events.loc[2500:, "valve"] = np.random.default_rng(0).choice(["open", "shut"], 2500)
    detector = Detector()
    parts = [detector.process(events[start : start + 100]) for start in range(0, 5000, 100)]
    pd.testing.assert_frame_equal(pd.concat(parts), Detector().process(events), check_exact=True)


def fits_made(detector, events):
    """Count the refits of the model of normal events, and the encodings."""
    refits, encodings = set(), set()
    for start in range(0, len(events), 1000):
        detector.process(events[start : start + 1000])
        refits.add(detector._scorer.fit.refreshed_at)
        encodings.add(detector._scorer.fit.built_at)
    return len(refits) - 1, len(encodings) - 1


@pytest.mark.parametrize("seed", range(2))
def test_a_mature_model_is_refitted_as_often_as_its_stream_changes(seed):
    events, detector = boiler(50_000, seed), Detector(seed=seed)
    events.loc[40_000:, "pressure"] += 4
    detector.process(events[:20_000])
    refits, encodings = fits_made(detector, events[20_000:40_000])
    assert 2 <= refits <= 5  # of ten checks
    assert not encodings
    detector.process(events[40_000:40_400])
    detector.label([40_200], False)
    assert fits_made(detector, events[40_400:44_400])[0] == 2


def test_a_mature_model_of_texts_is_encoded_anew_however_steady():
    events, detector = boiler(40_000).assign(mode="run"), Detector()
    detector.process(events[:20_000])
    assert fits_made(detector, events[20_000:])[1] == 1
