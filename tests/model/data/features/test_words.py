"""Text features in scripts other than Latin."""

import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction

from warm_snorkel import WARMLabelModel
from warm_snorkel.model.data.features.coders import TokenCoder
from warm_snorkel.utils.serialization import from_json, to_json

# Three words for each class, and then words that tell nothing.
WORDS = {
    "Chinese": "退款 发票 账单 快递 包裹 地址 请问 你们 怎么 还是 现在 谢谢",
    "Japanese": "返金 お支払い カード 配達 とどく トラック です ください まだ 今日 わたし ありがとう",
    "Thai": "คืนเงิน ใบเสร็จ บัตร พัสดุ จัดส่ง ที่อยู่ ครับ วันนี้ ขอบคุณ อยาก ยังไม่ ช่วย",
    "mixed": "Visa PayPal 账单 DHL UPS 地址 请问 你们 怎么 还是 现在 谢谢",
    "Hindi": "पैसा बिल किराया पता डाक गाड़ी मेरा है नहीं कृपया अभी क्यों",
}


def messages(script):
    rng, words = np.random.default_rng(0), WORDS[script].split()
    gold = rng.integers(0, 2, 200)
    # A word that tells nothing parts the two that do.
    rows = [
        [words[3 * c + rng.integers(3)] if at in (1, 3) else rng.choice(words[6:]) for at in range(6)]
        for c in gold
    ]
    return pd.DataFrame({"text": [(" " if script == "Hindi" else "").join(row) for row in rows]}), gold


def taught(df, gold):
    model = WARMLabelModel(lfs=[LabelingFunction("first", lambda x: -1)], features=["text"], verbose=False)
    model.fit(df, progress_bar=False)
    model.teach(dict(enumerate(gold[:50])))
    return model


@pytest.mark.parametrize("script", WORDS)
def test_words_teach_in_any_script(script, tmp_path):
    df, gold = messages(script)
    model = taught(df, gold)
    assert (model.predict(df) == gold)[50:].mean() > 0.9
    model.save(tmp_path / "model.json")
    (later := WARMLabelModel(lfs=model.lfs)).load(tmp_path / "model.json")
    assert (later.predict_proba(df) == model.predict_proba(df)).all()


def test_other_words_without_spaces_are_drift():
    df, gold = messages("Chinese")
    model = taught(df, gold)
    assert model.drift(df[:100]).empty
    assert model.drift(df.assign(text=df.text + "天气")).name.tolist() == ["text"]


@pytest.mark.parametrize("names", [["北京市", "广东省", "内蒙古自治区"], ["กรุงเทพมหานคร", "เชียงใหม่"]])
def test_short_names_are_categories(names):
    assert not TokenCoder.learn("place", pd.Series(names * 5)).is_text


def test_a_coder_from_an_earlier_file_keeps_its_words():
    coder = TokenCoder.learn("text", pd.Series(["pay by visa", "send by post"] * 2))
    earlier = from_json(to_json(coder).replace(', "any_script": true', ""))
    assert [each.encode(pd.Series(["请用visa付款"])).nnz for each in (coder, earlier)] == [1, 0]
