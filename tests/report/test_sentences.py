"""Rules as people write them, in plain words."""

import enum
import functools
import html
import math
import re
import runpy

import numpy as np
import pandas as pd
import pytest
import torch
from snorkel.labeling import LabelingFunction, labeling_function

from tests.report.support import taught
from warm_snorkel import SoftLabelingFunction, soft_labeling_function
from warm_snorkel.methods import has_word
from warm_snorkel.report import report_html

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


def sentences(*lfs):
    page = report_html(taught(lfs, TABLE, {}), classes=["no", "yes"])
    cards = re.findall(r'id="rule-(\d+)".*?<p class="sentence">(.*?)</p>', page, flags=re.DOTALL)
    assert PASSWORD not in page
    return [html.unescape(re.sub("<[^>]+>", "", text)) for _, text in sorted(cards, key=lambda c: int(c[0]))]


def is_high(value, limit):
    return value > limit


def keyword_lookup(x, keywords, label):
    text = x.text.lower()
    for word in keywords:
        if word in text:
            return label
    return ABSTAIN


def secret(text, password):
    try:
        return len(text) > len(password)
    finally:
        pass


class Contains:
    def __init__(self, word):
        self.word = word

    def __call__(self, x):
        return YES if self.word in x.text else ABSTAIN

    def search(self, text):
        return self.word in text


PRIZE = Contains("prize")
SOFT = {
    "Votes yes when age is under 40.": lambda x, t: YES if x.age < t else ABSTAIN,
    "Votes yes when age is at least 40. Otherwise it votes no.": lambda x, t: int(t <= x["age"]),
    "Votes no when age is not over 40.": lambda x, t: Label.NO if not x.age > t else -1,
    "Votes yes unless age is over 40.": lambda x, t: ABSTAIN if is_high(x.age, t) else YES,
    "Votes yes when age is between 30 and 40.": lambda x, t: 1 if 30 < x.age <= t else -1,
    "Votes yes when age ÷ (body mass \u2212 1) is over 40.": lambda x, t: (
        1 if x.age / (x.body_mass - 1) > t else -1
    ),
    "Votes yes when the number of words in text is under 40.": lambda x, t: (
        1 if len(x.text.split()) < t else -1
    ),
    "Votes yes when some value of readings is over 40.": lambda x, t: (
        1 if any(v > t for v in x.readings) else -1
    ),
    "Votes yes when the largest value of readings is over 40.": lambda x, t: (
        1 if np.max(x.readings) > t else -1
    ),
    "Votes yes when age is over 40 and (sex is “F” or body mass is at most 22).": lambda x, t: (
        1 if x.age > t and (x.sex == "F" or x.body_mass <= 22) else -1
    ),
    "Votes no when age is not over 40 or sex is not “F”.": lambda x, t: (
        0 if not (x.age > t and x.sex == "F") else -1
    ),
    "Votes yes when the number of keywords (“free” and “win”) in text is over 40.": lambda x, t: (
        1 if sum(word in WORDS for word in x.text.split()) > t else -1
    ),
    "Votes yes when a value computed from age is over 40.": lambda x, t: 1 if math.erf(x.age) > t else -1,
}
PLAIN = {
    "Votes yes when text contains “free” or “win”.": lambda x: 1 if any(w in x.text for w in WORDS) else -1,
    "Votes no when text does not contain “you”.": lambda x: 0 if "you" not in x.text.lower() else -1,
    "Votes yes when text contains “prize”.": lambda x: 1 if has_word(x.text, "prize") else -1,
    "Votes yes when text contains “check … out” or “my”.": lambda x: (
        1 if re.search(r"\b(check.*out|my)\b", x.text) else -1
    ),
    r"Votes yes when text fits the pattern https?://\S+.": lambda x: 1 if LINK.search(x.text) else -1,
    "Votes yes when text starts with “a” or “b”.": lambda x: 1 if x.text.startswith(("a", "b")) else -1,
    "Votes yes when sex is “F” or “X”.": lambda x: 1 if x.sex in ["F", "X"] else -1,
    "Votes yes when a test on text passes.": lambda x: 1 if secret(x.text, PASSWORD) else -1,
    "Votes yes when a test on text (keywords: “free” and “win”) passes.": lambda x: (
        1 if WORDS & set(x.text.split()) else -1
    ),
    "Votes no when text contains “see”.": functools.partial(keyword_lookup, keywords=["see"], label=NO),
    "Votes yes when some value of readings is over 3.": lambda x: (
        1 if np.any(np.array(x.readings) > 3) else -1
    ),
    "Votes yes when the share of times that a value of readings is over 2, is over 0.5.": lambda x: (
        1 if (np.array(x.readings) > 2).mean() > 0.5 else -1
    ),
    "Votes yes when (1 if age is over 50) + (1 if sex is “F”) is at least 2.": lambda x: (
        1 if (x.age > 50) + (x.sex == "F") >= 2 else -1
    ),
    "Votes yes when (the absolute value of (age \u2212 50)) \u00d7 2 is over 9.": lambda x: (
        1 if abs(x.age - 50) * 2 > 9 else -1
    ),
    "Votes yes when text contains “win”.": Contains("win"),
    "Votes no when a test on text passes.": lambda x: 0 if PRIZE.search(x.text) else -1,
    "Votes no on every row.": lambda x: NO,
    "Votes no or yes on the basis of sex. Its keywords: “F” and “M”.": lambda x: {"F": 1, "M": 0}[x.sex],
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
        "Votes no when age is under 30. Otherwise it votes yes when age is over 65. "
        "It does not vote when age is missing.",
        "Votes yes when sex is “F” and age is over 50. Otherwise it does not vote when sex is “F”. "
        "Otherwise it votes no.",
        "Votes yes when a score computed from age and body mass reaches one half.",
        "Votes yes when text contains “win” or “cash”.",
    ]


def test_lambdas_on_one_line_are_told_apart():
    pair = [lambda x: 1 if x.age > 70 else -1, lambda x: 0 if x.age < 30 else -1]
    assert sentences(*(LabelingFunction(str(n), body) for n, body in enumerate(pair))) == [
        "Votes yes when age is over 70.",
        "Votes no when age is under 30.",
    ]


@pytest.mark.parametrize("source", ["gone", "edited"])
def test_a_rule_without_its_source_is_described_by_its_votes(tmp_path, source):
    file = tmp_path / "rules.py"
    file.write_text(
        "young = lambda x, t: 1 if x.age < t else -1\n"
        "sales = lambda x: 1 if any(word in x.text for word in ('win', 'cash')) else -1\n"
        "chat = lambda x: 0 if 'you' in x['text'].split(sep=' ') else -1\n"
    )
    rules = runpy.run_path(str(file))
    file.write_text(
        ""
        if source == "gone"
        else file.read_text().replace("<", ">").replace("win", "see").replace("you", "me")
    )
    lfs = (
        SoftLabelingFunction("young", rules["young"], params={"t": 40}),
        *(LabelingFunction(name, rules[name]) for name in ("sales", "chat")),
    )
    assert sentences(*lfs) == [
        "Votes yes when age is under 40.",
        "Votes yes on the basis of text. Its keywords: “win” and “cash”.",
        "Votes no on the basis of text. Its keywords: “you”.",
    ]
