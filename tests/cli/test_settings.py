import html
import io
import re
from pathlib import Path

import pandas as pd
import pytest

JOB = "table.csv --rules rules.py --answers answers.csv"
FLAGS = "--id patient --features age,dip --gold outcome --seed 3"
REPLIES = "1\n0\n0\n1\n0\n"


def labels(warm, flags=""):
    result = warm(f"label {JOB} --out labels.csv {flags}")
    assert result.status == 0, result.err
    return Path("labels.csv").read_text()


@pytest.mark.parametrize("flags", [FLAGS, "--features all", "--method paper"])
@pytest.mark.slow
def test_label_and_ask_reuse_what_ask_used(warm, clinic, flags):
    warm(f"ask {JOB} {flags}", REPLIES)
    assert labels(warm) == labels(warm, flags) != labels(warm, "--features none --method bayes")
    warm(f"ask {JOB}", REPLIES)
    warm(f"ask {JOB.replace('answers.csv', 'sitting.csv')} {flags}", REPLIES * 2)
    assert Path("answers.csv").read_text() == Path("sitting.csv").read_text()


def test_simulate_and_suggest_reuse_them_too(warm, clinic):
    warm(f"ask {JOB} {FLAGS}", REPLIES * 3)
    warm(f"simulate {JOB} --questions 3 --out reused.csv")
    warm(f"simulate table.csv --rules rules.py {FLAGS} --questions 3 --out given.csv")
    assert Path("reused.csv").read_text() == Path("given.csv").read_text()
    assert "Using --features age,dip" in warm(f"suggest {JOB}").err


def test_a_flag_overrides_aloud_and_ask_keeps_it(warm, clinic):
    warm(f"ask {JOB} {FLAGS}", REPLIES)
    assert "was asked with --features age,dip" in warm(f"ask {JOB} --features pulse", "1\n").out
    pd.read_csv("answers.csv", dtype=str)[::-1].to_csv("answers.csv", index=False, sep=";")
    assert labels(warm) == labels(warm, "--features pulse --seed 3")


def test_recorded_settings_that_no_longer_apply_are_dropped(warm, clinic):
    warm(f"ask {JOB} {FLAGS}", REPLIES)
    clinic.drop(columns="outcome").to_csv("table.csv", index=False)
    assert labels(warm, "--method nashaat").count(",answer") == 5


def test_a_damaged_record_is_named(warm, clinic):
    Path("answers.csv").write_text("row,label,asked_with\n0,1,all\n")
    assert "line 2: in the column 'asked_with'" in warm(f"label {JOB} --out labels.csv").err


def test_a_column_that_gives_the_answers_is_shown_but_is_no_feature(warm, clinic):
    table = clinic.drop(columns="outcome").assign(male=clinic.index % 2)
    table.assign(v7=(clinic["outcome"] == "Healthy") + 1).to_csv("table.csv", index=False)
    shown = warm(f"ask {JOB} --id patient --features all", "1\n").out
    assert "male: " in shown and "v7: " in shown and "hidden" not in shown
    clinic[["patient", "outcome"]].head(30).to_csv("answers.csv", index=False, header=["patient", "label"])
    leaky = labels(warm, "--features all")
    assert "may hold gold labels" in warm(f"label {JOB} --out labels.csv --features age,v7").err
    table.to_csv("table.csv", index=False)
    assert leaky == labels(warm, "--features all")


@pytest.mark.parametrize("flags", ["", "--features all"])
@pytest.mark.slow
def test_with_ids_the_order_of_the_rows_does_not_matter(warm, clinic, flags):
    questions, results = [], []
    for table in (clinic, clinic.sort_values("outcome"), clinic.sample(frac=1, random_state=0)):
        table.to_csv("table.csv", index=False)
        Path("answers.csv").unlink(missing_ok=True)
        shown = (
            warm(f"ask {JOB} --id patient {flags}", REPLIES).out + warm(f"ask {JOB} --audit 3", REPLIES).out
        )
        questions.append(re.findall(r": patient (\d+)", shown))
        labels(warm)
        results.append(pd.read_csv("labels.csv", index_col="patient").sort_index())
    assert questions[0] == questions[1] == questions[2]
    for result in results[1:]:
        pd.testing.assert_frame_equal(result, results[0], atol=1e-5)


def test_rules_pasted_from_the_report_do_not_count_the_answers_twice(warm, clinic):
    gold = clinic[["patient", "outcome"]].rename(columns={"outcome": "label"})
    gold.head(20).to_csv("answers.csv", index=False)
    warm(f"ask {JOB} --audit 4", REPLIES)
    labels(warm, "--report report.html")
    written = Path("rules.py").read_text()
    page = html.unescape(Path("report.html").read_text(encoding="utf-8"))
    lines = iter(re.findall(r"params=\{.*\}", page.partition('id="values"')[2]))
    pasted = re.sub(r"params=\{.*\}", lambda _: next(lines), written)
    assert pasted != written

    saved, results = pd.read_csv("answers.csv", dtype=str), []
    for rules in (written, pasted):
        Path("rules.py").write_text(rules)
        saved[::-1].to_csv("answers.csv", index=False)
        questions = re.findall(r": patient (\d+)", warm(f"ask {JOB}", REPLIES).out)
        results.append((questions, labels(warm)))
    assert results[0] == results[1]


