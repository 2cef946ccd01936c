import re
import subprocess
import sys
from pathlib import Path

import pytest

from warm_snorkel.files import load_rules

SUGGEST = "suggest table.csv --rules rules.py --id patient"


@pytest.fixture
def answered(clinic):
    clinic[["patient", "outcome"]][:40].rename(columns={"outcome": "label"}).to_csv(
        "answers.csv", index=False
    )
    return clinic


def append(source):
    with open("rules.py", "a") as rules:
        rules.write(source)
    return load_rules("rules.py").lfs


def test_the_output_can_be_appended_to_the_rules_file_again_and_again(answered, warm):
    status, out, err = warm(f"{SUGGEST} --answers answers.csv --most 2")
    assert status == 0
    assert "Suggesting 2 rules" in err
    assert "# disease" in out
    assert "outcome" not in out
    assert "patient" not in out
    assert len(append(out)) == 5
    rules = append(warm(f"{SUGGEST} --answers answers.csv --most 2").out)
    assert len({lf.name for lf in rules}) == 7
    status, out, _ = warm("label table.csv --rules rules.py --answers answers.csv --out labels.csv")
    assert status == 0
    assert "threshold" in out


def test_accepted_rules_go_into_a_copy(answered, warm):
    before = Path("rules.py").read_text()
    command = f"{SUGGEST} --answers answers.csv --most 3 --write-rules more.py"
    assert "nothing was written" in warm(command, "n\nq\n").err and not Path("more.py").exists()
    done = warm(command, "n\ny\nn\n")
    first, second, third = re.findall(r"Rule \d of 3: (\w+)", done.err)
    assert re.search(r"By estimate .* It would mend about .*\n  patient \d+, ", done.err)
    assert Path("rules.py").read_text() == before and Path("more.py").read_text().startswith(before.rstrip())
    names = [lf.name for lf in load_rules("more.py").lfs]
    assert names[-1] == second and not {first, third} & {*names}
    Path("more.py").write_text(edited := Path("more.py").read_text() + "# Mine.\n")
    assert warm(command, "y\n").status == 1 and Path("more.py").read_text() == edited


@pytest.mark.parametrize("method", ["model", "snuba"])
def test_the_code_takes_none_of_the_files_names(answered, warm, method):
    Path("rules.py").write_text(Path("rules.py").read_text() + "DISEASE = HEALTHY = pd = 'mine'\n")
    out = warm(f"{SUGGEST} --answers answers.csv --method {method}").out
    assert re.search("return (DISEASE|HEALTHY)_2", out) and not re.search("^(DISEASE|HEALTHY) =", out, re.M)
    assert len(append(out)) > 3


def test_only_the_named_features_are_read(answered, warm):
    out = warm(f"{SUGGEST} --answers answers.csv --features Dip").out
    assert 'x["dip"]' in out
    assert "age" not in out


def test_verdicts_are_kept_resumed_and_undone(answered, warm):
    command = f"{SUGGEST} --method iws --variant as --answers answers.csv"
    first = warm(command, "y\nwhat\nn\nu\ns\np\nq\n")
    assert "'what' is not one of the choices" in first.err
    assert "Withdrew the verdict" in first.err
    assert "answered row" in first.err
    assert "Saved 2 verdicts in rules.verdicts.json" in first.err
    assert first.out.count("Judged useful") == first.out.count("def ") == 2
    second = warm(f"{command} --questions 1", "no\nyes\n")
    assert "Resuming with 2 verdicts" in second.err
    assert "Saved 3 verdicts" in second.err
    assert second.out == first.out
    assert len(append(second.out)) == 5


def test_a_verdict_outlives_an_interruption(clinic, warm, monkeypatch):
    replies = iter(["y"])

    def typed():
        if reply := next(replies, None):
            return reply
        raise KeyboardInterrupt

    monkeypatch.setattr("builtins.input", typed)
    assert warm(f"{SUGGEST} --verdicts kept.json").status != 0
    assert "Resuming with 1 verdict " in warm(f"{SUGGEST} --verdicts kept.json --questions 0").err


def test_with_no_answers_and_no_verdicts_it_suggests_from_the_rules_alone(clinic, warm):
    status, out, _ = warm(f"{SUGGEST} --most 3 --method iws")
    assert status == 0
    assert out.count("Not judged") == 3
    assert not Path("rules.verdicts.json").exists()
    status, out, err = warm(f"{SUGGEST} --variant as")
    assert (status, out) == (0, "")
    assert "No new rule was found" in err


def test_examples_of_a_keyword_are_shown_as_plain_text(clinic, warm):
    clinic.assign(note=["[bold]chest[/] \x1b[2Jpain at rest", "seen for a check"] * 100).to_csv("table.csv")
    err = warm(f"{SUGGEST} --features note --method iws", "n\n" * 4).err
    assert "[bold]chest[/] \ufffd[2Jpain at rest" in err
    assert "\x1b" not in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method guess", "Use model, snuba or iws"),
        ("--method snuba", "give --answers"),
        ("--answers answers.csv --variant as", "need --method iws"),
        ("--variant best", "as, lse-a, lse-ac"),
        ("--verdicts rules.py", "rules.py"),
        ("--verdicts answers.csv", "answers.csv"),
        ("--features note", "No rule can be made"),
    ],
)
def test_a_mistake_gives_one_message_and_harms_no_file(options, message, answered, warm):
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    status, out, err = warm(f"{SUGGEST} {options}", "y\n")
    assert (status, out) == (1, "")
    assert message in err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "warm_snorkel.cli", "suggest", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--verdicts" in result.stdout
    assert "torch" not in result.stderr
