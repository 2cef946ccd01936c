import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from warm_snorkel.cli.terminal.prompt import Screen
from warm_snorkel.files.settings import Settings
from warm_snorkel.frontend.saved_model import open_with_model

ASK = "ask table.csv --rules rules.py --answers answers.csv"
LABEL = "label table.csv --rules rules.py --out labels.csv"
RELEASED = Path(__file__).parents[1] / "files" / "released"


def answered(name="labels.csv"):
    labels = pd.read_csv(name, dtype=str).query("source == 'answer'")
    return dict(zip(labels.iloc[:, 0], labels["label"], strict=True))


def origins(warm, job):
    """How many answers of each origin the model of `warm label` has."""
    assert warm(f"label {job} --out labels.csv --save saved.json").status == 0
    _, model = open_with_model(Path(job.split()[0]), Path("rules.py"), Settings(), Path("saved.json"))
    return model.origins.value_counts().to_dict()


def test_typed_answers_stay_volunteered_among_questions_and_audits(warm, clinic):
    job = ASK.removeprefix("ask ")
    Path("answers.csv").write_text("row,label\n0,healthy\n1,disease\n")
    assert origins(warm, job) == {"volunteered": 2}
    warm(ASK, "u\n0\n1\n1\n1\n")  # the last typed answer is given anew, then three questions
    warm(f"{ASK} --audit 1", "0\n")
    warm(f"{ASK} --recheck 5", "0\n" * 5)
    saved = pd.read_csv("answers.csv")
    assert saved["asked"].tolist() == ["volunteered"] * 2 + ["asked"] * 3 + ["audit"] + ["recheck"] * 5
    with Path("answers.csv").open("a") as file:
        file.write(f"{min(set(range(200)) - set(saved['row']))},healthy,,,\n")
    assert origins(warm, job) == {"volunteered": 3, "asked": 3, "audited": 1}


@pytest.fixture
def meanwhile(warm, monkeypatch):
    """Run `ask` with `typed`, while another terminal types `other` before our reply number `turn`."""

    def meanwhile(typed, other, turn=0):
        reply, turns = Screen.reply, iter(range(99))

        def interrupted(screen):
            if next(turns) == turn:
                own_input = sys.stdin
                assert warm(ASK, other).status == 0
                sys.stdin = own_input
            return reply(screen)

        monkeypatch.setattr(Screen, "reply", interrupted)
        return warm(ASK, typed)

    return meanwhile


@pytest.mark.parametrize("typed", ["s\n", "0\n", "1\n", "s\nu\n", "0\nu\nu\n", "1\nu\nu\n", "u\n"])
def test_a_second_terminal_cannot_erase_an_answer(warm, clinic, meanwhile, typed):
    assert meanwhile(typed, other="1\n").status == 0
    assert warm(f"{LABEL} --answers answers.csv").status == 0
    assert list(answered().values()) == ["disease"]


def test_a_differing_answer_is_kept_and_pointed_out(warm, clinic, meanwhile):
    assert "second opinion" in meanwhile("0\n", other="1\n").out
    assert pd.read_csv("answers.csv")["label"].tolist() == ["disease", "healthy"]
    assert "has another label" in warm(f"{LABEL} --answers answers.csv").err


def test_undo_does_not_reach_into_a_terminal_that_is_still_open(clinic, meanwhile):
    meanwhile("1\n", other="u\n", turn=1)
    assert pd.read_csv("answers.csv")["label"].tolist() == ["disease"]


def test_a_terminal_does_not_repeat_the_others_questions(clinic, meanwhile):
    meanwhile("1\n0\n0\n", other="1\n0\n0\n")
    assert pd.read_csv("answers.csv")["row"].nunique() == 5


