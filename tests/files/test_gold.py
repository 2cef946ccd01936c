import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction
from snorkel.preprocess import preprocessor

from warm_snorkel.files.gold import GoldFinder

CLASSES = ["healthy", "disease"]
CODINGS = {
    "0/1": [0, 1],
    "reversed": [1, 0],
    "1/2": [1, 2],
    "signs": [-1, 1],
    "yes/no": ["No", "yes"],
    "letters": ["B", "M"],
    "booleans": [False, True],
}
LFS = [LabelingFunction(name, lambda x, name=name: int(x[name] > 0.5)) for name in "abc"]


def clinic(seed=0, share=0.45, rows=600):
    """Three measurements, and binary features that are right half, 70% and 85% of the time."""
    generator = np.random.default_rng(seed)
    truth = (generator.random(rows) < share).astype(int)
    table = pd.DataFrame({name: generator.normal(truth, 0.8) for name in "abc"})
    for name, right in [("male", 0.5), ("smokes", 0.7), ("rapid_result", 0.85)]:
        table[name] = np.where(generator.random(rows) < right, truth, 1 - truth)
    return table, truth


def first(truth, count=30):
    return dict(enumerate(truth[:count]))


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_any_name_and_coding_is_found_from_the_answers_and_never_from_the_votes(coding, gaps):
    table, truth = clinic()
    column = pd.Series(np.array(CODINGS[coding])[truth])
    table["v7"] = column.mask(np.random.default_rng(1).random(len(table)) < gaps)
    for finder in (GoldFinder(table, CLASSES, LFS), GoldFinder(table, None)):
        assert (finder.evident, finder.giving({}), finder.giving(first(truth))) == ([], [], ["v7"])


@pytest.mark.parametrize(
    "name", ["target", "y", "Class", "outcome", "is_disease", "hasDisease", "expert_label", "Gold standard"]
)
def test_a_telling_name_hides_a_column_of_few_values(name):
    table, truth = clinic()
    assert GoldFinder(table.assign(**{name: truth}), CLASSES).evident == [name]
    assert GoldFinder(table.assign(**{name: table["a"]}), CLASSES).evident == []


@pytest.mark.parametrize("name", ["result", "category", "earlier_outcome", "disease_in_family", "value"])
def test_a_name_that_only_hints_hides_nothing(name):
    table, truth = clinic()
    assert GoldFinder(table.assign(**{name: truth}), CLASSES, LFS).evident == []


def test_class_names_hide_a_column_unless_many_columns_hold_them():
    table = pd.DataFrame({"smokes": ["yes", "no", "no"], "state": [" Ill", None, "n/a"], "label": [0, 1, 1]})
    assert GoldFinder(table, ["well", "ill"]).evident == ["state", "label"]
    assert GoldFinder(table, ["no", "yes"]).evident == ["label"]


def test_without_class_names_the_votes_say_how_many_values_are_few():
    table = pd.DataFrame({"guess": np.arange(50) % 10, "target": np.arange(50) // 5})
    assert GoldFinder(table, None, [LabelingFunction("guess", lambda x: x.guess)]).evident == ["target"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("share", [0.45, 0.08, 0.01])
def test_honest_binary_features_stay(seed, share):
    table, truth = clinic(seed, share)
    finder = GoldFinder(table.assign(site="north"), CLASSES, LFS)
    assert finder.evident == []
    for answers in (5, 30, 300):
        assert finder.giving(first(truth, answers)) == []


@pytest.mark.parametrize("pre", [[], [preprocessor(name="same")(lambda x: x)]])
def test_a_column_that_a_rule_reads_stays(pre):
    table, truth = clinic(rows=40)
    table = table.assign(disease=truth, biopsy=truth, diagnosis=truth, gold=truth)
    lfs = [LabelingFunction(n, lambda x, n=n: int(x[n]), pre=pre) for n in ("biopsy", "diagnosis", "gold")]
    finder = GoldFinder(table, CLASSES, lfs)
    assert (finder.evident, finder.giving(first(truth))) == (["disease", "gold"], [])


@pytest.mark.parametrize(("slips", "needed"), [(0, 20), (1, 40), (2, 60)])
def test_each_of_an_experts_slips_takes_twenty_more_answers(slips, needed):
    table, truth = clinic()
    finder, answers = GoldFinder(table.assign(v7=truth), CLASSES, LFS), truth ^ (table.index < slips)
    assert (finder.giving(first(answers, needed - 1)), finder.giving(first(answers, needed))) == ([], ["v7"])


def test_grades_of_a_class_give_the_answers_and_other_rows_answers_are_passed_over():
    table, truth = clinic()
    grade = truth * (1 + np.arange(len(truth)) % 3)
    assert GoldFinder(table.assign(num=grade), CLASSES, LFS).giving(first(truth) | {-5: 1}) == ["num"]


def test_vectors_and_empty_columns_are_passed_over():
    table, _ = clinic(rows=40)
    assert GoldFinder(table.assign(vector=[np.ones(2)] * 40, target=np.nan), CLASSES, LFS).evident == []
