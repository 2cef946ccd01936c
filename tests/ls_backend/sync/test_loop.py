"""The order in which a real Label Studio serves tasks."""

import httpx
import pandas as pd
import pytest

from ls_backend.export import export_labels
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.loop import FREE_TASKS, MAX_PRESUMED, SMALL_PROJECT, Loop
from tests.ls_backend.support import (
    ROOT,
    RULES,
    Project,
    clinic_rules,
    eventually,
    fresh_model,
    label,
    patients,
    truth,
    warm_studio,
)
from warm_snorkel.files import load_rules
from warm_snorkel.methods import querying_model


def answer_next(user, project, model):
    """Check that the task served is the library's choice, then answer it in both."""
    task = user.next_task(project)
    assert [task["id"]] == model.query(1)
    user.annotate(task["id"], label(truth(task["data"])))
    model.teach({task["id"]: truth(task["data"])}, by=user.email)
    return task


def test_twenty_of_twenty_tasks_are_the_librarys_own_across_a_kill(owner, project, serve):
    model = fresh_model(project.table)
    backend = serve(project)
    for number in range(20):
        if number == 10:
            backend.kill()
            backend = serve(project)
        answer_next(owner, project, model)
    assert len(model.answers) == 20
    assert len(model.changes().query("before != after"))
    backend.reaches(model)


def origins(server, project):
    """As a backend that starts now, or an export, finds them."""
    settings = JobSettings(load_rules(RULES)).of_project(studio := server.connect(), project.id)
    return Loop(studio, project.id, settings).project_model.model.origins.to_dict()


def test_only_the_tasks_that_were_served_count_as_asked(server, owner, project, serve, tmp_path):
    (imported,) = project.add(patients(1, seed=1), annotations=[{"result": label(0), "ground_truth": False}])
    backend = serve(project)
    owner.call("PATCH", f"tasks/{project.queue()[0]}/", {"meta": {"ward": 7}})
    served = project.answer_next(owner)
    # Both have been ranked: one is opened from the table, and one is selected there and labelled.
    owner.annotate(opened := project.queue()[1], label(1))
    selected = project.predictions("warm-snorkel")[-1]["task"]
    chosen = {"selectedItems": {"all": False, "included": [selected]}}
    assert owner.call("POST", "dm/actions", chosen, id="next_task", project=project.id)["id"] == selected
    owner.annotate(selected, label(1))
    held = owner.next_task(project)["id"]
    backend.kill()
    owner.annotate(held, label(0))

    backend = serve(project, "--blind")
    asked, volunteered = [served, held], [imported, opened, selected]
    expected = dict.fromkeys(asked, "asked") | dict.fromkeys(volunteered, "volunteered")
    assert origins(server, project) == expected
    assert owner.call("GET", f"tasks/{served}/")["meta"] == {"ward": 7, "warm_asked": True}

    live = project.answer_next(owner)
    assert origins(server, project) == expected | {live: "asked"}
    settings = JobSettings(load_rules(RULES))
    export_labels(server.connect(), project.id, settings, tmp_path / "labels.csv", None)
    assert httpx.get(f"{backend.page}labels.csv").content == (tmp_path / "labels.csv").read_bytes()


@pytest.mark.parametrize("release", [1, 2])
def test_annotations_made_under_an_earlier_release_count_as_asked(server, owner, project, serve, release):
    old, new = project.table.index[:2].tolist()
    if release == 1:
        owner.call("POST", "predictions/", {"task": old, "result": [], "model_version": "warm-0a1b2c-r3"})
    else:
        description = (ROOT / "tests/ls_backend/released-description.txt").read_text()
        owner.call("PATCH", f"projects/{project.id}/", {"description": description})
    owner.annotate(old, label(0))
    assert origins(server, project) == {old: "asked"}
    serve(project).kill()
    owner.annotate(new, label(1))
    assert origins(server, project) == {old: "asked", new: "volunteered"}


def test_annotating_or_editing_any_task_reorders_the_queue_before_it_returns(owner, project, serve):
    model = fresh_model(project.table)
    serve(project)
    for task in project.table.index[[90, 20, 70]]:
        annotation = owner.annotate(task, label(0))
        model.teach(pd.DataFrame({"annotator": None, "label": 0, "origin": "volunteered"}, [task]))
        assert project.queue() == model.query(4)
        owner.call("PATCH", f"annotations/{annotation}/", {"result": label(1)})
        model.teach({task: 1})
        assert project.queue() == model.query(4)


