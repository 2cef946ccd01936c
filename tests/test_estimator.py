import pickle
import subprocess
import sys
import threading
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from joblib import parallel_config
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks
from snorkel.labeling import labeling_function

from warm_snorkel import (
    Embed,
    Param,
    SoftLabelingFunction,
    WARMClassifier,
    WarmError,
    WARMLabelModel,
    soft_labeling_function,
)


@soft_labeling_function(params={"limit": 39.0})
def feverish(x, limit):
    return int(x.temperature > limit)


@labeling_function()
def calm(x):
    return 0 if x.pulse < 65 else -1


@soft_labeling_function(params={"limit": 0.0})
def first_is_high(x, limit):
    return int(x.iloc[0] > limit)


RULES = [feverish, calm]


def patients(n_rows=240, seed=0):
    """(X, gold, y): a third of `y` is labelled."""
    random = np.random.default_rng(seed)
    gold = random.integers(2, size=n_rows)
    X = pd.DataFrame(
        {
            "temperature": random.normal(36.8 + 1.8 * gold, 0.4),
            "pulse": random.normal(68 + 20 * gold, 10),
            "note": [f"private note {number}" for number in range(n_rows)],
        },
        [f"patient {number}" for number in range(n_rows)],
    )
    return X, gold, np.where(np.arange(n_rows) % 3, -1, gold)


X, GOLD, Y = patients()
NEW, NEW_GOLD, _ = patients(seed=1)


@pytest.fixture(scope="module")
def fitted():
    return WARMClassifier(RULES).fit(X, Y)


def inapplicable(_):
    return {"check_classifiers_classes": "-1 means unlabelled, and names need `classes`"}


@parametrize_with_checks([WARMClassifier([first_is_high], features=[0])], expected_failed_checks=inapplicable)
def test_scikit_learns_checks(estimator, check):
    if check.func.__name__ == "check_classifiers_train":  # its three blobs overlap in the first column
        estimator = clone(estimator).set_params(features=[0, 1])
    check(estimator)


def test_columns_are_checked_as_scikit_learn_does():
    check_dataframe_column_names_consistency("WARMClassifier", WARMClassifier([first_is_high]))


def test_it_is_the_label_model_taught_the_labelled_rows(fitted):
    model = WARMLabelModel(lfs=RULES)
    model.fit(X)
    model.teach(pd.Series(Y, X.index)[Y >= 0])
    np.testing.assert_allclose(fitted.predict_proba(NEW), model.predict_proba(NEW), atol=1e-6)
    assert fitted.score(NEW, NEW_GOLD) > 0.95 > WARMClassifier(RULES).fit(X).score(NEW, NEW_GOLD)
    assert 37.2 < fitted.model_.lfs[0].params["limit"] < 38.2
    assert feverish.params["limit"] == 39


def test_a_second_fit_starts_afresh(fitted):
    again = WARMClassifier(RULES).fit(NEW, 1 - NEW_GOLD).fit(X, Y)
    np.testing.assert_allclose(again.predict_proba(NEW), fitted.predict_proba(NEW))


def test_unlabelled_rows_are_not_scored(fitted):
    assert fitted.score(X, Y) == np.mean((fitted.predict(X) == GOLD)[Y >= 0])
    assert np.isnan(fitted.score(X, np.full(len(X), -1)))
    assert cross_val_score(WARMClassifier(RULES), X, Y, cv=3).min() > 0.85


def test_a_grid_search_over_a_pipeline_picks_the_better_rules():
    pipeline = make_pipeline(SimpleImputer().set_output(transform="pandas"), WARMClassifier())
    numbers = X[["temperature", "pulse"]].mask(np.eye(len(X), 2, dtype=bool))
    search = GridSearchCV(pipeline, {"warmclassifier__lfs": [[calm], RULES]}, cv=2, error_score="raise")
    assert len(search.fit(numbers, Y).best_params_["warmclassifier__lfs"]) == 2
    assert search.score(NEW[numbers.columns], NEW_GOLD) > 0.95


def test_a_clone_keeps_shared_parameters_and_copies_no_resources():
    limit, resources = Param(39.0), {"lock": threading.Lock()}
    hot = SoftLabelingFunction(
        "hot", lambda x, t, lock: 1 if x.temperature > t else -1, resources, params={"t": limit}
    )
    cool = SoftLabelingFunction("cool", lambda x, t: 0 if x.temperature <= t else -1, params={"t": limit})
    hot, cool = clone(WARMClassifier([hot, cool])).fit(X, Y).model_.lfs
    assert hot.params["t"] == cool.params["t"] < 38.5


