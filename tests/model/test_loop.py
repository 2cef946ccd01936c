"""Asking, teaching and the four promises."""

import copy
import logging
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from snorkel.labeling import LabelingFunction, PandasLFApplier
from snorkel.preprocess import LambdaPreprocessor
from threadpoolctl import threadpool_info, threadpool_limits

from tests.model.clinic import (
    FEATURES,
    appearance,
    fitted,
    interview,
    network_rule,
    patients,
    rules,
    score_rule,
)
from warm_snorkel import Param, SoftLabelingFunction, WarmError, WARMLabelModel, WarmWarning


@pytest.mark.parametrize(("method", "classes"), [("bayes", 2), ("bayes", 4), ("paper", 2)])
def test_answers_improve_rough_rules(method, classes):
    df, gold = patients(classes=classes)
    model = fitted(df, classes, method=method)
    before = model.predict_proba(df)[np.arange(len(df)), gold].mean()
    probabilities = interview(model, gold, 12).predict_proba(df)
    assert probabilities.shape == (len(df), classes) and probabilities.dtype == np.float64
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[np.arange(len(df)), gold].mean() > before
    assert list(model.history.answers) == list(range(13))


@pytest.mark.parametrize("features", [None, FEATURES])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_order_of_answers_does_not_matter(features, classes):
    df, gold = patients(classes=classes)
    one_by_one = interview(fitted(df, classes, features=features), gold)
    at_once = fitted(df, classes, features=features)
    at_once.teach(one_by_one.answers[::-1])
    assert appearance(at_once, df) == appearance(one_by_one, df)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from([0, 1, "skip", "forget"]), st.integers(0, 5)), max_size=10))
def test_any_run_of_edits_gives_the_model_of_what_is_left(edits):
    df, _ = patients(60)
    model, left = fitted(df), {}
    for edit, row in edits:
        if edit == "forget":
            model.forget([row])
            left.pop(row, None)
        elif edit == "skip":
            model.skip([row])
            left.setdefault(row, "skip")
        else:
            model.teach({row: edit})
            left[row] = edit
    direct = fitted(df)
    direct.teach({row: edit for row, edit in left.items() if edit != "skip"})
    direct.skip([row for row, edit in left.items() if edit == "skip"])
    assert appearance(model, df) == appearance(direct, df)


def test_forget_takes_the_series_that_was_taught_or_a_series_of_labels(model, gold):
    answers = pd.Series(gold, name="diagnosis")
    model.teach(answers[:20])
    model.forget(answers[10:20])
    model.forget(pd.Series([4, 5]))
    assert list(model.answers.index) == [0, 1, 2, 3, 6, 7, 8, 9]


def test_forget_is_an_exact_undo(df, gold, method):
    model = fitted(df, method=method)
    untaught = appearance(model, df)
    taught = appearance(interview(model, gold, 3), df)
    first, second = model.query(2)
    model.teach({first: 1 - gold[first]})
    model.skip(second)
    model.forget([first, second])
    assert appearance(model, df) == taught
    model.forget(model.answers)
    assert appearance(model, df) == untaught


@pytest.mark.parametrize("acquisition", [None, "entropy", "margin", "random", lambda p: p[:, 1]])
def test_a_query_changes_nothing_and_starts_with_the_same_row(df, gold, method, acquisition):
    model = interview(fitted(df, method=method, acquisition=acquisition), gold, 2)
    model.skip(model.query(2))
    before, batch = appearance(model, df), model.query(40)
    assert model.query(1) == batch[:1] == model.query(7)[:1]
    assert len(set(batch) - {*model.answers.index, *model.skipped}) == 40
    assert appearance(model, df) == before


def test_a_callable_acquisition_asks_about_its_highest_score(df):
    model = fitted(df, acquisition=lambda probabilities: probabilities[:, 1])
    scores = model.predict_proba(df)[:, 1]
    assert scores[model.query(1)] == scores.max()


