"""`load` refuses rules that were edited, and no others."""

import linecache
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.model import varied_rules
from tests.model.clinic import fitted, interview, patients, rules
from tests.model.stored_models import job_data
from warm_snorkel import SoftLabelingFunction, WarmError, WARMLabelModel, WarmWarning

pytestmark = pytest.mark.filterwarnings("error::warm_snorkel.WarmWarning")

SOURCE = Path(varied_rules.__file__).read_text()
EDITS = [
    ("x.pulse", "x.fever"),
    ("pulse > fast", "pulse >= fast"),
    ("pulse > fast", "fast > pulse"),
    ("fast and", "fast or"),
    ("ILL if pulse > fast and x.age > 20 else 0", "0 if pulse > fast and x.age > 20 else ILL"),
    ("> 20", "> 21"),
    ("/ 10", "/ 11"),
    ("= 1, [", "= 0, ["),
    ('["pain"]', '["rash"]'),
    ('WORDS.append("ache")', ""),
    ('{"calm", "other"}', '{"other"}'),
    ("and not any", "and any"),
    ("x.ward in wards", "x.ward not in wards"),
    ('"dizzy", ', ""),
    ('"faint": 2', '"faint": 0'),
    ('("rash", "cough")', '("rash",)'),
    ('"other", "pain"]', '"pain", "other"]'),
    ("WELL = 0", "WELL = 1"),
    ("upper()", "lower()"),
    ("pre=[shouted]", ""),
    ('"itch", ', ""),
    ('Mentions("cough")', 'Mentions("calm")'),
    ("self.word in", "self.word not in"),
    ("years=60", "years=61"),
    ('choices=["calm", "other"]', 'choices=["calm", "pain"]'),
    ("vote=1", "vote=0"),
    ("vote if x.smoker", "vote if not x.smoker"),
]
HARMLESS = [
    ("", ""),
    ("    pulse = s", '    """A docstring."""\n    # A comment.\n\n    pulse: float = s'),
    ("ILL if pulse > fast and x.age > 20 else 0", "(\n ILL\n if pulse > fast\n and x.age > 20\n else 0\n)"),
    ("pulse = scaled(x.pulse)\n    return ILL if pulse", "rate = scaled(x.pulse)\n    return ILL if rate"),
    ("older(x, years):\n    return 1 if x.age", "older(row, years):\n    return 1 if row.age"),
    ("WORDS", "COMPLAINTS"),
    ("scaled", "tenth"),
    ('{"calm", "other"}', '{"other", "calm"}'),
    ('"faint", "dizzy"', "'dizzy', 'faint'"),
    (', "smokes"', ',\n"smokes"'),
    ("    racing,\n    quiet,", "    quiet,\n    racing,"),
    ("@lru_cache\n", "UNUSED = 3\n"),
    ('"Starting"', '"Loading"'),
]


def edited(old, new):
    assert old in SOURCE
    return SOURCE.replace(old, new)


def from_file(folder, source):
    (folder / "rules.py").write_text(source)
    return runpy.run_path(folder / "rules.py")["lfs"]


def from_cells(source):
    """As a notebook runs it: each paragraph is a cell, whose text only `linecache` has."""
    names = {"__name__": "__main__."}
    for cell in source.replace("__file__", "'.'").split("\n\n\n"):
        name = f"<cell {hash(cell)}>"
        linecache.cache[name] = (len(cell), None, cell.splitlines(keepends=True), name)
        exec(compile(cell, name, "exec"), names)
    return names["lfs"]


def without_source(source):
    exec(source, names := {"__name__": "typed", "__file__": "<stdin>"})
    return names["lfs"]


def save(lfs, path):
    df, gold = patients(100)
    model = fitted(df, lfs=lfs)
    model.teach(dict(enumerate(gold[:30])))
    model.save(path)
    return path


def loaded(path, lfs, **options):
    model = WARMLabelModel(lfs=lfs)
    model.load(path, **options)
    return model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    return save(from_file(folder, SOURCE), folder / "model.json")


@pytest.mark.parametrize("edit", EDITS, ids=str)
def test_an_edited_rule_is_refused(saved, tmp_path, edit):
    with pytest.raises(WarmError, match="was edited"):
        loaded(saved, from_file(tmp_path, edited(*edit)))


@pytest.mark.parametrize("edit", HARMLESS, ids=str)
def test_a_harmless_edit_is_taken(saved, tmp_path, edit):
    assert len(loaded(saved, from_file(tmp_path, edited(*edit))).answers) == 30