def test_every_command_uses_every_answers_file(warm, clinic):
    rows = clinic[["patient", "outcome"]].rename(columns={"outcome": "label"})
    rows[:20].to_csv("first.csv", index=False)
    rows[15:30].to_excel("second.xlsx", index=False)
    both = "--answers first.csv --answers second.xlsx"
    assert warm(f"{LABEL} {both}").err == ""
    assert len(answered()) == 30
    assert "Saved 31 answers" in warm(f"ask table.csv --rules rules.py {both} --answers new.csv", "1\n").out
    assert len(pd.read_csv("new.csv")) == 1
    rows[:30].to_csv("whole.csv", index=False)
    suggest = "suggest table.csv --rules rules.py"
    assert warm(f"{suggest} {both}").out == warm(f"{suggest} --answers whole.csv").out != ""
    assert "absent.csv: No such file" in warm(f"{LABEL} --answers absent.csv {both}").err


def test_files_that_disagree_are_experts_who_are_weighed(warm, clinic):
    for name, labels in {"a": "0,0\n1,0\n2,0", "b": "0,1\n1,0", "c": "0,1"}.items():
        Path(f"{name}.csv").write_text(f"row,label\n{labels}\n")
    result = warm(f"{LABEL} --answers a.csv --answers b.csv --answers c.csv --answers a.csv")
    assert "a and b disagree on 1 of 2 shared rows" in result.out
    assert answered() == {"0": "disease", "1": "healthy", "2": "healthy"}


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("a.csv", "label table.csv --rules rules.py --out a.csv"),
        ("a.xlsx", "label table.csv --rules rules.py --out a.xlsx"),
        ("a.csv", "label table.csv --rules rules.py --out o.csv --report a.csv"),
        ("a.bak", "label table.csv --rules rules.py --out o.csv --report a.bak"),
        ("a.csv", "simulate table.csv --rules rules.py --gold outcome --out a.csv"),
        ("a.csv", "suggest table.csv --rules rules.py --verdicts a.csv"),
        ("labels.csv", "demo --out ."),
    ],
)
def test_no_output_replaces_answers(warm, clinic, name, command):
    answers = pd.DataFrame({"Patient": ["0001"], "Label": ["disease"]})
    (answers.to_excel if name.endswith("xlsx") else answers.to_csv)(name, index=False)
    before = Path(name).read_bytes()
    assert warm(command, "y\n").status == 1
    assert Path(name).read_bytes() == before


def test_no_output_replaces_verdicts(warm, clinic):
    warm("suggest table.csv --rules rules.py --method iws", "y\n")
    assert "would overwrite" in warm("label table.csv --rules rules.py --out rules.verdicts.json").err


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "xlsx", "parquet", "jsonl", "json"])
def test_earlier_labels_and_reports_are_rewritten(warm, clinic, suffix):
    for _ in range(2):
        assert warm(f"label table.csv --rules rules.py --out o.{suffix} --report r.html").status == 0


@pytest.mark.parametrize(
    ("table", "name"),
    [("table.csv", "by-id.csv"), ("table.csv", "by-number.csv"), ("table.xlsx", "by-number-in-workbook.csv")],
)
def test_answers_of_the_first_release_open_whole_and_can_be_added_to(
    warm, tmp_path, monkeypatch, table, name
):
    monkeypatch.chdir(shutil.copytree(RELEASED / "1", tmp_path / "job"))
    saved = pd.read_csv(name, dtype=str).dropna(subset="label")
    expected = dict(zip(saved.iloc[:, 0], saved["label"], strict=True))
    job = f"{table} --rules rules.py --answers {name}"
    assert "of 2 random rows" in warm(f"label {job} --out labels.csv").out
    assert answered() == expected
    assert origins(warm, job) == {"asked": 4, "audited": 2}
    assert "Saved 7 answers" in warm(f"ask {job}", "1\n").out
    assert warm(f"label {job} --out labels.csv").status == 0
    assert answered().items() > expected.items()
    assert origins(warm, job) == {"asked": 5, "audited": 2}


