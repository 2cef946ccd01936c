"""Attaching to a project that is already in use."""

import signal

import pandas as pd

from ls_backend.api.project_setup import SETTINGS
from tests.ls_backend.support import (
    CONFIG,
    PATIENCE_SECONDS,
    RULES,
    Project,
    choice,
    eventually,
    free_port,
    fresh_model,
    label,
    patients,
    stand_in_backend,
    warm_studio,
)
from warm_snorkel.files import load_rules

SPAM_CONFIG = """<View><Text name="text" value="$text"/>
<Choices name="mood" toName="text"><Choice value="Calm"/><Choice value="Angry"/></Choices>
<Choices name="kind" toName="text">
<Choice value="Junk" alias="spam"/><Choice value="Fine" alias="ham"/></Choices>
</View>"""

SPAM_RULES = """
from snorkel.labeling import labeling_function
from warm_snorkel import soft_labeling_function

classes = ["ham", "spam"]

@labeling_function()
def offers(x):
    return 1 if "free" in x.text else -1

@soft_labeling_function(params={"shortest": 6})
def short(x, shortest):
    return 0 if len(x.text.split()) < shortest else 1

lfs = [offers, short]
"""


def test_it_says_what_it_changed_and_a_second_run_adds_nothing(owner, project, serve):
    first, second, third = project.table.index[:3].tolist()
    owner.annotate(first, label(1))
    owner.annotate(second, label(0), was_cancelled=True)
    foreign = {
        "task": third,
        "result": label(0),
        "model_version": "warm-snorkel-old",
        "score": 0,
        "cluster": 1,
    }
    owner.call("POST", "predictions/", foreign)
    owner.call("POST", "webhooks/", {"project": project.id, "url": "http://127.0.0.1:9/", "is_active": False})
    owner.call("PATCH", f"projects/{project.id}/", {"evaluate_predictions_automatically": True})
    model = fresh_model(project.table, {first: 1}, [second])

    def stored():
        return [
            sorted(item["id"] for item in owner.call("GET", path, project=project.id))
            for path in ("ml/", "webhooks/", "predictions/")
        ]

    backend = serve(project)
    assert project.queue() == model.query(4)
    assert "Loading tasks" in backend.log
    assert "sampling from 'Sequential sampling' to 'Uncertainty sampling'" in backend.log
    assert "min_annotations_to_start_training from 0 to 1" in backend.log
    assert "model_version from" in backend.log
    assert "show_collab_predictions" not in backend.log
    before = stored()
    assert [len(ids) for ids in before] == [1, 2, 1 + 4 + 148]
    backend.kill()

    again = serve(project)
    assert stored() == before
    assert not any(word in again.log for word in ("Changed", "Added", "Connected"))
    assert again.headers != backend.headers
    assert [owner.next_task(project)["id"]] == model.query(1)
    (kept,) = project.predictions("warm-snorkel-old")
    assert {name: kept[name] for name in foreign} == foreign


def test_settings_that_the_interface_resets_are_repaired(owner, project, serve):
    backend = serve(project)

    def repaired():
        settings = project.settings()
        assert {name: settings[name] for name in SETTINGS} == SETTINGS
        assert len(owner.call("GET", "ml/", project=project.id)) == len(project.webhooks()) == 1

    for reset in ({"show_collab_predictions": False}, {"sampling": "Sequential sampling"}):
        owner.call("PATCH", f"projects/{project.id}/", reset)
        eventually(repaired)
    # These two raise no event.
    owner.call("DELETE", f"projects/{project.id}/model-versions/", {"model_version": "warm-snorkel"})
    eventually(repaired)
    owner.call("DELETE", f"ml/{owner.call('GET', 'ml/', project=project.id)[0]['id']}")
    eventually(repaired)
    model = fresh_model(project.table)
    backend.reaches(model)
    assert [owner.next_task(project)["id"]] == model.query(1)


def test_text_with_aliases_and_a_personal_access_token(owner, serve, tmp_path):
    rules = tmp_path / "spam.py"
    rules.write_text(SPAM_RULES)
    texts = ["free " * (row % 3 == 0) + "word " * (1 + row % 11) + f"no{row}" for row in range(60)]
    project = Project.create(owner, pd.DataFrame({"text": texts}), SPAM_CONFIG)
    model = fresh_model(project.table, lfs=load_rules(rules).lfs)
    token = owner.call("POST", "token/")["token"]
    backend = serve(project, "--preselect", 0, rules=rules, LABEL_STUDIO_API_KEY=token)
    for class_id in (1, 0, 1):
        task = owner.next_task(project)["id"]
        assert [task] == model.query(1)
        owner.annotate(task, choice("Calm", "mood") + choice(["ham", "spam"][class_id], "kind"))
        model.teach({task: class_id})
    backend.reaches(model)
    labels = model.labels().query("label >= 0 and source != 'answer'")["label"]
    made = backend.predict(project.table.loc[labels.index])
    assert [each["result"] for each in made] == [choice(["ham", "spam"][found], "kind") for found in labels]
    assert token not in backend.log


