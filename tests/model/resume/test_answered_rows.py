"""Naming rows by any index, and recognising the answered ones in a second fit."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction
from snorkel.preprocess import LambdaPreprocessor

from tests.model.clinic import appearance, fitted, interview, noisy_votes, patients, rules
from warm_snorkel import WarmError, WARMLabelModel

N = 300
INDEXES = {
    "shuffled": pd.Index(np.random.default_rng(0).permutation(N), dtype="int32"),
    "huge": pd.Index(2**63 + np.arange(N, dtype=np.uint64)),
    "floats": pd.Index(np.arange(N) / 7),
    "strings": pd.Index([f"é{i}" for i in range(N)], name="patient"),
    "digits": pd.Index([str(N - i) for i in range(N)]),
    "mixed": pd.Index([i if i % 2 else f"p{i}" for i in range(N)]),
    "categories": pd.CategoricalIndex([f"c{i}" for i in range(N)]),
    "times": pd.date_range("2020-03-01", periods=N, freq="7h", tz="Europe/Paris"),
    "dates": pd.Index(pd.date_range("2020-01-01", periods=N).date),
    "periods": pd.period_range("2000-01", periods=N, freq="M"),
    "durations": pd.to_timedelta(np.arange(N), "s"),
    "uuids": pd.Index([uuid.UUID(int=i) for i in range(N)]),
    "decimals": pd.Index([Decimal(i) / 10 for i in range(N)]),
    "bytes": pd.Index([b"\xff%d" % i for i in range(N)]),
    "levels": pd.MultiIndex.from_product([["b", "a"], range(N // 2)], names=["site", "visit"]),
    "odd levels": pd.MultiIndex.from_product([pd.period_range("2000", periods=3, freq="Y"), range(N // 3)]),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_any_index_names_the_same_rows(df, gold, index, tmp_path):
    taught, df = fitted(df), df.set_axis(index)
    model = interview(fitted(df), dict(zip(index, gold, strict=True)))
    taught.teach({at: gold[at] for at in map(index.get_loc, model.answers.index)})
    answered = index[taught.answers.index]
    assert list(model.answers.index) == list(answered) and model.answers.index.names == index.names
    assert (model.predict_proba(df) == taught.predict_proba(df)).all()
    pd.testing.assert_index_equal(model.labels().index, index)
    (row,) = model.query(1)
    assert len(model.explain(row)) == 5 and list(model.rows(row).index) == [row]
    model.skip(row)
    model.save(tmp_path / "model.json")

    resumed = WARMLabelModel(lfs=rules())
    resumed.load(tmp_path / "model.json")
    other = fitted(df)
    other.teach(resumed.answers)
    assert other.answers.equals(model.answers)
    resumed.fit(df)
    assert appearance(resumed, df) == appearance(model, df)
    resumed.load(tmp_path / "model.json")
    resumed.forget(answered[0])
    resumed.fit(df[::-1])
    assert list(resumed.answers.index) == list(answered[1:]) and list(resumed.skipped) == [row]


@pytest.mark.parametrize(("index", "part"), [("levels", "a"), ("levels", ("a",)), ("times", "2020-03")])
def test_part_of_a_label_names_no_row(df, index, part):
    with pytest.raises(WarmError, match="not in the pool"):
        fitted(df.set_axis(INDEXES[index])).teach({part: 1})


def test_a_repeated_index_serves_until_rows_are_named(df, gold, model):
    repeated = df.set_axis(np.arange(N) // 2)
    other = fitted(repeated)
    other.fit(repeated)
    assert other.score(repeated, gold) == model.score(df, gold)
    assert other.labels().index.equals(repeated.index)
    for call in (other.query, lambda: other.teach({0: 1}), lambda: other.skip(0), lambda: other.explain(0)):
        with pytest.raises(WarmError, match=r"ambiguous.*reset_index"):
            call()


@pytest.fixture(params=["in memory", "after load"])
def carried(request, tmp_path):
    """Gives a model as it is, or as it comes back from a file."""

    def carry(model):
        if request.param == "in memory":
            return model
        model.save(tmp_path / "model.json")
        loaded = WARMLabelModel(lfs=model.lfs)
        loaded.load(tmp_path / "model.json")
        return loaded

    return carry


def through_csv(df, tmp_path):
    df.to_csv(tmp_path / "rows.csv")
    return pd.read_csv(tmp_path / "rows.csv", index_col=0)


SAME_ROWS = {
    "shuffled": lambda df, _: df.sample(frac=1, random_state=0),
    "more rows": lambda df, _: pd.concat([patients(50, seed=1)[0].set_axis(range(-50, 0)), df]),
    "added column": lambda df, _: df.assign(extra=1),
    "dropped column": lambda df, _: df.drop(columns="note"),
    "recomputed column": lambda df, _: df.assign(bed=df.bed + 1),
    "all three": lambda df, _: df.assign(extra=1, bed=0).drop(columns="note")[::-1],
    "reordered columns": lambda df, _: df[df.columns[::-1]],
    "other dtypes": lambda df, _: df.astype(
        {"age": float, "ward": "category", "pulse": "float32", "bed": object}
    ),
    "through a file": through_csv,
}


@pytest.mark.parametrize("edit", SAME_ROWS.values(), ids=SAME_ROWS)
def test_a_second_fit_keeps_the_answers(df, taught, carried, edit, tmp_path):
    model = carried(taught)
    answers = model.answers
    model.fit(edit(df, tmp_path))
    pd.testing.assert_series_equal(model.answers, answers)
    assert (model.labels().label[answers.index] == answers).all()


OTHER_ROWS = {
    "renumbered": (
        lambda df, _: df.sample(frac=1, random_state=0).reset_index(drop=True),
        "no longer the same",
    ),
    "new rows": (lambda *_: patients(seed=1)[0], "no longer the same"),
    "edited": (lambda df, row: df.assign(pulse=df.pulse + (df.index == row) / 100), "the column 'pulse'"),
    "edited in a branch": (lambda df, row: df.assign(age=df.age + (df.index == row)), "the column 'age'"),
    "edited and narrowed": (lambda df, _: df.assign(fever=df.fever + 1).drop(columns="bed"), "'fever'"),
    "repeated": (lambda df, row: pd.concat([df, df.loc[[row]]]), "ambiguous"),
}


@pytest.mark.parametrize(("edit", "message"), OTHER_ROWS.values(), ids=OTHER_ROWS)
def test_a_second_fit_refuses_other_rows_and_changes_nothing(df, taught, carried, edit, message):
    before, model = appearance(taught, df), carried(taught)
    with pytest.raises(WarmError, match=message):
        model.fit(edit(df, model.answers.index[2]))
    assert model.predict_proba(df).tolist() == before["probabilities"]
    model.fit(df)
    assert appearance(model, df) == before


def test_forgetting_a_lost_row_lets_the_fit_go_on(df, taught, tmp_path):
    taught.save(tmp_path / "model.json")
    model = WARMLabelModel(lfs=rules())
    model.load(tmp_path / "model.json")
    lost, *kept = model.answers.index
    with pytest.raises(WarmError, match=f"Row {lost} has an answer.*`forget`"):
        model.fit(df.drop(index=lost))
    model.forget(lost)
    model.fit(df.drop(index=lost))
    assert list(model.answers.index) == kept


def test_a_skipped_row_may_go_missing(df, model):
    model.skip([1, 2])
    model.fit(df.drop(index=1))
    assert list(model.skipped) == [2]


def test_an_edit_to_a_feature_or_to_what_a_preprocessor_reads_is_refused(df, gold):
    def measure(x):
        x["length"] = len(x.note)
        return x

    long = LabelingFunction(
        "long", lambda x: int(x.length > 99), pre=[LambdaPreprocessor("measure", measure)]
    )
    model = interview(fitted(df, lfs=[long, *rules()], features=["ward"]), gold, 2)
    for column in ("note", "ward"):
        with pytest.raises(WarmError, match=f"the column '{column}'"):
            model.fit(df.assign(**{column: df[column] + "!"}))


class TestRowsThatTheRulesCannotTellApart:
    @pytest.fixture
    def df(self):
        return pd.DataFrame({"flag": [0, 0, 0, 1, 1, 2], "title": list("abcdef")})

    def answered(self, df, row):
        model = fitted(df, lfs=[LabelingFunction("flagged", lambda x: int(x.flag > 0))])
        model.teach({row: 1})
        return model

    def test_a_swap_is_noticed(self, df, carried):
        with pytest.raises(WarmError, match=r"Row 0 .* 'title' .*drop\(columns"):
            carried(self.answered(df, 0)).fit(df.iloc[[1, 0, 2, 3, 4, 5]].reset_index(drop=True))

    def test_a_twin_that_slides_into_the_gap_is_noticed(self, df, carried):
        with pytest.raises(WarmError, match="no longer the same row"):
            carried(self.answered(df, 3)).fit(df.drop(index=3).reset_index(drop=True))

    def test_a_column_of_predictions_may_be_recomputed(self, df, carried):
        df = df[["flag"]].assign(guess=df.flag / 2)
        model = carried(self.answered(df, 0))
        model.fit(df.assign(guess=df.flag / 3 + 0.1))
        assert model.answers.to_dict() == {0: 1}


def test_cells_of_any_kind_are_recognised(df, gold, carried):
    def with_oddities(shift=0):
        vectors = list(np.arange(N * 3.0).reshape(N, 3) + shift)
        odd = [
            [{"a", "b"}, None, object(), {"k": 1}, 2**70, np.inf, b"x", "\ud800", ()][i % 9] for i in range(N)
        ]
        return df.assign(vector=vectors, odd=pd.Series(odd, dtype=object), big=2**60 + df.bed)

    lfs = [*rules(), LabelingFunction("first", lambda x: int(x.vector[0] > 400))]
    model = fitted(with_oddities(), lfs=lfs)
    model.teach(dict(enumerate(gold[:9])))
    model = carried(model)
    with pytest.raises(WarmError, match="'vector'"):
        model.fit(with_oddities(shift=1))
    model.fit(with_oddities())
    assert len(model.answers) == 9


def test_a_matrix_may_grow_but_not_change(carried):
    L, gold = noisy_votes([0.8] * 8, n=200)
    model = WARMLabelModel()
    model.fit(L[:150, :7])
    model = carried(interview(model, gold, 4))
    with pytest.raises(WarmError, match="no longer the same row"):
        model.fit(L[::-1])
    model.fit(L)
    assert len(model.answers) == 4