@pytest.mark.parametrize("preselect", [None, 0, 0.99])
def test_the_annotator_sees_the_current_score_and_a_class_only_on_request(owner, project, serve, preselect):
    model = fresh_model(project.table, features=["age", "sugar"])
    serve(project, "--features", "age,sugar", *([] if preselect is None else ["--preselect", preselect]))
    for _ in range(4):
        labels = model.labels()
        task = answer_next(owner, project, model)
        (shown,) = task["predictions"]
        expected, score = labels.loc[task["id"], "label"], labels.loc[task["id"], ["p_0", "p_1"]].max()
        assert shown["score"] == pytest.approx(score)
        ticked = expected >= 0 and preselect is not None and score >= preselect
        assert shown["result"] == (label(expected) if ticked else [])
    # One card in the project's settings for the markers, and one for all that was shown.
    assert len(owner.call("GET", f"projects/{project.id}/model-versions/")) == 2


def test_blind_hides_what_earlier_runs_showed_and_breaks_no_open_form(owner, project, serve):
    old = {"task": int(project.table.index[7]), "result": label(1), "model_version": "warm-0a1b2c-r3"}
    owner.call("POST", "predictions/", old)
    backend = serve(project, "--preselect", 0, "--explain")
    answer_next(owner, project, fresh_model(project.table))
    held = owner.next_task(project)
    assert "votes" in str(held["predictions"])
    backend.kill()

    serve(project, "--blind")
    assert not any(each["result"] for each in owner.call("GET", "predictions/", project=project.id))
    owner.annotate(held["id"], label(0), parent_prediction=held["predictions"][0]["id"])
    (shown,) = owner.next_task(project)["predictions"]
    assert (shown["result"], shown["score"]) == ([], None)


def test_labeling_goes_on_for_a_hundred_tasks_with_the_backend_down(server, owner, serve):
    project = Project.create(owner, patients(400))
    (absent,) = project.team(server, 1)
    backend = serve(project)
    # Enough answers to wear the reserve down, if nothing refilled it.
    for _ in range(60):
        task = owner.next_task(project)
        owner.annotate(task["id"], label(truth(task["data"])))
    absent.next_task(project)
    backend.kill()
    for _ in range(100):
        owner.annotate(owner.next_task(project)["id"], label(0))


def test_labeling_from_a_sorted_table_does_not_swell_the_front(server, project):
    loop = Loop(server.connect(), project.id, JobSettings(load_rules(RULES)))
    loop.catch_up()
    for task in project.table.index[:12].tolist():
        loop.predict([{"id": task, "data": project.table.loc[task].to_dict()}])
        project.owner.annotate(task, label(truth(project.table.loc[task])))
        loop.after_annotation()
    front = [marker for marker in project.predictions("warm-snorkel") if marker["score"] < 100.5e-9]
    assert len(front) <= MAX_PRESUMED + FREE_TASKS + 1


def test_those_who_closed_their_tabs_spoil_no_order_even_after_a_restart(server, owner, project, serve):
    team = project.team(server, 6)
    backend = serve(project)
    held = [user.next_task(project)["id"] for user in team]
    backend.kill()
    serve(project)
    answers = {}
    for _ in range(3):
        ranking = fresh_model(project.table, answers, origin="asked").query(len(held) + 4)
        task = owner.next_task(project)["id"]
        assert task == next(task for task in ranking if task not in held)
        answers[task] = truth(project.table.loc[task])
        owner.annotate(task, label(answers[task]))


@pytest.mark.parametrize("method", ["paper", "nashaat"])
def test_another_method_chooses_the_tasks(owner, project, serve, method):
    model = querying_model(method, 2, lfs=clinic_rules.lfs)
    model.fit(project.table)
    backend = serve(project, "--method", method)
    for _ in range(5):
        assert answer_next(owner, project, model)["predictions"]
    # The paper's method depends on the order of the answers, which a restart must recover.
    assert not model.answers.index.is_monotonic_increasing
    backend.kill()
    serve(project, "--method", method).reaches(model)


def test_annotators_get_dissimilar_tasks_however_many_arrive(server, owner, serve):
    # Each row is there six times, so the six most useful tasks would all be the same row.
    project = Project.create(owner, pd.concat([patients(40)] * 6))
    team = [owner, *project.team(server, 5)]
    serve(project)
    held = [user.next_task(project)["id"] for user in team]
    assert held[:3] == fresh_model(project.table).query(4)[:3]
    assert project.table.loc[held, "note"].is_unique

    answers = {}
    for user in team[:3]:
        task = held.pop(0)
        answers[task] = {user.email: (answer := truth(project.table.loc[task]))}
        user.annotate(task, label(answer))
        ranking = fresh_model(project.table, answers, origin="asked").query(len(held) + 4)
        best_free = next(task for task in ranking if task not in held)
        held.append(user.next_task(project)["id"])
        assert held[-1] == best_free


