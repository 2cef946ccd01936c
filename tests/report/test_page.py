"""What the page says."""

import datetime
import re
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction
from snorkel.preprocess import preprocessor

from tests.report.support import above, patients, taught
from warm_snorkel import ColumnarLFApplier, SoftLabelingFunction, WarmError, WARMLabelModel
from warm_snorkel.report import Inspectable, compact_html, report_html
from warm_snorkel.report.formatting import after, percent

MARKUP = "</title></svg></pre><script>document.title='run'</script><img src=x>\"'&{{7*7}}"
CLASSES = ["well", "ill"]


def three_rules(limit=45):
    return [above(f"high_{column}", column, limit) for column in "abc"]


def test_it_opens_with_the_audit_what_to_check_and_whether_to_go_on(show):
    table, ill = patients()
    model = taught(three_rules(), table, ill.head(20))
    assert "Not measured" in show(model).inner_text("#quality")
    answers = ill[model.audit_sample(40)]
    audit = model.audit(answers)
    model.teach(answers)

    page = show(model, classes=CLASSES)
    assert page.locator("h2").all_inner_texts()[:3] == [
        "How good are the labels?",
        "What needs a look?",
        "Will more answers help?",
    ]
    quality = page.inner_text("#quality")
    assert f"About {percent(audit.accuracy)} are right" in quality
    assert f"{percent(audit.low)} to {percent(audit.high)}" in quality
    assert "40 random rows" in quality
    of_ill = audit.by_class.loc[1]
    cells = page.locator("#audited tbody tr").nth(1).locator("td").all_inner_texts()
    for cell, measure in zip(cells[2:], ("precision", "recall"), strict=True):
        value, low, high = (percent(of_ill[measure + end]) for end in ("", "_low", "_high"))
        assert cell.strip() == f"{value} {low} to {high}"


def test_a_high_accuracy_does_not_hide_a_class_that_is_missed(show):
    table, ill = patients(600, share_ill=0.1)
    model = taught(three_rules(66), table, {})
    answers = ill[model.audit_sample(100)]
    answers[answers.index[answers == 0][:12]] = 1  # illness that no column shows
    audit = model.audit(answers)
    assert audit.recall[1] < 0.5 < 0.7 < audit.accuracy
    quality = show(model, classes=CLASSES, audit=audit).inner_text("#quality")
    assert f"only {percent(audit.recall[1])} of the true ill rows are found" in quality


def test_it_says_what_made_the_labels(show):
    table, ill = patients()
    model = taught(three_rules(), table, ill.head(20), features=["d"], costs={1: 10})
    about = {"table": Path("/private/ward.csv"), "rules_file": "ward.py", "date": datetime.date(2026, 3, 9)}
    page = show(model, classes=CLASSES, names={"d": "pulse"}, simulated=True, **about)
    origin = page.inner_text("#origin")
    for fact in ("ward.csv, with 300 rows", "3 rules from ward.py", "20, simulated", "learned from pulse"):
        assert fact in origin
    assert percent(model.feature_share()) in page.inner_text("#features")
    assert "Missing a row of ill costs 10 times" in page.inner_text("#costs")
    assert "9 March 2026" in page.inner_text("body > header")
    assert "simulated" in page.inner_text("body > header")
    assert "private" not in page.content()
    assert "simulated" not in show(model).inner_text("body").lower()


def test_each_threshold_is_drawn_among_its_values_and_answers(show):
    table, ill = patients()
    model = taught(three_rules(), table, ill.head(30))
    card = show(model, classes=CLASSES, names={"a": "pulse"}).locator("#rule-1")
    change, summary = model.changes().iloc[0], model.rule_summary().iloc[0]

    def middle(element):
        box = element.bounding_box()
        return box["x"] + box["width"] / 2

    assert card.locator(".sentence").inner_text() == (
        f"Votes ill when pulse is over {after(change)} (was 45). Otherwise it votes well."
    )
    written, refined = card.locator(".record tbody tr").all_inner_texts()
    assert percent(summary.weight_before) in written
    assert f"{summary.agreed_before} of 30" in written
    assert f"{percent(summary.weight_low)} to {percent(summary.weight_high)}" in refined
    new = middle(card.locator(".new"))
    assert middle(card.locator(".old")) < new
    assert card.locator(".band").bounding_box()["x"] <= new
    assert card.locator("circle").count() > 15
    for dot in card.locator("circle").all():
        value = float(re.match(r"row \d+: ([\d.]+)", dot.text_content())[1])
        if abs(value - change.after) > 1:
            assert (middle(dot) > new) == (value > change.after)
    assert "x[column] > limit" in card.locator("pre").text_content()
    assert card.locator("figure.path").count() == 1


