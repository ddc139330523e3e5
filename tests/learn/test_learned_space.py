"""The default estimators: learned spaces, blended with plain KNN and a prior."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, LeaveOneGroupOut, ShuffleSplit, TimeSeriesSplit
from threadpoolctl import threadpool_info, threadpool_limits

from nearwood._learn.blending import Blender, best_shares
from nearwood._learn.folds import Fold, RowGroups, default_splits, holdouts
from nearwood._learn.model import Model
from nearwood._learn.space import descent, mapping, network, products, ramps, training
from nearwood._learn.targets import Rows
from nearwood.sklearn import KNeighborsClassifierCV as Classifier
from nearwood.sklearn import KNeighborsRegressorCV as Regressor

#: Learns the spaces, without the cost of tuning plain KNN.
UNTUNED = {"scaling": "zscore", "metric": "euclidean", "weights": "uniform", "column_weights": None}
LEARNED = UNTUNED | {"n_neighbors": 5, "learn_space": True}


def table(rows, seed):
    """The target follows `a - b` and `shade`. Its noise grows with `a`, and the other columns say nothing."""
    rng = np.random.default_rng(seed)
    shared, gap = rng.normal(size=(2, rows))
    frame = pd.DataFrame({"a": shared + gap / 12, "b": shared, "idle": rng.normal(size=rows)})
    frame["shade"], frame["town"] = rng.choice(["dark", "pale"], rows), rng.choice(40, rows).astype(str)
    frame["town"] = "t" + frame["town"]
    return frame, gap + (frame["shade"] == "dark").to_numpy() + rng.normal(size=rows) * np.where(
        gap > 0, 0.5, 0.1
    )


def graded(values):
    return np.array(["low", "middle", "high"])[np.digitize(values, [0, 1])]


(X, y), (X_new, y_new) = table(400, 0), table(1500, 1)


@pytest.fixture(scope="module")
def classifier():
    return Classifier().fit(X, graded(y))


@pytest.fixture(scope="module")
def regressor():
    return Regressor().fit(X, y)


@pytest.fixture(params=["classifier", "regressor"])
def model(request):
    return request.getfixturevalue(request.param)


def answers(model, rows):
    return model.predict_proba(rows) if isinstance(model, Classifier) else model.predict(rows)


def labels_for(model, values):
    return graded(values) if isinstance(model, Classifier) else values


def test_it_finds_a_direction_that_plain_knn_cannot(model):
    plain = clone(model).set_params(learn_space=False).fit(X, labels_for(model, y))
    ours, theirs = (1 - each.score(X_new, labels_for(model, y_new)) for each in (model, plain))
    assert ours < 0.7 * theirs
    assert model.blend_["learned"] > 0.5
    assert sum(model.blend_.values()) == pytest.approx(1)
    assert plain.blend_ == {"learned": 0, "plain": 1, "prior": 0}


@pytest.mark.parametrize("rows", [X_new[:40], None])
def test_the_voters_and_the_prior_give_the_prediction(model, rows):
    classify = isinstance(model, Classifier)
    targets = graded(y)[:, None] == model.classes_ if classify else y
    prior = model.class_prior_ if classify else 0
    found = model.voters(rows)
    assert_allclose([v.shares @ targets[v.rows] + v.prior * prior for v in found], answers(model, rows))
    for at, (distances, voters, shares) in enumerate(found):
        assert found[at].prior == pytest.approx(model.blend_["prior"])
        assert len(set(voters)) == len(distances) and (np.diff(shares) <= 0).all() and shares.min() > 0
        assert rows is not None or at not in voters


def test_voters_are_at_the_distances_of_kneighbors(model):
    (voters,), ((distances,), (rows,)) = model.voters(X_new[:1]), model.kneighbors(X_new[:1], len(X))
    assert_allclose(voters.distances, distances[rows.argsort()][voters.rows], atol=1e-9)


def test_a_zero_vector_is_at_cosine_distance_1_from_its_voters(rng):
    points = rng.normal(size=(130, 3))
    model = Regressor(**LEARNED | {"metric": "cosine", "scaling": "none"}).fit(points, points[:, 0] ** 2)
    assert model.blend_["learned"] > 0
    assert_array_equal(model.voters(np.zeros((1, 3)))[0].distances, 1)


def test_probabilities_are_calibrated_and_never_zero(classifier):
    shares = classifier.predict_proba(X_new)
    assert shares.min() > 0
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(classifier.predict(X_new), classifier.classes_[shares.argmax(axis=1)])
    assert shares.max(axis=1).mean() == pytest.approx(classifier.score(X_new, graded(y_new)), abs=0.07)


def test_a_row_gets_the_same_answer_alone_or_among_others(model):
    assert_allclose(answers(model, X_new[7:8]), answers(model, X_new)[7:8], rtol=1e-12)


def test_importances_name_the_columns_that_matter(model):
    shares = dict(zip(X, model.feature_importances_, strict=True))
    assert min(shares["a"], shares["b"], shares["shade"]) > 3 * max(shares["idle"], shares["town"])
    assert sum(shares.values()) == pytest.approx(1)


def test_textbook_knn_has_importances_too(rng):
    points = rng.random((200, 3))
    assert Regressor(5, **UNTUNED).fit(points, points[:, 1]).feature_importances_[1] > 0.9
    assert not hasattr(Regressor(), "feature_importances_")


@pytest.mark.parametrize("ties", [{}, {"groups": np.arange(600) // 3}, {"times": np.arange(600)}])
@pytest.mark.parametrize("classify", [False, True])
def test_plain_knn_finds_two_columns_that_tell_only_together(rng, monkeypatch, classify, ties):
    monkeypatch.setattr(Blender, "_can_learn", lambda _: False)
    points = rng.uniform(-1, 1, (600, 8))
    values = points[:, 2] * points[:, 5]
    model = (
        Classifier().fit(points, values > 0, **ties) if classify else Regressor().fit(points, values, **ties)
    )
    assert model.column_weights_[[2, 5]].min() > 4 * np.delete(model.column_weights_, [2, 5]).max()


@pytest.mark.parametrize("size", [0, 1e-130, 1e140])
def test_column_weights_descend_at_any_scale(rng, size):
    points = rng.random((90, 3))
    model = Regressor(scaling="none", learn_space=True).fit(points * size, points[:, 1])
    assert model.column_weights_.argmax() == (1 if size else 0)


def test_importances_of_a_wide_table(rng):
    points = rng.normal(size=(100, 400)) * np.where(np.arange(400) == 333, 30, 1)
    shares = Regressor(3, **UNTUNED | {"scaling": "none"}).fit(points, points[:, 333]).feature_importances_
    assert shares.shape == (400,) and shares[333] > 0.9


def test_fixed_settings_fit_though_cv_cannot_split_the_rows():
    model = Regressor(1, **UNTUNED, cv=5).fit([[0.0], [1], [3]], [1, 2, 3])
    assert_allclose(model.predict([[2.9]]), 3)


def test_saved_and_pickled_models_answer_the_same(model, tmp_path):
    model.save(tmp_path / "model")
    for copy in type(model).load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert copy.blend_ == model.blend_
        assert_array_equal(answers(copy, X_new[:50]), answers(model, X_new[:50]))
        assert_array_equal(answers(copy, None), answers(model, None))
        if isinstance(model, Regressor):
            assert_array_equal(copy.predict_interval(X_new[:50]), model.predict_interval(X_new[:50]))


@pytest.mark.parametrize("part", ["features", "shapes", "first", "centres", "unseen"])
def test_a_space_whose_parts_disagree_is_refused(regressor, tmp_path, monkeypatch, part):
    state = regressor._model.state()
    space = state["predictor"]["blend"]["spaces"][0]
    space[part] = space[part] + 1000 if part == "features" else space[part][1:]
    monkeypatch.setattr(Model, "state", lambda _: state)
    regressor.save(tmp_path / "model")
    with pytest.raises(ValueError, match="damaged"):
        Regressor.load(tmp_path / "model")


def test_best_params_rebuild_the_model_on_any_number_of_threads(model):
    assert model.cv_results_["params"][model.best_index_] == model.best_params_
    assert model.cv_results_["rank_test_score"][model.best_index_] == 1
    threads = 3 if isinstance(model, Classifier) else 1
    with threadpool_limits(threads):
        before = threadpool_info()
        again = type(model)(**model.best_params_, n_jobs=threads).fit(X, labels_for(model, y))
        assert_array_equal(answers(again, X_new), answers(model, X_new))
        assert threadpool_info() == before
    assert not hasattr(again, "cv_results_")


def test_the_order_of_rows_and_the_names_of_classes_play_no_part(rng):
    points = rng.integers(20, size=(150, 3))
    labels, order = points[:, 0] + rng.integers(8, size=150) > 12, rng.permutation(150)
    options = LEARNED | {"scaling": "none"}
    first, second = (
        Classifier(**options).fit(points, labels),
        Classifier(**options).fit(points[order], ~labels[order]),
    )
    assert first.blend_["learned"] > 0
    assert_allclose(first.predict_proba(points + 0.3), second.predict_proba(points + 0.3)[:, ::-1])


@pytest.mark.parametrize(
    "option",
    [
        {"n_neighbors": 3},
        {"metric": "manhattan"},
        {"scaling": ["none"]},
        {"weights": "uniform"},
        {"column_weights": [1, 2]},
    ],
)
def test_fixing_a_setting_gives_textbook_knn(rng, option):
    points = rng.random((150, 2))
    model = Classifier(**{"column_weights": None} | option).fit(points, points[:, 0] > 0.5)
    assert model.blend_["plain"] == 1 and "learn_space" not in model.best_params_
    assert model.predict_proba(points).min() == 0
    assert model.voters(points[:1])[0].prior == 0


def test_a_tiny_table_gets_plain_knn_and_a_prior(rng):
    points = rng.random((30, 2))
    labels = np.where(points[:, 0] > 0.5, "east", "west")
    model = Classifier().fit(points, labels)
    assert model.blend_["learned"] == 0 < model.blend_["prior"]
    assert model.best_index_ == model.cv_results_["mean_test_brier_score"].round(12).argmin()
    (voters,), (shares,) = model.voters(points[:1]), model.predict_proba(points[:1])
    assert shares.min() > 0
    targets = labels[voters.rows, None] == model.classes_
    assert_allclose(voters.shares @ targets + voters.prior * model.class_prior_, shares)


def test_of_settings_that_are_never_wrong_the_first_wins(rng):
    labels = np.arange(63) % 3
    model = Classifier().fit(100 * np.eye(3)[labels] + rng.normal(size=(63, 3)), labels)
    assert model.best_index_ == 0 == model.cv_results_["mean_test_brier_score"].min()


def test_noise_gives_large_k_and_no_false_confidence(rng):
    points, labels = rng.random((600, 3)), rng.random(600) < 0.3
    model = Classifier(column_weights=None).fit(points[:300], labels[:300])
    assert model.n_neighbors_ > 31
    assert log_loss(labels[300:], model.predict_proba(points[300:])) < 1.03 * log_loss(
        labels[300:], [labels[:300].mean()] * 300
    )


def test_left_out_rows_are_not_flattered(model):
    predictor = model._model.predictor
    unseen = np.array([each.unseen for each in predictor.blend.spaces])
    assert_array_equal(unseen.sum(axis=0), 1)
    for part, rows in zip(predictor.blend.learned_votes(*predictor.queries(None)), unseen, strict=True):
        assert_array_equal(part.asked, np.sort(predictor.numbering.voter_rows[rows]))
    assert model.score(None, labels_for(model, y)) < model.score(X_new, labels_for(model, y_new)) + 0.06


def test_a_scorer_chooses_the_blend():
    def prefers_plain(model, rows, truth):
        return -np.abs(5 * model.predict_proba(rows) - np.round(5 * model.predict_proba(rows))).sum()

    model = Classifier(**LEARNED, scoring=prefers_plain).fit(X[:150], graded(y[:150]))
    assert model.blend_["learned"] == 0


def test_progress_rises_to_one_and_an_interrupt_changes_nothing():
    shown = []
    model = Regressor(column_weights=None).fit(X[:120], y[:120], progress=shown.append)
    assert shown == sorted(shown) and shown[-1] == 1 and sum(0.3 < share < 1 for share in shown) > 5
    before = model.predict(X_new[:9])

    def interrupt(share):
        if share > 0.31:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, progress=interrupt)
    assert_array_equal(model.predict(X_new[:9]), before)


@pytest.mark.parametrize("case", ["constant", "huge", "copies", "lone class", "weights", "outputs"])
def test_awkward_tables_give_finite_answers(rng, case):
    points, weights = rng.normal(size=(130, 3)), None
    values = points[:, 0] + rng.normal(size=130)
    points = {"constant": points * 0, "huge": points * [1e140, 1e-140, 1], "copies": points > 0}.get(
        case, points
    )
    if case == "lone class":
        model = Classifier(**LEARNED).fit(points, np.append(values[1:] > 0, 2))
    else:
        values = np.column_stack([values, values * 1e9, values * 0]) if case == "outputs" else values
        weights = np.append(np.zeros(9), 10.0 ** rng.integers(-40, 9, 121)) if case == "weights" else None
        model = Regressor(**LEARNED).fit(points, values, weights)
        assert np.isfinite(model.predict_interval(None)).all()
    assert np.isfinite(answers(model, points * 1e9)).all()


# ---- Intervals


@pytest.mark.parametrize("coverage", [0.5, 0.9])
@pytest.mark.parametrize("textbook", [False, True])
def test_intervals_cover_what_they_promise(regressor, coverage, textbook):
    model = Regressor(9, **UNTUNED).fit(X, y) if textbook else regressor
    lower, upper = model.predict_interval(X_new, coverage).T
    assert np.mean((lower <= y_new) & (y_new <= upper)) == pytest.approx(coverage, abs=0.06)


def test_intervals_are_wider_where_the_target_is_noisier(regressor):
    widths, noisy = np.diff(regressor.predict_interval(X_new))[:, 0], X_new["a"] > X_new["b"]
    assert widths[noisy].mean() > 1.3 * widths[~noisy].mean()


@pytest.mark.parametrize("options", [LEARNED, UNTUNED | {"n_neighbors": 3}])
def test_intervals_cover_new_groups(rng, options):
    """Rows of a group are near copies, so leaving one out would give intervals of almost no width."""
    groups = np.arange(3000) // 3
    points = rng.normal(size=(1000, 3))[groups] + rng.normal(size=(3000, 3)) / 100
    values = points[:, 0] + rng.normal(size=1000)[groups]
    model = Regressor(**options).fit(points[:450], values[:450], groups=groups[:450])
    lower, upper = model.predict_interval(points[450:]).T
    assert np.mean((lower <= values[450:]) & (values[450:] <= upper)) == pytest.approx(0.9, abs=0.06)


def test_intervals_of_dates_and_of_several_outputs(rng):
    points = rng.random((40, 2))
    dates = np.datetime64("2020-01-01") + (points[:, 0] * 900).astype("m8[D]")
    bounds = Regressor().fit(points, dates).predict_interval(points[:3])
    assert bounds.dtype == dates.dtype and (bounds[:, 0] < bounds[:, 1]).all()
    bounds = Regressor().fit(points, points * [1, 1000]).predict_interval(points[:3])
    assert bounds.shape == (3, 2, 2) and (np.diff(bounds)[:, 1] > 100 * np.diff(bounds)[:, 0]).all()


@pytest.mark.parametrize(
    ("coverage", "words"), [(90, "between 0 and 1"), ("0.9", "between"), (0.9999, "9,999")]
)
def test_an_impossible_coverage_is_refused(regressor, coverage, words):
    with pytest.raises(ValueError, match=words):
        regressor.predict_interval(X_new[:1], coverage)


# ---- Parts


@pytest.mark.parametrize("kind", ["groups", "each group", "times", "series", "folds", "shuffles"])
def test_held_out_rows_follow_groups_and_time(rng, kind):
    rows, numbers = Rows(rng.random((300, 2)), rng.random((300, 1)), np.ones(300), 0), np.arange(300)
    ties = RowGroups(
        numbers % 50 if "group" in kind else None, numbers // 2 if kind in ("times", "series") else None
    )
    splitter = {
        "each group": LeaveOneGroupOut(),
        "series": TimeSeriesSplit(),
        "folds": KFold(),
        "shuffles": ShuffleSplit(30),
    }
    splits = (
        splitter[kind].split(numbers, groups=ties.groups) if kind in splitter else default_splits(ties, 0)
    )
    folds, blocks = holdouts(rows, [Fold(*split) for split in splits], ties, 6, rng)
    assert len(folds) == 6
    for train, test, *_ in folds:
        assert len(train) >= 100 and len(test) >= 30 and not set(train) & set(test)
        if ties.groups is not None:
            assert not set(ties.groups[train]) & set(ties.groups[test])
            assert_array_equal(blocks, ties.groups)
        if ties.times is not None:
            assert train.max() < test.min()


@pytest.mark.parametrize("deep", [False, True])
@pytest.mark.parametrize("classify", [False, True])
def test_the_gradient_is_the_slope_of_the_loss(rng, classify, deep):
    points, weights = rng.normal(size=(32, 3)), rng.uniform(0.5, 2, 32)
    targets = rng.integers(3, size=32) if classify else rng.normal(size=(32, 2))
    examples = training.RelatedRows(points, targets, weights, np.arange(32) // 2)
    learner = training.Learner(examples, examples, training.Recipe(hidden=32, deep=deep), rng)
    dropout = learner.trainee.dropouts[:32]
    trainee, rows = learner.trainee, learner.trainee.voters
    start, heights = trainee.moments.parameters.astype(float), trainee.ramps(trainee.points, np.arange(32))
    step = descent.Steps.after(0, np.arange(32)[None], np.zeros(1, np.int64))
    descent.take_steps(trainee, step, descent.Batch.room(32, trainee))

    def loss(parameters):
        layers = network.Layers.within(parameters, learner.shapes)
        sums = (heights * layers.gates(trainee.ramps.features)) @ layers.first
        hidden = (sums[:, network.DIMENSIONS :] + layers.first_bias).clip(0) * dropout
        hidden = hidden + (hidden @ layers.second + layers.second_bias).clip(0) if deep else hidden
        places = sums[:, : network.DIMENSIONS] + hidden @ layers.last
        votes = np.exp(-cdist(places, places)) * rows.weights * (rows.blocks[:, None] != rows.blocks)
        votes /= votes.sum(axis=1, keepdims=True)
        if classify:
            return np.mean(rows.weights * -np.log((votes * (targets[:, None] == targets)).sum(axis=1) + 1e-4))
        return np.mean(rows.weights * 2 * np.square(votes @ targets - targets).sum(axis=1))

    for layer in range(len(learner.shapes)):
        move = np.zeros(len(start))
        part = network.Layers.within(move, learner.shapes)[layer]
        part[:] = 1e-6 * rng.normal(size=part.shape)
        assert loss(start + move) - loss(start) == pytest.approx(
            trainee.moments.gradient @ move, rel=0.02, abs=1e-10
        )


def test_a_space_is_turned_to_its_principal_axes_and_keeps_its_distances(rng, monkeypatch):
    monkeypatch.setattr(training, "_FEWER_AXES", ())
    points = rng.normal(size=(101, 3))
    examples = training.RelatedRows(points, points[:, :1], np.ones(101), np.arange(101))
    learner = training.Learner(examples, examples, training.Recipe(), rng)
    trainee = learner.trainee
    before = mapping.placed(trainee.layers, trainee.ramps, trainee.points)
    after = learner.space(trainee.moments.parameters.copy()).coordinates(points, 1)
    assert_allclose(cdist(after, after), cdist(before, before), atol=1e-5)
    assert_allclose(np.corrcoef(after.T), np.eye(network.DIMENSIONS), atol=1e-3)


def test_a_space_keeps_only_the_axes_that_its_held_out_rows_need(rng):
    def axes(y):
        examples = training.RelatedRows(points, y, np.ones(600), np.arange(600))
        train, check = (training.RelatedRows(*(part[at::2] for part in examples)) for at in (0, 1))
        (space,) = training.train_together(
            [training.Learner(train, check, training.Recipe(), rng)], 200, 1, id
        )
        return space.coordinates(points, 1).shape[1]

    points = rng.normal(size=(600, 12))
    assert axes(points[:, :1].copy()) == 4 and axes(points) == network.DIMENSIONS


def test_a_steep_ramp_stands_where_the_label_changes(rng):
    values = rng.permutation(1000).astype(np.float32)
    assert ramps.label_steps(values, (values > 41)[:, None] * 1.0, 5) == [(41, 42)]
    assert len(ramps.label_steps(values, np.ones((1000, 1)), 5)) == 0


def test_a_wide_table_gets_few_ramps_for_each_feature(rng):
    squashed = rng.normal(size=(50, 700)).astype(np.float32)
    count = len(ramps.fit_ramps(squashed, squashed[:, :1]).features)
    assert 700 <= count <= 1208 and count % products.ROWS == 0


def test_votes_are_mixed_by_their_errors(rng):
    misses = rng.normal(size=(3, 20_000, 1)) * np.array([1, 2, 100])[:, None, None]
    shares, error = best_shares(misses, np.ones(20_000))
    assert_allclose(shares, [0.8, 0.2, 0], atol=0.02)
    assert error == pytest.approx(0.8, abs=0.03)
    assert_allclose(best_shares(misses * 0, np.ones(20_000))[0], 1 / 3)


@pytest.mark.parametrize("scale", [1e-3, 1e-12, 1e-40])
def test_a_vote_with_far_less_error_takes_every_share(rng, scale):
    misses = rng.normal(size=(5, 200, 1)) * np.array([1, 10, scale, 0.1, 1])[:, None, None]
    assert best_shares(misses, np.ones(200))[0].tolist() == [0, 0, 1, 0, 0]