def test_a_batch_is_not_made_of_copies():
    df, _ = patients(30)
    batch = fitted(pd.concat([df] * 40, ignore_index=True)).query(8)
    assert len({row % 30 for row in batch}) == 8


def test_an_exhausted_pool_gives_an_empty_query(method):
    df, gold = patients(6)
    model = fitted(df, method=method)
    assert sorted(model.query(100)) == list(range(6))
    model.teach(dict(enumerate(gold[:4])))
    model.skip([4, 5])
    assert model.query(3) == model.query(0) == []


def test_a_new_answer_replaces_the_old_one_or_a_skip(model):
    model.skip([3, 4])
    model.teach({3: 0, 5: 0})
    model.teach(pd.Series({5: 1.0}))
    model.skip([5])
    assert model.answers.to_dict() == {3: 0, 5: 1}
    assert list(model.skipped) == [4]


@pytest.mark.slow
def test_a_new_process_gives_the_same_model():
    program = (
        "import sys; from tests.model.clinic import *; df, gold = patients();"
        "print(appearance(interview(fitted(df, features=FEATURES), gold), df), 'dask' in sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    df, gold = patients()
    assert printed == f"{appearance(interview(fitted(df, features=FEATURES), gold), df)} False\n"


@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_rules_are_enough(df, gold, method, count):
    model = interview(fitted(df, lfs=rules()[:count], method=method), gold)
    assert model.score(df, gold, tie_break_policy="random")["accuracy"] > 0.7


@pytest.mark.parametrize("n", [1, 2])
def test_tiny_pools_give_probabilities(method, n):
    df, gold = patients(n)
    model = interview(fitted(df, method=method), gold, n)
    np.testing.assert_allclose(model.predict_proba(patients()[0]).sum(axis=1), 1)


def test_global_state_and_the_callers_objects_are_left_alone(df, gold, method):
    def world():
        root = logging.getLogger()
        generators = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
        return generators, torch.get_rng_state().tolist(), root.level, list(root.handlers)

    lfs, original = [*rules(), score_rule(), network_rule()], df.copy()
    before, written = world(), repr(lfs) + repr(lfs[-1].params["network"].state_dict())
    model = interview(fitted(df, lfs=lfs, method=method, acquisition="random"), gold, 3)
    model.changes(), model.labels(), model.progress(), model.audit_sample(), model.surprises()
    assert world() == before
    assert repr(lfs) + repr(lfs[-1].params["network"].state_dict()) == written
    pd.testing.assert_frame_equal(df, original)


def test_the_number_of_blas_threads_is_put_back_even_after_overlapping_refits(df, gold):
    models = [fitted(df) for _ in range(4)]
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(len(models)) as threads:
        before = threadpool_info()
        list(threads.map(lambda model: interview(model, gold, 5).changes(), models))
        assert threadpool_info() == before


def test_editing_the_frame_after_fit_does_not_reach_the_model(df, taught):
    before, original = taught.labels(), df.copy()
    df.loc[:, "pulse"] = 200.0
    pd.testing.assert_frame_equal(taught.labels(), before)
    pd.testing.assert_frame_equal(taught.rows([7, 2]), original.loc[[7, 2]])
    assert (taught.votes(df)[:, 0] == 1).all()


@pytest.mark.parametrize("make", [score_rule, network_rule])
@pytest.mark.slow
def test_scores_and_networks_are_refined(df, gold, method, make):
    df["pulse"] -= 15  # so that the score as written fires too seldom
    model = interview(fitted(df, lfs=[make(), rules()[3]], method=method), gold, 40)
    changes = model.changes()
    assert len(changes) == 3 and (changes.before != changes.after).any()
    assert (model.votes()[:, 0] == 1).sum() > (fitted(df, lfs=[make()]).votes() == 1).sum()
    assert (model.votes() == PandasLFApplier(model.lfs).apply(df, progress_bar=False)).all()


def test_refined_rules_are_new_objects_that_vote_as_the_model_says(df, gold, method):
    lfs = rules()
    model = interview(fitted(df, lfs=lfs, method=method), gold)
    refined, other = model.lfs, patients(seed=1)[0]
    assert [lf.name for lf in refined] == [lf.name for lf in lfs]
    assert not {id(lf) for lf in refined} & {id(lf) for lf in lfs}
    assert (model.votes(other) == PandasLFApplier(refined).apply(other, progress_bar=False)).all()
    refined[0].params["fast"] = 0
    assert model.lfs[0].params["fast"] != 0


def test_bounds_hold_and_a_shared_parameter_is_one_value(df, gold, method):
    limit = Param(100.0, bounds=(97, 110))
    lfs = [
        SoftLabelingFunction("high", lambda x, t: 1 if x.pulse > t else -1, params={"t": limit}),
        SoftLabelingFunction("low", lambda x, t: 0 if x.pulse <= t else -1, params={"t": limit}),
    ]
    model = fitted(df, lfs=lfs, method=method)
    model.teach(dict(enumerate(gold[:40])))
    high, low = model.lfs
    assert 97 <= high.params["t"] == low.params["t"] < 100


@pytest.mark.parametrize(
    "column",
    [
        lambda y: y * 1e-9,
        lambda y: y * 1e15,
        lambda y: y == 1,
        lambda y: pd.array(np.where(np.arange(len(y)) % 7, y, None), dtype="Int64"),
        lambda y: np.where(np.arange(len(y)) % 9, y, np.inf),
        lambda y: pd.Categorical(y),
        lambda y: np.where(y, "süß", None),
        lambda y: [f"row {i} looks {'bad' if each else 'good'} today" for i, each in enumerate(y)],
        lambda y: [f"{'bad' if each else 'good'} item{i}" for i, each in enumerate(y)],
        lambda y: pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(y, "D"),
        lambda y: pd.to_timedelta(y, "h"),
    ],
    ids=[
        "tiny",
        "huge",
        "boolean",
        "nullable",
        "infinite",
        "category",
        "words",
        "text",
        "short text",
        "dates",
        "durations",
    ],
)
def test_features_of_every_kind_are_learned_from(df, gold, column):
    df["telling"] = column(gold)
    lfs = [LabelingFunction("weak", lambda x: 1 if x.age > 68 else -1)]
    model = fitted(df.assign(empty=np.nan, same="x"), lfs=lfs, features=["telling", "empty", "same"])
    model.teach(dict(enumerate(gold[:30])))
    assert (model.predict(df.assign(empty=1.0, same="unseen")[::-1]) == gold[::-1]).mean() > 0.85


def test_a_category_code_is_the_same_as_an_integer_and_as_a_float(df, gold):
    df["code"] = pd.Categorical(10 + gold)
    model = interview(fitted(df, features=["code"]), gold)
    as_floats = df.assign(code=pd.Categorical(10.0 + gold))
    np.testing.assert_array_equal(model.predict_proba(as_floats), model.predict_proba(df))


def test_columns_that_are_not_named_are_not_learned_from(df, gold, taught):
    leaky = interview(fitted(df.assign(gold=gold)), gold)
    assert appearance(leaky, df) == appearance(taught, df)


def test_a_prediction_depends_on_its_own_row_alone(df, gold, method):
    model = interview(fitted(df, method=method, features=FEATURES if method == "bayes" else None), gold, 4)
    whole = model.predict_proba(df)
    for rows in ([5], [9, 2, 9], []):
        np.testing.assert_allclose(model.predict_proba(df.iloc[rows]), whole[rows], atol=1e-6)
    assert model.predict(df[:0]).shape == (0,)


def test_rules_and_preprocessors_do_not_run_again_for_each_answer(df, gold, method, tmp_path):
    calls = []

    def count_words(x):
        calls.append(1)
        x["words"] = len(x.note) + x.age
        return x

    pre = [LambdaPreprocessor("count_words", count_words)]
    wordy = SoftLabelingFunction("wordy", lambda x, n: 1 if x.words > n else -1, pre=pre, params={"n": 85})
    model = interview(fitted(df, lfs=[wordy, *rules()], method=method), gold, 3)
    model.labels(), model.changes(), model.explain(0), model.votes(), model.predict(df.copy())
    model.save(tmp_path / "model.json")
    assert len(calls) == len(df)


def test_a_list_edited_in_place_is_read_again():
    df = pd.DataFrame({"tags": [["a"], ["b"], []]})
    model = fitted(df, lfs=[LabelingFunction("tagged", lambda x: int("a" in x.tags))])
    df.tags[1].append("a")
    assert model.predict(df).tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: cloudpickle.loads(cloudpickle.dumps(model))]
)
def test_a_copy_goes_its_own_way(df, gold, method, duplicate):
    model = interview(fitted(df, lfs=[*rules(), network_rule()], method=method), gold, 2)
    before, twin = appearance(model, df), duplicate(model)
    assert appearance(twin, df) == before
    interview(twin, gold, 2)
    assert appearance(model, df) == before
    assert appearance(interview(model, gold, 2), df) == appearance(twin, df)


