"""The owner's page and its secret."""

import io
from threading import RLock
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest

from ls_backend.api.labeling_config import read_config
from ls_backend.server.owner_page import OwnerPage
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.project_model import ProjectModel
from ls_backend.sync.task_cache import TaskCache
from tests.ls_backend.support import CONFIG, PATIENCE_SECONDS, ROOT, Project, fresh_model, label, patients
from warm_snorkel.files import load_rules
from warm_snorkel.files.settings import Settings
from warm_snorkel.frontend.classes import with_settings


def get(address, **more):
    return httpx.get(address, timeout=PATIENCE_SECONDS, **more)


def test_its_secret_opens_nothing_else_and_survives_a_restart(owner, project, serve):
    released = (ROOT / "tests/ls_backend/released-description.txt").read_text()
    owner.call("PATCH", f"projects/{project.id}/", {"description": released})
    backend = serve(project)
    secret = backend.page.split("/")[-2]
    stored = [project.settings(), project.webhooks(), owner.call("GET", "ml/", project=project.id)]
    assert secret not in str(stored) and "/owner/" not in str(stored)
    assert stored[0]["description"].startswith("The owner's own words.\nwarm-studio options")
    retired = get(backend.page.replace(secret, "x" * 43))
    assert retired.status_code == 401 and "html" in retired.headers["content-type"]
    assert "no longer in use" in retired.text
    assert get(backend.page.rstrip("/"), follow_redirects=True).status_code == 200
    for part in ("", "status", "report", "labels.csv"):
        assert get(backend.page + part).headers["Referrer-Policy"] == "no-referrer"
        assert get(backend.page.replace(secret, "é" * 43) + part, headers=backend.headers).status_code == 401
        assert httpx.post(backend.page + part).status_code == 401
    for path in ("/setup", "/predict", "/webhook"):
        assert httpx.post(backend.url + path, json={}, auth=("warm-snorkel", secret)).status_code == 401
    backend.kill()
    again = serve(project)
    assert again.page == backend.page.replace(backend.url, again.url)
    assert serve(Project.create(owner, patients(5))).page.split("/")[-2] != secret


@pytest.mark.parametrize("method", ["bayes", "nashaat"])
def test_it_follows_the_answers_and_keeps_names_as_text(owner, project, serve, method):
    owner.call("PATCH", f"projects/{project.id}/", {"title": "<b>Ours</b>"})
    backend = serve(project, "--method", method)
    assert "0 of 150 tasks answered" in (page := get(backend.page).text) and "<b>Ours" not in page
    owner.annotate(task := owner.next_task(project)["id"], label(1))
    assert "1 of 150 tasks answered" in (page := get(backend.page).text) and owner.email in page
    assert ("high_pressure" in get(backend.page + "report").text) == (method == "bayes")
    labels = pd.read_csv(io.BytesIO(get(backend.page + "labels.csv").content), index_col="task_id")
    assert labels.loc[task, ["label", "source"]].tolist() == ["sick", "answer"]
    if method == "bayes":
        expected = fresh_model(project.table, {task: 1}, origin="asked").labels()
        assert labels["p_sick"].tolist() == pytest.approx(expected["p_1"].tolist())


def test_it_names_a_disputed_task_and_rates_nobody_on_it(server, owner, project, serve):
    task = project.table.index[5]
    for class_id, user in enumerate([owner, *project.team(server, 1)]):
        user.annotate(task, label(class_id))
    page = get(serve(project).page).text
    assert f"dispute on task {task}." in page
    assert page.count("cannot tell yet") == 2


def test_an_empty_project_has_a_page(owner, serve):
    backend = serve(Project.create(owner, pd.DataFrame()))
    assert all(get(backend.page + part).is_success for part in ("", "report", "labels.csv"))


def test_a_project_with_no_thresholds_has_a_page():
    options = Settings(votes="llm", classes="healthy,sick")
    rules = with_settings(load_rules(None), options)
    cache = TaskCache(None)
    cache.data = {task: {"llm": rules.classes[task % 2]} for task in range(1, 21)}
    project_model = ProjectModel(JobSettings(rules, options), read_config(CONFIG, rules), str)
    project_model.follow(cache)
    watch = SimpleNamespace(error=None)
    loop = SimpleNamespace(project_model=project_model, cache=cache, lock=RLock(), version="1", watch=watch)
    studio = SimpleNamespace(field=lambda *_: "Title")
    assert "0 of 20 tasks answered" in OwnerPage(studio, 1, loop).status()
