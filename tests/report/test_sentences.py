"""Rules as people write them, in plain words."""

import enum
import functools
import re
import runpy

import numpy as np
import pandas as pd
import pytest
import torch
from snorkel.labeling import LabelingFunction, labeling_function
from snorkel.preprocess import preprocessor

from tests.report.support import sentences_of, taught
from warm_snorkel import SoftLabelingFunction, soft_labeling_function
from warm_snorkel.methods import has_word
from warm_snorkel.proposals.conditions import Condition
from warm_snorkel.report import report_html
from warm_snorkel.report.sentences import Wording
from warm_snorkel.sitting.display import in_words, row_votes

ABSTAIN, NO, YES = -1, 0, 1
WORDS = {"win", "free"}
LINK = re.compile(r"https?://\S+")
PASSWORD = "not for the page"
TABLE = pd.DataFrame(
    {
        "age": np.arange(20.0, 80),
        "body_mass": np.arange(60) % 7 + 20.0,
        "sex": ["F", "M"] * 30,
        "text": ["win a free prize", "see you", "check it out"] * 20,
        "readings": [[1.0, n % 5, 3.0] for n in range(60)],
    }
)


class Label(enum.IntEnum):
    NO = 0
    YES = 1


def sentences(*lfs, table=TABLE):
    model = taught(lfs, table, {})
    assert PASSWORD not in report_html(model)
    return sentences_of(model, classes=["no", "yes"])


def is_high(value, limit):
    return value > limit


def keyword_lookup(x, keywords, label):
    text = x.text.lower()
    for word in keywords:
        if word in text:
            return label
    return ABSTAIN


def secret(text, password):
    return f"{text}{password}"


class Contains:
    def __init__(self, word):
        self.word = word

    def __call__(self, x):
        return YES if self.word in x.text else ABSTAIN

    def search(self, text):
        return self.word in text


def older_if_male(x, t):
    age = x.age
    if x.sex == "M":
        age += 10
    return YES if age > t else ABSTAIN


PRIZE = Contains("prize")
SOFT = {
    "Votes yes when age is under 40.": lambda x, t: YES if x.age < t else ABSTAIN,
    "Votes yes when age is at least 40. Otherwise it votes no.": lambda x, t: int(t <= x["age"]),
    "Votes no when age is not over 40.": lambda x, t: Label.NO if not x.age > t else -1,
    "Votes yes when age is not over 40.": lambda x, t: ABSTAIN if is_high(x.age, t) else YES,
    "Votes yes when age is over 30 and is at most 40.": lambda x, t: 1 if 30 < x.age <= t else -1,
    "Votes yes when age is over 40 or is over 500.": lambda x, t: 1 if x.age > t or x.age > 500 else -1,
    "Votes yes when age ÷ (body mass \u2212 1) is over 40.": lambda x, t: (
        1 if x.age / (x.body_mass - 1) > t else -1
    ),
    "Votes yes when the number of words in text is under 40.": lambda x, t: (
        1 if len(x.text.split()) < t else -1
    ),
    "Votes yes when a value computed from readings is over 40.": lambda x, t: (
        1 if any(v > t for v in x.readings) else -1
    ),
    "Votes yes when age is over 40 and (sex is “F” or body mass is at most 22).": lambda x, t: (
        1 if x.age > t and (x.sex == "F" or x.body_mass <= 22) else -1
    ),
    "Votes no when sex is not “F” or age is not over 40.": lambda x, t: (
        0 if not (x.age > t and x.sex == "F") else -1
    ),
    "Votes yes when a value computed from text is over 40. Its keywords: “free” and “win”.": lambda x, t: (
        1 if sum(word in WORDS for word in x.text.split()) > t else -1
    ),
    "Votes yes when (sex is “M” and age + 10 is over 40) or (sex is not “M” and age is over 40).": (
        older_if_male
    ),
}
PLAIN = {
    "Votes yes when text contains “free” or “win”.": lambda x: 1 if any(w in x.text for w in WORDS) else -1,
    "Votes yes when text, split at spaces, includes “win”.": lambda x: 1 if "win" in x.text.split() else -1,
    "Votes no when text in lower case does not contain “you”.": lambda x: (
        0 if "you" not in x.text.lower() else -1
    ),
    "Can vote yes, on the basis of text. Its keywords: “prize”.": lambda x: (
        1 if has_word(x.text, "prize") else -1
    ),
    r"Can vote yes, on the basis of text. Its keywords: “\b(check.*out|my)\b”.": lambda x: (
        1 if re.search(r"\b(check.*out|my)\b", x.text) else -1
    ),
    r"Its keywords: “https?://\S+”.": lambda x: 1 if LINK.search(x.text) else -1,
    "Votes yes when text starts with “a” or “b”.": lambda x: 1 if x.text.startswith(("a", "b")) else -1,
    "Votes yes when sex is “F” or “X”.": lambda x: 1 if x.sex in ["F", "X"] else -1,
    "Can vote yes, on the basis of text.": lambda x, key=PASSWORD: (
        1 if "zz" not in secret(x.text, key) else -1
    ),
    "Can vote no, on the basis of text.": lambda x: 0 if x.text == x.text.lower() else -1,
    "Can vote yes, on the basis of text. Its keywords: “free” and “win”.": lambda x: (
        1 if WORDS & set(x.text.split()) else -1
    ),
    "Votes no when text in lower case contains “see”.": functools.partial(
        keyword_lookup, keywords=["see"], label=NO
    ),
    "Can vote yes, on the basis of readings.": lambda x: 1 if np.any(np.array(x.readings) > 3) else -1,
    "Votes yes when age is over 50 and sex is “F”.": lambda x: (
        1 if (x.age > 50) + (x.sex == "F") >= 2 else -1
    ),
    "Votes yes when abs(age \u2212 50) \u00d7 2 is over 9.": lambda x: 1 if abs(x.age - 50) * 2 > 9 else -1,
    "Votes yes when text contains “win”.": Contains("win"),
    "Votes no when text contains “prize”.": lambda x: 0 if PRIZE.search(x.text) else -1,
    "Votes no on every row.": lambda x: NO,
    "Votes yes when sex is “F”. Otherwise it votes no when sex is “M”.": lambda x: {"F": 1, "M": 0}[x.sex],
}


