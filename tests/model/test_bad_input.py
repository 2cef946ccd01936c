"""Each mistake gets an error that names its cause, and leaves the model as it was."""

import copy
import inspect
import itertools
import sys
import warnings
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from snorkel.labeling import LabelingFunction

from tests.model.clinic import appearance, fitted, interview, rules
from warm_snorkel import LimitError, NotFittedError, RuleError, WarmError, WARMLabelModel, WarmWarning, limits

MISTAKES = {
    "missing column": (
        lambda m, df: m.fit(df.rename(columns={"pulse": "Pulse"})),
        "'racing'.*'pulse'.*'Pulse'",
    ),
    "missing column later": (lambda m, df: m.predict(df.drop(columns="fever")), "'cool'.*'fever'"),
    "missing feature": (lambda m, df: m.fit(df.rename(columns={"bed": "beds"})), "'bed'.*'beds'"),
    "repeated feature": (lambda m, df: m.fit(pd.concat([df, df.bed], axis=1)), "several columns named 'bed'"),
    "feature turned to text": (lambda m, df: m.predict(df.assign(bed="x")), "'bed' held.*\n.*to_datetime"),
    "rule raises": (lambda m, df: m.fit(df.assign(pulse=[*df.pulse[:-1], "n/a"])), "'racing'.*row 299"),
    "empty frame": (lambda m, df: m.fit(df[:0]), "empty"),
    "empty matrix": (lambda m, df: m.fit(np.empty((0, 4))), "empty"),
    "another kind of frame": (lambda m, df: m.fit(SimpleNamespace(to_pandas=df.copy)), "to_pandas"),
    "one row as a Series": (lambda m, df: m.fit(df.iloc[0]), "Expected a DataFrame"),
    "path": (lambda m, df: m.fit("rows.csv"), "Expected a DataFrame"),
    "sparse matrix": (lambda m, df: m.fit(sparse.eye(4)), "dense"),
    "ragged matrix": (lambda m, df: m.fit([[0, 1, 0, 1], [0]]), "equally long"),
    "flat matrix": (lambda m, df: m.fit([0, 1, 0, 1]), "shape"),
    "narrow matrix": (lambda m, df: m.fit(np.zeros((5, 3))), "3 columns.*4 rules"),
    "probabilities": (lambda m, df: m.fit(np.full((5, 4), 0.9)), "holds 0.9.*label="),
    "gap in a matrix": (lambda m, df: m.fit([[0, 1, None, 0]]), "Row 0, column 2"),
    "vote that overflows": (lambda m, df: m.fit(np.full((5, 4), 256)), "holds 256"),
    "unknown row": (lambda m, df: m.teach({1: 0, 999: 1}), "Row 999 is not in the pool"),
    "row from the end": (lambda m, df: m.teach({-1: 0}), "Row -1 is not in the pool"),
    "row as text": (lambda m, df: m.teach({"3": 0}), "Row '3' is not in the pool"),
    "mask for other rows": (lambda m, df: m.skip(df.age.to_numpy()[1:] > 50), "mask of 299 values"),
    "unknown skip": (lambda m, df: m.skip([1, 999]), "Row 999"),
    "unknown forget": (lambda m, df: m.forget([*m.answers.index, 999]), "Row 999"),
    "list for a row": (lambda m, df: m.explain(m.query(1)), "A list is not a row"),
    "unknown class": (lambda m, df: m.teach({1: 0, 2: 2}), "row 2 is 2.*0 to 1"),
    "abstention": (lambda m, df: m.teach({1: -1}), "`skip`"),
    "class name": (lambda m, df: m.teach({1: "1"}), "row 1 is '1'"),
    "fraction": (lambda m, df: m.teach({1: 0.5}), "row 1 is 0.5"),
    "gap": (lambda m, df: m.teach(pd.Series({1: 0, 2: None}, dtype="Int64")), "row 2"),
    "two classes": (lambda m, df: m.teach(pd.Series([0, 1], [4, 4])), "Row 4 has two different answers"),
    "list of answers": (lambda m, df: m.teach([0, 1]), "mapping or Series"),
    "negative query": (lambda m, df: m.query(-1), "n must be a whole number"),
    "tie policy": (lambda m, df: m.predict(df, tie_break_policy="first"), "policy not recognized"),
    "short gold": (lambda m, df: m.score(df, [0, 1]), "2 labels for 300 rows"),
    "named gold": (lambda m, df: m.score(df, df.ward), "Y holds '"),
    "unknown option": (lambda m, df: m.fit(df, epochs=3), "epochs"),
    "unknown parameter": (lambda m, df: m.compared_values("racing", "slow"), "'slow'"),
}


