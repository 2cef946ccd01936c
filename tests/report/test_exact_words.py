"""Random rules: what is said of each, read back from its words, must be true of its real votes."""

import operator
import random
import re

import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import PandasLFApplier

from tests.report.support import sentences_of, taught
from warm_snorkel import SoftLabelingFunction

CLASSES = ["low", "mid", "high"]
WORDS = ["win", "winter", "Win", "free", "care", "now"]
NUMBER = r"-?\d[\d.]*(?:e[-+]\d+)?"
FUNCTIONS = {"abs": abs, "max": max, "min": min, "len": len, "nan": np.nan}


def ward(seed, size=150):
    generator = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": generator.integers(20, 90, size),
            "pulse": generator.normal(60, 15, size),
            "dose": np.where(generator.random(size) < 0.2, np.nan, generator.integers(1, 99, size)),
            "grade": generator.integers(1, 5, size),
            "sex": generator.choice(["F", "M"], size),
            "unit": generator.choice(np.array(["a", "b", "c", None]), size),
            "smoker": generator.random(size) < 0.4,
            "note": [" ".join(generator.choice(WORDS, n)) for n in generator.integers(1, 6, size)],
        }
    )


def quantity(draw, depth=2):
    if not depth or draw.random() < 0.45:
        return draw.choice(["x.age", "x.pulse", "x['dose']", "age", "len(x.note)", "len(x.note.split())"])
    first, second = quantity(draw, depth - 1), quantity(draw, depth - 1)
    forms = [f"({first} {sign} {second})" for sign in "+-*"] + [f"({first} / x.grade)", f"({first} - 50)"]
    return draw.choice([*forms, f"abs({first} - 1234.5678)", f"max({first}, {second})", f"(-{first}) ** 2"])


def condition(draw, depth=2):
    if depth and draw.random() < 0.55:
        first, second = condition(draw, depth - 1), condition(draw, depth - 1)
        return draw.choice([f"({first} and {second})", f"({first} or {second})", f"(not {first})"])
    sign, word = draw.choice(["<", "<=", ">", ">="]), draw.choice(WORDS)
    text = draw.choice(["x.note", "x.note.lower()", "x.note.split()", "x.note.lower().split()"])
    return draw.choice(
        [
            *["near"] * 4,
            f"{quantity(draw)} {sign} {draw.randint(1, 90)}",
            f"{draw.randint(1, 90)} {sign} {quantity(draw, 1)}",
            f"30 < {quantity(draw, 0)} <= t",
            f"x.sex {draw.choice(['==', '!='])} 'F'",
            f"x.unit {draw.choice(['==', '!='])} 'a'",
            f"x.unit {draw.choice(['in', 'not in'])} ('b', 'c')",
            f"x.grade {draw.choice(['in (1, 4)', 'in {2, 3}', '!= 2'])}",
            f"pd.{draw.choice(['isna', 'notna'])}(x.{draw.choice(['dose', 'unit'])})",
            "x.smoker",
            f"{word!r} {draw.choice(['in', 'not in'])} {text}",
            f"any(word in {text} for word in {draw.sample(WORDS, 3)})",
            f"x.note.startswith({word!r})",
        ]
    )


def random_rule(draw, name, folder):
    def vote():
        return draw.choice([-1, 0, 1, 2])

    limit = draw.choice(["t", "t", "t", "t + x.grade", "2 * t - 50"])
    lines = [
        "age = x.age",
        draw.choice(["pass", "age += 10 * (x.sex == 'M')", "age = age - 50; age += x.grade"]),
        f"near = {quantity(draw)} {draw.choice(['<', '<=', '>', '>='])} {limit}",
        *(f"if {condition(draw)}: return {vote()}" for _ in range(draw.randint(0, 2))),
        f"return {draw.randint(0, 2)} if near else {vote()}",
    ]
    if draw.random() < 0.25:  # a handler keeps proxies away from the cells
        lines = ["try:", *(f"    {line}" for line in lines), "except KeyError:", "    return -1"]
    source = "def rule(x, t):\n" + "".join(f"    {line}\n" for line in lines)
    (file := folder / f"{name}.py").write_text(source)
    exec(compile(source, file, "exec"), scope := {"pd": pd})
    return SoftLabelingFunction(name, scope["rule"], params={"t": draw.randint(30, 70)})


TESTS = {
    "is under": operator.lt,
    "is at most": operator.le,
    "is over": operator.gt,
    "is at least": operator.ge,
    "is missing": lambda value, _: pd.isna(value),
    "is true": lambda value, _: value is True,
    "is": operator.eq,
    "contains": lambda text, part: text.find(part) >= 0,
    "includes": lambda words, word: list.count(words, word) > 0,
    "starts with": str.startswith,
}
DENIALS = {
    verb.replace("is", "is not", 1) if verb[:2] == "is" else "does not " + re.sub(r"s\b", "", verb): verb
    for verb in TESTS
}
VERB = "|".join(sorted([*TESTS, *DENIALS], key=len, reverse=True))


