import base64
import io
import sys

import dask.dataframe as dd
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from IPython import display
from PIL import Image

from warm_snorkel import (
    NotFittedError,
    SoftLabelingFunction,
    WarmError,
    WARMLabelModel,
    soft_labeling_function,
)
from warm_snorkel.methods import Nashaat
from warm_snorkel.notebook import annotate

matplotlib.use("agg")
CLASSES = ["well", "ill"]
PATIENTS = pd.DataFrame({"temperature": 36 + np.arange(60) / 12, "note": "<b>tired</b>"})
PATIENTS["label"] = (PATIENTS.temperature > 38).astype(int)


@soft_labeling_function(params={"limit": 39.5})
def feverish(x, limit):
    return int(x.temperature > limit)


def fitted(table=PATIENTS, kind=WARMLabelModel):
    model = kind(lfs=[feverish])
    model.fit(table)
    return model


def press(widget, action, turn=None):
    """What the browser sends."""
    widget._handle_custom_msg({"action": action, "turn": turn or widget.question["turn"]}, [])


def test_answers_skips_and_undo_reach_the_model():
    model = fitted()
    model.teach({0: 0})
    widget = model.annotate(classes=CLASSES)
    (first,) = model.query(1)
    assert widget.row == first
    press(widget, 1)
    second = widget.row
    press(widget, "skip")
    assert (model.answers.to_dict(), model.skipped.tolist()) == ({0: 0, first: 1}, [second])
    for row in (second, first, first):
        press(widget, "undo")
        assert widget.row == row
    assert widget.question["notice"] == "There is nothing to undo."
    assert (model.answers.to_dict(), model.skipped.tolist()) == ({0: 0}, [])


@pytest.mark.parametrize("name", [None, "answers.csv"])
def test_questions_are_asked_and_the_models_own_answers_keep_their_origins(tmp_path, name):
    model, path = fitted(), name and tmp_path / name
    (audited,) = model.audit_sample(1)
    model.teach({audited: PATIENTS.label[audited], 0: 0})
    widget = model.annotate(answers=path)
    row = widget.row
    widget.answer(1)
    assert model.origins.to_dict() == {audited: "audited", 0: "volunteered", row: "asked"}
    if path:
        path.write_text(f"{path.read_text()}59,1,,\n")
        (resumed := fitted()).annotate(answers=path)
        assert resumed.origins.to_dict() == {row: "asked", 59: "volunteered"}


def test_a_named_expert_is_first_asked_to_settle_a_dispute(tmp_path):
    (path := tmp_path / "answers.csv").write_text("row,label,annotator\n30,0,ann\n30,1,bob\n")
    widget = (model := fitted()).annotate(answers=path, by="cat")
    assert widget.row == 30
    widget.answer(1)
    assert widget.row != 30
    assert (len(model.disputes()), model.origins.to_dict()) == (0, {30: "volunteered"})


def test_a_press_for_a_question_that_is_gone_is_ignored():
    widget = (model := fitted()).annotate()
    turn = widget.question["turn"]
    press(widget, 1, turn)
    press(widget, 1, turn)
    assert len(model.answers) == 1


def test_the_threshold_moves_and_gold_labels_stay_hidden():
    widget = fitted().annotate()
    assert [name for name, _ in widget.question["cells"]] == ["temperature", "note"]
    assert widget.question["votes"][0][0] == "feverish"
    for _ in range(15):
        widget.answer(PATIENTS.label[widget.row])
    (line,) = widget.thresholds
    assert (float(line["before"]), round(float(line["after"]))) == (39.5, 38)
    assert line["places"][0] < 0.5


def test_many_thresholds_are_refined_for_show_every_few_answers_and_each_answer_is_taught():
    body = lambda x, limit: int(x.temperature > limit)  # noqa: E731
    lfs = [SoftLabelingFunction(f"rule{n}", body, params={"limit": 39 + n / 50}) for n in range(60)]
    (model := WARMLabelModel(lfs=lfs)).fit(PATIENTS)
    widget, shown = model.annotate(), []
    for _ in range(9):
        press(widget, int(PATIENTS.label[widget.row]))
        shown.append(widget.thresholds)
    assert len(model.answers) == 9
    assert shown[5] == shown[6] == shown[7] != shown[8] == model.annotate().thresholds


