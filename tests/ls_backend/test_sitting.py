"""Audits, second opinions, edits of the rules and blind restarts, while the backend serves."""

import io
import re

import httpx
import pandas as pd
import pytest

from ls_backend.api.labeling_config import WHY_TAG
from tests.ls_backend.support import (
    CONFIG,
    PATIENCE_SECONDS,
    RULES,
    Project,
    eventually,
    fresh_model,
    label,
    patients,
    truth,
    warm_studio,
)
from warm_snorkel.files import load_rules
from warm_snorkel.report.formatting import audit_in_words


def page(backend, part=""):
    return httpx.get(backend.page + part, timeout=PATIENCE_SECONDS).text


def shown(task):
    return [part for prediction in task["predictions"] for part in prediction["result"]]


def test_an_audit_is_blind_spans_restarts_and_measures_the_untaught_model(
    server, owner, project, serve, tmp_path
):
    backend = serve(project, "--explain")
    asked = {(task := project.answer_next(owner)): truth(project.table.loc[task]) for _ in range(3)}
    assert "--audit 50" in page(backend)
    model, audited = fresh_model(project.table, asked, origin="asked"), {}
    sample = model.audit_sample(8)
    for count in (3, 5):
        backend.kill()
        backend = serve(project, "--audit", 8)
        assert f"has {len(audited)} of its 8 answers" in page(backend)
        for _ in range(count):
            task = owner.next_task(project)
            assert shown(task) == [] and task["predictions"][0]["score"] is None
            audited[task["id"]] = truth(task["data"])
            owner.annotate(task["id"], label(audited[task["id"]]))
    assert list(audited) == sample
    figure = audit_in_words(model.audit(audited))
    assert (
        figure in page(backend)
        and figure in backend.log
        and "audit of 8 random rows" in page(backend, "report")
    )
    model.skip(sample)
    task = owner.next_task(project)
    assert [task["id"]] == model.query(1) and "The model" in str(shown(task))

    done = warm_studio(
        server, "export", "--project", project.id, "--rules", RULES, "--out", tmp_path / "a.csv"
    )
    assert figure in " ".join(done.stdout.split())
    model.teach(pd.DataFrame({"label": audited, "annotator": owner.email, "origin": "audited"}))
    for labels in (tmp_path / "a.csv", io.StringIO(page(backend, "labels.csv"))):
        assert pd.read_csv(labels)["p_sick"].tolist() == pytest.approx(model.labels()["p_1"].tolist())


def test_a_recheck_goes_blind_to_another_annotator(server, owner, project, serve):
    backend, given = serve(project, "--explain"), {}
    for turn in range(12):
        task = owner.next_task(project)
        given[task["id"]] = truth(task["data"]) ^ (turn == 9)
        owner.annotate(task["id"], label(given[task["id"]]))
    wanted = fresh_model(project.table, given, origin="asked").answers_to_recheck(2).index
    for _ in range(2):  # a restart asks for no more
        backend.kill()
        backend = serve(project, "--recheck", 2)
        assert "Waiting for a second opinion: 2." in page(backend)
    assert owner.next_task(project)["id"] not in given
    (colleague,), again = project.team(server, 1), []
    for _ in wanted:
        task = colleague.next_task(project)
        assert shown(task) == [] and task["annotations"] == []
        colleague.annotate(task["id"], label(1 - given[task["id"]]))
        again.append(task["id"])
    assert sorted(again) == sorted(wanted) and colleague.next_task(project)["id"] not in given
    assert "second opinion:" not in page(backend) and "Who disagrees with whom" in page(backend)


@pytest.mark.parametrize("option", ["--audit", "--recheck"])
def test_a_method_that_cannot_be_audited_is_refused_before_any_change(server, project, option):
    options = ["--project", project.id, "--rules", RULES, "--port", 0, "--method", "nashaat", option, 5]
    assert f"{option} needs a method that refines" in warm_studio(server, "serve", *options).stderr
    assert not project.webhooks()


