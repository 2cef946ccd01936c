import copy
import pickle
import re
import subprocess
import sys
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from snorkel.labeling import LabelingFunction, LFApplier, PandasLFApplier
from snorkel.preprocess import preprocessor

from warm_snorkel import (
    ColumnarLFApplier,
    RuleError,
    SoftLabelingFunction,
    WARMLabelModel,
    batch_preprocessor,
)
from warm_snorkel.rules import ParameterSet, trace_rules

DF = pd.DataFrame({"text": [f"note {at % 100}" for at in range(300)], "age": np.arange(300) % 7})
VOTES = [int(at % 100 > 50) for at in range(300)]


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("WARM_CACHE", str(tmp_path / "store"))


class Service:
    """Its state is private, so that, like a remote model's, it is no part of the function."""

    def __init__(self):
        self._batches, self._fails_at, self._shift = [], None, 0.0

    def ask(self, texts):
        if len(self._batches) == self._fails_at:
            raise TimeoutError("busy")
        self._batches.append(texts)
        return [int(text.split()[-1]) / 100 + self._shift for text in texts]

    def paid(self):
        return sum(map(len, self._batches))


def scored(service, **options):
    @batch_preprocessor("text", batch_size=25, **options)
    def score(texts):
        return service.ask(texts)

    return score


def rule(*pre, name="high"):
    return SoftLabelingFunction(name, lambda x, t: 1 if x.score > t else 0, pre=list(pre), params={"t": 0.5})


def votes(lf, df=DF, applier=ColumnarLFApplier, **options):
    return applier([lf]).apply(df, progress_bar=False, **options)[:, 0].tolist()


@pytest.mark.parametrize("cache", ["on", "off"])
def test_a_whole_job_pays_once_for_each_distinct_cell(cache, monkeypatch, tmp_path):
    if cache == "off":
        monkeypatch.setenv("WARM_CACHE", "off")
    score = scored(service := Service())
    model = WARMLabelModel(lfs=[rule(score)])
    model.fit(DF)
    assert list(map(len, service._batches)) == [25] * 4
    model.teach({3: 0, 90: 1})
    model = model.with_rules([rule(score), rule(score, name="again")])
    assert model.predict(pd.DataFrame({"text": ["note 2", "note 170"]})).tolist() == [0, 1]
    assert votes(rule(score), applier=PandasLFApplier) == votes(copy.deepcopy(rule(score))) == VOTES
    assert LFApplier([rule(score)]).apply([SimpleNamespace(text="note 60")], progress_bar=False) == 1
    model.report(tmp_path / "report.html")
    assert service.paid() == 101


def test_the_field_is_traced_as_a_column_and_worded_truly(tmp_path):
    runs = []

    def body(x, t):
        runs.append(1)
        return 1 if x.score > t and x.age < 5 else -1

    lf = SoftLabelingFunction("high", body, pre=[scored(Service())], params={"t": 0.5})
    (trace,) = trace_rules(ParameterSet([lf]), DF)
    assert len(runs) < 50 and trace.reads == {"text", "age"} and "score" not in DF
    assert trace.because(70, np.array([0.5])) == "score = 0.7 > t = 0.5"
    model = WARMLabelModel(lfs=[lf])
    model.fit(DF)
    model.report(tmp_path / "report.html")
    assert "score is over 0.5 and age is under 5" in re.sub(
        "<.*?>", "", (tmp_path / "report.html").read_text()
    )


def test_an_outage_is_never_tolerated_and_the_next_run_resumes():
    service = Service()
    service._fails_at = 2
    lf = rule(scored(service))
    applier = ColumnarLFApplier([lf])
    for run in (
        WARMLabelModel(lfs=[lf]).fit,
        applier.faults,
        lambda df: applier.apply(df, fault_tolerant=True),
    ):
        with pytest.raises(RuleError, match=r"'score' raised TimeoutError: busy\. Earlier batches"):
            run(DF)
    later = Service()
    assert votes(rule(scored(later))) == VOTES and later.paid() == 50 + 5


def test_another_model_behind_the_same_code_stops_the_run():
    votes(rule(scored(Service())))
    jittery, retrained = Service(), Service()
    jittery._shift, retrained._shift = 1e-4, 0.2
    lf = rule(scored(jittery))
    assert votes(lf) == votes(lf) == VOTES and jittery.paid() == 5
    for applier in (ColumnarLFApplier, PandasLFApplier):
        with pytest.raises(RuleError, match=r"other results.*version=.*check=False"):
            votes(rule(scored(retrained)), applier=applier)
    assert votes(rule(scored(retrained, check=False))) == VOTES
    assert sum(votes(rule(scored(retrained, version=2)))) > sum(VOTES)


def test_a_model_that_is_trained_again_in_the_same_process_is_noticed():
    model, net = make_pipeline(LogisticRegression()).fit([[0], [6]], [0, 1]), torch.nn.Linear(1, 1)

    @batch_preprocessor("age")
    def score(ages):
        return model.predict_proba(np.c_[ages])[:, 1]

    @batch_preprocessor("age")
    def logit(ages):
        return net(torch.tensor(ages, dtype=torch.float32)[:, None])[:, 0]

    lfs = [rule(score), LabelingFunction("net", lambda x: int(x.logit > 0), pre=[logit])]
    ColumnarLFApplier(lfs).apply(DF)
    model.fit([[0], [6]], [1, 0])
    torch.nn.init.constant_(net.bias, 9.0)
    for lf in lfs:
        with pytest.raises(RuleError, match="other results"):
            votes(lf)