def test_a_histogram_says_which_rows_it_holds(show):
    table, _ = patients()
    table["gappy"] = table["d"].mask(table.index % 3 == 0)
    page = show(taught([above("whole", "a", 60), above("gaps", "gappy", 60)], table, {}))
    assert "All 300 rows" in page.inner_text("#rule-1 figcaption")
    assert "200 of 300 rows" in page.inner_text("#rule-2 figcaption")
    page = show(taught([above("whole", "a", 60)], patients(60_000)[0], {}))
    assert "a sample of the 60,000" in page.inner_text("#rule-1 figcaption")


def test_faulty_rules_come_first_and_slips_are_not_ruled_out(show):
    table, ill = patients()
    table["gappy"] = table["d"].mask(table.index % 3 == 0)
    lfs = [
        *three_rules(62),
        above("twin", "a", 62),
        above("gaps", "gappy", 62),
        SoftLabelingFunction("silent", lambda x: -1),
        SoftLabelingFunction("reversed", lambda x: int(x.d < 62)),
    ]
    slip = table["a"].add(table["b"]).add(table["c"]).idxmax()
    model = taught(lfs, table, ill.head(40).to_dict() | {slip: 0})
    page, findings = show(model), model.findings()
    flagged = list(dict.fromkeys(findings.rule))
    assert flagged[0] == "reversed"
    assert set(flagged) >= {"twin", "gaps", "silent"}
    assert page.locator(".rule h3").all_inner_texts()[: len(flagged)] == flagged
    assert all(message in page.inner_text("#findings") for message in findings.message)
    assert page.locator("#doubtful tbody th").first.inner_text() == str(slip)
    assert "Only asking again" in page.inner_text("#slips")
    assert page.locator("#recheck tbody tr").count() == 3


def test_rows_with_no_evidence_are_explained_and_counted_within_their_class(show):
    table, ill = patients()
    model = taught([above("high", "a", 70, no=-1), above("also", "b", 70, no=-1)], table, ill.head(5))
    labels, page = model.labels(), show(model)
    blind = labels.source == "no evidence"
    sizes = [int(size) for size in page.locator("#classes td b").all_inner_texts()]
    assert sizes == labels.label.value_counts().sort_index().tolist()
    assert sum(map(int, page.locator("#classes td:last-child").all_inner_texts())) == blind.sum() > 0
    assert "no rule votes" in page.inner_text("#no-evidence")


def test_the_key_explains_only_what_is_drawn(show):
    table, ill = patients()
    assert show(taught(three_rules(), table, ill.head(8), method="paper")).locator(".band").count() == 0
    page = show(taught(three_rules(), table, {}))
    assert page.locator(".new, .dot, figure.path").count() == 0
    assert not re.search(r"likely (\S+) to \1\.", page.inner_text("body"))


@preprocessor()
def counted(x):
    x["words"] = len(x.text.split())
    return x


@pytest.mark.parametrize(
    "short",
    [
        SoftLabelingFunction("short", lambda x, n: int(len(x.text.split()) > n), params={"n": 3}),
        SoftLabelingFunction("short", lambda x, n: int(x.words > n), params={"n": 3}, pre=[counted]),
    ],
)
def test_a_text_rule_quotes_rows_whose_votes_changed_and_no_other_column(show, short):
    lengths = pd.Series(np.arange(200) % 20 + 1)
    table = pd.DataFrame(
        {"note": "a private remark here", "text": [f"<b>{' la' * (n - 1)}" for n in lengths]}
    )
    model = taught([short], table.assign(likes=0), (lengths > 10).astype(int).head(30))
    quotes = show(model).locator(".quotes q").all_inner_texts()
    assert len(quotes) == 3
    assert all(quote.startswith("<b> la") and 3 < len(quote.split()) <= 11 for quote in quotes)
    assert "private" not in report_html(model)
    assert "la la" not in report_html(model, quotes=False)


def test_it_shows_who_disagrees_with_whom(show):
    table, ill = patients()
    model = taught(three_rules(62), table, {})
    contrary = ill.head(20).where(ill.index[:20] >= 6, 1 - ill.head(20))
    for name, answers in {"first": ill.head(20), "second": ill.head(20), "<third>": contrary}.items():
        model.teach(answers, by=name)
    page = show(model)
    assert set(page.locator("#experts tbody th").all_inner_texts()) == {"first", "second", "<third>"}
    pairs = page.locator("#disagreements li").all_inner_texts()
    assert len(pairs) == 2
    assert all("<third>" in pair and "6 of the 20 rows" in pair for pair in pairs)
    third = model.annotators().set_index("annotator").loc["<third>"]
    assert f"({percent(third.accuracy_low)} to {percent(third.accuracy_high)})" in page.inner_text("#experts")
    assert not page.locator("#disputes").count()