def test_blind_shows_only_the_chosen_cells():
    widget = fitted().annotate(columns=["NOTE"], blind=True)
    assert widget.question["cells"] == [["note", "<b>tired</b>"]]
    assert "votes" not in widget.question
    assert not widget.thresholds


@pytest.mark.parametrize(
    "index", [PATIENTS.index, "p" + PATIENTS.index.astype(str), 7 * PATIENTS.index[::-1]]
)
def test_an_answers_file_resumes_in_a_new_model(tmp_path, index):
    table, path = PATIENTS.set_axis(index), tmp_path / "answers.csv"
    widget = (model := fitted(table)).annotate(answers=path, classes=CLASSES)
    for count in range(1, 4):
        widget.answer(table.label[widget.row])
        assert len(pd.read_csv(path)) == count
    again = (other := fitted(table)).annotate(answers=path, classes=CLASSES)
    assert other.answers.to_dict() == model.answers.to_dict()
    assert again.row == widget.row
    again.undo()
    assert len(other.answers) == 2


def test_an_answer_that_cannot_be_written_is_not_taught_and_is_asked_again(tmp_path):
    widget = (model := fitted()).annotate(answers=tmp_path / "answers.csv")
    row = widget.row
    (tmp_path / "answers.csv").mkdir()
    press(widget, 1)
    assert widget.question["notice"].startswith("Not saved")
    assert (widget.row, len(model.answers)) == (row, 0)
    (tmp_path / "answers.csv").rmdir()
    press(widget, 1)
    assert model.answers.to_dict() == {row: 1}


def test_each_expert_signs_their_answers(tmp_path):
    widget = (model := fitted()).annotate(answers=tmp_path / "answers.csv", by="night shift")
    widget.answer(1)
    assert "night shift" in (tmp_path / "answers.csv").read_text()
    assert len(model.answers) == 1


def test_an_answer_never_lands_on_another_pools_row():
    widget = (model := fitted()).annotate()
    model.fit(PATIENTS[::-1].reset_index(drop=True))
    widget.answer(1)
    assert model.answers.empty
    widget.answer(1)
    assert len(model.answers) == 1


@pytest.fixture(params=[None, "answers.csv"])
def path(request, tmp_path):
    return request.param and tmp_path / request.param


def reply(widget, n):
    for _ in range(n):
        widget.answer(PATIENTS.label[widget.row])


def saved_in(path, table=PATIENTS):
    (model := fitted(table)).annotate(answers=path).close()
    return model.answers.to_dict()


def test_an_audit_measures_the_labels_and_teaches_nothing(path):
    reply((model := fitted()).annotate(answers=path), 3)
    widget = model.annotate(answers=path, audit=8)
    assert "votes" not in widget.question and widget.question["title"].startswith("Audit 1 of 8")
    reply(widget, 8)
    assert (model.last_audit.rows, len(model.answers), widget.row) == (8, 3, None)
    assert "too few yet" in widget.question["title"] and "22 more would do" in widget.question["title"]
    reply(widget := model.annotate(answers=path, audit=30), 22 if path else 30)
    assert f"{model.last_audit.accuracy:.0%} of the labels are right" in widget.question["title"]


def test_a_recheck_replaces_an_answer_and_can_be_undone(path):
    (model := fitted()).teach(PATIENTS.label[::5].to_dict() | {55: 0})
    before, origins = model.answers.to_dict(), model.origins.to_dict()
    widget = model.annotate(answers=path, recheck=1)
    assert widget.row == 55
    widget.answer(1)
    assert (model.answers.to_dict(), model.origins.to_dict(), widget.row) == (before | {55: 1}, origins, None)
    widget.undo()
    assert (model.answers.to_dict(), widget.row) == (before, 55)


