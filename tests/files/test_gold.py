import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction

from warm_snorkel.files import gold_columns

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
    """Three measurements, and binary features that are right half, 70% and 80% of the time."""
    generator = np.random.default_rng(seed)
    truth = (generator.random(rows) < share).astype(int)
    table = pd.DataFrame({name: generator.normal(truth, 0.8) for name in "abc"})
    for name, right in [("male", 0.5), ("smokes", 0.7), ("angina", 0.8)]:
        table[name] = np.where(generator.random(rows) < right, truth, 1 - truth)
    return table, truth


def first(truth, count=30):
    return dict(enumerate(truth[:count]))


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_any_name_and_coding_is_found_from_the_votes_and_from_the_answers(coding, gaps):
    table, truth = clinic()
    column = pd.Series(np.array(CODINGS[coding])[truth])
    table["v7"] = column.mask(np.random.default_rng(1).random(len(table)) < gaps)
    assert gold_columns(table, CLASSES, lfs=LFS) == ["v7"]
    assert gold_columns(table, CLASSES, lfs=LFS[:1]) == ["v7"]
    assert gold_columns(table, None, answers=first(truth)) == ["v7"]


@pytest.mark.parametrize(
    "name", ["target", "y", "Class", "outcome", "is_disease", "hasDisease", "final_label"]
)
def test_a_telling_name_needs_no_votes(name):
    table, truth = clinic()
    assert gold_columns(table.assign(**{name: truth}), CLASSES) == [name]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("share", [0.45, 0.08])
def test_honest_binary_features_stay(seed, share):
    table, truth = clinic(seed, share)
    for answers in (0, 5, 30, 300):
        assert gold_columns(table, CLASSES, lfs=LFS, answers=first(truth, answers)) == []


def test_a_name_alone_does_not_condemn_a_column():
    table, truth = clinic()
    table = table.assign(y=table["a"], **{"class": np.arange(len(table)) % 3}, target=table["male"])
    assert gold_columns(table, CLASSES, lfs=LFS, answers=first(truth)) == []


def test_a_column_that_a_rule_reads_stays():
    table, truth = clinic()
    table = table.assign(disease=truth, biopsy=truth)
    lfs = [*LFS, LabelingFunction("biopsy", lambda x: x.biopsy)]
    assert gold_columns(table, CLASSES, lfs=lfs, answers=first(truth)) == ["disease"]


def test_an_experts_slips_do_not_clear_gold_labels():
    table, truth = clinic()
    answers = {row: class_id ^ (row % 10 == 0) for row, class_id in first(truth).items()}
    assert gold_columns(table.assign(v7=truth), CLASSES, lfs=LFS, answers=answers) == ["v7"]


def test_grades_of_a_class_and_flags_for_one_class_among_several():
    table, truth = clinic()
    grade = truth * (1 + np.arange(len(truth)) % 3)
    assert gold_columns(table.assign(num=grade), CLASSES, lfs=LFS, answers=first(truth, 40)) == ["num"]
    flagged = table[["male"]].assign(kind=(grade + 1) % 4, v7=grade == 0)
    assert gold_columns(flagged, list("wxyz"), answers=first(grade, 40)) == ["kind", "v7"]


def test_vectors_and_empty_columns_are_passed_over():
    table, _ = clinic(rows=40)
    assert gold_columns(table.assign(vector=[np.ones(2)] * 40, target=np.nan), CLASSES, lfs=LFS) == []