def test_rules_with_a_threshold():
    lfs = [SoftLabelingFunction(str(n), body, params={"t": 40}) for n, body in enumerate(SOFT.values())]
    assert sentences(*lfs) == list(SOFT)


def test_rules_without_one():
    assert sentences(*(LabelingFunction(str(n), body) for n, body in enumerate(PLAIN.values()))) == list(
        PLAIN
    )


def test_branches_guards_and_scores():
    @soft_labeling_function(params={"limits": {"young": 30, "old": 65}})
    def by_age(x, limits):
        if pd.isna(x.age):
            return ABSTAIN
        if x.age < limits["young"]:
            return NO
        return YES if x.age > limits["old"] else ABSTAIN

    @labeling_function()
    def nested(x):
        if x.sex == "F":
            if x.age > 50:
                return YES
            return ABSTAIN
        return NO

    @soft_labeling_function(params={"w": [0.1, 0.1]}, label=YES)
    def score(x, w):
        return torch.sigmoid(w[0] * x.age - w[1] * x.body_mass)

    keywords = LabelingFunction(
        "sales", keyword_lookup, resources={"keywords": ["win", "cash"], "label": YES}
    )
    assert sentences(by_age, nested, score, keywords) == [
        "Votes no when age is under 30. Otherwise it votes yes when age is over 65.",
        "Votes yes when sex is “F” and age is over 50. Otherwise it votes no when sex is not “F”.",
        "Votes yes when a score computed from age and body mass reaches one half.",
        "Votes yes when text in lower case contains “cash” or “win”.",
    ]


def test_rules_made_in_a_loop_show_their_own_values():
    def closure(column, limit):
        return LabelingFunction(f"closure {column}", lambda x: YES if x[column] > limit else ABSTAIN)

    def matching(pattern):
        return LabelingFunction(pattern, lambda x: YES if re.search(pattern, x.text, flags=re.I) else ABSTAIN)

    defaults = [LabelingFunction(w, lambda x, w=w: NO if w in x.text else ABSTAIN) for w in ("see", "unseen")]
    assert sentences(closure("age", 70), closure("body_mass", 2.5e-7), matching("win.*prize"), *defaults) == [
        "Votes yes when age is over 70.",
        "Votes yes when body mass is over 2.5e-07.",
        "Can vote yes, on the basis of text. Its keywords: “win.*prize”.",
        "Votes no when text contains “see”.",
        "Votes no when text contains “unseen”.",
    ]


def test_a_subclass_with_its_own_call_shows_its_keywords_docstring_and_source():
    class Mentions(LabelingFunction):
        def __init__(self, name, word):
            self.name, self.word, self.label = name, word, YES

        def __call__(self, x):
            """Sales talk."""
            return self.label if self.word in x.text else ABSTAIN

    assert sentences(Mentions("free", "prize")) == ["Can vote yes. Its keywords: “prize”."]
    page = report_html(taught([Mentions("sales", "prize")], TABLE, {}))
    assert ">Sales talk.</p>" in page
    assert "self.word in x.text" in page