def test_it_lists_unsettled_disputes_and_rates_nobody_on_them(show):
    model = taught(three_rules(62), patients()[0], {})
    model.teach({3: 0, 8: 1}, by="first")
    model.teach({3: 1, 8: 0}, by="<second>")
    page = show(model, classes=CLASSES)
    assert page.inner_text("#experts").count("cannot tell yet") == 2
    assert set(page.locator("#disputes tbody th").all_inner_texts()) == {"3", "8"}
    assert "<second>: ill" in page.inner_text("#disputes")
    assert "dispute 2 rows" in page.inner_text("#attention")


def test_markup_in_names_and_data_stays_text(show):
    table, ill = patients()
    table.index = ill.index = [f"{MARKUP}{row}" for row in table.index]
    table = table.rename(columns={"a": MARKUP}).assign(text=MARKUP)
    keyword = LabelingFunction("keyword", lambda x: 1 if MARKUP in x.text else -1)
    model = taught([above(MARKUP, MARKUP, 50), above(f"{MARKUP}2", MARKUP, 50), keyword], table, ill.head(10))
    page = show(model, classes=[MARKUP, "<b>"], table=MARKUP, rules_file=MARKUP, names={"text": MARKUP})
    assert page.locator("script, img").count() == 0
    assert page.inner_text("#rule-1 h3") == MARKUP
    assert page.inner_text("#rule-3 .sentence").count(MARKUP) == 2
    assert MARKUP in page.inner_text("#values")
    page.set_content(compact_html(model))
    assert page.locator("script, img").count() == 0
    assert page.locator("td").first.inner_text() == MARKUP


@pytest.mark.parametrize("method", ["bayes", "paper"])
@pytest.mark.parametrize("answers", [0, 1, 8])
@pytest.mark.parametrize("pool", ["frame", "votes"])
def test_any_fitted_model_has_a_report(tmp_path, method, answers, pool):
    table, ill = patients(60)
    table = table.assign(same=3.0, empty=table["c"].head(1), huge=table["a"] * 1e17, tiny=table["b"] * 1e-12)
    table["same"] = (table["a"] + 3.1) - table["a"] if answers == 1 else 3.0  # the same but for rounding
    lfs = [
        above("same", "same", 3),
        above("empty", "empty", 0, no=-1),
        above("huge", "huge", 6e18),
        above("tiny", "tiny", 6e-11),
    ]
    model = WARMLabelModel(lfs=lfs if pool == "frame" else None, method=method)
    model.fit(table if pool == "frame" else ColumnarLFApplier(lfs).apply(table, progress_bar=False))
    model.teach(ill.head(answers))
    model.report(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert html.count('<section class="rule"') == 4
    assert not re.search(r"\b(nan|inf|None)\b(?!\. The| yet)", html + model._repr_html_())


def test_a_dask_pool_has_a_report():
    table, ill = patients()
    html = report_html(taught(three_rules(), dd.from_pandas(table, npartitions=3), ill.head(10)))
    assert "300 rows" in html
    assert html.count('<figure class="histogram"') == 3


def test_an_unfitted_model_is_known_to_be_inspectable():
    assert isinstance(WARMLabelModel(), Inspectable)
    assert not isinstance(object(), Inspectable)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"classes": ["one"]}, "each of the 2 classes"),
        ({"audit": {0: 1}}, "model.audit"),
        ({"names": "a"}, "map"),
    ],
)
def test_wrong_arguments_leave_the_earlier_report(tmp_path, wrong, message):
    table, ill = patients()
    (tmp_path / "report.html").write_text("earlier")
    with pytest.raises(WarmError, match=message):
        taught([above("high", "a", 50)], table, ill.head(3)).report(tmp_path / "report.html", **wrong)
    assert (tmp_path / "report.html").read_text() == "earlier"


def test_rows_and_columns_may_have_any_labels():
    table, ill = patients(100)
    table.columns = range(4)
    table.index = ill.index = pd.MultiIndex.from_product([["x", "y"], pd.date_range("2026", periods=50)])
    html = report_html(taught([above("first", 0, 45), above("second", 1, 45)], table, ill.head(20)))
    assert html.count('<figure class="histogram"') == 2
    assert "<title>row (" in html
