"""An answer remembers whether it was asked for, drawn for an audit, or volunteered."""

import pandas as pd
import pytest

from tests.model.clinic import fitted, rules
from warm_snorkel import WarmError, WARMLabelModel


@pytest.fixture
def origins(model, df, gold):
    """Teaches `model` two answers of each origin."""
    asked = model.query(2)
    model.teach({row: gold[row] for row in asked})
    audited = model.audit_sample(2)
    own = df.index.difference(asked + audited)[:2].tolist()
    model.teach({row: gold[row] for row in audited + own})
    return dict(zip(asked + audited + own, sorted(["asked", "audited", "volunteered"] * 2), strict=True))


def test_each_answer_has_the_origin_of_its_row(model, origins):
    assert model.origins.to_dict() == origins


def test_origins_outlast_changes_to_the_model(model, origins, df, gold, tmp_path):
    assert model.with_rules(rules()[:2]).origins.to_dict() == origins
    model.teach({row: 1 - gold[row] for row in origins}, by="ann")
    model.forget(list(origins)[::2])
    model.set_answers({})
    model.teach({row: gold[row] for row in origins})
    model.fit(df[::-1], progress_bar=False)
    model.save(tmp_path / "model.json")
    loaded = WARMLabelModel(lfs=rules())
    loaded.load(tmp_path / "model.json")
    assert loaded.origins.to_dict() == origins


@pytest.mark.parametrize("form", ["answers", "annotations"])
def test_origins_travel_to_another_model(model, origins, df, form):
    other = fitted(df[::-1].reset_index(drop=True))
    other.teach(getattr(model, form))
    assert other.origins.tolist() == list(origins.values())


def test_a_plain_dict_is_volunteered_and_a_frame_may_state_origins(model, origins, df):
    other = fitted(df)
    other.teach(model.answers.to_dict())
    assert set(other.origins) == {"volunteered"}
    frame = pd.DataFrame({"annotator": None, "label": model.answers.to_dict(), "origin": origins})
    other.set_answers(frame)
    assert other.origins.to_dict() == origins
    with pytest.raises(WarmError, match=r"origin is one of .* not 'guessed'"):
        other.set_answers(frame.assign(origin="guessed"))


def test_a_question_may_be_answered_after_saving_and_loading(model, df, gold, tmp_path):
    (row,) = model.query(1)
    model.save(tmp_path / "model.json")
    loaded = WARMLabelModel(lfs=rules())
    loaded.load(tmp_path / "model.json")
    loaded.fit(df, progress_bar=False)
    loaded.teach({row: gold[row]})
    assert loaded.origins.to_dict() == {row: "asked"}