def test_a_project_is_served_to_its_last_task(owner, serve):
    project = Project.create(owner, patients(5))
    model = fresh_model(project.table)
    backend = serve(project)
    for _ in range(5):
        answer_next(owner, project, model)
    assert owner.http.get(f"/api/projects/{project.id}/next/").status_code == 404
    assert "Warning" not in backend.log


def test_an_empty_project_waits_for_its_tasks(owner, serve):
    project = Project.create(owner, pd.DataFrame())
    backend = serve(project)
    project.add(patients(30))
    backend.reaches(fresh_model(project.table))


@pytest.fixture
def sent(monkeypatch):
    """The methods of the HTTP requests that this process makes."""
    methods, send = [], httpx.Client.send
    monkeypatch.setattr(httpx.Client, "send", lambda *a, **k: methods.append(a[1].method) or send(*a, **k))
    return methods


def test_a_small_project_is_read_once_per_annotation_yet_misses_no_change(server, owner, project, sent):
    loop = Loop(server.connect(), project.id, JobSettings(load_rules(RULES)))
    loop.catch_up()
    answers = {}

    def reads():
        answers[task := project.queue()[0]] = 1
        owner.annotate(task, label(1))
        sent.clear()
        loop.after_annotation()
        count = sent.count("GET")
        assert project.queue() == fresh_model(project.table, answers).query(4)
        return count

    assert [reads() for _ in range(3)] == [1, 1, 1]
    project.delete(project.table.index[5])
    reads()
    answers |= {
        task: {None: 0} for task in project.add(patients(20, seed=1), annotations=[{"result": label(0)}])
    }
    reads()


def test_a_large_project_costs_two_requests_per_annotation(server, owner, sent):
    project = Project.create(owner, patients(SMALL_PROJECT + 100))
    model = fresh_model(project.table)
    loop = Loop(server.connect(), project.id, JobSettings(load_rules(RULES)))
    loop.catch_up()

    def annotate(task, *, served=False, skip=False):
        if served:
            loop.predict([{"id": task, "data": project.table.loc[task].to_dict()}])
        owner.annotate(task, label(1), was_cancelled=skip)
        answer = {"annotator": None, "label": 1, "origin": "asked" if served else "volunteered"}
        model.skip([task]) if skip else model.teach(pd.DataFrame(answer, [task]))
        sent.clear()
        loop.after_annotation()
        requests = list(sent)
        assert project.queue()[0] == model.query(1)[0]
        return requests

    for served in (False, True, True):
        assert annotate(model.query(1)[0], served=served) == ["GET", "PATCH"]
    assert annotate(model.query(1)[0], served=True, skip=True) == ["GET", "GET", "PATCH"]
    # A task opened from the table, and deletions that nobody announced, are found too.
    annotate(int(project.table.index[17]))
    for position in (3, 2_600, -1):
        project.delete(project.table.index[position])
    loop.catch_up()
    assert sorted(loop.cache.data) == project.table.index.tolist()
    fresh = fresh_model(project.table, skips=model.skipped)
    fresh.teach(model.answers, by=owner.email)
    assert project.queue() == fresh.query(4)


def test_a_restart_of_label_studio_loses_nothing(server, owner, project, serve):
    model = fresh_model(project.table)
    backend = serve(project)
    for _ in range(3):
        answer_next(owner, project, model)
    other = Project.create(owner, patients(10))

    server.stop()
    try:

        def outage_is_reported():
            assert "Cannot reach Label Studio" in backend.log

        eventually(outage_is_reported)
        # While it is being restarted anyway: with its default guards, it refuses a local backend.
        server.start(local_backends=False)
        refused = warm_studio(server, "serve", "--project", other.id, "--rules", RULES, "--port", 0)
    finally:
        server.stop()
        server.start()

    assert refused.returncode == 1
    assert "ML_BLOCK_LOCAL_IP=false and SSRF_PROTECTION_ENABLED=false" in refused.stderr
    assert not other.webhooks() and not owner.call("GET", "ml/", project=other.id)
    for _ in range(3):
        answer_next(owner, project, model)
    backend.reaches(model)