def test_edits_of_the_rules_take_effect_and_a_broken_one_changes_nothing(owner, project, serve, tmp_path):
    rules, limits = tmp_path / "rules.py", tmp_path / "clinic_limits.py"
    limits.write_text("AGE = 45.0\n")
    rules.write_text(source := "from clinic_limits import AGE\n" + RULES.read_text().replace("45.0", "AGE"))
    backend = serve(project, rules=rules)
    answers = {(task := project.answer_next(owner)): truth(project.table.loc[task]) for _ in range(2)}

    def serves(age, pressure):
        (plain := tmp_path / f"plain_{age}_{pressure}.py").write_text(
            RULES.read_text().replace("45.0", str(age)).replace("150.0", str(pressure))
        )
        backend.reaches(fresh_model(project.table, answers, origin="asked", lfs=load_rules(plain).lfs))

    def says(words):
        assert words in backend.log and words in page(backend)

    rules.write_text(source := source.replace("150.0", "110.0"))
    serves(45.0, 110.0)
    limits.write_text("AGE = 70.25\n")
    serves(70.25, 110.0)
    for broken, words in [
        (source + "def (", "is not valid Python"),
        (source.replace("x.age", "x.agee"), "Every task breaks a rule"),
        (source.replace('"sick"]', '"sick", "unsure"]'), "but the classes"),
    ]:
        rules.write_text(broken)
        eventually(lambda words=words: says(words))
        project.add(patients(5, seed=len(words)))
        serves(70.25, 110.0)
        assert "high_pressure" in page(backend, "report")
    config = CONFIG.replace("</Choices>", '<Choice value="Unsure"/></Choices>')
    owner.call("PATCH", f"projects/{project.id}/", {"label_config": config})

    def has_the_class():
        assert "p_unsure" in page(backend, "labels.csv") and "no effect" not in page(backend)

    eventually(has_the_class)
    assert "Unexpected" not in backend.log


def test_a_blind_restart_takes_the_view_out_of_annotations_and_drafts(owner, project, serve):
    backend = serve(project, "--explain")
    task = owner.next_task(project)
    owner.annotate(task["id"], shown(task) + label(1))
    held = owner.next_task(project)
    owner.call("POST", f"tasks/{held['id']}/drafts", {"result": shown(held) + label(0)})
    backend.kill()
    serve(project, "--blind")
    answered, drafted = (owner.call("GET", f"tasks/{each['id']}/") for each in (task, held))
    assert [each["result"] for each in answered["annotations"] + drafted["drafts"]] == [label(1), label(0)]
    assert not re.search("The model|votes", str([answered, drafted]))
    # A form that was open all the while still holds the text.
    owner.annotate(held["id"], shown(held) + label(0))

    def is_clean():
        assert WHY_TAG not in str(owner.call("GET", f"tasks/{held['id']}/annotations/"))

    eventually(is_clean)


def test_markers_of_an_earlier_release_give_way_to_ones_that_show_no_confidence(owner, serve):
    project = Project.create(owner, patients(20))
    for rank, task in zip((0, 1, 100), project.table.index[-3:].tolist(), strict=True):
        marker = {"task": task, "result": [], "score": rank / 1000, "model_version": "warm-snorkel"}
        owner.call("POST", "predictions/", marker)
    serve(project).reaches(fresh_model(project.table))
    assert {f"{marker['score']:.2%}" for marker in project.predictions("warm-snorkel")} == {"0.00%"}


def test_a_copied_column_of_votes_cannot_be_blind(server, owner, tmp_path):
    patients(20).assign(llm=["sick", "healthy"] * 10).to_csv(tmp_path / "t.csv", index=False)
    made = warm_studio(server, "init", tmp_path / "t.csv", "--rules", RULES, "--keep", "llm")
    options = ["--project", made.stdout.split("--project ")[1].split()[0], "--rules", RULES, "--port", 0]
    done = warm_studio(server, "serve", *options, "--votes", "llm", "--blind")
    assert "Annotators see the votes in 'llm'" in done.stderr
