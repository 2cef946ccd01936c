from pathlib import Path

import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction

from warm_snorkel import WarmError
from warm_snorkel.files import RulesFile, load_rules, read_table

RULE = """\
from warm_snorkel import soft_labeling_function

@soft_labeling_function(params={"age": 60})
def old(x, age):
    return 2 if x.Age > age else -1

"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "my rules.py").write_text(text, encoding="utf-8")
        return load_rules(tmp_path / "my rules.py")

    return load


def test_rules_may_import_a_neighbour_and_keep_a_main_block(load, tmp_path):
    (tmp_path / "ward_names.py").write_text("NAMES = ['low', 'mid', 'high']")
    rules = load(
        f"\ufeff{RULE}from ward_names import NAMES as classes\nlfs = [old]\nif __name__ == '__main__': 1 / 0"
    )
    assert [lf.name for lf in rules.lfs] == ["old"]
    assert rules.classes == ["low", "mid", "high"]
    assert list(rules.match_columns(pd.DataFrame(columns=["age", "Sex"]))) == ["Age", "Sex"]


def test_without_names_the_votes_give_the_number_of_classes(load):
    rules = load(RULE + "lfs = [old]")
    assert rules.cardinality(pd.DataFrame({"Age": [40, 70]})) == 3
    assert rules.cardinality(pd.DataFrame({"Age": [40, 50]})) == 2
    with pytest.raises(WarmError, match=r"give only 0 to 2.*classes = "):
        rules.class_id("3", 3)
    with pytest.raises(WarmError, match="To use names, add classes"):
        rules.class_id("high")


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("", r"lfs = \[old\]"),
        ("lfs = [old", "line 7 is not valid Python"),
        ("lfs = [older]", "line 7: NameError"),
        ("lfs = [len]", "'len' in lfs is not a labeling function"),
        ("lfs = [old]\nclasses = 'ab'", "classes must be a list"),
        ("lfs = [old]\nclasses = ['ill', 'Ill']", "differ in more than letter case"),
    ],
)
def test_a_mistake_is_named(load, ending, cause):
    with pytest.raises(WarmError, match=cause):
        load(RULE + ending)


def test_numbers_as_names_are_never_taken_for_ids():
    rules = RulesFile(Path("rules.py"), [], ["1", "2", "3"])
    assert [rules.class_id(value) for value in (1, "2", 3.0)] == [0, 1, 2]
    with pytest.raises(WarmError, match="'0' is not a class"):
        rules.class_id(0)


@pytest.mark.parametrize("text", ["Ward 3, May\nAge,note\n63,fine\n", "Age,all\nAge,note,bed\n63,fine,2\n"])
def test_the_columns_that_rules_read_tell_the_header_from_a_title(load, tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    assert read_table(tmp_path / "t.csv", rules=load(RULE + "lfs = [old]"))["Age"].tolist() == [63]


def test_a_column_that_pandas_would_hide_from_a_rule_is_refused(load):
    table = pd.DataFrame({"Size": [70]})
    rules = load(RULE.replace("x.Age", "x.size") + "lfs = [old]")
    with pytest.raises(WarmError, match=r'line 5: .*Write \["size"\]'):
        rules.cardinality(rules.match_columns(table))
    assert list(load(RULE.replace("x.Age", "x['size']") + "lfs = [old]").match_columns(table)) == ["size"]


def test_a_class_that_only_the_last_row_has_is_counted(monkeypatch):
    monkeypatch.setattr("warm_snorkel.files.rules_file.ROWS_AT_ONCE", 2)
    rules = RulesFile(Path("rules.py"), [LabelingFunction("said", lambda x: x.said)])
    assert rules.cardinality(pd.DataFrame({"said": [0, 1, -1, 0, 3]})) == 4
