"""What a model knows if it is made after more verdicts than it can hold."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from hyperwatch.config import Config
from hyperwatch.engine.pipeline import Pipeline
from hyperwatch.engine.types import Example
from hyperwatch.engine.verdicts import StoredVerdict, VerdictRequest
from tests.pipeline.feeds import as_events, readings
from tests.snapshots import bits, restarted

PLAIN, ODD = {"strangeness": 1.0}, {"strangeness": 30.0}


def verdict(name, word, heats, evidence=ODD, kind=""):
    examples = [Example("", {"heat": float(heat)}, {}, {}, evidence, kind=kind) for heat in heats]
    return StoredVerdict(name, VerdictRequest(verdict=word, by="analyst", event="t:0:1"), examples)


def flood(word, heat, evidence=ODD, count=2700, each=1, kind=""):
    heats = np.random.default_rng(0).normal(heat, 1, (count, each))
    return [verdict(f"{kind}{i}", word, some, evidence, kind) for i, some in enumerate(heats)]


def taught(verdicts):
    pipeline = Pipeline(Config(), "t:0")
    for each in verdicts:
        pipeline.apply(each)
    return pipeline


def first_model(pipeline):
    pipeline.process(replace(as_events(readings(1001)), names=("heat", "flow", "pressure")))
    return pipeline.models.scorers[""]


@pytest.mark.parametrize(
    ("first", "others"),
    [
        (("anomalous", [90]), ("normal", 50, PLAIN, 2100)),
        (("anomalous", [90]), ("normal", 50, PLAIN)),
        (("anomalous", [90]), ("normal", 70, ODD, 600, 8)),
        (("anomalous", [90]), ("anomalous", 10)),
        (("anomalous", [90]), ("anomalous", 90, ODD, 2700, 1, "another kind")),
        (("anomalous", [90]), ("anomalous", 10, ODD, 1500, 8)),
        (("normal", [90]), ("anomalous", 10)),
        (("normal", [90]), ("normal", 50, PLAIN)),
        (("normal", [50], PLAIN), ("anomalous", 10)),
    ],
)
def test_no_flood_of_verdicts_pushes_out_the_only_one_of_its_sort(first, others):
    model = first_model(taught([verdict("first", *first), *flood(*others)]))
    assert [example.numbers["heat"] for example in model.examples_of("first")] == first[1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("word", ["normal", "anomalous"])
def test_a_backlog_on_hundreds_of_entities_and_patterns_keeps_the_rare_verdicts(word, seed):
    def on(name, number, heats):
        stored = verdict(name, word, heats)
        examples = [structs.replace(each, entity=f"M{number}") for each in stored.examples]
        return structs.replace(stored, examples=examples)

    chance = np.random.default_rng(seed)
    rare = [on(f"rare {n}", n, [-1000 * (n + 1)]) for n in range(20)]
    common = [on(f"{n}", n % 200, chance.normal(1000 * (n % 200), 1, 8)) for n in range(600)]
    pipeline = taught(rare + common)
    first_model(pipeline)
    kept = pipeline.models.labels
    assert {each.id for each in rare} <= kept.keys()
    assert len({example.entity for name in kept for example in kept[name].examples}) == 200


def test_the_verdicts_kept_are_bounded_however_many_kinds_they_are_on():
    others = [v for n in range(25) for v in flood("normal", 50, PLAIN, 250, 8, f"kind {n}")]
    kept = taught([verdict("first", "anomalous", [90]), *others]).models.labels
    assert "first" in kept
    assert sum(len(label.examples) for label in kept.values()) <= 40_000


def test_a_restored_pipeline_keeps_the_same_verdicts_and_knows_a_repeat_of_a_thinned_one():
    verdicts = flood("anomalous", 90, ODD, 2000, 8)
    whole, cut = taught(verdicts), taught(verdicts[:1100])
    cut = restarted(cut)
    thinned = [v for v in verdicts[:1100] if 0 < len(examples_kept(cut, v.id)) < 8]
    assert thinned
    assert not any(map(cut.apply, thinned))
    for each in verdicts[1100:]:
        cut.apply(each)
    assert dict(cut.models.labels) == dict(whole.models.labels)


def test_a_warm_model_learns_what_is_kept_of_a_flood_whenever_it_is_restarted():
    verdicts = [verdict("first", "anomalous", [90]), *flood("anomalous", 10, ODD, 400, 8)]
    whole, cut = taught([]), taught([])
    for pipeline in whole, cut:
        first_model(pipeline)
    for number, each in enumerate(verdicts):
        cut = restarted(cut) if number == 350 else cut
        for pipeline in whole, cut:
            pipeline.apply(each)
    model = first_model(whole)
    assert model.examples_of("first")
    assert all(len(model.examples_of(v.id)) == len(examples_kept(whole, v.id)) for v in verdicts)
    assert bits(first_model(cut)) == bits(model)


def examples_kept(pipeline, name):
    return pipeline.models.labels[name].examples if name in pipeline.models.labels else []
