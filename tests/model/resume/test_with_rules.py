import copy
import pickle

import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier
from snorkel.labeling import LabelingFunction

from tests.model.clinic import (
    appearance,
    fitted,
    interview,
    network_rule,
    rules,
    score_rule,
)
from warm_snorkel import (
    Embed,
    NotFittedError,
    Param,
    RuleError,
    SoftLabelingFunction,
    WarmError,
    WARMLabelModel,
)
from warm_snorkel.methods import ActiveWeaSuL


def aged(age=60.0):
    return SoftLabelingFunction("aged", lambda x, age: 1 if x.age > age else -1, params={"age": age})


@pytest.mark.parametrize(
    "edit",
    [lambda lfs: [*lfs, aged()], lambda lfs: lfs[:2] + lfs[3:], lambda lfs: [network_rule(), *lfs[::-1]]],
    ids=["added", "dropped", "reordered"],
)
@pytest.mark.slow
def test_it_is_the_model_that_a_fresh_start_gives(df, gold, method, edit):
    settings, options = (
        {"method": method, "costs": {1: 2}, "seed": 3},
        {"class_balance": [2, 3], "prec_init": 0.8},
    )
    old = WARMLabelModel(lfs=(lfs := [*rules(), score_rule()]), **settings)
    old.fit(df, **options)
    interview(old, gold, 4).skip(old.query(1))
    before = appearance(old, df)
    fresh = WARMLabelModel(lfs=edit(lfs), **settings)
    fresh.fit(df, **options)
    fresh.set_answers(old.answers, old.skipped)
    assert appearance(old.with_rules(edit(lfs)), df) == appearance(fresh, df)
    assert appearance(old, df) == before


@pytest.mark.parametrize("on_dask", [False, True])
def test_nothing_is_embedded_again_even_if_the_cache_has_lost_it(df, gold, on_dask, tmp_path, monkeypatch):
    embedded = []

    def lengths(notes):
        embedded.extend(notes)
        return [[len(note), note.count("a")] for note in notes]

    data, features = dd.from_pandas(df, 3) if on_dask else df, [Embed("note", lengths)]
    model = interview(fitted(data, features=features), gold, 2)
    fresh = fitted(df, lfs=(lfs := [aged(), *rules()]), features=features)
    fresh.teach(model.answers)
    embedded.clear()
    monkeypatch.setenv("WARM_CACHE", str(tmp_path))
    new = model.with_rules(lfs)
    assert not embedded
    assert new.query(3) == fresh.query(3)
    np.testing.assert_allclose(new.predict_proba(data), fresh.predict_proba(df), atol=1e-4)


def test_an_edited_constant_or_another_resource_is_an_edit(df, gold):
    words, trees = (
        {"pain"},
        [DecisionTreeClassifier(max_depth=1).fit(df[["age"]].to_numpy(), y) for y in (gold, 1 - gold)],
    )

    def by_tree(tree):
        return LabelingFunction("tree", lambda x, tree: int(tree.predict([[x.age]])[0]), {"tree": tree})

    wordy = LabelingFunction("wordy", lambda x: 1 if words & set(x.note.split()) else -1)
    model = fitted(df, lfs=[wordy, by_tree(trees[0])])
    words.add("calm")
    lfs = [wordy, by_tree(trees[1])]
    assert (model.with_rules(lfs).votes() == fitted(df, lfs=lfs).votes()).all()


def test_rules_that_share_a_parameter_stay_shared(df, gold):
    edge = Param(85.0)
    high = SoftLabelingFunction("high", lambda x, edge: 1 if x.pulse > edge else -1, params={"edge": edge})
    low = SoftLabelingFunction("low", lambda x, edge: 0 if x.pulse < edge - 5 else -1, params={"edge": edge})
    model, fresh = interview(fitted(df, lfs=[low, *rules()]), gold), fitted(df, lfs=[low, high])
    fresh.teach(model.answers)
    assert appearance(model.with_rules([low, high]), df) == appearance(fresh, df)


def test_refined_rules_and_every_expert_count_once(model, df, gold):
    model.teach(dict(enumerate(gold[:20])), by="ann")
    model.teach(dict(enumerate(gold[:5])), by="bo")
    new = pickle.loads(pickle.dumps(model)).with_rules(model.lfs)
    assert new.annotations.equals(model.annotations)
    np.testing.assert_allclose(new.predict_proba(df), model.predict_proba(df), atol=1e-6)


def test_other_methods_keep_their_settings(df):
    model = ActiveWeaSuL(lfs=rules(), dependencies=[("cool", "feverish")])
    model.fit(df)
    fresh = ActiveWeaSuL(lfs=[aged(), *rules()], dependencies=[("cool", "feverish")])
    fresh.fit(df)
    assert (model.with_rules([aged(), *rules()]).predict_proba(df) == fresh.predict_proba(df)).all()


@pytest.mark.parametrize(
    "edit",
    [
        lambda lfs: lfs.append(aged()),
        lambda lfs: lfs.__setitem__(0, aged()),
        lambda lfs: lfs[0].params.update(fast=80.0),
    ],
    ids=["appended", "replaced", "another guess"],
)
def test_edits_to_the_list_count_only_through_with_rules(df, gold, edit):
    model = interview(fitted(df, lfs=(lfs := rules())), gold, 3)
    before = appearance(model, df)
    edit(lfs)
    model.fit(df)
    fresh = fitted(df, lfs=lfs)
    fresh.teach(model.answers)
    assert appearance(model, df) == before
    assert appearance(model.with_rules(lfs), df) == appearance(fresh, df) != before


def test_what_cannot_work_says_why(taught, df):
    before, on_votes = appearance(copy.deepcopy(taught), df), fitted(taught.votes())
    with pytest.raises(RuleError, match="height"):
        taught.with_rules([LabelingFunction("tall", lambda x: int(x.height > 2))])
    with pytest.raises(WarmError, match="at least one"):
        taught.with_rules(None)
    with pytest.raises(WarmError, match="with_rules"):
        taught.lfs = rules()
    with pytest.raises(WarmError, match="vote matrix"):
        on_votes.with_rules(rules())
    with pytest.raises(NotFittedError):
        taught.without_pool().with_rules(rules())
    assert appearance(taught, df) == before
