"""Each kernel beside a plain reference."""

from statistics import median_low

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.ensemble import IsolationForest

from hyperwatch_models.clock import VOTES, running_medians
from hyperwatch_models.stream import encoding, entities, probability, view
from hyperwatch_models.stream.encoding import Encoder
from hyperwatch_models.stream.evidence import ANOMALY_SCORE, EVIDENCE, PERSISTENCE, THRESHOLD, burst
from hyperwatch_models.stream.evidence.drift import FURTHEST, Drift
from hyperwatch_models.stream.evidence.kind import Batch
from hyperwatch_models.stream.forest import _MOST_SWEPT, NODES, Forest
from hyperwatch_models.stream.inflation import _leaders
from hyperwatch_models.stream.local import LocalVerdicts
from hyperwatch_models.stream.memory import CAPACITY, RATE, NormalMemory
from hyperwatch_models.stream.neighbours import GROUP, SUBSAMPLE, cluster, grouped, nearest
from hyperwatch_models.stream.normality import _neg_log_p
from hyperwatch_models.stream.parameters import DEFAULTS
from hyperwatch_models.stream.rows import Ring, Rows
from hyperwatch_models.stream.texts import TextCounts
from hyperwatch_models.stream.tiles import product
from hyperwatch_models.stream.weights import INDEPENDENT, TIME_SERIES, Weights

NONE = np.empty(0, np.int64)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def rows_of(values, entity=0):
    rows = Rows.blank(*np.shape(values), len(EVIDENCE))
    rows.values[:], rows.entity[:], rows.position[:] = values, entity, np.arange(len(rows))
    return rows


def related(random, count):
    """Points of six columns, of which the first two go together."""
    points = random.normal(0, 0.2, (6, count))
    points[1] = points[0] + 0.1 * points[1]
    return points.astype(np.float32)


def test_numbers_are_encoded_as_asinh_of_robust_deviations(random):
    encoder = Encoder.fit(rows_of(random.normal(50, 2, (1000, 1))), np.array([0]), NONE, NONE, None)
    assert encoder.centre[0] == pytest.approx(50, abs=0.3)
    assert encoder.scale[0] == pytest.approx(2 * encoding.WIDTH, rel=0.1)
    values = np.r_[50 + np.geomspace(1e-6, 1e14, 500), 50 - np.geomspace(1e-6, 1e14, 500), np.nan]
    expected = np.arcsinh((values - encoder.centre[0]) / encoder.scale[0])
    np.testing.assert_allclose(encoder.encode(rows_of(values[:, None]))[0], expected, atol=1e-5)
    assert np.isfinite(encoder.encode(rows_of([[1e308], [-1e308]]))).all()


def test_quantiles_skip_missing_values(random):
    table = np.where(random.random((6, 41)) < 0.3, np.nan, random.normal(size=(6, 41)))
    table[5] = np.nan
    found = encoding.quantiles(table, (0, 0.16, 1))
    plain = np.nanquantile(table[:5], (0, 0.16, 1), axis=1, method="nearest")
    assert (found[:, :5] == plain).all()
    assert np.isnan(found[:, 5]).all()


def test_texts_get_marks_and_a_rarity_that_is_highest_when_unseen():
    sample, counted = rows_of(np.repeat([7.0, 3.0, 9.0], [900, 95, 5])[:, None]), TextCounts.empty()
    counted.others = np.zeros(1)
    counted.add(np.array([0]), sample.values)
    encoder = Encoder.fit(sample, NONE, np.array([0]), NONE, counted)
    *marks, rarity = encoder.encode(rows_of([[7], [3], [9], [4], [np.nan]]))
    np.testing.assert_allclose(marks, encoding.TEXT_SIZE * np.eye(2, 5), atol=1e-6)
    nats = -np.log(np.array([1000, 100, 5, 0.01, 0.01]) / 1000)
    np.testing.assert_allclose(np.sqrt(rarity / encoding.RARITY_SIZE), nats, atol=0.01)


