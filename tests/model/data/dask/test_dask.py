"""A Dask frame gives the model that pandas gives, here on Dask's threads. `test_cluster.py` has processes."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from snorkel.labeling import LabelingFunction
from snorkel.preprocess import LambdaPreprocessor

from tests.model.clinic import (
    FEATURES,
    assert_same_model,
    fitted,
    interview,
    network_rule,
    patients,
    rules,
    score_rule,
    write_parquet,
)
from warm_snorkel import RuleError, SoftLabelingFunction, WarmError, WARMLabelModel


def partitioned(df, *edges):
    pieces = [df.iloc[start:stop] for start, stop in zip((0, *edges), (*edges, len(df)), strict=True)]
    return dd.from_map(lambda piece: piece, pieces, meta=df[:0])


def branching_rules():
    """Rules that are traced row by row, or whose branches differ from one partition to the next."""

    def by_ward(x, low, high):
        if x.ward.startswith("c"):
            return 0 if x.pulse < low else -1
        return 1 if abs(x.fever - 37) * x.pulse > high or x.pulse >= low + 30 else -1

    return [
        SoftLabelingFunction("by_ward", by_ward, params={"low": 75, "high": 90.0}),
        score_rule(),
        network_rule(),
    ]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.slow
def test_every_call_agrees_with_pandas(method, classes):
    df, gold = patients(900, classes)
    order = df.sort_values(["ward", "smoker"]).index
    df, gold = df.loc[order].reset_index(drop=True), gold[order]
    df.loc[700:740, "pulse"] = np.nan
    frame = partitioned(df, 0, 150, 151, 400, 400, 800, 900)
    lfs, features = [*rules(classes), *branching_rules()], FEATURES if method == "bayes" else None
    ours, theirs = (fitted(data, classes, lfs, method=method, features=features) for data in (frame, df))
    for _ in range(5):
        asked = theirs.query(1)
        assert ours.query(1) == asked
        for model in (ours, theirs):
            model.teach({row: gold[row] for row in asked})
    assert_same_model(ours, theirs, frame, df)
    for table in (lambda m: m.explain(720), lambda m: m.rule_summary(), lambda m: m.surprises()):
        pd.testing.assert_frame_equal(table(ours), table(theirs), atol=1e-3)
    pd.testing.assert_series_equal(
        ours.compared_values("cool", "normal"), theirs.compared_values("cool", "normal")
    )
    assert ours.audit_sample(9) == theirs.audit_sample(9)


def test_a_pool_larger_than_the_sample_agrees_and_is_traced_once():
    def count(x):
        calls.append(1)
        return x

    (df, gold), calls = patients(45_000), []
    lfs = [
        *rules(),
        score_rule(),
        LabelingFunction("counted", lambda x: count(-1) if x.note.islower() else 0),
    ]
    frame = partitioned(df, 10_000, 30_000)
    ours = fitted(frame, lfs=lfs, features=FEATURES)
    after_fit = len(calls)
    interview(ours, gold, 4).labels().compute()
    assert len(calls) == after_fit < 1.1 * len(df)
    assert_same_model(ours, interview(fitted(df, lfs=lfs, features=FEATURES), gold, 4), frame, df)


def test_results_on_other_frames_are_lazy_and_keep_their_partitions(df, gold):
    def count(x):
        calls.append(1)
        return x

    calls = []
    counted = LabelingFunction("counted", lambda x: -1, pre=[LambdaPreprocessor("count", count)])
    model = fitted(df, lfs=[*rules()[2:], counted])
    frame = partitioned(df[::-1], 100, 100)
    calls.clear()
    probabilities, labels, votes = model.predict_proba(frame), model.predict(frame), model.votes(frame)
    assert not calls and all(isinstance(each, da.Array) for each in (probabilities, labels, votes))
    assert probabilities.numblocks == (3, 1)
    np.testing.assert_allclose(probabilities.compute(), model.predict_proba(df[::-1]))
    assert (labels.compute() == model.predict(df[::-1])).all() and (
        votes.compute() == model.votes()[::-1]
    ).all()
    at_random = model.predict(frame, tie_break_policy="random").compute()
    assert (at_random == model.predict(df[::-1], tie_break_policy="random")).all()
    assert model.score(frame, frame.smoker) == model.score(df, df.smoker)


@pytest.mark.parametrize(
    "select",
    [lambda df: df, lambda df: df[df.age > 45], lambda df: df[["pulse", "fever", "age", "smoker"]]],
    ids=["whole", "some rows", "some columns"],
)
def test_parquet_without_an_index_predicts_and_says_how_to_name_rows(df, gold, tmp_path, select):
    frame = select(dd.read_parquet(write_parquet(df, tmp_path, 4, index=False)))
    df, gold = select(df).reset_index(drop=True), gold[select(df).index]
    ours, theirs = fitted(frame), fitted(df)
    assert ours.labels().label.compute().tolist() == theirs.predict(frame).compute().tolist()
    with pytest.raises(WarmError, match="ambiguous") as raised:
        ours.query(1)
    frame = eval(str(raised.value).split("`")[-2], {"df": frame})  # the fix that the message gives
    ours.fit(frame)
    assert_same_model(interview(ours, gold), interview(theirs, gold), frame, df)
    rows = ours.query(5)
    assert ours.rows(rows).pulse.to_dict() == df.pulse[rows].to_dict()


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.random.default_rng(0).permutation(300)),
        pd.Index([f"p{i % 7}-{i}" for i in range(300)], name="patient"),
        pd.date_range("2020-01-01", periods=300)[::-1],
    ],
    ids=["shuffled", "strings", "dates"],
)
def test_a_unique_index_names_the_rows(df, gold, index):
    df, gold = df.set_axis(index), dict(zip(index, gold, strict=True))
    frame = partitioned(df, 100, 200)
    ours, theirs = fitted(frame), fitted(df)
    for model in (ours, theirs):
        interview(model, gold, 2).teach({row: gold[row] for row in index[[250, 3]]})
    assert_same_model(ours, theirs, frame, df)
    with pytest.raises(WarmError, match="not in the pool"):
        ours.teach({"nobody": 1})


def test_an_id_that_two_partitions_share_is_ambiguous(df):
    model = fitted(partitioned(df.set_axis([f"p{i % 150}" for i in range(300)]), 150))
    for call in (model.query, lambda: model.teach({"p3": 1})):
        with pytest.raises(WarmError, match=r"ambiguous.*set_index"):
            call()


@pytest.mark.parametrize("held", [True, False], ids=["sample on the client", "sample on the cluster"])
def test_rows_outside_the_sample_agree_and_are_fetched_once(df, gold, monkeypatch, held):
    for module in ("pool", "dask.pool"):
        monkeypatch.setattr(f"warm_snorkel.model.data.{module}.SAMPLE_ROWS", 40)
    monkeypatch.setattr("warm_snorkel.model.data.dask.pool._MAX_SAMPLE_BYTES", held * 2**28)
    frame, lfs = partitioned(df, 100, 200), [*rules(), *branching_rules()]
    ours, theirs = (fitted(data, lfs=lfs, acquisition="margin") for data in (frame, df))
    for model in (ours, theirs):
        interview(model, gold, 4).teach({row: gold[row] for row in (250, 3, 120)})
    assert_same_model(ours, theirs, frame, df)
    answers, tasks = ours.answers, []
    with Callback(pretask=lambda key, *_: tasks.append(key)):
        ours.forget(3)
        assert ours.rows(answers).pulse.to_dict() == df.pulse[answers.index].to_dict()
    assert not tasks


def test_answers_move_between_pandas_dask_and_a_file(df, taught, tmp_path):
    frame = partitioned(df, 100)
    taught.save(tmp_path / "model.json")
    model = WARMLabelModel(lfs=rules())
    model.load(tmp_path / "model.json")
    model.fit(frame.assign(bed=0))
    assert_same_model(model, taught, frame, df)
    with pytest.raises(WarmError, match="no longer the same row"):
        model.fit(partitioned(df[::-1].reset_index(drop=True), 100))
    model.fit(df)
    assert (model.predict_proba(df) == taught.predict_proba(df)).all()


def test_categories_may_differ_between_partitions(df, gold):
    df["code"] = np.where(np.arange(300) < 100, gold, gold + 5)
    frame = partitioned(df, 100).astype({"code": "category"})
    ours, theirs = (fitted(data, features=["code"]) for data in (frame, df.astype({"code": "category"})))
    assert_same_model(interview(ours, gold), interview(theirs, gold), frame, df.astype({"code": "category"}))


def test_bad_input_is_named(df, model):
    with pytest.raises(WarmError, match="empty"):
        model.fit(partitioned(df[:0], 0))
    with pytest.raises(WarmError, match="'height' is not a column"):
        fitted(partitioned(df, 100), features=["height"])
    picky = LabelingFunction("picky", lambda x: None if x.name == 250 else -1)
    with pytest.raises(RuleError, match=r"(?s)row 250.*'picky'.*partition 1"):
        fitted(partitioned(df, 100), lfs=[picky])


def test_a_parameter_may_be_reached_in_one_partition_alone(df):
    rare = SoftLabelingFunction("rare", lambda x, t: int(x.name == 299 and x.pulse > t), params={"t": 1})
    with dask.config.set(scheduler="synchronous"):
        assert fitted(partitioned(df, 100), lfs=[rare]).votes().sum().compute() == 1


@pytest.mark.parametrize(
    "labels", [range(300), [f"p{number}" for number in range(300)]], ids=["numbers", "text"]
)
def test_an_answer_needs_no_task(df, gold, labels):
    gold = dict(zip(labels, gold, strict=True))
    model = interview(fitted(dd.from_pandas(df.set_axis(labels), 4), features=["age", "note"]), gold, 1)
    tasks = []
    with Callback(pretask=lambda key, *_: tasks.append(key)):
        interview(model, gold, 3).rows(model.query(5))
        assert len(model.answers) == 4
        assert not tasks
        model.labels().compute()
    assert tasks
