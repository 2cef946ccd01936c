import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from warm_snorkel import ColumnarLFApplier, WARMLabelModel
from warm_snorkel.files import load_rules

LABEL = "label table.csv --answers answers.csv --out labels.csv"
HEAD = """\
# Règles: label each patient
import numpy as np
import torch
from warm_snorkel import Param, SoftLabelingFunction, soft_labeling_function

classes = ["healthy", "disease"]

def above(name, value_of, t):
    return SoftLabelingFunction(name, lambda x, t: int(value_of(x) > t), params={"t": t})

def age(x): return x.age
def slow(x): return -x.pulse
def both(x, t): return 1 if x.age > t[0] and x.pulse < t[1] else 0
def keyed(x, t): return 1 if x.age > t["âge"] and x.pulse < t["pulse"] else 0
"""
REACHABLE = {
    "plain and negative": "lfs = [above('â', age,   40), above('b', slow, -165.0)]  # 40, -165",
    "constants": "OLD: int = 40\nLIMITS = {'slow': -1_65}\n"
    "lfs = [above('a', age, OLD), above('b', slow, LIMITS['slow'])]",
    "loop": "lfs = [above(f.__name__, f, t) for f, t in [(age, 40), (slow, -165)]]",
    "equal literals": "lfs = [above('a', age, 40), above('b', lambda x: 200 - x.pulse, 40)]",
    "shared": "T = Param(40, bounds=(40, 90))\n"
    "lfs = [above('a', age, T), above('b', lambda x: x.age + 1, T)]",
    "list": "lfs = [SoftLabelingFunction('a', both, params=dict(t=[\n  40,  # years\n  175,\n]))]",
    "dict": "lfs = [SoftLabelingFunction('a', keyed, params={'t': {'âge': 40, 'pulse': 175}})]",
    "array": "T = (40, 175)\nlfs = [SoftLabelingFunction('a', both, params={'t': np.array(T)})]",
    "choices": "T = Param(40, choices=[40, 55, 70])\n"
    "lfs = [SoftLabelingFunction('a', lambda x, t: int(x.age > len(range(t))), params={'t': T})]",
    "tensor": "lfs = [SoftLabelingFunction('a', both, params={'t': torch.tensor([40.1, 175.])})]",
}
UNREACHABLE = {
    "computed": "lfs = [above('a', age, 4 * 10)",
    "two values": "T = 40\nlfs = [above('a', age, T), above('c', lambda x: 200 - x.pulse, T)",
    "feeds another": "T = 40\nlfs = [above('a', age, T), above('c', lambda x: x.dip, T / 30)",
    "read by a body": "T = 40\nlfs = [above('a', age, T), above('c', lambda x: x.dip + T, 41.25)",
}


@pytest.fixture(autouse=True)
def answers(clinic):
    clinic[["patient", "outcome"]].head(60).to_csv("answers.csv", index=False, header=["patient", "label"])


def votes(path, table):
    return ColumnarLFApplier(load_rules(path).lfs).apply(table, progress_bar=False)


@pytest.mark.parametrize("kind", REACHABLE)
def test_only_the_numbers_differ_and_the_votes_are_the_refined_ones(warm, clinic, kind):
    Path("rules.py").write_bytes(f"{HEAD}{REACHABLE[kind]}\n".replace("\n", "\r\n").encode())
    result = warm(f"{LABEL} --rules rules.py --write-rules new.py")
    assert (result.status, result.err) == (0, "")
    model = WARMLabelModel(lfs=load_rules("rules.py").lfs)
    model.fit(clinic.set_index("patient"))
    model.teach((clinic.set_index("patient")["outcome"].head(60) == "Disease").astype(int))
    assert (votes("rules.py", clinic) != model.votes()).any()
    np.testing.assert_array_equal(votes("new.py", clinic), model.votes())
    old, new = (Path(name).read_bytes() for name in ("rules.py", "new.py"))
    assert re.split(rb"-?\d[\d._]*", old) == re.split(rb"-?\d[\d._]*", new)
    assert re.findall(rb"#.*", old) == re.findall(rb"#.*", new)
    assert not re.search(rb"\.\d\d", new)  # the columns hold whole numbers


@pytest.mark.parametrize("kind", UNREACHABLE)
def test_a_number_out_of_reach_is_named_and_the_others_are_written(warm, clinic, kind):
    Path("rules.py").write_text(f"{HEAD}{UNREACHABLE[kind]}, above('b', slow, -165)]\n")
    result = warm(f"{LABEL} --rules rules.py --write-rules new.py")
    assert re.search(r"Rule 'a' is not rewritten with 't = \d\d", result.err)
    rules = load_rules("new.py").lfs
    assert rules[0].params["t"] == 40
    assert rules[-1].params["t"] > -165


def test_written_rules_count_their_answers_once_and_are_a_guess_for_others(warm, clinic):
    warm(f"{LABEL} --rules rules.py --write-rules new.py --save model.json")
    first = pd.read_csv("labels.csv")
    assert warm(f"{LABEL} --rules new.py --write-rules again.py").err == ""
    pd.testing.assert_frame_equal(pd.read_csv("labels.csv"), first)
    assert Path("again.py").read_text() == Path("new.py").read_text() != Path("rules.py").read_text()
    assert warm("predict table.csv --rules new.py --model model.json --out p.csv").err == ""

    def started_from(rows):
        rows[["patient", "outcome"]].to_csv("other.csv", index=False, header=["patient", "label"])
        shown = warm("label table.csv --answers other.csv --out labels.csv --rules new.py").out
        return float(re.search(r"old +years +(\S+)", shown)[1])

    assert started_from(clinic[5:90].iloc[::-1]) == 40
    assert started_from(clinic[100:130]) == load_rules("new.py").lfs[0].params["years"] != 40


@pytest.mark.parametrize(
    "rules",
    [
        "S = {'column': 'age', 't': 40}\nlfs = [above('a', lambda x: x[S['column']], S['t'])]",
        "T, ILL = 40, 1\n"
        "lfs = [SoftLabelingFunction('a', lambda x, t=T: ILL * (x.age > t), params={'t': T})]",
        "BASE = [above('a', age, 40)]\n"
        "lfs = [*BASE, above('b', lambda x: -x.pulse + 0 * sum(lf(x) for lf in BASE), -165)]",
    ],
    ids=["one dict", "one statement and a default", "a list of rules"],
)
def test_predict_takes_the_copy_though_a_body_reads_beside_the_numbers(warm, rules):
    Path("rules.py").write_text(f"{HEAD}{rules}\n")
    assert warm(f"{LABEL} --rules rules.py --write-rules new.py --save model.json").err == ""
    assert load_rules("new.py").lfs[0].params["t"] != 40
    assert warm("predict table.csv --rules new.py --model model.json --out p.csv")[::2] == (0, "")


def test_an_earlier_copy_is_replaced_but_never_the_rules_file_itself(warm):
    for _ in range(2):
        assert warm(f"{LABEL} --rules rules.py --write-rules new.py").status == 0
    assert "would overwrite an input" in warm(f"{LABEL} --rules rules.py --write-rules rules.py").err
