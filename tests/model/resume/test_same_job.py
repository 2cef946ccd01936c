"""A job never silently becomes another: edited guesses, forgotten options, answers counted twice."""

import numpy as np
import pandas as pd
import pytest

from tests.model.clinic import appearance, fitted, interview, patients, rules
from warm_snorkel import Param, SoftLabelingFunction, WarmError, WARMLabelModel, WarmWarning
from warm_snorkel.report.params_source import refined_values


def loaded(path, lfs, **options):
    model = WARMLabelModel(lfs=lfs)
    model.load(path, **options)
    return model


def test_an_edited_guess_is_noticed_and_can_be_taken_up(df, taught, tmp_path):
    taught.save(path := tmp_path / "model.json")
    (lfs := rules())[0].params["fast"] = 70.0
    with pytest.warns(WarmWarning, match="fast=70, but the saved model started from 92"):
        loaded(path, lfs)
    model = loaded(path, lfs, check_rules=False)
    model.fit(df)
    assert model.changes().before[0] == 70 and model.answers.equals(taught.answers)


@pytest.mark.filterwarnings("error")
def test_refined_values_may_be_rounded(df, gold, tmp_path):
    model, lfs = fitted(df), rules()
    model.teach(dict(enumerate(gold[:60])))
    model.save(tmp_path / "model.json")
    lfs[0].params["fast"] = round(model.lfs[0].params["fast"])
    assert lfs[0].params["fast"] != 92
    other = WARMLabelModel(lfs=lfs)
    other.load(tmp_path / "model.json")
    assert (other.predict_proba(df) == model.predict_proba(df)).all()


def test_fit_options_last_through_refits_and_files(df, gold, tmp_path):
    model = WARMLabelModel(lfs=rules())
    model.fit(
        df,
        Y_dev=[0, 0, 0, 1],
        prec_init=[0.6, 0.7, 0.8, 0.9],
        seed=5,
        optimizer_config={"sgd_config": {"momentum": 0.5}},
    )
    before = appearance(interview(model, gold, 3), df)
    model.save(tmp_path / "model.json")
    later = loaded(tmp_path / "model.json", rules()[::-1])
    for each in (model, later):
        each.fit(df)
        assert each.predict_proba(df).tolist() == before["probabilities"]
    model.fit(df, class_balance=[0.1, 0.9])
    assert model.predict_proba(df).tolist() != before["probabilities"]


def test_a_series_or_mapping_is_read_by_its_index(df, gold):
    def probabilities(**options):
        model = WARMLabelModel(lfs=rules())
        model.fit(df, **options)
        return model.predict_proba(df).tolist()

    expected = probabilities(class_balance=[0.2, 0.8], prec_init=[0.6, 0.7, 0.8, 0.9])
    precision = pd.Series([0.6, 0.7, 0.8, 0.9], [lf.name for lf in rules()])[::-1]
    assert probabilities(class_balance=pd.Series({1: 0.8, 0: 0.2}), prec_init=precision) == expected
    assert probabilities(class_balance={1: 0.8, 0: 0.2}, prec_init=precision.to_dict()) == expected
    with pytest.raises(WarmError, match="read by its index"):
        probabilities(class_balance=pd.Series({"ill": 0.8, "well": 0.2}))
    model = fitted(df)
    assert model.score(df, pd.Series(gold)[::-1]) == model.score(df, gold)
    assert model.score(df[50:], dict(enumerate(gold))) == model.score(df[50:], gold[50:])


def pasted(lfs):
    lines = [line for line in refined_values(lfs).splitlines() if line.startswith("params=")]
    values = [eval(line.removeprefix("params="), {"Param": Param}) for line in lines]
    return [
        *(SoftLabelingFunction(lf.name, lf._f, params=each) for lf, each in zip(lfs, values, strict=False)),
        lfs[-1],
    ]


@pytest.mark.parametrize("carry", [list, pasted])
def test_refined_rules_do_not_count_their_answers_twice(df, gold, taught, carry):
    again = fitted(df, lfs=carry(taught.lfs))
    assert (again.votes() == taught.votes()).all()
    again.teach(taught.answers[::-1].to_dict())
    assert appearance(again, df) == appearance(taught, df)
    again.forget(again.answers)
    assert (again.votes() == taught.votes()).all()


@pytest.mark.parametrize("columns", [{}, {"extra": 1}])
def test_a_released_line_still_knows_its_answers(df, gold, columns):
    line = Param(82.53, guess=92.0, answers="c58:40:7b780:035a1:0505b:06614")
    racing = SoftLabelingFunction("racing", rules()[0]._f, params={"fast": line})
    model = fitted(df.assign(**columns), lfs=[racing, *rules()[1:]])
    assert model.changes().before[0] == 82.53
    model.teach({row: gold[row] for row in (range(50) if columns else range(50, -1, -1))})
    assert model.changes().before[0] == 92


def test_on_other_rows_refined_values_are_the_new_guesses(taught):
    df, gold = patients(seed=1)
    elsewhere = interview(fitted(df, lfs=pasted(taught.lfs)), gold)
    assert not np.allclose(taught.changes().before, taught.changes().after)
    np.testing.assert_allclose(elsewhere.changes().before, taught.changes().after)