def test_one_old_answer_is_corrected_alone(path):
    reply(widget := (model := fitted()).annotate(answers=path), 6)
    before, first = model.answers.to_dict(), model.answers.index[0]
    for action, label in [("skip", before[first]), (1 - before[first], 1 - before[first])]:
        press(widget, {"correct": widget.question["past"].index(f"Row {first}: {before[first]}")})
        assert widget.row == first
        press(widget, action)
        assert model.answers.to_dict() == before | {first: label}
    assert set(model.origins) == {"asked"}
    assert not path or saved_in(path) == model.answers.to_dict()


def test_a_file_that_is_named_late_gets_the_earlier_answers(tmp_path):
    (model := fitted()).teach({0: 0})
    reply(model.annotate(), 4)
    reply(model.annotate(audit=3), 3)
    widget = model.annotate(answers=tmp_path / "late.csv")
    assert widget.question["status"] == "7 answers, saved in late.csv; 1 more in memory only"
    assert saved_in(tmp_path / "late.csv") == model.answers.drop(0).to_dict()
    assert fitted().annotate(answers=tmp_path / "late.csv", audit=3).row is None


def test_running_the_cell_again_undoes_no_edit(tmp_path):
    reply((model := fitted()).annotate(answers=(path := tmp_path / "a.csv")), 4)
    (corrected, was), *kept, _ = model.answers.items()
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    model.teach({corrected: 1 - was})
    model.annotate(answers=path)
    assert model.answers.to_dict() == dict(kept) | {corrected: 1 - was} == saved_in(path)


def test_a_file_that_is_moved_takes_no_answer_along(tmp_path):
    reply(widget := (model := fitted()).annotate(answers=tmp_path / "a.csv"), 4)
    (tmp_path / "a.csv").rename(tmp_path / "b.csv")
    reply(widget, 1)
    assert len(model.answers) == 5 and saved_in(tmp_path / "a.csv") == model.answers.to_dict()


def test_a_file_outlasts_a_pool_that_is_filtered_or_grows(tmp_path):
    reply((model := fitted(PATIENTS[:50])).annotate(answers=tmp_path / "a.csv"), 6)
    some = PATIENTS.drop([model.answers.index[0], *PATIENTS.index[:9].difference(model.answers.index)])
    reply((filtered := fitted(some)).annotate(answers=tmp_path / "a.csv"), 2)
    assert len(filtered.answers) == 7
    assert saved_in(tmp_path / "a.csv") == model.answers.to_dict() | filtered.answers.to_dict()


def test_a_file_of_positions_keeps_its_meaning_in_a_frame_with_gaps(tmp_path):
    reply((model := fitted()).annotate(answers=tmp_path / "a.csv"), 6)
    spread = PATIENTS.set_axis(3 * PATIENTS.index + 1)
    assert saved_in(tmp_path / "a.csv", spread) == {3 * row + 1: each for row, each in model.answers.items()}


@pytest.mark.parametrize("replace", [lambda m: m.annotate(), lambda m: m.with_rules([feverish])])
def test_a_widget_that_was_replaced_takes_no_answer(replace):
    widget = (model := fitted()).annotate()
    replace(model)
    press(widget, 1)
    assert model.answers.empty and widget.question["is_retired"]


def test_an_answer_from_another_cell_is_not_overwritten(path):
    widget = (model := fitted()).annotate(answers=path)
    model.teach({(row := widget.row): 0})
    widget.answer(1)
    assert model.answers.to_dict() == {row: 0} and "stands" in widget.question["notice"]


def test_the_state_that_a_notebook_saves_holds_no_row():
    widget = fitted().annotate()
    assert "<b>tired" in str(widget.question) and "<b>tired" not in str(widget.get_state())


