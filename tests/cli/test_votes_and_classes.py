"""Jobs that start from a column of votes or from the classes' names, and whose classes change halfway."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from warm_snorkel import Embed, WARMLabelModel, column_labeling_function
from warm_snorkel.files.settings import Settings
from warm_snorkel.frontend.opening import open_task

NAMES = ["billing", "login", "shipping"]
LABEL = "label t.csv --out out.csv"
ASK = "ask t.csv --answers a.csv"
RULES = """\
from warm_snorkel import soft_labeling_function

classes = {"billing": "about money", "login": None, "shipping": "about parcels"}

@soft_labeling_function(params={"least": 4.5})
def high(x, least):
    return 2 if x.z > least else -1

lfs = [high]
"""


@pytest.fixture
def tickets(tmp_path, monkeypatch):
    """The table in t.csv, whose `llm` is mostly right, and the true names."""
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(1)
    ids = np.arange(240) % 3
    table = pd.DataFrame(generator.normal(size=(240, 3)) + 4 * np.eye(3)[ids], columns=[*"xyz"]).round(2)
    said = np.where(generator.random(240) < 0.2, generator.integers(0, 3, 240), ids)
    table = table.assign(id=[f"t{row}" for row in range(240)], llm=np.array(NAMES, object)[said])
    table.to_csv("t.csv", index=False)
    return table, np.array(NAMES)[ids]


def answer(**labels):
    pd.DataFrame({"id": labels.keys(), "label": labels.values()}).to_csv("a.csv", index=False)


def labelled(warm, options):
    done = warm(f"{LABEL} {options}")
    assert done.status == 0, done.err
    return pd.read_csv("out.csv", index_col="id")


def classes_of(labels):
    return [name[2:] for name in labels if name.startswith("p_")]


def test_a_column_of_votes_is_a_whole_job(tickets, warm):
    table, truth = tickets
    answer(**{f"t{row}": truth[row] for row in range(30)})
    asked = warm(f"{ASK} --votes llm --features all", "s\nq\n")
    assert "Features: x, y, z." in asked.out and "gold" not in asked.out and "llm: " in asked.out
    labels = labelled(warm, "--answers a.csv --save m.json --report r.html")
    assert [*labels] == ["label", *(f"p_{name}" for name in NAMES), "source"]
    assert (labels["label"] == truth).mean() > (table["llm"] == truth).mean() + 0.05

    table[table["llm"] != "billing"].rename(columns={"llm": "LLM"}).to_csv("new.csv", index=False)
    assert warm("predict new.csv --model m.json --out p.csv").status == 0
    predicted = pd.read_csv("p.csv", index_col="id")
    unasked = labels[labels["source"] != "answer"].index.intersection(predicted.index)
    assert predicted.loc[unasked, "p_login"].to_numpy() == pytest.approx(
        labels.loc[unasked, "p_login"], abs=1e-4
    )
    model = WARMLabelModel(classes=NAMES, lfs=[column_labeling_function("llm", NAMES)])
    model.load("m.json")
    assert (np.array(NAMES)[model.predict(table)] == labels["label"])[labels["source"] != "answer"].all()


@pytest.mark.parametrize("options", ["--blind", "--blind --show llm,x", "--audit 2"])
def test_a_blind_expert_sees_no_column_of_votes(tickets, warm, options):
    shown = warm(f"{ASK} --votes llm {options}", "q\n").out
    assert "x: " in shown and "llm: " not in shown


def test_votes_may_be_headed_label_but_cannot_be_the_gold(tickets, warm):
    tickets[0].rename(columns={"llm": "label"}).to_csv("t.csv", index=False)
    assert "label: " in warm(f"{ASK} --votes label", "0\nq\n").out
    assert "label" in pd.read_parquet("a.rows.parquet")
    assert "cannot be --votes" in warm(f"{LABEL} --votes label --gold label").err


@pytest.mark.parametrize("classes", ["", "--classes billing,login,shipping"])
def test_an_untidy_column_gives_the_clean_result(tickets, warm, classes):
    table, _ = tickets
    untidy = table["llm"].copy()
    untidy[10:40] = [
        form.format(cell) for cell, form in zip(untidy[10:40], [" {} ", '"{}"', "{}."] * 10, strict=True)
    ]
    untidy[40:60] = untidy[40:60].str.upper()
    untidy[:4] = ["n/a", "-1", "Unknown", "I am sorry, but this ticket is unclear."]
    table.assign(llm=table["llm"].mask(table.index < 4)).to_csv("t.csv", index=False)
    clean = labelled(warm, f"--votes llm {classes}")
    table.assign(llm=untidy).to_csv("t.csv", index=False)
    assert "in 1 cell, such as 'I am sorry" in warm(f"{LABEL} --votes llm {classes}").err
    pd.testing.assert_frame_equal(pd.read_csv("out.csv", index_col="id"), clean)


def test_ids_vote_as_their_names_do(tickets, warm):
    table, _ = tickets
    table.loc[0, "llm"] = None
    table.assign(ids=table["llm"].map({name: at for at, name in enumerate(NAMES)})).to_csv(
        "t.csv", index=False
    )
    assert ",1.0\n" in Path("t.csv").read_text()
    by_name = labelled(warm, "--votes llm")
    pd.testing.assert_frame_equal(labelled(warm, "--votes ids --classes billing,login,shipping"), by_name)
    assert labelled(warm, "--votes ids")["p_2"].tolist() == by_name["p_shipping"].tolist()
    assert "--classes billing,login,shipping" in warm(f"{LABEL} --votes llm --votes ids").err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "Give --rules FILE, or --votes COL"),
        ("--classes a,b", "needs --embed COL or --features"),
        ("--votes lm", "Did you mean 'llm'?"),
        ("--votes x", "may not be classes"),
        ("--votes llm --classes ham,spam", "names no class in 240 cells"),
        ("--votes llm --classes login,Login", "two or more names"),
        ("--votes llm --merge login", "OLD=KEPT"),
        ("--votes llm --merge login=billing,billing=login", "back to itself"),
        ("--votes llm --merge logn=biling", "'biling' is not a class"),
        ("--votes llm --write-rules new.py", "needs --rules"),
        ("--rules r.py --classes login,billing,shipping", "in this order"),
    ],
)
def test_a_mistake_is_named(tickets, warm, options, cause):
    Path("r.py").write_text(RULES)
    done = warm(f"{LABEL} {options}")
    assert done.status == 1 and cause in done.err and not Path("out.csv").exists()


def test_a_rare_value_is_not_guessed_at(tickets, warm):
    table, _ = tickets
    table.loc[0, "llm"] = "biling"
    table.to_csv("t.csv", index=False)
    assert "'biling', which may not be classes" in warm(f"{LABEL} --votes llm").err
    assert classes_of(labelled(warm, "--votes llm --merge biling=billing")) == NAMES
    assert "biling" in classes_of(labelled(warm, "--votes llm --classes ...,biling"))


def test_found_classes_keep_their_meaning_as_the_table_changes(tickets, warm):
    table, _ = tickets
    warm(f"{ASK} --votes llm", "0\n1\n2\nq\n")
    given = pd.read_csv("a.csv", index_col="id")["label"]
    assert given.tolist() == NAMES
    table.replace({"llm": {"billing": "account"}}).to_csv("t.csv", index=False)
    labels = labelled(warm, "--answers a.csv")
    assert classes_of(labels) == [*NAMES, "account"]
    assert labels["label"][given.index].tolist() == NAMES


def test_stated_classes_do_not_grow(tickets, warm):
    warm(f"{ASK} --votes llm --classes login,billing", "0\nq\n")
    assert classes_of(labelled(warm, "--answers a.csv")) == ["login", "billing"]
    assert classes_of(labelled(warm, "--answers a.csv --classes ...,shipping")) == [
        "login",
        "billing",
        "shipping",
    ]


def test_an_answer_may_name_a_class_that_no_cell_holds(tickets, warm):
    answer(t0="abuse", t1="Login", t2="not sure")
    labels = labelled(warm, "--votes llm --answers a.csv")
    assert classes_of(labels) == [*NAMES, "abuse"] and labels["label"][:2].tolist() == ["abuse", "login"]
    for slip in ("biling", "1"):
        answer(t0=slip)
        assert f"--merge {slip}=CLASS" in warm(f"{LABEL} --votes llm --answers a.csv").err


def test_classes_are_renamed_and_merged_without_losing_an_answer(tickets, warm):
    warm(f"{ASK} --votes llm", "0\n1\n2\nq\n")
    assert "--merge login=CLASS" in warm(f"{LABEL} --answers a.csv --classes billing,shipping").err
    assert "Saved: account" in warm(f"{ASK} --merge login=account", "1\nq\n").out
    assert "Saved: shipping" in warm(f"{ASK} --merge account=billing", "1\nq\n").out
    given = pd.read_csv("a.csv", index_col="id")["label"]
    assert given.tolist() == [*NAMES, "account", "shipping"]
    labels = labelled(warm, "--answers a.csv --save m.json")
    assert classes_of(labels) == ["billing", "shipping"]
    assert labels["label"][given.index].tolist() == ["billing", "billing", "shipping", "billing", "shipping"]
    done = warm("predict t.csv --model m.json --out p.csv")
    unasked = labels["source"] != "answer"
    assert not done.err and pd.read_csv("p.csv", index_col="id")["label"][unasked].equals(
        labels["label"][unasked]
    )


def test_a_class_gets_its_name_back(tickets, warm):
    warm(f"{ASK} --votes llm --merge login=account", "1\nq\n")
    assert classes_of(labelled(warm, "--answers a.csv --merge account=login")) == NAMES


def test_an_id_keeps_its_meaning_through_a_merge(tickets, warm):
    answer(t0="2", t1="1")
    labels = labelled(warm, "--features x --answers a.csv --classes a,b,c --merge a=b")
    assert labels["label"][:2].tolist() == ["c", "b"]


def test_votes_join_a_rules_file_which_is_then_not_forgotten(tickets, warm):
    _, truth = tickets
    Path("r.py").write_text(RULES)
    answer(**{f"t{row}": truth[row] for row in range(30)})
    warm(f"{ASK} --rules r.py --votes llm --merge login=account", "0\nq\n")
    assert "asked with the rules in r.py" in warm(f"{LABEL} --answers a.csv").err
    assert "those are left out" in warm(f"{LABEL} --answers a.csv --votes llm").err
    labels = labelled(
        warm, "--answers a.csv --rules r.py --classes ...,abuse --write-rules new.py --save m.json"
    )
    assert classes_of(labels) == ["billing", "account", "shipping", "abuse"]
    assert "4.5" not in Path("new.py").read_text()
    assert "Give their file as --rules" in warm("predict t.csv --model m.json --out p.csv").err
    assert warm("predict t.csv --model m.json --out p.csv --rules new.py").status == 0


def test_a_merge_needs_no_edit_to_the_rules_file(tickets, warm):
    _, truth = tickets
    Path("r.py").write_text(RULES)
    Path("edited.py").write_text(RULES.replace('"login": None, ', "").replace("return 2", "return 1"))
    answer(**{f"t{row}": truth[row] for row in range(30)})
    job = "--answers a.csv --merge login=billing --features x"
    labels = labelled(warm, f"{job} --rules r.py --write-rules new.py --save m.json --report r.html")
    pd.testing.assert_frame_equal(labels, labelled(warm, f"{job} --rules edited.py"), atol=1e-3)
    assert "4.5" not in Path("new.py").read_text() and "return 2" in Path("new.py").read_text()
    assert classes_of(labelled(warm, f"{job} --rules new.py")) == ["billing", "shipping"]
    assert warm("predict t.csv --model m.json --out p.csv --rules r.py").status == 0
    assert pd.read_csv("p.csv")["label"][30:].tolist() == labels["label"][30:].tolist()
    assert warm(f"{ASK} --rules r.py --merge login=billing", "0\nq\n").status == 0
    assert "Write the new classes" in warm("suggest t.csv --rules r.py --answers a.csv").err


def test_a_rule_of_probabilities_outlasts_an_added_class(tickets, warm):
    body = RULES.replace('params={"least": 4.5}', "").replace(", least", "")
    Path("r.py").write_text(body.replace("2 if x.z > least else -1", "[0.1, 0.1, 0.8] if x.z > 2 else -1"))
    labels = labelled(warm, "--rules r.py --classes ...,abuse")
    assert classes_of(labels) == [*NAMES, "abuse"] and (labels["label"][2::3] == "shipping").mean() > 0.9


@pytest.mark.parametrize(
    "start", ["--votes llm", "--classes billing,login,shipping", "--rules r.py --votes llm"]
)
def test_the_first_rules_can_be_suggested(tickets, warm, start):
    _, truth = tickets
    Path("r.py").write_text(f"classes = {NAMES}\n" * ("r.py" in start))
    answer(**{f"t{row}": truth[row] for row in range(30)})
    done = warm(f"suggest t.csv {start} --answers a.csv --features x,y,z")
    assert done.status == 0, done.err
    Path("r.py").write_text(Path("r.py").read_text() + done.out)
    assert Path("r.py").read_text().count("classes = ") == 1
    assert (labelled(warm, "--rules r.py --answers a.csv")["label"] == truth).mean() > 0.85


def test_a_class_with_no_rows_is_named(tickets, warm):
    done = warm(f"label t.csv --votes llm --classes {','.join(NAMES)},abuse --out o.csv")
    assert "No row is labelled 'abuse'." in done.out


def test_many_classes_are_offered_in_a_short_list_and_found_by_part_of_a_name(tickets, warm):
    classes = ",".join([*NAMES, *(f"topic{n}" for n in range(20)), "support"])
    done = warm(f"{ASK} --votes llm --classes {classes}", "supp\n23\nq\n")
    offered = next(line for line in done.out.splitlines() if "for the other 16" in line)
    assert "support" not in offered and "23 support" in done.out
    assert pd.read_csv("a.csv")["label"].tolist() == ["support"]


def test_one_earlier_answer_is_corrected_by_its_row(tickets, warm):
    answer(t0="login", t1="login", t2="shipping")
    done = warm(f"{ASK} --votes llm", "c\nt99\nc\nt0\nbilling\nq\n")
    assert "no answer to correct for 't99'" in done.out and "Saved: billing. It was login." in done.out
    labels = labelled(warm, "--answers a.csv")
    assert labels.loc[labels["source"] != "model", "label"].tolist() == NAMES


def test_a_rules_file_may_hold_only_classes(tickets, warm):
    _, truth = tickets
    described = {"billing": "about money", "login": "about passwords", "shipping": None}
    Path("r.py").write_text(f"classes = {described}\nsettings = {{'features': ['x', 'y', 'z']}}")
    answer(**{f"t{row}": truth[row] for row in range(12)})
    assert warm(f"{ASK} --rules r.py", "s\nq\n").status == 0
    assert json.loads(pd.read_csv("a.csv")["asked_with"].iloc[-1])["classes"] == described
    assert (labelled(warm, "--answers a.csv --save m.json")["label"] == truth).mean() > 0.9
    assert warm("predict t.csv --model m.json --out p.csv").status == 0
    assert (pd.read_csv("p.csv")["label"] == truth).mean() > 0.9


@pytest.mark.slow
def test_descriptions_and_a_prefix_reach_the_model(tickets, warm):
    texts = ["My parcel has not arrived", "I was charged twice", "Where is my delivery?", "Refund my payment"]
    (table := pd.DataFrame({"id": [*"abcd"], "text": texts})).to_csv("t.csv", index=False)
    classes = {"k": "money, charges and refunds", "q": "parcels and delivery"}
    Path("r.py").write_text(
        f"from warm_snorkel import Embed\nclasses = {classes}\n"
        "settings = {'embed': [Embed('text', prefix='query: ')]}"
    )
    answer(a="q", b="k")
    model = WARMLabelModel(classes=classes, features=[Embed("text", prefix="query: ")])
    model.fit(table.set_index("id"), progress_bar=False)
    model.teach({"a": 1, "b": 0})
    labels = labelled(warm, "--rules r.py --answers a.csv")
    assert labels["p_q"].tolist() == pytest.approx(model.labels()["p_1"].tolist(), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("start", ["--votes llm", "--classes billing,login,shipping"])
def test_simulate_needs_no_rules_file(tickets, warm, start):
    table, truth = tickets
    table.assign(truth=truth).to_csv("t.csv", index=False)
    done = warm(f"simulate t.csv {start} --gold truth --features x,y,z --questions 6 --out c.csv")
    assert done.status == 0, done.err
    curves = pd.read_csv("c.csv")
    assert curves["WARM"].iloc[-1] > 0.9 and ("Majority vote" in curves) == ("votes" in start)


@pytest.mark.slow
def test_a_thousand_classes(tickets, warm):
    names = [f"intent_{number}" for number in range(1000)]
    pd.DataFrame({"id": range(2000), "llm": names * 2}).to_csv("t.csv", index=False)
    assert "Saved: intent_700" in warm(f"{ASK} --votes llm", "intent_700\nq\n").out
    done = warm(f"{LABEL} --answers a.csv")
    labels = pd.read_csv("out.csv")
    assert len(done.out) < 3000 and {*classes_of(labels)} == {*names}
    assert (labels["label"] == names * 2).mean() > 0.99


def test_long_settings_are_not_repeated_on_every_line(tickets):
    classes = [f"a class with a long name, number {number}" for number in range(1000)]
    task = open_task(Path("t.csv"), None, Settings(classes=classes), [Path("a.csv")], new=Path("a.csv"))
    for row in range(20):
        task.answers_files[0].record(f"t{row}", row)
    assert Path("a.csv").stat().st_size < 600_000
    assert open_task(Path("t.csv"), None, Settings(), [Path("a.csv")]).class_names == classes


@pytest.mark.slow
def test_image_paths_start_at_the_table(tickets, warm):
    Path("data/photos").mkdir(parents=True)
    colours = ["red", "blue", "darkred", "navy"]
    for colour in colours:
        Image.new("RGB", (32, 32), colour).save(f"data/photos/{colour}.png")
    photos = pd.DataFrame({"id": colours, "photo": [f"photos/{colour}.png" for colour in colours]})
    photos.to_csv("data/t.csv", index=False)
    Path("r.py").write_text(
        "from warm_snorkel import Embed\nclasses = ['warm', 'cold']\n"
        "settings = {'features': [Embed('photo', 'facebook/dinov2-small')]}"
    )
    answer(red="warm", blue="cold")
    done = warm("label data/t.csv --rules r.py --answers a.csv --out out.csv --save m.json")
    assert done.status == 0, done.err
    assert warm("predict data/t.csv --model m.json --out p.csv").status == 0
    assert pd.read_csv("p.csv")["p_cold"][2:].tolist() == pytest.approx(
        pd.read_csv("out.csv")["p_cold"][2:].tolist(), abs=1e-3
    )


def test_text_that_ends_like_a_path_stays_as_it_is(tickets):
    Path("data").mkdir()
    Path("data/t.csv").write_text("id,text\na,see screenshot.png\nb,hello")
    task = open_task(Path("data/t.csv"), None, Settings(classes="x,y", embed="text"))
    assert task.table["text"].tolist() == ["see screenshot.png", "hello"]


def test_a_column_of_votes_leaves_no_reason_empty(tickets, warm):
    assert "Because" not in warm(f"{ASK} --votes llm").out
    Path("rules.py").write_text(RULES.replace("else -1", "else 0"))
    shown = warm(f"{ASK} --votes llm --rules rules.py").out
    assert "Because" in shown and "its column says so" in shown
