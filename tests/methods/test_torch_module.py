"""What works on Snorkel's `LabelModel` as a torch module works on every model."""

import io
import pickle

import joblib
import pytest
import torch
from snorkel.labeling import labeling_function

from tests.model.clinic import patients
from warm_snorkel import WARMLabelModel, soft_labeling_function
from warm_snorkel.methods import ASTRA, ActiveWeaSuL, Nashaat, WeaSEL


@soft_labeling_function(params={"fast": 85.0})
def racing(x, fast):
    return int(x.pulse > fast)


@soft_labeling_function(params={"hot": 37.5}, label=1)
def feverish(x, hot):
    return torch.sigmoid(x.fever - hot)


@labeling_function()
def smokes(x):
    return 1 if x.smoker else -1


MODELS = {
    WARMLabelModel: {"features": ["note"]},
    ActiveWeaSuL: {},
    Nashaat: {},
    ASTRA: {"features": ["age"], "rounds": 0},
    WeaSEL: {"features": ["age"], "steps": 3},
}


@pytest.mark.parametrize("kind", MODELS)
def test_module_calls_and_pickles_keep_the_model(kind, tmp_path):
    df, gold = patients(80)
    model, blank = (kind(lfs=[racing, feverish, smokes], **MODELS[kind]).to("cpu") for _ in range(2))
    model.fit(df)
    if kind is not WeaSEL:
        model.teach(dict(enumerate(gold[:4])))
    expected = model.predict_proba(df).tolist()
    assert model.eval().cpu().double().float().train().requires_grad_(False).apply(repr) is model
    model.zero_grad()
    model.load_state_dict(model.state_dict())
    torch.save(model.state_dict(), file := io.BytesIO())
    blank.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    joblib.dump(model, tmp_path / "model")
    for each in (model, blank, pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model")):
        assert each.predict_proba(df).tolist() == expected
        assert each is blank or each.labels().equals(model.labels())
