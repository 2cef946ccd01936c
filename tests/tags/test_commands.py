import json
import shutil

import pandas as pd
import pytest

from tests.cli.conftest import warm  # noqa: F401
from tests.tags.support import RULES, TAGS, fitted, gold, tickets, truth
from warm_snorkel import WARMMultiLabelModel
from warm_snorkel.files import load_rules

TABLE = tickets()
ANSWERS = {row: truth(TABLE.loc[row]) for row in range(60)}
JOB = "table.csv --rules rules.py --answers answers.csv"


@pytest.fixture
def run(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)
    shutil.copy(RULES, "rules.py")
    return request.getfixturevalue("warm")


def write_answers(cell_of):
    pd.DataFrame({"row": list(ANSWERS), "label": map(cell_of, ANSWERS.values())}).to_csv(
        "answers.csv", index=False
    )


def test_typed_tags_are_kept_and_an_empty_line_or_a_typo_is_no_answer(run):
    done = run(f"ask {JOB}", "0,2\n\nurgnet\nUrgent, refund\nn\ns\n1\nu\nq\n")
    assert done.status == 0, done.err
    assert "Saved: refund, angry" in done.out and "Withdrew the answer urgent" in done.out
    widget = (model := fitted(TABLE)).annotate(answers="answers.csv")
    assert model.answers.tolist() == [["refund", "angry"], ["refund", "urgent"], []]
    assert len(model.skipped) == 1 and widget.row not in model.answers
    assert "with 3 answers" in run(f"label {JOB} --out labels.csv").out


@pytest.mark.parametrize(
    "cell_of",
    [
        json.dumps,
        str,
        lambda tags: ", ".join(tags).upper() or "none",
        lambda tags: "|".join(tags) or "(none)",
    ],
    ids=["json", "python", "commas", "bars"],
)
def test_a_list_or_a_delimited_cell_gives_the_librarys_labels(run, cell_of):
    write_answers(cell_of)
    done = run(f"label {JOB} --out labels.csv")
    assert done.status == 0, done.err
    (model := fitted(TABLE)).teach(ANSWERS)
    labels = pd.read_csv("labels.csv")
    assert labels[TAGS].equals(model.labels()[TAGS])
    assert labels.filter(like="p_").to_numpy() == pytest.approx(model.labels().filter(like="p_"), abs=1e-3)


def test_an_unknown_tag_in_the_file_is_named_and_the_file_stays(run, tmp_path):
    write_answers(lambda tags: ";".join(tags).replace("angry", "angyr") or "none")
    before = (tmp_path / "answers.csv").read_bytes()
    done = run(f"ask {JOB}", "0\n")
    assert done.status and "'angyr' is not a tag. Did you mean 'angry'?" in " ".join(done.err.split())
    assert (tmp_path / "answers.csv").read_bytes() == before


def test_the_model_the_refined_rules_and_the_report_are_written(run, tmp_path):
    write_answers(json.dumps)
    outputs = "--out labels.csv --save model.json --write-rules refined.py --report report.html"
    done = run(f"label {JOB} {outputs}")
    assert done.status == 0, done.err
    assert load_rules("refined.py").lfs[1].params["hours"] == pytest.approx(48, abs=3)
    page = (tmp_path / "report.html").read_text()
    assert page.index("angry") < page.index("money_back") < page.index("waited_long") < page.index("shouts")
    (new := tickets(50, seed=1)).to_csv("new.csv", index=False)
    done = run("predict new.csv --rules rules.py --model model.json --out new-labels.csv")
    assert done.status == 0, done.err
    assert (pd.read_csv("new-labels.csv")[TAGS].to_numpy() == gold(new)).mean() > 0.95
    (model := WARMMultiLabelModel(TAGS, lfs=fitted(TABLE).lfs)).load("model.json", check_rules=False)
    assert (model.predict(new) == pd.read_csv("new-labels.csv")[TAGS].to_numpy()).all()


def test_an_audit_and_a_recheck(run):
    done = run(f"ask {JOB} --audit 5", "n\n" * 5)
    assert done.status == 0 and "urgent" in done.out.partition("Precision")[2], done.err
    write_answers(json.dumps)
    assert "Saved: refund, urgent, angry. It was" in run(f"ask {JOB} --recheck 1", "0 1 2\n").out


def test_a_rule_may_serve_two_tags_and_a_tag_may_have_none(run, tmp_path):
    with (tmp_path / "rules.py").open("a") as rules:
        rules.write('lfs = {"urgent": [waited_long, shouts], "angry": [shouts]}\n')
    write_answers(json.dumps)
    done = run(f"label {JOB} --out labels.csv --features text --report report.html")
    assert done.status == 0, done.err
    assert (pd.read_csv("labels.csv")[TAGS].to_numpy() == gold(TABLE)).mean(axis=0).min() > 0.9


def test_commands_that_need_classes_say_so(run):
    write_answers(json.dumps)
    assert "needs classes" in " ".join(run(f"suggest {JOB}").err.split())