@pytest.mark.parametrize("name", ["by-id.csv", "by-number.csv"])
def test_answers_from_when_json_strings_were_typed_still_find_their_rows(warm, tmp_path, monkeypatch, name):
    monkeypatch.chdir(shutil.copytree(RELEASED / "2" / "json", tmp_path / "job"))
    expected = dict(pd.read_csv(name, dtype=str).iloc[:, :2].to_numpy())
    job = f"table.jsonl --rules rules.py --answers {name}"
    assert warm(f"label {job} --out labels.csv")[::2] == (0, "")
    assert answered() == expected
    assert "Saved 5 answers" in warm(f"ask {job}", "1\n").out
    table = pd.read_json("table.jsonl", lines=True, dtype=False)
    table[::-1].assign(patient=[*table["patient"]]).to_json("table.jsonl", orient="records", lines=True)
    assert "has changed since it was answered" in warm(f"label {job} --out labels.csv").err


def test_a_job_of_format_2_opens_whole_with_its_side_files(warm, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "2", tmp_path / "job"))
    released, job = pd.read_csv("labels.csv", dtype={"patient": str}), "table.csv --answers answers.csv"
    assert warm("predict table.csv --rules rules.py --model model.json --id patient --out p.csv").status == 0
    assert pd.read_csv("p.csv").p_disease.tolist() == pytest.approx(released.p_disease.tolist(), abs=1e-5)
    assert "of 3 random rows" in warm(f"label {job} --rules rules.py --out a.csv").out
    assert answered("a.csv") == answered()
    assert origins(warm, f"{job} --rules rules.py") == {"asked": 10, "audited": 3}
    # The record of the guesses takes the refined rules back to where they began.
    assert warm(f"label {job} --rules refined.py --out b.csv").status == 0
    assert Path("b.csv").read_text() == Path("a.csv").read_text()
    pd.read_csv("table.csv", dtype=str).query("patient != '037'").to_csv("table.csv", index=False)
    assert "Saved 14 answers" in warm(f"ask {job} --rules rules.py --by ann --questions 1", "1\n").out


FULL_DISK = """
import resource, pandas as pd
from warm_snorkel.files.outputs import write_table
table = pd.DataFrame({"p": [number / 7 for number in range(3000)]})
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
for suffix in ["csv", "csv.gz", "xlsx", "parquet", "jsonl"]:
    try:
        write_table(table, f"o.{suffix}")
    except OSError as error:
        print(error.filename, error.strerror)
"""
KILLED = """
import os
from warm_snorkel.utils.atomic import replacing
with replacing("labels.csv") as draft:
    draft.write_text("half")
    os.kill(os.getpid(), 9)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")
def test_a_full_disk_gives_one_error_and_a_kill_leaves_the_earlier_file(tmp_path):
    (tmp_path / "labels.csv").write_text("whole")
    done = subprocess.run(
        [sys.executable, "-uc", FULL_DISK + KILLED], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (-signal.SIGKILL, "")
    assert [line.partition(" ")[2] for line in done.stdout.splitlines()] == ["File too large"] * 5
    left = {path.name: path.read_text() for path in tmp_path.iterdir() if not path.match(".labels.csv.*")}
    assert left == {"labels.csv": "whole"}


def test_labels_that_somebody_has_reviewed_are_not_replaced(warm, clinic):
    warm(LABEL)
    pd.read_csv("labels.csv").assign(checked="yes").to_csv("labels.csv", index=False)
    assert "was changed since" in warm(LABEL).err


def test_a_second_terminal_cannot_erase_a_verdict(warm, clinic, monkeypatch):
    suggest, replies = (
        "suggest table.csv --rules rules.py --method iws",
        iter(["yes", "quit", "no", "undo", "quit"]),
    )

    def reply_after_the_other_terminal():
        monkeypatch.setattr("warm_snorkel.cli.terminal.ask_rules._reply", replies.__next__)
        warm(suggest)
        saved.append(Path("rules.verdicts.json").read_text())
        return next(replies)

    saved = []
    monkeypatch.setattr("warm_snorkel.cli.terminal.ask_rules._reply", reply_after_the_other_terminal)
    assert "its verdict stands" in warm(suggest).err
    assert [Path("rules.verdicts.json").read_text()] == saved