def test_ever_new_texts_are_no_surprise_and_take_bounded_room():
    counted = TextCounts.empty()
    counted.others = np.zeros(1)
    for ids in np.arange(9000.0).reshape(3, -1, 1):
        counted.add(np.array([0]), ids)
    codes, rarity, unseen = counted.rarity(0)
    assert len(codes) == 1024
    assert rarity.max() == unseen == 0


@pytest.mark.parametrize(("columns", "anchors"), [(1, 1), (3, 128), (8, 300), (41, 384)])
def test_nearest_anchors_match_all_pairs(random, columns, anchors):
    known = random.integers(-3, 4, (columns, anchors)).astype(np.float32)
    points = np.hstack([known[:, :5], random.normal(0, 2, (columns, 50)).astype(np.float32)])
    index, distance = nearest(points, grouped(known))
    groups = -(-anchors // GROUP)
    for group in range(groups):
        pairs = cdist(points.T, known[:, group::groups].T)
        np.testing.assert_allclose(distance[group], pairs.min(axis=1), rtol=1e-4)
        np.testing.assert_allclose(
            pairs[np.arange(len(pairs)), index[group]], distance[group], 1e-4
        )


@pytest.mark.parametrize(("depth", "rows", "columns"), [(1, 1, 1), (7, 5, 33), (300, 42, 130)])
def test_products_match_numpy_and_do_not_depend_on_the_batch(random, depth, rows, columns):
    left, right = (random.normal(size=(depth, n)).astype(np.float32) for n in (rows, columns))
    whole = product(left, right)[:, :columns]
    np.testing.assert_allclose(whole, left.T @ right, atol=1e-4)
    assert (product(left, right[:, -1:])[:, 0] == whole[:, -1]).all()
    assert (product(np.asfortranarray(left), right)[:, :columns] == whole).all()


def test_chains_of_ties_are_the_connected_components(random):
    tied = random.random((60, 60)) < 0.015
    component = connected_components(tied, directed=False)[1]
    first = np.unique(component, return_index=True)[1][component]
    assert (_leaders(tied | tied.T) == first).all()


def test_clusters_keep_every_kind_of_anomaly(random):
    kinds = np.repeat([[-5, 0, 5]], [900, 60, 40], axis=1)
    centres = cluster((kinds + random.normal(0, 0.1, kinds.shape)).astype(np.float32), random)
    assert nearest(np.float32([[-5, 0, 5]]), centres)[1].max() < 0.2


@pytest.mark.parametrize(("trees", "agreement"), [(16, 0.85), (200, 0.97)])
def test_isolation_scores_rank_like_scikit_learn(random, trees, agreement):
    points = np.hstack([random.normal(0, 1, (5, 1900)), random.uniform(-6, 6, (5, 100))])
    points = points.astype(np.float32)
    forest = Forest.isolating(points, trees, random)
    ours = forest.isolation(forest.leaves(points))
    oracle = IsolationForest(n_estimators=200, random_state=0).fit(points.T)
    theirs = -oracle.score_samples(points.T)
    assert spearmanr(ours, theirs).statistic > agreement
    assert ours.mean() == pytest.approx(theirs.mean(), abs=0.01)


def test_identical_points_grow_no_tree(random):
    forest = Forest.isolating(np.ones((3, 500), np.float32), 4, random)
    assert not forest.depth.any()
    assert (forest.isolation(forest.leaves(np.ones((3, 2), np.float32))) == 0.5).all()


def test_label_trees_separate_and_are_walked_as_plain_trees(random):
    points = random.integers(0, 30, (4, 400)).astype(np.float32)
    votes = np.where((points[0] > 20) ^ (points[1] > 15), 1, -1).astype(np.float32)
    forest = Forest.stumps(6)
    for tree in range(6):
        forest.separate(tree, points, np.arange(400), votes, random)
    leaves = forest.leaves(points)
    assert forest.depth.max() > 8
    for tree in range(6):
        for i, point in enumerate(points.T):
            node = 0
            while (child := int(forest.child[tree, node])) != node:
                node = child + int(point[forest.column[tree, node]] > forest.threshold[tree, node])
            assert leaves[tree, i] == node
        majority = np.sign(np.bincount(leaves[tree], votes))
        assert (majority[leaves[tree]] == votes).mean() > 0.9


def test_distances_match_dense_algebra(random):
    normal, points = related(random, 2000), 3 * related(random, 37)
    fitted = view.View.fit(normal, np.zeros(6), 256)
    precision = np.linalg.inv(np.corrcoef(normal) + view.RIDGE * np.eye(6))
    np.testing.assert_allclose(fitted.precision, precision, rtol=1e-3, atol=1e-3)
    z = (points - normal.mean(axis=1, keepdims=True)) / normal.std(axis=1, keepdims=True)
    near, joint, misfit, tail = fitted.measure(fitted.standardise(points))
    np.testing.assert_allclose(joint, np.sqrt((z * (precision @ z)).sum(axis=0)), rtol=1e-3)
    given = np.abs(precision @ z) / np.sqrt(np.diag(precision))[:, None]
    np.testing.assert_allclose(misfit, given.max(axis=0), rtol=1e-3)
    np.testing.assert_allclose(fitted.suspicion(z.astype("f4")), given**2 + z**2, 1e-2, 1e-2)
    unit = np.sqrt(normal.std(axis=1))
    pairs = cdist(points.T / unit, normal[:, :256].T / unit)
    dealt = np.hstack([pairs[:, ::2], pairs[:, 1::2]])
    expected = dealt.reshape(len(pairs), -1, SUBSAMPLE).min(axis=2).mean(axis=1)
    np.testing.assert_allclose(near, expected, rtol=1e-3)
    low, lower, upper, high = encoding.quantiles(normal[:, :1000], (0.005, 0.1, 0.9, 0.995))
    beyond = np.maximum((lower - points.T) / (lower - low), (points.T - upper) / (high - upper))
    np.testing.assert_allclose(tail, np.maximum(beyond.max(axis=1), 0), rtol=1e-3)


def test_a_missing_or_blamed_value_is_predicted_from_the_others(random):
    fitted = view.View.fit(related(random, 2000), np.zeros(6), 128)
    point = np.float32([[0.3], [np.nan], [0], [0], [0], [0]])
    guess = fitted.standardise(point)[:, 0] * fitted.spread + fitted.mean
    assert guess[1] == pytest.approx(0.3, abs=0.02)
    point[1], point[4] = -0.4, 30
    columns, _, usual = fitted.blame(point, 0, 6)
    assert columns.tolist() == [4, 1]
    np.testing.assert_allclose(usual[[1, 4]], [0.3, 0], atol=0.03)


def test_neg_log_p_is_that_of_an_exponential_tail():
    distances = np.float32([[np.log(2), np.log(10), 5, 40]])
    tails = np.float32([[np.log(2), np.log(10), 1]])
    distances = np.vstack([distances, distances[:, ::-1], np.full(4, 0.1, "f4")])
    weights = np.array([1.0, 1, 0])
    one, other, in_nats, both = rated = np.zeros((4, 4), np.float32)
    _neg_log_p(distances, np.vstack([tails] * 3), weights, weights > 0, rated)
    np.testing.assert_allclose([one, other, in_nats], distances, rtol=1e-6)
    np.testing.assert_allclose(both, np.hypot(one, other), rtol=1e-6)


def test_a_burst_counts_the_latest_events(random):
    leaves = random.integers(4, size=(3, 1700)).astype(np.uint16)
    leaves[:, 1500:] = 2
    expected = np.full((3, NODES), burst.SPAN / 4, np.float32)
    first = 123 + burst.SPAN
    latest = np.roll(leaves[:, 123:first], first, axis=1)
    counter = burst.Burst(expected, latest, burst.occupancy(latest), usual := 2.0)
    (found,) = counter.measure(
        Batch(None, None, leaves[:, first:].copy(), None, None, np.arange(first, 1700))
    )
    for i in range(first, 1700):
        counts = (leaves[:, i - burst.SPAN : i] == leaves[:, [i]]).sum(axis=1)
        excess = np.mean(np.maximum(counts - 125, 0) ** 2 / (counts + 125 + 4))
        plain = min(np.log(4) * excess / usual, burst.MOST)
        assert found[i - first] == pytest.approx(plain, rel=1e-4)
        usual = max(usual * (1 + burst.PACE * ((excess > usual) - 0.25)), burst.STEADY)
    assert found[0] < 1
    assert found[-1] == burst.MOST


def test_slow_averages_are_kept_per_entity_and_skip_gaps_and_outliers(random):
    rows = rows_of(random.normal(size=(300, 2)), random.integers(1, 4, 300))
    rows.values[50:60, 0], rows.values[100, 1] = np.nan, 1e9
    table = entities.Entities.empty(64, 2)
    table.bounds = np.array([[-9.0, -9], [9, 9]])
    table.follow(rows, *table.place(rows))
    averages = {}
    for (i, j), value in np.ndenumerate(rows.values):
        before = averages.get((rows.entity[i], j), value)
        np.testing.assert_allclose(rows.changes[i, j], value - before, rtol=1e-6)
        if abs(value) < 9:
            averages[rows.entity[i], j] = before + entities.SLOW * (value - before)
        elif abs(value) > 9:  # it creeps, by a share of a sixth of the bounds
            averages[rows.entity[i], j] = before + entities.SLOW * 3


def test_a_flood_of_one_off_entities_evicts_only_its_own_kind(random):
    entity = 10**6 + random.permutation(100_000)
    entity[:2000] = np.arange(2000) % 20
    entity[2000::50] = np.arange(1960) % 20
    table = entities.Entities.empty(256, 0)
    _, new = table.place(rows_of(np.empty((100_000, 0)), entity))
    assert new[entity < 20].sum() == 20
    assert table.table.evictions == new.sum() - 256
    assert not table.place(rows_of(np.empty((20, 0)), np.arange(20)))[1].any()


def test_events_find_the_same_leaves_together_and_alone(random):
    points, votes = random.normal(size=(5, 900)).astype("f4"), random.choice([-1, 1], 900)
    forest = Forest.stumps(3)  # One stays a stump, and one is too large to be swept whole.
    for tree, size in (1, 30), (2, 900):
        forest.separate(tree, points, np.arange(size), votes.astype("f4"), random)
    assert forest.child[2].max() > _MOST_SWEPT
    alone = [forest.leaves(points[:, [i]].copy()) for i in range(900)]
    assert (forest.leaves(points) == np.hstack(alone)).all()


def test_drift_is_the_furthest_average_in_usual_ranges():
    drift = Drift(
        np.array([0, 2]), np.array([10.0, 0]), -1 / np.array([1, 2]), 1 / np.array([4, 2])
    )
    rows = rows_of([[19, 99, 1], [9.5, 99, 2], [np.nan, 0, -1], [99, 0, 0]])
    rows.changes[:] = 1
    furthest, which = drift.furthest(rows)
    assert (furthest.tolist(), which.tolist()) == ([2, 1.5, 1, FURTHEST], [0, 0, 1, 0])


def test_local_verdicts_lean_by_distance_within_their_entity():
    verdicts = LocalVerdicts(
        np.array([1, 1, 2]), np.array([True, False, False]), np.eye(3, dtype="f4")
    )
    points = np.float32([[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 1]]).T.copy()
    verdicts.lean(points, np.array([1, 1, 3, 2]), 0.995, lean := np.empty(4))
    np.testing.assert_allclose(lean, [1 - np.exp(-2), np.exp(-2) - 1, 0, -1], atol=1e-6)


def test_the_memory_fills_then_samples_and_suspects_rarely_enter():
    memory, count = NormalMemory(Rows.blank(0, 1, len(EVIDENCE))), 60_000
    over = np.where(np.arange(count) % 10 == 0, 3.0, 0.1)
    rows, never = rows_of(over[:, None]), np.zeros(count, bool)
    rows.evidence[:, PERSISTENCE], rows.evidence[:, THRESHOLD] = 0, 9
    rows.evidence[:, ANOMALY_SCORE] = 9 * over
    memory.admit(rows, np.zeros(count), never, seed=0, in_alarm=0)
    assert len(memory.rows.used()) == CAPACITY
    assert (count - memory.rows.position).mean() == pytest.approx(CAPACITY / RATE / 0.9, rel=0.1)
    assert 0 < (memory.rows.values == 3).mean() < 0.005


@pytest.mark.parametrize("series", [0, 0.5, 1])
def test_the_odds_of_the_causes_add_up(random, series):
    evidence = random.uniform(0, 1, (50, len(EVIDENCE))).astype(np.float32)
    row = dict(zip(EVIDENCE, evidence.T, strict=True))
    row["bar"][:], row["serial"][:], row["own_verdicts"][:] = 9, series, 0
    for name in "strangeness", "persistence", "surge", "checked":
        row[name] *= 12
    weights = (1 - series) * np.array(INDEPENDENT) + series * np.array(TIME_SERIES)
    w, score, distance = Weights(*weights), row["strangeness"], 1 + row["level_near"]

    over = (score + 1) / 10
    suspect = over ** np.where(over < 1, probability.BELOW, probability.ABOVE) / 10
    outlier = np.exp(w.outlier) * distance**w.distance * (1 + row["isolation"]) ** w.isolation
    outlier *= (1 + score) ** w.anomaly_score
    outlier *= (1 + np.minimum(row["persistence"], score)) ** w.persistence
    alike = np.exp(0.5 * w.similarity * row["similarity"])
    outlier *= alike
    known = alike * np.exp(w.known + w.unchecked / (1 + row["checked"]))
    known *= row["label_anomalous"] ** w.anomalous
    known += (1 - series) * row["similarity"] ** probability.TWIN
    dense = alike * np.minimum(row["surge"] / burst.MOST, 1) ** probability.BURST_POWER
    odds = suspect + outlier + 0.5 * known + (1 - series) * probability.BURST_ODDS * dense
    odds -= (1 - series) * np.minimum(suspect, outlier)
    log_odds, chance = probability.predict(evidence, 0.5, DEFAULTS)
    np.testing.assert_allclose([log_odds, chance], [np.log(odds), odds / (1 + odds)], atol=1e-4)


def test_a_ring_wraps_and_finds_the_newest_row_of_a_key():
    ring, rows = Ring(Rows.blank(0, 1, len(EVIDENCE)), 5), rows_of(np.arange(8.0)[:, None])
    rows.key[:] = 0, 1, 2, 3, 9, 5, 9, 7
    ring.append(rows[:4])
    ring.append(rows[4:])
    assert ring.rows.values[ring.latest(99), 0].tolist() == [3, 4, 5, 6, 7]
    assert ring.find(9).values[0, 0] == 6
    assert ring.find(1) is None


def test_a_ring_whose_limit_changes_holds_what_a_list_would(random):
    ring, plain = Ring(Rows.blank(0, 1, len(EVIDENCE)), 20), []
    for _ in range(300):
        if random.random() < 0.3:
            ring.set_limit(int(random.integers(8, 40)))
        else:
            new = ring.count + np.arange(random.integers(1, 9))
            ring.append(rows_of(new[:, None]))
            plain += new.tolist()
        plain = plain[-ring.limit :]
        assert ring.rows.values[ring.latest(99), 0].tolist() == plain
        assert len(ring.rows) <= min(2 * len(plain), ring.limit)
        ring.trimmed().check()


def test_running_medians_match_a_sort(random):
    times = random.integers(0, 30, 100)
    plain = [median_low(times[max(row + 1 - VOTES, 0) : row + 1]) for row in range(100)]
    assert running_medians(times, 0).tolist() == plain
    assert running_medians(times.astype(float), 40).tolist() == plain[40:]


def test_a_forest_of_no_columns_reads_none():
    points = np.empty((0, 300), np.float32)
    trees = Forest.isolating(points, 2, np.random.default_rng(0))

    def in_python(step, *arguments):  # Which checks its bounds.
        getattr(step, "py_func", step)(*arguments)

    assert not trees.leaves(points, run=in_python).any()