@pytest.mark.slow
def test_a_pickle_predicts_in_a_new_process_and_holds_no_rows(tmp_path):
    @soft_labeling_function(params={"limit": 90})
    def racing(x, limit):
        return int(x.pulse > limit)

    features = ["temperature", Embed("note", lambda notes: [[len(note)] for note in notes])]
    fitted = WARMClassifier([racing, *RULES], features=features).fit(X, Y)
    joblib.dump((fitted, NEW, fitted.predict_proba(NEW)), tmp_path / "model.joblib")
    script = (
        "import joblib, numpy; model, rows, expected = joblib.load('model.joblib');"
        "numpy.testing.assert_allclose(model.predict_proba(rows), expected)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert b"private" not in pickle.dumps(fitted)
    assert b"patient " not in pickle.dumps(fitted)


def test_a_pickle_does_not_grow_with_the_pool(fitted):
    larger, _, y = patients(24_000)
    y[240:] = -1
    assert len(pickle.dumps(WARMClassifier(RULES).fit(larger, y))) < 2 * len(pickle.dumps(fitted))


@pytest.mark.parametrize(("table", "column"), [(pl.from_pandas, pl.Series), (pa.table, pa.array)])
def test_polars_and_arrow_give_what_pandas_gives(fitted, table, column):
    other = WARMClassifier(RULES).fit(table(X.reset_index(drop=True)), column(Y))
    found = other.predict_proba(table(NEW.reset_index(drop=True)))
    np.testing.assert_allclose(found, fitted.predict_proba(NEW), atol=1e-6)


def test_a_series_goes_with_the_frame_of_the_same_index_even_if_it_repeats(fitted):
    repeated = X.set_axis([7] * len(X))
    other = WARMClassifier(RULES).fit(repeated, pd.Series(Y, repeated.index, "Int64"))
    np.testing.assert_allclose(other.predict_proba(NEW), fitted.predict_proba(NEW), atol=1e-6)


@pytest.mark.parametrize(
    "y", [pd.Series(Y, X.index)[::-1], pd.Series(Y, X.index)[::-1].to_frame(), pd.Series(Y)]
)
def test_a_series_is_read_by_its_index_unless_it_lacks_the_labels(fitted, y):
    other = WARMClassifier(RULES).fit(X, y)
    np.testing.assert_allclose(other.predict_proba(NEW), fitted.predict_proba(NEW), atol=1e-6)
    weights = pd.Series(np.arange(len(X)), X.index)
    assert fitted.score(X, y, weights[::-1]) == fitted.score(X, Y, weights.to_numpy())


def test_a_series_that_could_be_read_either_way_is_refused():
    with pytest.raises(WarmError, match="name different rows"):
        WARMClassifier(RULES).fit(X.set_axis(np.arange(len(X)) // 2), pd.Series(Y))
    with pytest.raises(WarmError, match="name different rows"):
        WARMClassifier(RULES).fit(X[:100], pd.Series(Y, X.index)[50:150])


def predict_with(wrapper):
    return lambda classifier, X, y: wrapper(classifier).fit(X, y).predict_proba(X)


NUMBERS = X[["temperature", "pulse"]]
TOOLS = {
    "cross_val_predict": partial(cross_val_predict, cv=2, method="predict_proba"),
    "in a pipeline": lambda classifier, X, y: TOOLS["cross_val_predict"](make_pipeline(classifier), X, y),
    "voting": predict_with(lambda each: VotingClassifier([("warm", each)], voting="soft")),
    "stacking": predict_with(lambda each: StackingClassifier([("warm", each)], cv=2)),
    "calibrated": predict_with(partial(CalibratedClassifierCV, cv=2)),
    "calibrated once": predict_with(partial(CalibratedClassifierCV, cv=2, ensemble=False)),
    "frozen": predict_with(lambda each: CalibratedClassifierCV(FrozenEstimator(each.fit(NUMBERS, Y)), cv=2)),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_tools_that_take_minus_one_for_a_class_get_only_labelled_rows(tool):
    for y in (Y, np.where(Y == 1, 1, -1)):
        with pytest.raises(WarmError, match="takes -1 for a class"):
            TOOLS[tool](WARMClassifier(RULES), NUMBERS, y)
    probabilities = TOOLS[tool](WARMClassifier(RULES), NUMBERS[Y != -1], Y[Y != -1])
    assert probabilities.shape == (80, 2)
    assert np.mean(probabilities.argmax(axis=1) == Y[Y != -1]) > 0.85


@pytest.mark.parametrize(
    ("wrapper", "y", "message"),
    [
        (lambda each: VotingClassifier([("warm", each)], n_jobs=2), Y, "VotingClassifier takes -1"),
        (lambda each: VotingClassifier([("warm", each)]), GOLD + 1, r"renumber the labels \[1, 2\]"),
        (BaggingClassifier, Y, "BaggingClassifier takes -1"),
        (OneVsRestClassifier, np.arange(len(X)) % 3, "without a wrapper"),
    ],
)
def test_no_other_wrapper_changes_what_the_labels_mean(wrapper, y, message):
    with parallel_config("threading"), pytest.raises(WarmError, match=message):
        wrapper(WARMClassifier(RULES)).fit(NUMBERS, y)


def test_tools_that_leave_the_labels_alone_take_unlabelled_rows():
    assert np.mean(cross_val_predict(WARMClassifier(RULES), X, Y, cv=2) == GOLD) > 0.9


def test_named_classes_are_sorted_as_scorers_expect(fitted):
    names = np.array(["well", "ill", -1], object)
    named = WARMClassifier(RULES, classes=["well", "ill"]).fit(X, names[Y])
    assert named.classes_.tolist() == ["ill", "well"]
    assert named.predict(NEW).tolist() == names[fitted.predict(NEW)].tolist()
    assert named.score(X, names[Y]) == fitted.score(X, Y)
    assert get_scorer("roc_auc")(named, NEW, names[NEW_GOLD]) > 0.95


def test_costs_steer_the_predictions_and_may_name_the_class():
    plain = WARMClassifier([calm, first_is_high], classes=["well", "ill"], features=["pulse"])
    y = np.array(["well", "ill", -1], object)[Y]
    careful = clone(plain).set_params(costs={"ill": 20})
    assert (careful.fit(X, y).predict(NEW) == "ill").sum() > (plain.fit(X, y).predict(NEW) == "ill").sum()


def test_a_class_that_only_a_rule_knows_is_counted():
    critical = SoftLabelingFunction("critical", lambda x: 2 if x.pulse > 100 else -1)
    assert WARMClassifier([*RULES, critical]).fit(X, Y).classes_.tolist() == [0, 1, 2]


def test_without_rules_it_takes_votes_and_never_abstains():
    votes = np.array([[0, 0, -1], [2, -1, 2], [1, 1, 0], [-1, -1, -1]] * 10)
    predicted = WARMClassifier().fit(votes).predict(votes)
    assert predicted[:3].tolist() == [0, 2, 1]
    assert predicted.min() == 0


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, Y[:9], "9 labels for 240 rows"),
        ({}, np.where(Y < 0, np.nan, Y), "with -1"),
        ({}, np.array(["well", "ill"])[GOLD], "holds 'ill'.*`classes`"),
        ({}, Y / 2, "not a class"),
        ({"classes": ["a", "b"]}, Y, "The classes are 'a', 'b'"),
        ({"classes": ["a", "a"]}, Y, "different names"),
        ({"classes": [0, 1], "cardinality": 3}, Y, "2 names"),
        ({"cardinality": 2}, 2 * GOLD, "from 0 to 1"),
        ({"features": ["puls"]}, Y, "Did you mean 'pulse'"),
        ({"lfs": None}, Y, "Without `lfs`"),
        ({"lfs": calm}, Y, "list"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_it_unfitted(settings, y, message):
    classifier = WARMClassifier(RULES).set_params(**settings)
    with pytest.raises(WarmError, match=message):
        classifier.fit(X, y)
    with pytest.raises(NotFittedError):
        classifier.predict(X)


def test_the_labels_in_y_are_volunteered():
    X, gold, _ = patients()
    missed = (gold == 1) & (X.temperature < 39).to_numpy()
    model = WARMLabelModel(lfs=RULES)
    model.fit(X)
    model.teach(pd.DataFrame({"annotator": None, "label": 1, "origin": "volunteered"}, X.index[missed]))
    classifier = WARMClassifier(RULES).fit(X, np.where(missed, 1, -1))
    assert classifier.predict_proba(X) == pytest.approx(model.predict_proba(X))