def value_of(words, row):
    for phrase, python in (
        (" in lower case", ".lower()"),
        (", split at spaces,", ".split()"),
        (r"the number of words in ([\w.]+(?:\(\))?)", r"len(\1.split())"),
        (r"the length of (\w+)", r"len(\1)"),
        ("to the power", "**"),
    ):
        words = re.sub(phrase, python, words)
    return eval(words.translate(str.maketrans("\u00d7\u00f7\u2212“”", "*/-''")), dict(FUNCTIONS), row)


def holds(words, row):
    """Read a condition as a person would. A piece without a subject or a verb takes its neighbour's."""
    pieces, links, depth = [""], set(), 0
    for token in re.split(r"( and | or |(?<=[\d”]), |[()])", words):
        depth += (token == "(") - (token == ")")
        if not depth and token in (" and ", " or ", ", "):
            pieces.append("")
            links.add(token)
        else:
            pieces[-1] += token
    assert not {" and ", " or "} <= links, words
    outcomes, subject, verb = [], None, None
    for piece in pieces:
        claim = re.fullmatch(rf"(.*?) ?\b({VERB})\b ?(.*)", piece)
        if claim and claim[1].count("(") > claim[1].count(")"):
            outcomes.append(holds(piece[1:-1], row))
            continue
        subject, verb, other = (claim[1] or subject, claim[2], claim[3]) if claim else (subject, verb, piece)
        test = TESTS[DENIALS.get(verb, verb)]
        outcomes.append(
            bool(test(value_of(subject, row), other and value_of(other, row))) != (verb in DENIALS)
        )
    return any(outcomes) if " or " in links else all(outcomes)


def vote_by(sentence, row):
    plain = re.sub(rf" \(was {NUMBER}\)|\. Its keywords.*| on every row", "", sentence).removesuffix(".")
    for clause in plain.removeprefix("Votes ").split(". Otherwise it votes "):
        name, _, when = clause.partition(" when ")
        if not when or holds(when, row):
            return CLASSES.index(name)
    return -1


@pytest.fixture(scope="module", params=[(3, "bayes"), (1, "paper")], ids=str)
def model(request, tmp_path_factory):
    seed, method = request.param
    draw, folder, table = random.Random(seed), tmp_path_factory.mktemp("rules"), ward(seed)
    lfs = [random_rule(draw, f"rule_{number}", folder) for number in range(30)]
    return taught(lfs, table, (table.age.head(10) - 20) // 24, cardinality=3, method=method)


def test_each_sentence_gives_the_real_votes_on_the_pool_and_on_new_rows(model):
    table = pd.concat([model.rows(model.labels().index), ward(99, 50)], ignore_index=True)
    real, rows = PandasLFApplier(model.lfs).apply(table, progress_bar=False), table.to_dict("records")
    sentences = sentences_of(model, classes=CLASSES)
    worded = [at for at, each in enumerate(sentences) if each[:5] == "Votes" and "computed" not in each]
    assert len(worded) >= 15
    assert any("(was " in sentences[at] for at in worded)
    for at, sentence in enumerate(sentences):
        if at in worded:
            assert [vote_by(sentence, row) for row in rows] == real[:, at].tolist(), sentence
        elif sentence.startswith("Can vote"):
            cast = {CLASSES[vote] for vote in real[:150, at] if vote >= 0}
            assert set(re.findall(r"\b(?:low|mid|high)\b", sentence)) == cast


def test_each_reason_is_true_and_names_its_values_rightly(model):
    named = 0
    for label, row in model.rows(range(12)).to_dict("index").items():
        for lf, because in zip(model.lfs, model.explain(label).because, strict=False):
            for test in filter(None, because.split(" and ")):
                sides = re.split(" (?:not )?[<>]=? ", test)
                numbers = re.sub(r"(^|[<>]=? )[^<>]*? = ", r"\1", test)
                assert eval(numbers.replace(" not ", " "), dict(FUNCTIONS)) != (" not " in test), because
                for name, _, value in (side.rpartition(" = ") for side in sides if " = " in side):
                    named += 1
                    found = eval(name, dict(FUNCTIONS), row | lf.params)
                    assert found == pytest.approx(float(value), rel=1e-5, nan_ok=True), because
    assert named > 100


def test_compared_values_are_what_their_name_says(model):
    rows, named = model.rows(model.labels().index).to_dict("index"), 0
    for lf in model.lfs:
        values = model.compared_values(lf.name, "t")
        if values is not None and values.name != "a computed value":
            named += 1
            expected = [eval(values.name, dict(FUNCTIONS), rows[row]) for row in values.dropna().index]
            np.testing.assert_allclose(values.dropna(), expected, atol=1e-6, err_msg=values.name)
    assert named >= 10