def add_settings(text):
    Path("rules.py").write_text(f"{Path('rules.py').read_text()}\nsettings = {text}\n")


def test_the_rules_file_gives_the_settings_and_a_flag_overrides_them(warm, clinic):
    flags = f"{FLAGS} --costs disease=4 --class-balance 0.7,0.3"
    warm(f"ask {JOB.replace('answers.csv', 'flags.csv')} {flags}", REPLIES)
    add_settings(
        '{"id": "patient", "features": ("AGE", "dip"), "gold": "outcome", "seed": 3, "costs": {1: 4},'
        ' "class_balance": {"Disease": 0.3}, "show": ["pulse"], "blind": True}'
    )
    shown = warm(f"ask {JOB}", REPLIES).out
    assert ("pulse: " in shown, "age: " in shown, "Because" in shown) == (True, False, False)
    assert pd.read_csv("answers.csv")["patient"].tolist() == pd.read_csv("flags.csv")["patient"].tolist()
    assert labels(warm) == labels(warm, flags) != labels(warm, "--features none")
    assert "Because" in warm(f"ask {JOB} --no-blind").out


def test_an_edit_to_the_rules_file_overrides_what_was_asked_with_aloud(warm, clinic):
    warm(f"ask {JOB} --features age", REPLIES)
    add_settings('{"features": ["dip"]}')
    assert "--features dip from the rules file, though" in warm(f"label {JOB} --out labels.csv").out
    assert labels(warm) == labels(warm, "--features dip")


def test_costs_move_labels_and_no_probability(warm, clinic):
    Path("answers.csv").write_text("row,label\n")
    plain, costly = (
        pd.read_csv(io.StringIO(labels(warm, flags)))
        for flags in ("--class-balance 1,1", "--class-balance 1,1 --costs disease=50")
    )
    assert (costly["label"] == "disease").sum() > (plain["label"] == "disease").sum()
    assert labels(warm, "--class-balance disease=5%") == labels(warm, "--class-balance 19,1") != labels(warm)
    labels(warm, "--costs Balanced")


def test_an_embedding_function_in_the_rules_file_serves_label_and_predict(warm, clinic):
    clinic.assign(note=clinic["outcome"].str[:3] + clinic["patient"]).to_csv("table.csv", index=False)
    with Path("rules.py").open("a") as rules:
        rules.write(
            "from warm_snorkel import Embed\ndef first(cells): return [[ord(c[0]), 1] for c in cells]"
        )
    add_settings('{"features": ["age", Embed("note", first)]}')
    warm(f"ask {JOB}", REPLIES)
    assert labels(warm, "--features age,note") != labels(warm, "--save model.json")
    assert warm("predict table.csv --rules rules.py --model model.json --out p.csv").status == 0
    is_free = pd.read_csv("labels.csv")["source"] != "answer"
    pd.testing.assert_frame_equal(pd.read_csv("p.csv")[is_free], pd.read_csv("labels.csv")[is_free])


@pytest.mark.parametrize(
    ("settings", "flags", "cause"),
    [
        ('{"feature": "all"}', "", "rules.py: the setting 'feature' is unknown. Did you mean 'features'"),
        ('["age"]', "", "settings must be a dict"),
        ('{"seed": "one"}', "", "'seed' cannot be 'one'"),
        ('{"features": [1]}', "", "'features' cannot be [1]"),
        ('{"gold": "outcom"}', "", "Did you mean 'outcome'"),
        ('{"costs": {"sick": 3}}', "", "'sick' is not a class"),
        ("{}", "--costs 10", "CLASS=10 or balanced"),
        ("{}", "--costs disease=-1", "'-1' is not a number above 0"),
        ("{}", "--costs disease=2 --costs 1=3", "named twice"),
        ("{}", "--class-balance 0.1", "a share for each of the 2 classes"),
        ("{}", "--class-balance disease=10", "leaves nothing"),
        ("{}", "--embed notes", "Did you mean 'note'"),
        ("{}", "--embed outcome --gold outcome", "cannot be a feature"),
    ],
)
def test_a_wrong_setting_is_named(warm, clinic, settings, flags, cause):
    add_settings(settings)
    assert cause in warm(f"label table.csv --rules rules.py --out labels.csv {flags}").err


def test_a_rules_file_may_have_its_own_use_for_the_name(warm, clinic):
    add_settings('{"oldest": 90}\nOLDEST = settings["oldest"]')
    assert warm("label table.csv --rules rules.py --out labels.csv").status == 0
