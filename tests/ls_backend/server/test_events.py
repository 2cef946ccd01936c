"""Whatever happens in Label Studio, heard or not, the backend ends with the model of a fresh start."""

import pandas as pd
import pytest

from ls_backend.local import EMAIL
from tests.ls_backend.support import (
    PRIVATE,
    Backend,
    Project,
    choice,
    eventually,
    fresh_model,
    label,
    patients,
)


class Scene:
    """A served project, with the answers and skips that it ought to yield."""

    def __init__(self, owner, project, backend, deaf):
        self.owner, self.project, self.backend = owner, project, backend
        self.answers, self.skips, self.broken, self.served = {}, set(), [], {}
        self.deaf = deaf

    def model(self):
        table = self.project.table.drop(index=self.broken).infer_objects()
        return fresh_model(table, self.answers, self.skips, lambda given: given.index.map(self.served))

    def best(self):
        return self.model().query(1)[0]

    def answer(self, class_id):
        task = self.best()
        self.answers[task] = class_id
        return task, self.owner.annotate(task, label(class_id))

    def edit_data(self, task, **values):
        data = self.project.table.loc[task].to_dict() | values
        self.owner.call("PATCH", f"tasks/{task}/", {"data": data})
        rows = self.project.table.to_dict("index") | {task: data}
        self.project.table = pd.DataFrame.from_dict(rows, orient="index")

    def settles(self):
        if self.deaf:
            # An event that says nothing has the effect of a poll, without the wait for one.
            self.backend.post("/webhook", {"action": "UNKNOWN"})
        self.backend.reaches(self.model())


@pytest.fixture(scope="module", params=["events delivered", "events lost"])
def scene(request, server, owner, tmp_path_factory):
    project = Project.create(owner, patients(200))
    backend = Backend(server, project, tmp_path_factory.mktemp("events"))
    try:
        backend.wait_until_ready()
        if deaf := request.param == "events lost":
            project.lose_events()
        yield Scene(owner, project, backend, deaf)
        assert "Unexpected" not in backend.log
        assert PRIVATE not in backend.log
    finally:
        backend.kill()


def test_an_answer_is_found_without_any_prompt(scene):
    scene.answer(0)
    scene.backend.reaches(scene.model())


def test_an_edited_annotation_replaces_its_answer(scene):
    task, annotation = scene.answer(1)
    scene.settles()
    scene.owner.call("PATCH", f"annotations/{annotation}/", {"result": label(0)})
    scene.answers[task] = 0
    scene.settles()


def test_a_deleted_annotation_is_forgotten(scene):
    task, annotation = scene.answer(1)
    scene.settles()
    scene.owner.call("DELETE", f"annotations/{annotation}/")
    del scene.answers[task]
    scene.settles()


def test_annotations_deleted_in_bulk_are_forgotten(scene):
    tasks = [scene.answer(class_id)[0] for class_id in (0, 1)]
    scene.settles()
    scene.project.act("delete_tasks_annotations", tasks)
    for task in tasks:
        del scene.answers[task]
    scene.settles()


def test_a_skip_is_no_label_even_with_a_choice_and_can_be_undone(scene):
    task = scene.best()
    skip = scene.owner.annotate(task, label(1), was_cancelled=True)
    scene.skips.add(task)
    scene.settles()
    scene.owner.call("DELETE", f"annotations/{skip}/")
    scene.skips.remove(task)
    scene.settles()


def test_an_annotation_without_a_known_choice_is_no_label(scene):
    scene.skips.add(task := scene.best())
    scene.owner.annotate(task, choice("Unheard of"))
    scene.settles()
    assert f"No answer is taken from task {task}:" in scene.backend.log


def test_an_empty_annotation_puts_its_task_back_in_the_queue(scene):
    scene.owner.annotate(task := scene.best(), [])
    scene.settles()

    def deleted():
        assert scene.owner.call("GET", f"tasks/{task}/annotations/") == []

    eventually(deleted)
    assert scene.owner.next_task(scene.project)["id"] == task
    if not scene.deaf:  # or else the backend never hears that the task was served
        scene.served[task] = "asked"
    scene.answer(1)
    scene.settles()


