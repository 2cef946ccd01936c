"""`model.suggest`: what it proposes, that its figures are true, and that its source is the rule."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction, PandasLFApplier

from warm_snorkel import ColumnarLFApplier, NotFittedError, SoftLabelingFunction, WarmError, WARMLabelModel
from warm_snorkel.methods import has_word

CLASSES = ["card arrival", "lost card", "refund"]
PHRASES = [
    ["my card has not arrived", "when will the card be delivered", "card still in the post"],
    ["I lost my card", "my card was stolen"],
    ["I want a refund", "please send my money back"],
]


def tickets(phrases=PHRASES, fillers=("hello", "today", "please help", "thanks", "again", "sorry"), gap=" "):
    random = np.random.default_rng(0)
    gold = random.choice(3, 600, p=[0.6, 0.25, 0.15])
    texts = [
        gap.join([random.choice(fillers), random.choice(phrases[c]), *random.choice(fillers, 2)])
        for c in gold
    ]
    return pd.DataFrame({"text": texts}, index=[f"t{row}" for row in range(600)]), gold


def taught(frame, gold, answers=40, **settings):
    model = WARMLabelModel(**settings)
    model.fit(frame)
    for _ in range(answers // 5):
        model.teach(pd.Series(gold, frame.index)[model.query(5)])
    return model


def votes_of(rules, frame):
    return ColumnarLFApplier(list(rules)).apply(frame, progress_bar=False)


def pasted(line, **defined):
    exec(line.source, defined)
    return defined[line.rule.name]


def check_lines(found, frame, **defined):
    assert len(found)
    for line in found.itertuples():
        (own,) = votes_of([line.rule], frame).T
        by_source = PandasLFApplier([pasted(line, **defined)]).apply(frame, progress_bar=False)[:, 0]
        assert own.tolist() == by_source.tolist() and len(line.source) <= 500
        assert {*own} <= {-1, line.votes} and line.coverage == pytest.approx((own >= 0).mean())
        assert 0 <= line.precision_low < line.precision <= 1


def test_lists_of_words_cover_every_class_and_the_model_takes_them():
    frame, gold = tickets()
    model = taught(frame, gold, classes=CLASSES, features=["text"])
    check_lines(found := model.suggest(3), frame)
    assert sorted(found.votes) == [0, 1, 2] and found.replaces.tolist() == [None] * 3
    assert "return CARD_ARRIVAL" in found.source[0]
    assert np.mean(votes_of(found.rule, frame).max(axis=1) == gold) > 0.97
    wider = pickle.loads(pickle.dumps(model.with_rules(list(found.rule))))
    assert np.mean(wider.predict(frame) == gold) > 0.97
    assert not {lf.name for lf in wider.suggest().rule} & {lf.name for lf in found.rule}


@pytest.mark.parametrize("features", [["text"], None])
def test_the_first_aims_at_the_class_that_no_rule_reaches(features):
    frame, gold = tickets()
    lfs = [
        LabelingFunction("arrival", lambda x: 0 if has_word(x.text, "arrived", "delivered", "post") else -1),
        LabelingFunction("lost", lambda x: 1 if has_word(x.text, "lost", "stolen") else -1),
    ]
    first = taught(frame, gold, classes=CLASSES, lfs=lfs, features=features).suggest(1).iloc[0]
    assert first.votes == 2 and first.silent == pytest.approx(np.sum(gold == 2), rel=0.1)
    assert len(first.examples) == 3 and (pd.Series(gold, frame.index)[first.examples] == 2).all()


@pytest.mark.parametrize("column", ["text", "flag"])
def test_a_broad_rule_is_narrowed(column):
    frame, gold = tickets()
    frame["flag"] = np.where(frame.text.str.contains("card") & (np.arange(600) % 3 > 0), "card", "")
    lfs = [LabelingFunction("any card", lambda x: 0 if "card" in x[column] else -1)]
    found = taught(frame, gold, classes=CLASSES, lfs=lfs, features=["text"]).suggest()
    check_lines(narrowed := found[found.replaces == "any card"], frame, lfs=lfs)
    (own,), (broad,) = votes_of(narrowed.rule, frame).T, votes_of(lfs, frame).T
    assert np.array_equal(own == 0, (broad == 0) & (gold == 0))


def test_two_thresholds_and_categories_on_an_untidy_table():
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"age": random.uniform(20, 80, 900).round(), "it's dose": random.uniform(0, 1, 900)})
    frame["ward"] = random.choice(["a", "b", 'say "c"', "d", None], 900)
    gold = np.where(frame.ward.isin(["a", 'say "c"']), 2, (frame.age > 50) & (frame["it's dose"] < 0.5))
    frame["age"] = frame.age.mask(random.random(900) < 0.03).astype("Int64")
    frame = frame.sort_values("age")
    model = taught(
        frame, gold := gold[frame.index], 100, classes=["1st", "if", "Übrige"], features=list(frame)
    )
    check_lines(found := model.suggest(8), frame)
    pair, wards = (found[found.votes == each].iloc[0] for each in (1, 2))
    assert sorted(pair.rule.params.values()) == pytest.approx([0.5, 50], rel=0.15)
    assert np.array_equal(votes_of([wards.rule], frame)[:, 0] == 2, gold == 2)
    assert len(model.with_rules([pair.rule]).changes()) == 2


def test_a_script_without_spaces():
    phrases = [["我的卡还没有寄到"], ["钱包被偷走了"], ["我要申请退款"]]
    frame, gold = tickets(phrases, ("你好", "今天", "请帮忙", "谢谢", "抱歉"), gap="")
    check_lines(found := taught(frame, gold, cardinality=3, features=["text"]).suggest(3), frame)
    assert np.mean(votes_of(found.rule, frame).max(axis=1) == gold) > 0.97


def test_long_names_and_words_still_fit():
    random = np.random.default_rng(0)
    words = [[f"{'x' * 20}{c}{n}" for n in range(12)] for c in range(2)]
    gold, column = random.integers(2, size=400), "the customer's message " * 3
    frame = pd.DataFrame({column: [" ".join(random.choice(words[c], 3)) for c in gold]})
    check_lines(taught(frame, gold, classes=["a" * 90, "a" * 91], features=[column]).suggest(), frame)


def test_it_is_unsure_without_answers_and_silent_without_evidence():
    frame, gold = tickets()
    assert taught(frame, gold, 0, cardinality=3, features=["text"]).suggest().empty
    lfs = [LabelingFunction("a", lambda x: 0 if "arrived" in x.text else 1 if "lost" in x.text else -1)]
    before, after = (
        taught(frame, gold, n, cardinality=3, lfs=lfs, features=["text"]).suggest() for n in (0, 60)
    )
    assert not before.answered.any() and (before.precision_low < 0.7).all()
    assert after.precision_low[0] > 0.7 and after.agreed[0] == after.answered[0] > 0


def test_the_order_of_rows_and_dask_do_not_matter_and_no_features_are_needed():
    frame, gold = tickets()
    lfs = [SoftLabelingFunction("long", lambda x, n: 0 if len(x.text) > n else -1, params={"n": 50})]
    answers, sources = pd.Series(gold, frame.index)[:30], []
    for pool, method in [
        (frame, "bayes"),
        (frame[::-1], "bayes"),
        (dd.from_pandas(frame, npartitions=2), "bayes"),
        (frame, "paper"),
    ]:
        model = WARMLabelModel(3, lfs=lfs, method=method)
        model.fit(pool)
        model.teach(answers)
        sources.append(model.suggest(2, features=["text"]).source.tolist())
        assert not model.features and model.method == method
    assert sources[0] == sources[1] == sources[2] != [] != sources[3]


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_many_rules_and_no_features():
    frame, gold = tickets()
    lfs = [LabelingFunction(f"r{at}", lambda x: 2 if "refund" in x.text else -1) for at in range(120)]
    check_lines(taught(frame, gold, classes=CLASSES, lfs=lfs).suggest(3), frame, lfs=lfs)


def test_mistakes_are_named():
    frame, _ = tickets()
    with pytest.raises(NotFittedError):
        WARMLabelModel(features=["text"]).suggest()
    (model := WARMLabelModel()).fit(np.eye(4, dtype=int))
    with pytest.raises(WarmError, match="vote matrix"):
        model.suggest()
    (model := WARMLabelModel(features=["v"])).fit(frame.assign(v=list(np.eye(600, 9))))
    with pytest.raises(WarmError, match="Name the columns"):
        model.suggest()
    with pytest.raises(WarmError, match="'txt'"):
        model.suggest(features=["txt"])


def test_a_blank_keyword_matches_nothing():
    assert not has_word("Thanks, bye!", "refund", "", " ")
    assert has_word("A refund, please", "", "refund")