@pytest.mark.parametrize(("mistake", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(df, gold, mistake, message):
    model = interview(fitted(df, features=["bed"]), gold, 2)
    before = appearance(model, df), model.history.to_dict()
    with pytest.raises(WarmError, match=message):
        mistake(model, df)
    assert (appearance(model, df), model.history.to_dict()) == before


@pytest.mark.parametrize("call", ["teach", "fit"])
def test_a_call_that_is_interrupted_anywhere_changes_nothing(df, gold, method, call):
    model = interview(fitted(df, method=method), gold, 2)
    argument = {model.query(1)[0]: 1} if call == "teach" else df[::-1]
    before = appearance(model, df)

    def run(target, stop):
        """Count the calls of our own functions, with Ctrl-C at the one numbered `stop`."""
        calls = itertools.count()

        def watch(frame, *_):
            is_ours = frame.f_globals["__name__"].startswith("warm_snorkel.model")
            if is_ours and not frame.f_code.co_flags & inspect.CO_GENERATOR and next(calls) == stop:
                raise KeyboardInterrupt

        tracer = sys.gettrace()
        sys.settrace(watch)
        try:
            getattr(target, call)(argument)
        finally:
            sys.settrace(tracer)
        return next(calls)

    for stop in np.linspace(0, run(interview(fitted(df, method=method), gold, 2), -1) - 1, 12).astype(int):
        trial = copy.deepcopy(model)
        with suppress(KeyboardInterrupt):  # work that an earlier trial finished may be cached by now
            run(trial, stop)
            assert stop > 0
            continue
        assert appearance(trial, df) == before


def test_a_warning_raised_as_an_error_changes_nothing(model):
    model.fit(model.votes())
    with warnings.catch_warnings(action="error"), pytest.raises(WarmWarning):
        model.teach({0: 1})
    assert model.answers.empty


@pytest.mark.parametrize(
    ("result", "message"), [(None, "returned None"), (0.9, "label="), ("spam", "str"), (2, "cardinality=2")]
)
def test_a_rule_that_returns_no_vote_is_named(df, result, message):
    odd = LabelingFunction("odd", lambda x: result if x.bed == 7 else -1)
    with pytest.raises(RuleError, match=f"'odd'.*{message}"):
        fitted(df, lfs=[*rules(), odd])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cardinality": 1}, "cardinality"),
        ({"cardinality": rules()}, "cardinality"),
        ({"lfs": []}, "at least one"),
        ({"lfs": rules()[0]}, "list"),
        ({"lfs": [len]}, "not a labeling function"),
        ({"lfs": rules() + rules()[:1]}, "'racing'"),
        ({"features": "age"}, r"\['age'\]"),
        ({"features": True}, "names of columns"),
        ({"features": [["age"]]}, "names of columns"),
        ({"features": ["age"], "method": "paper"}, "rules alone"),
        ({"method": "Bayes"}, "'bayes'"),
        ({"acquisition": "best"}, "'entropy'"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(WarmError, match=message):
        WARMLabelModel(**settings)


def test_a_frame_needs_rules(df):
    with pytest.raises(WarmError, match="lfs="):
        WARMLabelModel().fit(df)


def test_a_broken_acquisition_is_named(df):
    with pytest.raises(WarmError, match="one number for each"):
        fitted(df, acquisition=lambda probabilities: probabilities).query(1)


@pytest.mark.parametrize("call", ["query", "labels", "changes", "get_weights", "votes", "progress"])
def test_calls_before_fit_say_so(call):
    model = WARMLabelModel(lfs=rules())
    assert model.answers.empty and model.history.empty and len(model.lfs) == 4
    with pytest.raises(NotFittedError, match="fit"):
        getattr(model, call)()


@pytest.mark.parametrize(
    ("shape", "what"),
    [((limits.MAX_ROWS + 1, 3), "rows"), ((9, limits.MAX_RULES + 1), "rules"), ((10**7, 1_000), "votes")],
)
def test_a_matrix_past_a_limit_is_refused_unread(shape, what):
    with pytest.raises(LimitError, match=what):
        WARMLabelModel().fit(np.broadcast_to(0.5, shape))


def test_too_many_classes_or_answers_are_refused(model):
    with pytest.raises(LimitError, match="classes"):
        WARMLabelModel(limits.MAX_CLASSES + 1)
    with pytest.raises(LimitError, match="answers"):
        model.teach(pd.Series(np.zeros(limits.MAX_ANSWERS + 1)))
