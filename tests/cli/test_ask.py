import io
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

ASK = "ask table.csv --rules rules.py --answers answers.csv --id patient"


def saved(name="answers.csv"):
    return pd.read_csv(name, dtype=str, keep_default_na=False)


def asked(output):
    return re.findall(r"\d: patient (\d+)", output)


def test_a_question_shows_the_row_and_the_votes_but_no_gold_label(warm, clinic):
    shown = warm(ASK, "q\n").out
    row = clinic.set_index("patient").loc[asked(shown)[0]]
    assert f"age: {row.age:.0f}" in shown
    assert re.search(r"low_peak +(healthy|disease)", shown)
    assert "[bold]seen[/] \ufffd[2Jtoday" in shown
    assert "outcome" not in shown
    assert not Path("answers.csv").exists()
    blind = warm(f"{ASK} --blind --show dip").out
    assert "dip: " in blind
    assert "low_peak" not in blind
    assert "age: " not in blind


def test_a_signal_is_shown_as_a_sparkline(warm, clinic):
    clinic.assign(wave=str(list(range(64)))).to_csv("table.csv", index=False)
    assert re.search("wave: ▁.{62}█  0 to 63, 64 values\n", warm(ASK).out)


@pytest.mark.parametrize("outlier", [0, 30])
def test_an_embedding_is_not_drawn(warm, clinic, outlier):
    vector = np.r_[np.random.default_rng(0).normal(size=383), outlier]
    clinic.assign(e=str((vector / np.linalg.norm(vector) if outlier else vector).tolist())).to_csv(
        "table.csv", index=False
    )
    assert "e: (384 numbers)" in warm(ASK).out


def test_an_image_is_a_link_to_its_path_from_the_tables_folder(warm, clinic, monkeypatch):
    Path("ward").mkdir()
    Path("ward/scan 1.png").touch()
    clinic.assign(scan="scan 1.png", lost="gone.png").to_csv("ward/table.csv", index=False)
    command = ASK.replace("table.csv", "ward/table.csv")
    assert "lost: gone.png (no such file)" in warm(f"{command} --image lost").out
    assert "scan: ward/scan 1.png\n" in warm(f"{command} --image Scan --show age").out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert f";{Path('ward/scan 1.png').absolute().as_uri()}\x1b" in warm(f"{command} --image scan").out


def test_answers_skips_and_slips(warm, clinic):
    shown = warm(ASK, "1\n7\ns\nHealthy\n").out
    assert saved()["patient"].tolist() == asked(shown)[:3]
    assert saved()["label"].tolist() == ["disease", "", "healthy"]
    assert "'7' is not one of the choices" in shown


def test_undo_asks_again_even_after_a_restart(warm, clinic):
    first, second, _ = asked(warm(ASK, "1\n1\n").out)
    assert asked(warm(ASK, "u\nu\nu\n0\n").out)[1:5] == [second, first, first, second]
    assert saved()[["patient", "label"]].to_numpy().tolist() == [[first, "healthy"]]


def test_a_restart_asks_what_one_sitting_would_have(warm, clinic):
    warm(ASK.replace("answers.csv", "sitting.csv"), "1\n0\ns\n0\n1\n")
    warm(ASK, "1\n0\ns\n")
    warm(f"{ASK} --questions 2", "0\n1\n1\n")
    pd.testing.assert_frame_equal(saved(), saved("sitting.csv"))


@pytest.mark.parametrize(
    ("gain", "settled", "advice"), [(0.021, False, "add about 2.1 points"), (0.0, True, "stopped helping")]
)
def test_both_commands_pass_on_the_models_advice_on_stopping(
    warm, clinic, monkeypatch, gain, settled, advice
):
    progress = SimpleNamespace(answers=1, expected_gain=gain, settled=settled)
    monkeypatch.setattr("warm_snorkel.WARMLabelModel.progress", lambda _: progress)
    assert advice in warm(ASK, "1\n").out
    assert advice in warm("label table.csv --rules rules.py --answers answers.csv --out labels.csv").out


def test_text_that_the_terminal_cannot_encode_is_still_shown(warm, clinic, monkeypatch):
    clinic.assign(note="café").to_csv("table.csv", index=False)
    shown = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown, encoding="ascii"))
    assert warm(ASK, "1\n").status == 0
    assert b"note: caf\\xe9" in shown.getvalue()


def test_it_stops_when_no_row_is_left(warm, clinic):
    clinic.head(2).to_csv("table.csv", index=False)
    assert "Every row has been answered" in warm(ASK, "1\n0\n1\n").out


def test_an_audit_is_blind_resumes_and_is_reported_by_label(warm, clinic):
    warm(ASK, "1\n0\n")
    assert "Because" not in warm(f"{ASK} --audit 5", "0\n0\n").out
    measured = re.search("Audit: .* of 5 random rows.*", warm(f"{ASK} --audit 5", "0\n" * 9).out)[0]
    assert saved()["asked"].tolist() == ["asked", "asked", *["audit"] * 5]
    shown = warm(
        "label table.csv --rules rules.py --answers answers.csv --out labels.csv --report r.html"
    ).out
    assert measured in shown
    assert re.search(r"Class +Precision +Recall", shown)
    assert all(
        word in Path("r.html").read_text(encoding="utf-8") for word in ("recall", "table.csv", "rules.py")
    )
    assert (saved("labels.csv")["source"] == "answer").sum() == 7


def test_a_class_named_like_a_command_is_not_confused_with_it(warm, clinic):
    Path("rules.py").write_text(Path("rules.py").read_text() + "classes = ['N', 'S']")
    assert "1 S   skip   u undo" in warm(ASK, "s\nskip\n").out
    assert saved()["label"].tolist() == ["S", ""]


def test_an_answer_that_cannot_be_saved_is_asked_again(warm, clinic):
    Path(".answers.csv.lock").mkdir()
    shown = warm(ASK, "1\n").out
    assert "Not saved" in shown
    assert asked(shown)[0] == asked(shown)[1]


def test_many_classes_are_typed_in_full(warm, clinic):
    Path("rules.py").write_text(
        Path("rules.py").read_text() + "classes = [f'stage {c}' for c in 'abcdefghijkl']"
    )
    warm(ASK, "11\nStage C\n")
    assert saved()["label"].tolist() == ["stage l", "stage c"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a Unix terminal")
@pytest.mark.parametrize("ending", ["ctrl-c", "kill"])
@pytest.mark.slow
def test_one_key_on_a_terminal_is_on_disk_before_the_next_question(clinic, ending):
    import pexpect

    with pexpect.spawn(sys.executable, ["-m", "warm_snorkel.cli", *ASK.split()], timeout=120) as terminal:
        for key in "10":
            terminal.expect("q quit")
            terminal.waitnoecho()
            terminal.send(key)
        terminal.expect("q quit")
        terminal.waitnoecho()
        if ending == "kill":
            terminal.kill(9)
        else:
            terminal.sendintr()
            terminal.expect("run the same command to resume")
        terminal.expect(pexpect.EOF)
        assert b"Traceback" not in terminal.before
    assert saved()["label"].tolist() == ["disease", "healthy"]
