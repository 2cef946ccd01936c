"""The tables that show what the model did."""

import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction, PandasLFApplier

from tests.model.clinic import FEATURES, appearance, fitted, interview, patients, rules, score_rule
from warm_snorkel import SoftLabelingFunction


def test_labels_say_where_they_came_from_and_answers_override(df, gold, method):
    model = fitted(df, lfs=rules()[1:], method=method)
    surest = model.predict_proba(df)[:, 1].argmax()
    model.teach({surest: 0})
    labels, probabilities = model.labels(), model.predict_proba(df)
    assert list(labels) == ["label", "p_0", "p_1", "source"]
    assert labels.loc[surest].tolist() == [0, 1, 0, "answer"] and probabilities[surest, 0] < 1
    others = labels.index != surest
    assert (labels[["p_0", "p_1"]].to_numpy()[others] == probabilities[others]).all()
    assert (labels.label == model.predict(df))[others].all()
    silent = (model.votes() < 0).all(axis=1)
    assert silent.any() and ((labels.source == "no evidence") == silent).all()


def test_changes_agree_with_the_refined_rules(df, gold, method):
    model = interview(fitted(df, method=method), gold)
    changes = model.changes()
    assert list(changes) == ["rule", "parameter", "before", "after", "interval", "votes_changed"]
    assert list(changes.before) == [92.0, 38.3, 65, 36.8]
    assert list(changes.after) == [value for lf in model.lfs[:3] for value in lf.params.values()]
    moved = (model.votes() != PandasLFApplier(rules()).apply(df, progress_bar=False)).sum(axis=0)
    assert list(changes.votes_changed) == list(moved[[0, 1, 1, 2]])


@pytest.mark.parametrize("answers", [0, 6])
@pytest.mark.parametrize("settings", [{}, {"features": FEATURES}, {"method": "paper"}])
def test_the_shares_of_an_explanation_sum_to_the_log_odds(settings, answers):
    df, gold = patients(classes=3)
    model = interview(fitted(df, 3, [*rules(3), score_rule()], **settings), gold, answers)
    for row in range(5):
        explanation = model.explain(row)
        second, first = np.sort(model.predict_proba(df)[row])[-2:]
        assert explanation.share.sum() == pytest.approx(np.log(first / second), abs=1e-4)
        assert list(explanation.vote[:5]) == list(model.votes()[row])
        assert explanation.because[0].startswith("pulse = ")
    assert ("(features)" in set(explanation.rule)) == ("features" in settings)


def test_the_summary_flags_copies_silent_rules_and_votes_on_missing_values(df, gold):
    df.loc[:9, "pulse"] = np.nan
    lfs = [*rules(), LabelingFunction("again", rules()[3]), LabelingFunction("never", lambda x: -1)]
    model = interview(fitted(df, lfs=lfs), gold)
    summary, votes = model.rule_summary(), model.votes()
    assert list(summary.copy_of) == [None] * 4 + ["smokes", None]
    assert list(summary.votes_on_missing) == [10, 0, 0, 0, 0, 0]
    np.testing.assert_allclose(summary.coverage, (votes >= 0).mean(axis=0))
    assert list(summary.agreed) == list(
        (model.answers.to_numpy() == votes[model.answers.index].T).sum(axis=1)
    )


def test_compared_values_are_in_the_thresholds_units(df):
    doubled = SoftLabelingFunction("doubled", lambda x, t: int(x.age > 2 * t), params={"t": 25})
    model = fitted(df, lfs=[*rules(), doubled, score_rule()])
    pd.testing.assert_series_equal(model.compared_values("racing", "fast"), df.pulse)
    np.testing.assert_allclose(model.compared_values("doubled", "t"), df.age / 2)
    assert model.compared_values("risk", "w[0]") is None


def test_threshold_paths_run_from_the_guess_to_the_refined_value(df, gold, method):
    model = interview(fitted(df, method=method), gold, 4)
    before = appearance(model, df)
    paths = model.threshold_paths(points=3).pivot(index="answers", columns="parameter", values="value")
    changes = model.changes().set_index("parameter")
    assert list(paths.index) == [0, 2, 4]
    assert (
        paths.loc[0].to_dict() == changes.before.to_dict()
        and paths.loc[4].to_dict() == changes.after.to_dict()
    )
    assert appearance(model, df) == before


def test_every_table_works_on_a_bare_matrix_with_no_answers(model, method):
    bare = type(model)(method=method)
    bare.fit(model.votes())
    assert bare.changes().empty and bare.threshold_paths().empty and bare.surprises().empty
    assert (
        list(bare.rule_summary().rule) == list(bare.explain(0).rule[:4]) == ["lf_0", "lf_1", "lf_2", "lf_3"]
    )
    assert bare.lfs is None and bare.progress().answers == 0


def test_changed_votes_are_rows_on_which_the_refined_rule_differs(df, gold):
    df.index = pd.MultiIndex.from_arrays([df.index % 7, df.index])
    model = fitted(df)
    model.teach(pd.Series(gold, df.index).iloc[:60])
    written = PandasLFApplier(rules()).apply(df, progress_bar=False)
    changed, names = model.changed_votes(2), [lf.name for lf in rules()]
    assert len(changed) == np.minimum(model.rule_summary().votes_changed, 2).sum() > 0
    for rule, row, before, after in changed.itertuples(index=False):
        cell = df.index.get_loc(row), names.index(rule)
        assert written[cell] == before != after == model.votes()[cell]


def test_the_features_have_a_share_only_if_they_are_used(df, gold):
    assert interview(fitted(df), gold, 5).feature_share() == 0
    assert 0 < interview(fitted(df, features=FEATURES), gold, 5).feature_share() < 1


def test_a_new_row_is_explained_as_the_same_row_of_the_pool_is_even_after_load(df, taught, tmp_path):
    new, expected = df.iloc[:9].set_axis(list("abcdefghh")), taught.explain(3)
    taught.save(tmp_path / "model.json")
    loaded = type(taught)(lfs=rules())
    loaded.load(tmp_path / "model.json")
    for model in (taught, loaded):
        pd.testing.assert_frame_equal(model.explain("d", new), expected, atol=1e-4)
    for row, cause in (("z", "not among these rows"), ("h", "Several rows"), (new, "not a row")):
        with pytest.raises(ValueError, match=cause):
            taught.explain(row, new)