def test_an_image_column_is_shown_upright_and_scaled(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.full((2, 4), 32_768, np.uint16)).save(tmp_path / "scan.png", exif=exif)
    question = fitted(PATIENTS.assign(scan=str(tmp_path / "scan.png"))).annotate(image="scan").question
    shown = Image.open(io.BytesIO(base64.b64decode(question["view"]["image"].split(",")[1])))
    assert (shown.size, shown.getpixel((0, 0))) == ((2, 4), (128, 128, 128))
    assert [name for name, _ in question["cells"]] == ["temperature", "note"]


def test_a_correction_from_another_cell_stands(path):
    widget = (model := fitted()).annotate(answers=path)
    for _ in range(2):
        widget.answer(1)
    corrected, withdrawn = model.answers.index
    model.teach({corrected: 0})
    model.forget([withdrawn])
    last = widget.row
    widget.answer(1)
    assert model.answers.to_dict() == {corrected: 0, last: 1} | ({withdrawn: 1} if path else {})
    assert ("came back" in widget.question["notice"]) == bool(path)
    assert not path or saved_in(path) == model.answers.to_dict()


def test_the_pool_can_run_out():
    widget = fitted(PATIENTS[:2]).annotate()
    widget.answer(0)
    widget.skip()
    assert (widget.row, widget.question["title"]) == (None, "Every row has been answered or skipped.")
    widget.undo()
    assert widget.question["is_open"]


def test_other_methods_and_dask_pools_are_asked_too():
    for model in fitted(kind=Nashaat), fitted(dd.from_pandas(PATIENTS, 2)):
        annotate(model).answer(1)
        assert model.answers.tolist() == [1]


def png():
    Image.new("RGB", (4, 3)).save(content := io.BytesIO(), "png")
    return content.getvalue()


@pytest.mark.parametrize(
    "show",
    [
        lambda row: plt.subplots()[0],
        lambda row: plt.subplots(1, 2),
        lambda row: plt.plot([1, row.temperature]),
        lambda row: plt.hist([1, 2, 2]),
        lambda row: pd.Series([1, 2]).plot(),
        lambda row: plt.plot([1, 2]) and None,
        lambda row: Image.new("CMYK", (4, 3)),
        lambda row: np.array([[0.5, np.nan], [-3, 9]]),
        lambda row: np.zeros((4, 4, 3), np.uint8),
        lambda row: display.Image(png()),
        lambda row: png(),
    ],
)
def test_plots_and_images_are_shown_once(show):
    question = fitted().annotate(show).question
    assert Image.open(io.BytesIO(base64.b64decode(question["view"]["image"].split(",")[1]))).width
    assert not question["cells"]
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("show", "view"),
    [
        (lambda row: row.note, {"text": "<b>tired</b>"}),
        (lambda row: row.note.upper() + "!", {"text": "<B>TIRED</B>!"}),
        (lambda row: "a < b", {"text": "a < b"}),
        (lambda row: "<p>ours</p>", {"html": "<p>ours</p>"}),
        (lambda row: display.HTML(row.note), {"html": "<b>tired</b>"}),
    ],
)
def test_a_rows_own_text_is_not_taken_for_html(show, view):
    assert fitted().annotate(show).question["view"] == view


def test_a_failing_show_is_reported_beside_the_cells():
    question = fitted().annotate(lambda row: row["photo"]).question
    assert question["view"] == {"error": "show(row) failed: KeyError: 'photo'"}
    assert question["cells"]


def test_bad_arguments_name_their_cause(monkeypatch, tmp_path):
    model = fitted()
    with pytest.raises(NotFittedError):
        WARMLabelModel(lfs=[feverish]).annotate()
    with pytest.raises(WarmError, match="use `columns`"):
        model.annotate("note")
    with pytest.raises(WarmError, match="2 different names"):
        model.annotate(classes=["a", "b", "c"])
    with pytest.raises(WarmError, match="Did you mean 'note'"):
        model.annotate(columns=["notes"])
    with pytest.raises(WarmError, match="from 0 to 1"):
        model.annotate(answers=tmp_path / "answers.csv").answer(2)
    monkeypatch.setitem(sys.modules, "anywidget", None)
    with pytest.raises(WarmError, match=r"warm-snorkel\[notebook\]"):
        model.annotate()