def test_removing_duplicated_tasks_keeps_their_annotations(scene):
    first, _ = scene.answer(0)
    (twin,) = scene.project.add(scene.project.table.loc[[first]])
    for _ in range(2):
        scene.owner.annotate(twin, label(1))
    scene.answers[twin] = 1
    scene.settles()
    scene.project.act("remove_duplicates", [first, twin])
    scene.project.table = scene.project.table.drop(index=twin)
    del scene.answers[twin]
    scene.answers[first] = {EMAIL: 0, f"{EMAIL} #2": 1, f"{EMAIL} #3": 1}
    scene.settles()


def test_annotators_are_weighed_and_ground_truth_wins(scene, server):
    task = scene.best()
    given = scene.answers[task] = {}
    for user, class_id in zip([scene.owner, *scene.project.team(server, 2)], (0, 1, 1), strict=True):
        user.annotate(task, label(class_id))
        given[user.email] = class_id
        scene.settles()

    scene.owner.annotate(task, label(0), ground_truth=True)
    given[None] = 0
    scene.settles()


def test_added_tasks_and_their_imported_annotations_count(scene):
    scene.project.add(patients(40, seed=1))
    imported = scene.project.add(patients(3, seed=2), annotations=[{"result": label(1)}])
    scene.answers |= {task: {None: 1} for task in imported}
    scene.settles()


def test_predictions_turned_into_annotations_count(scene):
    task = scene.best()
    prediction = {"task": task, "result": label(1), "model_version": "other", "score": 0.5}
    scene.owner.call("POST", "predictions/", prediction)
    body = {"selectedItems": {"all": False, "included": [task]}, "model_version": "other"}
    scene.owner.call("POST", "dm/actions", body, id="predictions_to_annotations", project=scene.project.id)
    scene.answers[task] = 1
    scene.settles()


def test_deleted_tasks_take_their_answers_and_markers_with_them(scene):
    answered, _ = scene.answer(0)
    scene.settles()
    marked = scene.best()
    scene.project.delete(marked)
    scene.project.act("delete_tasks", [answered])
    scene.project.table = scene.project.table.drop(index=answered)
    del scene.answers[answered]
    # As many tasks as before, so that their number gives nothing away.
    scene.project.add(patients(2, seed=3))
    scene.settles()


def test_edited_data_is_used_and_keeps_its_answer(scene):
    answered, _ = scene.answer(1)
    scene.edit_data(answered, age=20.5)
    scene.edit_data(scene.best(), age=99.5, pressure=220.5)
    scene.settles()


def test_deleted_markers_come_back(scene):
    scene.settles()
    scene.project.act("delete_tasks_predictions", scene.project.queue())
    scene.settles()


def test_repeated_late_and_false_events_change_nothing(scene):
    task, annotation = scene.answer(1)
    stale = {"id": annotation, "task": task, "result": label(0), "was_cancelled": False}
    for action in ["ANNOTATION_CREATED", "ANNOTATIONS_DELETED", "TASKS_DELETED", "START_TRAINING", "NEW"] * 2:
        event = {"action": action, "annotation": stale, "annotations": [stale], "tasks": [{"id": task}]}
        assert scene.backend.post("/webhook", event).status_code == 200
    scene.settles()


def test_a_task_that_breaks_a_rule_is_reported_and_stops_nothing(scene):
    task = scene.best()
    scene.edit_data(task, age=f"{PRIVATE} unknown")
    scene.broken.append(task)
    scene.answer(1)
    scene.settles()

    def reported():
        assert f"The rule elderly raises TypeError on task {task}." in scene.backend.log

    eventually(reported)
    assert [made["result"] for made in scene.backend.predict(scene.project.table.loc[[task]])] == [[]]
    scene.edit_data(task, age=50.5)
    scene.broken.remove(task)
    scene.settles()