def test_an_uploaded_csv_file_with_gaps_and_room_for_explanations(owner, serve):
    why = '<TextArea name="warm_why" toName="text" editable="false" maxSubmissions="1"/></View>'
    project = Project.create(owner, pd.DataFrame(), CONFIG.replace("</View>", why))
    table = patients(40)
    table.loc[::5, "sugar"] = None
    upload = {"clinic.csv": ("clinic.csv", table.rename(columns={"age": "Age"}).to_csv(index=False))}
    owner.http.post(f"/api/projects/{project.id}/import", files=upload).raise_for_status()
    backend = serve(project)
    model = fresh_model(table.set_axis([task["id"] for task in project.tasks()]))
    assert project.queue() == model.query(4)
    assert "elderly votes" in str(owner.next_task(project)["predictions"])
    assert "Warning" not in backend.log


def test_a_mismatch_of_classes_is_refused_before_anything_changes(server, owner):
    project = Project.create(owner, pd.DataFrame({"text": ["hello"]}), SPAM_CONFIG)
    done = warm_studio(server, "serve", "--project", project.id, "--rules", RULES, "--port", 0)
    assert done.returncode == 1
    assert "['Junk', 'Fine']" in done.stderr and "['healthy', 'sick']" in done.stderr
    assert "Traceback" not in done.stderr
    assert not project.webhooks() and project.settings()["sampling"] == "Sequential sampling"


def test_rules_that_fit_no_task_are_refused(server, owner):
    project = Project.create(owner, patients(5).drop(columns="age"))
    done = warm_studio(server, "serve", "--project", project.id, "--rules", RULES, "--port", 0)
    assert done.returncode == 1
    assert "Every task breaks a rule" in done.stderr and "pressure, sugar, note" in done.stderr


def test_a_backend_that_label_studio_cannot_reach_gets_the_fix(server, project):
    elsewhere = f"http://127.0.0.1:{free_port()}"
    done = warm_studio(
        server, "serve", "--project", project.id, "--rules", RULES, "--port", 0, "--backend-url", elsewhere
    )
    assert done.returncode == 1
    assert f"cannot reach this backend at {elsewhere}" in done.stderr
    assert "Connection refused" in done.stderr
    assert not project.webhooks()


def test_a_second_backend_is_refused_and_one_that_was_replaced_stops(server, owner, project, serve):
    first = serve(project)
    done = warm_studio(server, "serve", "--project", project.id, "--rules", RULES, "--port", 0)
    assert done.returncode == 1 and f"already served by the warm-studio at {first.url}" in done.stderr
    assert owner.next_task(project)["predictions"]

    first.process.send_signal(signal.SIGSTOP)
    second = serve(project)
    first.process.send_signal(signal.SIGCONT)
    assert first.process.wait(PATIENCE_SECONDS) == 1
    assert f"{second.url} has taken over" in first.log
    second.reaches(fresh_model(project.table))


def test_explanations_are_offered_and_added_on_request(owner, project, serve):
    backend = serve(project)
    assert "give --explain" in backend.log and project.settings()["label_config"] == CONFIG
    backend.kill()
    serve(project, "--explain")
    assert project.settings()["label_config"].startswith(CONFIG.removesuffix("</View>"))
    (why,) = owner.next_task(project)["predictions"][0]["result"]
    assert why["value"]["text"][0].startswith("The model ")


def test_nested_choices_are_answers_and_can_be_preselected(owner, serve):
    project = Project.create(owner, patients(30), CONFIG.replace("<Choices ", '<Choices allowNested="true" '))
    backend = serve(project, "--preselect", 0)
    task = owner.next_task(project)
    assert task["predictions"][0]["result"] in (choice(["Sick"]), choice(["Healthy"]))
    owner.annotate(task["id"], choice(["Sick"]))
    backend.reaches(fresh_model(project.table, {task["id"]: 1}, origin="asked"))


def test_another_models_connection_is_left_alone(server, owner, project):
    with stand_in_backend() as url:
        owner.call("POST", "ml/", {"project": project.id, "url": url, "title": "theirs"})
        done = warm_studio(server, "serve", "--project", project.id, "--rules", RULES, "--port", 0)
    assert done.returncode == 1
    assert "connected to the model 'theirs'" in done.stderr
    assert project.settings()["model_version"] == "theirs"