SOURCE = """
from warm_snorkel import batch_preprocessor
WORD, calls = "7", []

@batch_preprocessor("text")
def score(texts):
    calls.extend(texts)
    return [float(WORD in text) for text in texts]
"""


@pytest.mark.slow
@pytest.mark.parametrize("has_file", [True, False])
def test_an_edit_starts_afresh_and_a_comment_does_not(has_file, tmp_path):
    def run(source):
        if has_file:
            (tmp_path / "rules.py").write_text(source)
        scope = {"__name__": "rules", "__file__": str(tmp_path / "rules.py")}
        exec(compile(source, scope["__file__"], "exec"), scope)
        assert votes(rule(scope["score"])) == votes(rule(scope["score"]), applier=PandasLFApplier)
        return scope

    assert len(run(SOURCE)["calls"]) == 100
    assert len(run("# a note\n" + SOURCE)["calls"]) == 5
    assert len(run(SOURCE.replace('"7"', '"77"'))["calls"]) == 100
    scope = run(SOURCE.replace(" in text)", " not in text)"))
    assert len(scope["calls"]) == 100
    scope["WORD"] = "note"  # as in a notebook
    assert set(votes(rule(scope["score"]), applier=PandasLFApplier)) == {0}


def test_it_runs_in_batches_among_other_preprocessors():
    @preprocessor()
    def shout(x):
        x.text, x.marked = x.text.upper(), True
        return x

    @batch_preprocessor("score")
    def rest(scores):
        return [1 - each for each in scores]

    def chains(score):
        yield [shout, score], lambda x: int(x.score > 0.5 and x.marked)
        yield [score, shout], lambda x: int(x["score"] > 0.5 and x.marked)
        yield [preprocessor("outer", pre=[score])(lambda x: x)], lambda x: int(x.score > 0.5)
        yield [score, rest], lambda x: int(x.rest < 0.5 < x.score)

    for pre, body in chains(scored(service := Service())):
        lf = LabelingFunction("high", body, pre=pre)
        assert votes(lf, DF[:100]) == votes(lf, DF[:100], PandasLFApplier) == VOTES[:100]
    assert list(map(len, service._batches)) == [25] * 8  # as written, and in capitals


@pytest.mark.parametrize("other", [{"n": 0.5}, {"n": "text"}])
def test_missing_cells_abstain_and_other_cells_keep_their_types(other):
    @batch_preprocessor("name")
    def shares(numbers):
        return np.array([[1 - each, each] for each in numbers])

    df = pd.DataFrame({"name": [0.9, np.nan, 0.2, 0.9], "count": 2, **other}, index=[5, 5, 1, 0])
    model = SoftLabelingFunction("model", lambda x: x.shares, pre=[shares])
    kind = LabelingFunction("kind", lambda x: int(isinstance(x["count"], float)), pre=[shares])
    assert votes(model, df) == [model(row) for _, row in df.iterrows()] == [1, -1, 0, 1]
    assert votes(kind, df) == [int(other["n"] == 0.5)] * 4
    assert votes(model, df[:0]) == []


@pytest.mark.parametrize(
    ("function", "column", "message"),
    [
        (lambda texts: texts[1:], "text", "returned 31 results for 32 cells"),
        (lambda texts: None, "text", "returned no list"),
        (lambda texts: [object() for _ in texts], "text", "cannot be stored: a object"),
        (lambda texts: texts, "txet", "reads the column 'txet'.*Did you mean 'text'"),
    ],
)
def test_a_slip_is_named(function, column, message):
    with pytest.raises(RuleError, match=message):
        votes(rule(batch_preprocessor(column)(function)))


def test_dask_partitions_share_the_results():
    model = WARMLabelModel(lfs=[rule(scored(service := Service()))])
    model.fit(dd.from_pandas(DF, npartitions=3))
    assert model.predict(DF).tolist() == VOTES and service.paid() == 100


def test_a_saved_model_knows_the_preprocessor(tmp_path):
    model = WARMLabelModel(lfs=[rule(scored(Service()))])
    model.fit(DF)
    model.save(tmp_path / "model.json")
    again = WARMLabelModel(lfs=[rule(scored(Service()))])
    again.load(tmp_path / "model.json")
    assert again.predict(DF).tolist() == VOTES
    with pytest.raises(ValueError, match="high"):
        WARMLabelModel(lfs=[rule(scored(Service(), version=2))]).load(tmp_path / "model.json")


@pytest.mark.slow
def test_a_pickle_finds_the_results_in_another_process():
    @batch_preprocessor("text")
    def score(texts):
        print(len(texts))
        return [int(text.split()[-1]) / 100 for text in texts]

    votes(rule(score))
    script = "import pickle, sys; applier, df = pickle.load(sys.stdin.buffer); print(applier.apply(df).sum())"
    given = pickle.dumps((ColumnarLFApplier([rule(score)]), DF))
    done = subprocess.run([sys.executable, "-c", script], input=given, capture_output=True, check=True)
    assert list(map(int, done.stdout.split())) == [5, sum(VOTES)]
