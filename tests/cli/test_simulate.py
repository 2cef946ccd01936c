from pathlib import Path

import pandas as pd

SIMULATE = "simulate table.csv --rules rules.py --gold outcome --id patient"


def test_the_curves_stand_beside_their_peers(warm, clinic):
    result = warm(f"{SIMULATE} --questions 20 --out curves.csv --report report.html")
    curves = pd.read_csv("curves.csv", index_col="answers")
    assert list(curves) == ["WARM", "Snorkel", "Majority vote", "Active learning", "Forest", "SVM", "By hand"]
    assert curves.index.tolist() == list(range(21))
    assert curves.loc[20, "WARM"] > curves.loc[20, ["Snorkel", "Majority vote"]].max()
    assert f"{curves.loc[20, 'WARM']:.1%}" in result.out
    assert "simulated" in Path("report.html").read_text(encoding="utf-8")


def test_two_rules_and_missing_values_in_the_gold_column(warm, clinic):
    Path("rules.py").write_text(Path("rules.py").read_text() + "lfs = lfs[:2]")
    clinic.assign(outcome=clinic["outcome"].head(10)).to_csv("table.csv", index=False)
    result = warm(SIMULATE)
    assert "Accuracy on 10 rows" in result.out
    assert "needs three rules" in result.out


def test_rules_cannot_read_the_gold_column(warm, clinic):
    Path("rules.py").write_text(Path("rules.py").read_text().replace("x.age", "len(x.outcome)"))
    result = warm(SIMULATE)
    assert result.status == 1
    assert "outcome" in result.err


def test_minus_one_is_an_unknown_gold_label(warm, clinic):
    known = (clinic["outcome"] == "Disease").astype(int)
    clinic.assign(outcome=known.where(clinic.index < 10, -1)).to_csv("table.csv", index=False)
    assert "Accuracy on 10 rows" in warm(SIMULATE).out
