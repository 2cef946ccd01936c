"""Several experts, and asking again."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

LABEL = "label table.csv --rules rules.py --out labels.csv"
ASK = "ask table.csv --rules rules.py --answers answers.csv"


def answered():
    return pd.read_csv("labels.csv").query("source == 'answer'").set_index("row")["label"].to_dict()


def test_experts_in_one_file_or_several_are_weighed_and_beat_their_majority(warm, clinic):
    truth, generator = (clinic["outcome"] == "Disease").astype(int), np.random.default_rng(0)
    given = {
        name: truth ^ (generator.random(200) > accuracy).astype(int)
        for name, accuracy in {"ann": 0.97, "bob": 0.75, "cat": 0.6}.items()
    }
    for name, labels in given.items():
        labels.rename("label").to_csv(f"{name}.csv", index_label="row")
    result = warm(f"{LABEL} --answers ann.csv --answers bob.csv --answers cat.csv")
    assert result.err == ""
    apart = pd.read_csv("labels.csv")
    assert ((apart["label"] == "disease") == truth).mean() > ((sum(given.values()) > 1) == truth).mean()
    low, high = map(int, re.search(r"bob +200 +\d+% \((\d+)% to (\d+)%\)", result.out).groups())
    assert low < 100 * (given["bob"] == truth).mean() < high
    assert f"ann and bob disagree on {(given['ann'] != given['bob']).sum()} of 200" in result.out

    together = pd.concat(given, names=["Expert", "row"]).rename("label").reset_index()
    together.sample(frac=1, random_state=0).to_csv("answers.csv", index=False)
    assert warm(f"{LABEL} --answers answers.csv").err == ""
    pd.testing.assert_frame_equal(pd.read_csv("labels.csv"), apart, atol=1e-5)


def test_a_split_without_names_goes_to_the_majority(warm, clinic):
    Path("answers.csv").write_text("row,label\n0,healthy\n0,disease\n0,disease\n1,healthy\n")
    assert "line 2: '0' has another label" in warm(f"{LABEL} --answers answers.csv").err
    assert answered() == {0: "disease", 1: "healthy"}


@pytest.mark.parametrize("unsure", ["not sure", "Unsure", "?", "don\u2019t know", "can't tell", "SKIP", "-1"])
def test_not_sure_is_a_skip(warm, clinic, unsure):
    lines = f"row,label,annotator\n0,{unsure},ann\n0,1,bob\n1,{unsure},ann\n"
    Path("answers.csv").write_text(lines, encoding="utf-8")
    assert warm(f"{LABEL} --answers answers.csv").err == ""
    assert answered() == {0: "disease"}


def test_a_recheck_overrules_the_same_expert_and_erases_nothing(warm, clinic):
    clinic["outcome"].head(20).rename("label").to_csv("answers.csv", index_label="row")
    shown = warm(f"{ASK} --recheck 2", "0\nu\n1\n0\n").out
    first, _, again, second = map(int, re.findall(r"Recheck \d of 2: row (\d+)", shown))
    assert again == first
    assert "Because" not in shown
    assert len(pd.read_csv("answers.csv")) == 22
    assert warm(f"{LABEL} --answers answers.csv").err == ""
    assert (answered()[first], answered()[second]) == ("disease", "healthy")
    assert int(re.search(r": row (\d+)", warm(f"{ASK} --recheck 1").out)[1]) not in (first, second)


def test_a_second_expert_rechecks_and_cannot_undo_the_first(warm, clinic):
    warm(f"{ASK} --by Ann", "1\n")
    shown = warm(f"{ASK} --by Bob --recheck 1", "u\n0\n").out
    assert "nothing to undo" in shown
    assert "Ann and Bob disagree on 1 of 1" in shown
    saved = pd.read_csv("answers.csv")
    assert saved[["annotator", "label"]].to_numpy().tolist() == [["Ann", "disease"], ["Bob", "healthy"]]


def test_unsettled_disputes_are_listed_and_come_first_for_an_expert_who_has_not_seen_them(warm, clinic):
    Path("answers.csv").write_text("row,label,by\n3,0,ann\n3,1,bob\n8,1,ann\n8,0,bob\n")
    shown = warm(f"{LABEL} --answers answers.csv").out
    assert shown.count("cannot tell yet") == 2
    assert re.search("dispute on 2 rows: row '[38]', '[38]'", shown)
    assert "Dispute" not in warm(f"{ASK} --by Ann").out + warm(ASK).out

    shown = warm(f"{ASK} --by cat", "0\nu\n1\ns\n").out
    settled, _, again, skipped = re.findall(r"Dispute: row (\d+)", shown.partition("Question")[0])
    assert ({settled, skipped}, again) == ({"3", "8"}, settled)
    assert f"dispute on 1 row: row '{skipped}'" in shown
    assert pd.read_csv("answers.csv")["asked"].tolist() == [*["volunteered"] * 4, "recheck", "skipped"]


def test_an_audit_leaves_out_the_rows_on_which_experts_tie(warm, clinic):
    Path("answers.csv").write_text(
        "row,label,by,asked\n3,0,ann,audit\n3,1,bob,audit\n8,1,ann,audit\n9,1,bob,audit\n"
    )
    assert "on the evidence of 2 random rows" in warm(f"{LABEL} --answers answers.csv").out
