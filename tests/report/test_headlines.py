"""What a reader takes from the top of the page must be true."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from tests.report.support import above, patients, taught
from warm_snorkel import SoftLabelingFunction


def audited(model, ill, count):
    return model.audit(ill[model.audit_sample(count)])


@pytest.mark.parametrize("costs", [None, {1: 10}])
def test_a_rare_class_leads_with_its_missed_rows_and_false_alarms(show, costs):
    table, ill = patients(3_000, share_ill=0.03)
    model = taught([above("high", "a", 72.0)], table, ill[:40], classes=["well", "ill"], costs=costs)
    line, labels = audited(model, ill, 50).by_class.loc[1], model.labels()[40:]
    assert line.missed_low <= (ill[40:] & (labels.label != 1)).sum() <= line.missed_high
    assert line.false_alarms_low <= ((ill[40:] == 0) & (labels.label == 1)).sum() <= line.false_alarms_high
    page = show(model)
    assert f"to {line.missed_high:.0f} ill rows are missed" in page.inner_text("#quality .verdict")
    assert "false alarms" in (text := page.inner_text("#quality")) and "audit is too small" in text
    assert not page.locator("#audited tr").last.locator("td").last.locator("b").count()
    assert "mildest" not in page.inner_text("#progress")


def test_two_audited_rows_make_no_headline(show):
    table, ill = patients()
    model = taught([above("high", "a", 60.0)], table, ill[:20])
    more = audited(model, ill, 2).more_needed
    text = show(model).inner_text("#quality")
    assert "Too few yet" in text and f"About {more} more rows would do" in text and "are right" not in text
    assert not audited(model, ill, 2 + more).more_needed


def test_the_counts_are_those_of_the_labels_and_an_empty_class_is_named(show):
    table, ill = patients()
    lfs = [above("high", "a", 80.0, no=-1), above("higher", "b", 85.0, no=-1)]
    model = taught(lfs, table, ill[ill == 0][:3], classes=["well", "ill", "gone"])
    model.teach(audited(model, ill, 10).answers)
    page, sizes = show(model), model.labels().label.value_counts()
    shown = page.locator("#classes td:nth-child(2) b").all_inner_texts()
    assert shown[:3] == [str(sizes.get(each, 0)) for each in range(3)] and "precision" not in page.inner_text(
        "#labels"
    )
    assert "No row is labelled gone" in page.inner_text("#attention")
    assert "as they were after 3 answers" in page.inner_text("#audit")


def test_every_dispute_is_counted_at_the_top_and_listed(show):
    table, _ = patients()
    model = taught([above("never", "a", 999.0, no=-1)], table.set_axis([f"p{row}" for row in range(300)]), {})
    for expert, label in [("first", 0), ("second", 1)]:
        model.teach({f"p{row}": (label + row) % 2 for row in range(14)}, by=expert)
    page = show(model)
    assert f"{len(model.disputes())} disputes" in page.inner_text("#attention .verdict")
    assert len(model.disputes()) > 10 and all(
        row in page.inner_text("#findings") for row in model.disputes().index
    )


def test_it_says_where_the_rules_are_silent_and_what_to_add(show):
    table, ill = patients()
    table["note"] = np.where(ill, "has a <b>fever</b> since yesterday", "came for the yearly check")
    model = taught(
        [above("high", "a", 75.0, no=-1)], table, ill[:30], features=["note"], classes=["well", "ill"]
    )
    text = show(model).inner_text("#silence")
    assert (
        "of those that seem well" in text
        and "Vote well when note includes" in text
        and "yearly check" in text
    )
    assert "yearly" not in show(model, quotes=False).content()


def test_a_clear_repair_leads_the_page_and_raises_no_alarm(show):
    table, ill = patients()
    model = taught(
        [above("low", "a", 40.0), above("sound", "b", 62.0), above("reversed", "c", 62.0, 0, 1)],
        table,
        ill[:60],
    )
    page = show(model)
    assert "The answers repaired 1 of 3 rules" in page.locator("#summary section").first.inner_text()
    assert page.locator("#repairs a").all_inner_texts() == ["low"]
    assert page.locator("#findings a").all_inner_texts() == ["reversed"]
    assert ("low", "moved far") in zip(model.findings().rule, model.findings().kind, strict=True)


@pytest.mark.parametrize("method", ["bayes", "paper"])
def test_a_copied_rule_is_refined_with_its_original(method):
    table, ill = patients()
    lfs = [above("first", "a", 45.0), above("other", "b", 70.0), above("copy", "a", 45.0)]
    first, _, copy = taught(lfs, table, ill[:30], method=method).changes().after
    assert first == copy != 45.0


@pytest.mark.parametrize("name", ["לחץ דם 2 במנוחה", "ضغط (الدم) العالي 3"])
def test_a_right_to_left_name_stays_whole(show, name):
    rule = SoftLabelingFunction(
        "high", lambda x, limit: 1 if x[name] > limit else -1, params={"limit": 900.0}
    )
    page = show(taught([rule], pd.DataFrame({name: np.arange(50.0)}), {}))
    assert name in page.locator("#findings bdi").all_inner_texts()


def test_forty_sound_rules_print_on_a_few_sheets(show, tmp_path):
    table, ill = patients()
    lfs = [above(f"rule_{at}", "abcd"[at % 4], 55.0 + at / 3) for at in range(40)]
    show(taught(lfs, table, ill[:40])).pdf(path=tmp_path / "report.pdf")
    text = subprocess.check_output(["pdftotext", tmp_path / "report.pdf", "-"], text=True)
    assert text.count("\f") <= 8 and all(lf.name in text for lf in lfs)
