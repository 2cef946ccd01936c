import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from benchmarks.tasks import two_clusters
from warm_snorkel import (
    ColumnarLFApplier,
    Embed,
    NotFittedError,
    SoftLabelingFunction,
    WarmError,
    WARMLabelModel,
)
from warm_snorkel.methods import Candidate, Snuba


def built(frame, answers, k=2, **options):
    snuba = Snuba(k, features=list(frame.columns), **options)
    snuba.fit(frame, answers)
    return snuba


def test_thirty_answers_label_the_synthetic_set_as_published():
    frame, gold = two_clusters(3_000, 932)
    answers = [pd.Series(gold).sample(30, random_state=seed) for seed in range(5)]
    assert np.mean([built(frame, some).predict(frame) == gold for some in answers]) > 0.93


def test_it_finds_rules_for_every_class(clusters):
    frame, gold, _ = clusters(4)
    snuba = built(frame, gold[:60], 4)
    assert set(np.unique(ColumnarLFApplier(snuba.suggest()).apply(frame))) >= {0, 1, 2, 3}
    assert (snuba.predict(frame) == gold).mean() > 0.8


def test_it_finds_keywords(messages):
    frame, gold = messages
    snuba = built(frame, dict(enumerate(gold[:80])))
    assert "text_has_prize" in [lf.name for lf in snuba.lfs]
    assert (snuba.predict(frame) == gold).mean() > 0.85


def test_it_finds_a_flag_that_is_set_or_left_blank():
    gold = pd.Series([0, 1, 0] * 40)
    snuba = built(pd.DataFrame({"smoker": np.where(gold, "yes", None)}), gold[:30])
    assert [lf.name for lf in snuba.suggest()] == ["smoker_is_yes"]


def test_warm_refines_the_suggested_threshold():
    frame = pd.DataFrame({"value": np.arange(200.0)})
    gold = (frame.value > 150).astype(int)
    snuba = built(frame, gold[[0, 10, 180, 190]])
    (rule,) = snuba.suggest()
    assert isinstance(rule, SoftLabelingFunction)
    assert 78 <= rule.params["threshold"] <= 112
    model = WARMLabelModel(lfs=snuba.lfs)
    model.fit(frame)
    model.teach(snuba.answers)
    for _ in range(15):
        model.teach(gold[model.query(1)])
    assert abs(model.lfs[0].params["threshold"] - 150) < 10


def test_a_rule_abstains_where_its_leaf_is_mixed():
    frame = pd.DataFrame({"value": np.arange(20.0)})
    (rule,) = built(frame, dict(enumerate([0, 1] * 5 + [0] + [1] * 9)), most=1).suggest()
    assert ColumnarLFApplier([rule]).apply(frame).ravel().tolist() == [-1] * 11 + [1] * 9


def test_of_two_equally_accurate_rules_it_prefers_the_one_that_covers_new_rows():
    rows = np.arange(200)
    frame = pd.DataFrame({"left": (rows < 60) * 1.0, "right": (rows >= 140) * 1.0})
    answers = {0: 1, 1: 1, 2: 1, 100: 0, 101: 0, 102: 0, 197: 1, 198: 1, 199: 1}
    for covered, other in (("left", "right"), ("right", "left")):
        own = SoftLabelingFunction("own", lambda x, c=covered: 1 if x[c] and x.name % 10 else -1)
        assert [lf.name for lf in built(frame, answers, lfs=[own], most=1).suggest()] == [f"{other}_above"]


def test_later_rules_aim_at_the_answers_that_earlier_ones_leave_in_doubt():
    # One stump cannot fit a band, and refitting it to all the answers would only give it again.
    frame = pd.DataFrame({"value": np.arange(100.0)})
    gold = frame.value.between(30, 59).astype(int)
    cuts = [lf.params["threshold"] for lf in built(frame.assign(twin=-frame.value), gold[::2]).suggest()]
    assert {round(abs(cut), -1) for cut in cuts} == {30, 60}


def test_it_stops_once_the_verifier_is_sure(clusters):
    frame, gold, _ = clusters()
    frame = frame.join(frame.add_suffix("_again") + 0.1 * frame.shift(1, axis=0).fillna(0).to_numpy())
    assert len(built(frame.add(10 * gold, axis=0), gold[:20]).suggest()) <= 3


def test_a_rule_that_the_user_has_is_not_suggested_again(clusters):
    frame, gold, _ = clusters()
    first = built(frame, gold[:30])
    second = built(frame, gold[:30], lfs=first.suggest())
    votes = ColumnarLFApplier(second.lfs).apply(frame)
    assert second.suggest()
    assert np.unique(votes, axis=1).shape == votes.shape


def test_answers_are_kept_in_any_order_and_tied_to_their_rows(clusters):
    frame, gold, _ = clusters()
    snuba = built(frame, gold[:20][::-1])
    snuba.teach(gold[20:25])
    snuba.forget(gold.index[20:25])
    snuba.fit(frame)
    assert snuba.source() == built(frame, gold[:20]).source()
    with pytest.raises(WarmError, match="no longer the same row"):
        snuba.fit(frame + 1)
    assert snuba.answers.to_dict() == gold[:20].to_dict()


def test_a_dask_frame_gives_the_same_rules(clusters):
    frame, gold, _ = clusters()
    frame, gold = frame.reset_index(drop=True), gold.reset_index(drop=True)
    assert built(dd.from_pandas(frame, npartitions=3), gold[:20]).source() == built(frame, gold[:20]).source()


def test_mistakes_are_named(clusters):
    frame, gold, _ = clusters()
    with pytest.raises(WarmError, match="needs features"):
        Snuba()
    with pytest.raises(NotFittedError):
        Snuba(features=["x0"]).suggest()
    with pytest.raises(WarmError, match="Did you mean 'x0'"):
        Snuba(features=["x00"]).fit(frame)
    with pytest.raises(WarmError, match="pass the frame"):
        Snuba(features=["x0"]).fit(frame.to_numpy())
    with pytest.raises(WarmError, match="No rule can be made"):
        built(frame[["x0"]] * 0, gold)
    with pytest.raises(WarmError, match="all 5 are of one class"):
        built(frame, gold[gold == 1][:5]).suggest()
    with pytest.raises(WarmError, match="not a column"):
        built(frame, gold[:20]).predict(frame[[]])
    with pytest.raises(WarmError, match="3 names"):
        built(frame, gold[:20], lfs=[Candidate("threshold", "x0", 1.0, 0).lf()]).source(classes="abc")


def test_answered_rows_that_leave_a_rolling_window_still_count(clusters):
    frame, gold, _ = clusters()
    snuba = Snuba(features=list(frame))
    snuba.fit(frame, gold[:20])
    snuba.fit(frame[20:])
    fresh = Snuba(features=list(frame))
    fresh.fit(frame[20:], gold[:20], earlier=frame[:20])
    assert snuba.answers.to_dict() == gold[:20].to_dict()
    assert snuba.source() == fresh.source() != ""


def test_a_polars_table_and_an_embedded_column_give_the_same_keywords(messages):
    frame, gold = messages
    plain, other = Snuba(features=["text"]), Snuba(features=[Embed("text", lambda texts: 1 / 0)])
    plain.fit(frame, dict(enumerate(gold[:30])))
    other.fit(pl.from_pandas(frame), plain.answers)
    assert other.source() == plain.source() != ""
    assert other.predict(pl.from_pandas(frame)).tolist() == plain.predict(frame).tolist()
