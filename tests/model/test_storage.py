"""The model file."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from snorkel.labeling.model import LabelModel

from tests.model.clinic import (
    FEATURES,
    appearance,
    fitted,
    interview,
    network_rule,
    noisy_votes,
    patients,
    rules,
    score_rule,
)
from tests.model.stored_models import JOBS, LATER_JOBS, job_data, ward_round
from warm_snorkel import NotFittedError, Param, SoftLabelingFunction, WarmError, WARMLabelModel
from warm_snorkel.methods import IWS


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def loaded(path, lfs):
    model = WARMLabelModel(lfs=lfs)
    model.load(path)
    return model


@pytest.mark.parametrize("answers", [0, 5])
@pytest.mark.parametrize(
    "settings", [{"features": FEATURES}, {"method": "paper"}, {"acquisition": "random", "seed": 4}]
)
@pytest.mark.slow
def test_a_loaded_model_predicts_at_once_and_resumes_after_fit(path, settings, answers):
    def lfs():
        return [*rules(3), score_rule(), network_rule()]

    (df, gold), other = patients(classes=3), patients(40, classes=3, seed=1)[0]
    model = interview(fitted(df, 3, lfs(), **settings), gold, answers)
    model.skip(model.query(1))
    model.save(str(path))
    again = loaded(path, lfs())
    assert (again.predict_proba(other) == model.predict_proba(other)).all()
    assert (again.votes(other) == model.votes(other)).all()
    assert (again.get_conditional_probs() == model.get_conditional_probs()).all()
    assert repr(again.changes().to_dict()) == repr(model.changes().to_dict())
    pd.testing.assert_frame_equal(again.history, model.history)
    with pytest.raises(NotFittedError, match="`fit` on the same rows"):
        again.query(1)
    text = path.read_text()
    again.save(path)
    assert path.read_text() == text
    again.fit(df)
    assert appearance(interview(again, gold, 2), df) == appearance(interview(model, gold, 2), df)


def test_rules_are_matched_by_name(df, taught, path):
    taught.save(path)
    order = [2, 0, 3, 1]
    again = loaded(path, [rules()[at] for at in order])
    for _ in ("as loaded", "after fit"):
        assert (again.predict_proba(df) == taught.predict_proba(df)).all()
        assert (again.votes(df) == taught.votes(df)[:, order]).all()
        assert (again.get_weights() == taught.get_weights()[order]).all()
        assert list(map(repr, again.lfs)) == [repr(taught.lfs[at]) for at in order]
        again.fit(df)
    assert list(again.rule_summary().rule) == list(again.explain(0).rule[:4]) == [lf.name for lf in again.lfs]
    assert again.query(3) == taught.query(3)


def test_a_matrix_follows_the_order_of_the_loading_models_rules(model, path, tmp_path):
    L = model.votes()
    model.save(path)
    again = loaded(path, rules()[::-1])
    assert (again.predict_proba(L[:, ::-1]) == model.predict_proba(L)).all()

    bare = WARMLabelModel()
    bare.fit(L[:, ::-1], prec_init=[0.6, 0.7, 0.8, 0.9])
    bare.save(tmp_path / "bare.json")
    again.load(tmp_path / "bare.json")
    again.save(path)
    assert (loaded(path, rules()).predict_proba(L) == bare.predict_proba(L[:, ::-1])).all()
    assert again.changes().eval("before == after").all()


def test_loading_into_refined_rules_does_not_refine_them_twice(df, taught, path):
    taught.save(path)
    again = loaded(path, taught.lfs)
    again.fit(df)
    assert appearance(again, df) == appearance(taught, df)


def test_sharing_must_match_the_files(df, gold, path):
    def pair(first, second):
        return [
            SoftLabelingFunction("high", lambda x, t: 1 if x.pulse > t else -1, params={"t": first}),
            SoftLabelingFunction("low", lambda x, t: 0 if x.pulse < t else -1, params={"t": second}),
        ]

    model = interview(fitted(df, lfs=pair(*[Param(95.0)] * 2)), gold)
    model.save(path)
    again = loaded(path, pair(*[Param(95.0)] * 2)[::-1])
    again.fit(df)
    assert again.lfs[0].params == again.lfs[1].params == model.lfs[0].params
    with pytest.raises(WarmError, match=r"'low'.*shared"):
        loaded(path, pair(95.0, 95.0))


@pytest.mark.parametrize(
    ("lfs", "message"),
    [
        (None, "Only in the file: .'cool'"),
        (rules()[1:], r"Only in the file: \['racing'\]"),
        ([*rules(), score_rule()], r"Only in `lfs`: \['risk'\]"),
        ([SoftLabelingFunction("racing", lambda x, t: 0, params={"t": 1}), *rules()[1:]], "'t'.*'fast'"),
        ([*rules()[:3], SoftLabelingFunction("smokes", lambda x: x.smoker, label=1)], "label=1 here"),
    ],
)
def test_other_rules_are_refused(taught, path, lfs, message):
    taught.save(path)
    with pytest.raises(WarmError, match=message):
        loaded(path, lfs)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("The file was unpickled.",)


def snorkels_file(text, path):
    model = LabelModel(verbose=False)
    model.save(path)
    return path.read_bytes()


BAD_FILES = {
    "cut short": (lambda text, _: text[: len(text) // 2], "damaged"),
    "edited": (lambda text, _: text.replace(b"92.0", b"93.0"), "damaged"),
    "emptied": (lambda *_: b"", "not a warm-snorkel model"),
    "newer": (lambda text, _: json.dumps(json.loads(text) | {"version": 99}).encode(), "newer.*Upgrade"),
    "other JSON": (lambda *_: b"[1, 2]", "not a warm-snorkel model"),
    "pickle": (lambda *_: pickle.dumps(Trap()), "pickles are never opened"),
    "Snorkel's": (snorkels_file, "Snorkel's LabelModel"),
}


@pytest.mark.parametrize(("spoil", "message"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_refused_and_changes_nothing(df, taught, path, spoil, message):
    before = appearance(taught, df)
    fitted(df, method="paper").save(path)
    path.write_bytes(spoil(path.read_bytes(), path))
    with pytest.raises(WarmError, match=message):
        taught.load(path)
    assert taught.method == "bayes" and appearance(taught, df) == before


def test_the_file_holds_no_rows(gold, path):
    df, gold = patients(5_000)
    interview(fitted(df.assign(secret="confidential"), features=FEATURES), gold, 3).save(path)
    text = path.read_text()
    assert not any(word in text for word in ("confidential", "reports", "cough"))
    assert len(text) < 40_000


def test_a_failed_save_leaves_the_earlier_file_whole(taught, path, monkeypatch):
    def full_disk(draft, text, **_):
        draft.write_bytes(text[:10].encode())
        raise OSError("No space left on device")

    path.write_text("earlier")
    with pytest.raises(NotFittedError):
        WARMLabelModel().save(path)
    monkeypatch.setattr(Path, "write_text", full_disk)
    with pytest.raises(OSError, match="No space"):
        taught.save(path)
    assert path.read_text() == "earlier" and list(path.parent.iterdir()) == [path]


def test_load_brings_the_number_of_classes(path):
    L, gold = noisy_votes([0.8] * 4, n=200, classes=3)
    model = WARMLabelModel(3)
    model.fit(L, lr_scheduler="linear", lr_scheduler_config={"warmup_steps": 3, "warmup_unit": "epochs"})
    interview(model, gold, 3).save(path)
    again = loaded(path, None)
    assert again.cardinality == 3
    np.testing.assert_array_equal(again.predict_proba(L), model.predict_proba(L))


def test_a_stored_file_of_version_1_still_loads_and_resumes():
    df, ill = ward_round()
    model = loaded(Path(__file__).with_name("version-1.json"), [*rules(), score_rule()])
    np.testing.assert_allclose(
        model.predict_proba(df)[:4, 1], [0.01516, 0.98068, 0.00971, 0.98118], atol=1e-4
    )
    assert model.lfs[0].params == {"fast": 85.0}
    model.fit(df)
    assert list(model.answers.items()) == list(zip(df.index[:12], ill, strict=False))
    assert list(model.skipped) == ["p40"]


STORED = Path(__file__).with_name("stored")


def expected_of(version, name):
    return json.loads((STORED / version / "expected.json").read_text())[name]


@pytest.mark.filterwarnings("ignore:A vote matrix")
@pytest.mark.parametrize(
    ("version", "name"),
    [
        *(("1", name) for name in JOBS),
        *(("2", name) for name in JOBS | LATER_JOBS),
        *(("3", name) for name in ("unanswered", "three-classes", "experts")),
    ],
)
def test_released_files_predict_as_they_did_and_resume(version, name, path):
    (build, _, _, options), expected = (JOBS | LATER_JOBS)[name], expected_of(version, name)
    (data, answers), model = job_data(name), build()
    for source in (STORED / version / f"{name}.json", path):
        model.load(source)
        np.testing.assert_allclose(model.predict_proba(data)[:16], expected["probabilities"], atol=1e-5)
        np.testing.assert_allclose(model.get_weights(), expected["weights"], atol=1e-5)
        assert [getattr(lf, "params", {}) for lf in model.lfs or []] == expected["params"]
        if version != "1":
            assert model.predict(data)[:16].tolist() == expected["labels"]
        model.save(path)
    fresh = build()
    fresh.fit(data, **options)
    if answers:
        fresh.teach(model.annotations)
    model.fit(data)
    assert model.answers.to_dict() == answers
    np.testing.assert_allclose(model.predict_proba(data), fresh.predict_proba(data), atol=1e-6)


def test_a_released_file_keeps_each_experts_answers():
    model = loaded(STORED / "2" / "experts.json", rules())
    assert model.annotators().set_index("annotator").answers.to_dict() == {"ann": 12, "bo": 12, "cy": 4}
    assert model.disagreements().disagreed.sum() == 2


@pytest.mark.parametrize("version", ["1", "2"])
def test_released_verdicts_load(version):
    iws = IWS(features=["note", "age"])
    iws.load(STORED / version / "iws.json")
    assert {str(rule): verdict for rule, verdict in iws.answers.items()} == expected_of(version, "iws")