def test_rules_that_have_filled_their_caches_are_unedited(saved, tmp_path):
    save(lfs := from_file(tmp_path, SOURCE), tmp_path / "other.json")
    assert len(loaded(saved, lfs).answers) == 30


@pytest.mark.slow
def test_a_model_from_another_process_loads_and_resumes(tmp_path):
    """The sets there have another order. CI sets OTHER_PYTHON, so that its Python is another too."""
    command = [os.environ.get("OTHER_PYTHON", sys.executable), "-m", varied_rules.__name__, tmp_path]
    subprocess.run(
        command, env=os.environ | {"PYTHONHASHSEED": "7"}, cwd=Path(__file__).parents[2], check=True
    )
    (df, gold), expected = patients(), np.loadtxt(tmp_path / "expected.txt")
    model = loaded(tmp_path / "model.json", varied_rules.lfs)
    np.testing.assert_allclose(model.predict_proba(df)[:, 1], expected, atol=1e-4)
    model.fit(df)
    np.testing.assert_allclose(model.predict_proba(df)[:, 1], expected, atol=1e-3)
    assert len(interview(model, gold, 1).answers) == 9
    for edit in EDITS:
        with pytest.raises(WarmError, match="was edited"):
            loaded(tmp_path / "model.json", from_file(tmp_path, edited(*edit)))


def test_a_notebook_and_a_file_take_each_others_models(saved, tmp_path):
    in_notebook = save(from_cells(SOURCE), tmp_path / "model.json")
    for path, lfs in ((saved, from_cells(SOURCE)), (in_notebook, from_file(tmp_path, SOURCE))):
        loaded(path, lfs).fit(patients(100)[0])
    for edit in (("> 20", "> 21"), ("/ 10", "/ 11"), ("= 1, [", "= 0, ["), ('"dizzy", ', "")):
        with pytest.raises(WarmError, match="was edited"):
            loaded(in_notebook, from_cells(edited(*edit)))


def test_a_rule_with_no_source_is_judged_by_its_votes_at_the_next_fit(saved):
    df, source = patients(100)[0], SOURCE.replace("@dataclass", "@dataclass(eq=False)")
    loaded(saved, without_source(source)[::-1]).fit(df[::-1])
    other = without_source(source.replace("pulse > fast", "pulse < fast"))
    with pytest.raises(WarmError, match="votes on the answered rows differ"):
        loaded(saved, other).fit(df)
    (model := loaded(saved, other, check_rules=False)).fit(df)
    assert len(model.answers) == 30


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_released_file_is_judged_by_its_votes_too(version, tmp_path):
    lfs = [
        SoftLabelingFunction("racing", lambda x, fast: int(x.pulse < fast), params={"fast": 92.0}),
        *rules(3)[1:],
    ]
    loaded(Path(__file__).with_name("stored") / version / "three-classes.json", lfs).save(
        tmp_path / "again.json"
    )
    with pytest.raises(WarmError, match="was edited"):
        loaded(tmp_path / "again.json", lfs).fit(job_data("three-classes")[0])


def test_what_counts_is_the_code_that_ran_and_not_what_its_file_holds_later(tmp_path):
    other = edited("> 20", "> 21")
    model = fitted(patients(100)[0], lfs=(lfs := from_file(tmp_path, SOURCE)))
    new = from_file(tmp_path, other)
    model.save(tmp_path / "model.json")
    loaded(tmp_path / "model.json", lfs)
    with pytest.raises(WarmError, match="was edited"):
        loaded(tmp_path / "model.json", new)


@pytest.mark.parametrize("line", ["from lexicon import SIGNS", "import lexicon\nSIGNS = lexicon.SIGNS"])
def test_a_neighbouring_module_is_followed_and_a_data_file_gets_a_warning(tmp_path, monkeypatch, line):
    def lfs(extra, listed):
        (tmp_path / "signs.txt").write_text(listed)
        read = f"Path({str(tmp_path)!r}, 'signs.txt').read_text().split()"
        (tmp_path / "lexicon.py").write_text(f"from pathlib import Path\nSIGNS = {read} + {extra}\n")
        monkeypatch.delitem(sys.modules, "lexicon", raising=False)
        rule = "LabelingFunction('sign', lambda x: int(x.ward in SIGNS))"
        return from_file(tmp_path, f"from snorkel.labeling import LabelingFunction\n{line}\nlfs = [{rule}]")

    monkeypatch.syspath_prepend(tmp_path)
    path = save(lfs([], "pain"), tmp_path / "model.json")
    with pytest.raises(WarmError, match="was edited"):
        loaded(path, lfs(["rash"], "pain"))
    with pytest.warns(WarmWarning, match="comes out differently"):
        loaded(path, lfs([], "rash"))