def test_names_are_never_read_as_arithmetic_or_as_one_another():
    table = TABLE.assign(**{"in-out": TABLE.age, "{0}": TABLE.age})
    lfs = [
        SoftLabelingFunction("same", lambda x, age: int(x.age * 2 > age + x["{0}"]), params={"age": 40}),
        SoftLabelingFunction("dash", lambda x, t: int(x["in-out"] * 2 > t), params={"t": 40}),
    ]
    assert sentences(*lfs, table=table)[0].startswith("Votes yes when age \u00d7 2 is over 40 + {0}.")
    assert taught(lfs, table, {}).compared_values("dash", "t").name == "(in-out) * 2"


def test_a_test_that_proxies_get_wrong_has_no_sentence():
    table = TABLE.assign(flag=np.array([True, "unknown"] * 30, object))
    lf = LabelingFunction("flagged", lambda x: YES if x.flag is True else NO)
    assert sentences(lf, table=table)[0].startswith("Can vote no or yes")


def test_a_rule_with_a_preprocessor_is_worded_without_running_it_again():
    rows = []

    @preprocessor()
    def graded(x):
        rows.append(x.name)
        x.mood = x.age / 100
        return x

    lf = SoftLabelingFunction("glad", lambda x, t: 1 if x.mood >= t else -1, pre=[graded], params={"t": 0.5})
    model = taught([lf], TABLE, {})
    rows.clear()
    assert sentences_of(model) == ["Votes class 1 when mood is at least 0.5."]
    assert not rows


@pytest.mark.parametrize(
    ("column", "cell", "body", "reason"),
    [
        ("age", 55, older_if_male, "65 is above 40"),
        ("age", 40.0000001, lambda x, t: int(x.age > t), "age (40.0000001) is above 40"),
        ("bp > 140", 1, lambda x, t: int(x["bp > 140"] > t), "bp > 140 (1) is at most 40"),
        ("value", 41, lambda x, t: int(x.value > t), "value (41) is above 40"),
    ],
)
def test_the_reason_that_an_expert_sees_is_exact(column, cell, body, reason):
    table = TABLE.assign(**{column: [cell] * 2 + [30] * 58})
    model = taught([SoftLabelingFunction("rule", body, params={"t": 40})], table, {})
    assert [in_words(vote.because, ["t"]) for vote in row_votes(model, 1, ["no", "yes"])] == [reason]


def test_a_pool_of_bare_votes_has_no_rows_to_check_a_sentence_on():
    lf = LabelingFunction("old", lambda x: YES if x.age > 60 else ABSTAIN)
    assert sentences(lf, table=np.array([[lf(row)] for row in TABLE.itertuples()])) == ["Can vote yes."]


def test_a_value_made_from_a_column_is_not_named_as_that_column():
    @preprocessor()
    def aged(x):
        x["age"] += 10
        return x

    lfs = [
        SoftLabelingFunction("older", lambda x, t: int(x.age > t), pre=[aged], params={"t": 40}),
        SoftLabelingFunction("twice", lambda x, t: int(x.age * 2 > t), pre=[aged], params={"t": 40}),
        SoftLabelingFunction("any", lambda x, t: int((x.readings > t).any()), params={"t": 40}),
    ]
    model = taught(lfs, TABLE.assign(readings=TABLE.readings.map(np.array)), {})
    assert list(model.explain(0).because[:3]) == ["30 <= t = 40", "60 > t = 40", "3 <= t = 40"]
    assert all("computed" in sentence for sentence in sentences_of(model))


def test_a_missing_value_is_on_neither_side():
    assert in_words("dose = nan not > t = 4", ["t"]) == "dose (missing) is not above 4"


@pytest.mark.parametrize("source", ["kept", "gone", "edited"])
def test_a_sentence_needs_no_source_and_an_edited_one_is_not_shown(tmp_path, source):
    file, text = tmp_path / "rules.py", "young = lambda x, t: 1 if x.age < t else -1\n"
    file.write_text(text)
    young = SoftLabelingFunction("young", runpy.run_path(str(file))["young"], params={"t": 40})
    file.write_text({"kept": text, "gone": "", "edited": text.replace("<", ">")}[source])
    assert sentences(young) == ["Votes yes when age is under 40."]
    assert ("young = lambda" in report_html(taught([young], TABLE, {}))) == (source == "kept")


def test_a_suggested_threshold_keeps_all_its_digits():
    late = Condition("threshold", "seconds", (1_700_000_450.0,))
    assert "is over 1700000450." in Wording(["no", "yes"], {}, [], []).suggested([late], YES)