class TestMatrices:
    @pytest.fixture
    def L(self, df):
        return PandasLFApplier(rules()).apply(df, progress_bar=False)

    def test_a_frame_and_its_matrix_agree_before_any_answer(self, df, L, model):
        bare = WARMLabelModel()
        bare.fit(L)
        for probabilities in (model.predict_proba(L), bare.predict_proba(L), fitted(L).predict_proba(df)):
            np.testing.assert_allclose(probabilities, model.predict_proba(df))

    def test_moved_thresholds_need_the_frame(self, df, gold, L, method):
        model = fitted(df, method=method)
        assert model.predict(L).shape == gold.shape
        with pytest.raises(WarmError, match="Pass the frame"):
            interview(model, gold, 4).predict(L)
        model.forget(model.answers.index)
        assert model.predict(L).shape == gold.shape

    def test_plain_rules_take_a_matrix_after_answers_unless_there_are_features(self, df, gold, L):
        plain = [LabelingFunction(lf.name, lf) for lf in rules()]
        model = interview(fitted(df, lfs=plain), gold)
        np.testing.assert_allclose(model.predict_proba(L), model.predict_proba(df))
        with pytest.raises(WarmError, match="Pass the frame"):
            interview(fitted(df, lfs=plain, features=["age"]), gold).predict(L)

    def test_teaching_on_a_matrix_warns_once_and_refines_weights_alone(self, df, gold, L):
        model = fitted(L)
        before = model.predict_proba(L)
        with pytest.warns(WarmWarning, match=r"fit\(df\)") as warned:
            interview(model, gold)
        assert len(warned) == 1 and warned[0].filename.endswith("clinic.py")
        assert not np.allclose(model.predict_proba(L), before)
        assert model.changes().eval("before == after").all()

    @pytest.mark.filterwarnings("ignore::warm_snorkel.WarmWarning")
    def test_answers_move_from_a_matrix_to_its_frame_and_back(self, df, gold, L):
        model = interview(fitted(L), gold)
        answers = model.answers
        model.fit(df.set_axis(df.index + 1000))
        assert model.answers.to_dict() == answers.set_axis(answers.index + 1000).to_dict()
        model.fit(L)
        pd.testing.assert_series_equal(model.answers, answers)
        with pytest.raises(WarmError, match="no longer the same row"):
            model.fit(df[::-1])


@pytest.mark.parametrize("shown", [True, False])
@pytest.mark.slow
def test_long_work_shows_a_bar_unless_fit_was_told_not_to(df, capsys, shown):
    def slow(x):
        time.sleep(0.03)
        return x

    model = WARMLabelModel(
        lfs=[*rules(), LabelingFunction("slow", lambda x: -1, pre=[LambdaPreprocessor("slow", slow)])]
    )
    model.fit(df[:2], progress_bar=shown)
    assert not capsys.readouterr().err
    model.predict(df[:40])
    assert ("Applying rules" in capsys.readouterr().err) == shown
