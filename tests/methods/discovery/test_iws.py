import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from warm_snorkel import ColumnarLFApplier, WarmError, WARMLabelModel
from warm_snorkel.methods import IWS, Candidate

SEEDS = [Candidate("word", "text", "prize", 1), Candidate("word", "text", "lunch", 0)]


def is_useful(candidate, frame, gold):
    votes = candidate.votes(frame)
    return (votes == gold)[votes >= 0].mean() > 0.7


def started(frame, **options):
    iws = IWS(features=list(frame), **{"lfs": [each.lf() for each in SEEDS], **options})
    iws.fit(frame)
    return iws


def judge(iws, frame, gold, batches):
    for size in batches:
        iws.teach({each: is_useful(each, frame, gold) for each in iws.query(size)})
    return iws


def accuracies(rules, frame, gold):
    return np.array([(votes == gold)[votes >= 0].mean() for votes in ColumnarLFApplier(rules).apply(frame).T])


def test_candidates_are_common_words_categories_and_both_sides_of_thresholds():
    frame = pd.DataFrame(
        {
            "text": ["always the Prize", "always the lunch"] * 49 + ["always the rare", None],
            "ward": ["north"] * 30 + ["south"] * 70,
            "age": np.arange(100),
        }
    )
    found = {str(each) for each in started(frame, lfs=None).candidates().index}
    assert {each for each in found if "text" in each} == {
        f"text has {word!r} -> {voted}" for word in ("prize", "lunch") for voted in (0, 1)
    }
    assert {"ward is 'north' -> 1", "age > 50 -> 0", "age <= 50 -> 1"} <= found


def test_active_search_asks_about_the_likeliest_rule_and_suggests_only_approved_ones(messages):
    frame, gold = messages
    iws = started(frame, variant="as")
    assert iws.query(1) == [iws.candidates().drop(SEEDS)["mean"].idxmax()]
    assert iws.suggest() == []
    judge(iws, frame, gold, [2, 2, 2, 2])
    # Under a quarter of the open candidates are useful, so eight at random would find two.
    assert iws.answers.sum() >= 4
    expected = iws.candidates()["mean"].drop([*SEEDS, *iws.answers.index])
    assert roc_auc_score([is_useful(each, frame, gold) for each in expected.index], expected) > 0.7
    assert {lf.name for lf in iws.suggest()} == {each.name for each in iws.answers.index[iws.answers]}


@pytest.mark.parametrize("variant", ["lse-a", "lse-ac"])
def test_level_set_estimation_asks_by_the_straddle(variant, messages):
    iws = started(messages[0], variant=variant, level=0.7)
    table = iws.candidates()
    table = table[[each.value not in ("prize", "lunch") for each in table.index]]
    assert iws.query(1) == [(1.96 * table.deviation - abs(table["mean"] - 0.7)).idxmax()]


def test_unjudged_rules_are_added_by_level_or_by_level_and_coverage(messages):
    frame, gold = messages
    every = judge(started(frame, variant="lse-a"), frame, gold, [6, 6, 6])
    best = started(frame, variant="lse-ac", extra=2)
    best.teach(every.answers)
    approved = len(every.approved)
    added = [lf.name for lf in every.suggest()[approved:]]
    table = every.candidates().rename(lambda each: f"{each.name} {each.then}")
    votes = ColumnarLFApplier(every.suggest()[approved:]).apply(frame).max(axis=0)
    table = table.loc[[f"{name} {vote}" for name, vote in zip(added, votes, strict=True)]].set_axis(added)
    assert len(added) > 2
    assert (table["mean"] >= 0.6).all()
    worth = (2 * table["mean"] - 1) * table.coverage
    assert [lf.name for lf in best.suggest()[approved:]] == worth.nlargest(2).index.tolist()


def test_with_no_rules_the_first_four_questions_are_random(messages):
    first, second = (started(messages[0], lfs=None, seed=seed) for seed in (0, 1))
    assert first.query(4) != second.query(4)
    for candidate in first.query(4):
        assert first.candidates()["mean"].isna().all()
        first.teach({candidate: False})
    assert first.candidates()["mean"].notna().all()


def test_thresholds_for_several_classes_are_found_and_then_refined(clusters):
    frame, gold, rules = clusters(3)
    iws = judge(started(frame, cardinality=3, lfs=rules[::2]), frame, gold, [5] * 6)
    assert (accuracies(iws.suggest(), frame, gold) > 0.7).mean() > 0.8
    assert set(ColumnarLFApplier(iws.suggest()).apply(frame).max(axis=0)) == {0, 1, 2}
    model = WARMLabelModel(3, lfs=iws.lfs)
    model.fit(frame)
    assert (model.predict(frame) == gold).mean() > 0.8
    model.teach(gold[model.query(10)])
    changes = model.changes()[3:]
    assert set(changes.parameter) == {"threshold"}
    assert (changes.before != changes.after).any()


def test_an_unsure_verdict_counts_for_less_and_a_skip_for_nothing(messages):
    iws, candidate = started(messages[0]), Candidate("word", "text", "cash", 1)
    start = iws.candidates()["mean"]
    iws.skip(candidate)
    assert iws.candidates()["mean"].equals(start)
    assert candidate not in iws.query(1_000)
    assert "text_has_cash" not in [lf.name for lf in iws.suggest()]
    means = []
    for sure in (False, True):
        iws.teach({candidate: False}, sure=sure)
        means.append(iws.candidates()["mean"][candidate])
    assert start[candidate] > means[0] > means[1]
    iws.forget(candidate)
    assert iws.candidates()["mean"].equals(start)


def test_saved_verdicts_resume_in_any_order_and_on_other_rows(messages, tmp_path):
    frame, gold = messages
    before = torch.get_rng_state()
    iws = judge(started(frame), frame, gold, [5])
    assert torch.equal(torch.get_rng_state(), before)
    iws.teach({Candidate("word", "text", "win", 1): True})
    backwards = started(frame)
    backwards.teach(iws.answers[::-1])
    iws.save(path := tmp_path / "verdicts.json")
    loaded = started(frame)
    loaded.load(path)
    assert loaded.query(3) == backwards.query(3) == iws.query(3)
    assert loaded.source() == iws.source()
    loaded.fit(frame[~frame.text.str.contains("Win")])
    assert loaded.answers.equals(iws.answers)
    assert "text_has_win" not in [lf.name for lf in loaded.suggest()]
    with pytest.raises(WarmError, match="for 3 classes"):
        IWS(3, features=["text"]).load(path)


def test_mistakes_are_named_and_change_nothing(messages):
    iws = started(messages[0])
    (candidate,) = iws.query(1)
    with pytest.raises(WarmError, match="7 is not a candidate"):
        iws.teach({candidate: True, 7: True})
    with pytest.raises(WarmError, match="True or False"):
        iws.teach({candidate: "yes"})
    assert iws.answers.empty
    with pytest.raises(WarmError, match="as, lse-a, lse-ac"):
        IWS(features=["text"], variant="straddle")
    with pytest.raises(WarmError, match="level must be"):
        IWS(features=["text"], level=0.3)
