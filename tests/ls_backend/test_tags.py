"""Several tags on a task, in a real Label Studio."""

import io

import httpx
import pandas as pd
import pytest

from ls_backend.api.labeling_config import NONE_CHOICE, read_config
from ls_backend.local import EMAIL
from tests.ls_backend.support import PATIENCE_SECONDS, Project, warm_studio
from tests.tags.support import RULES, TAGS, fitted, tickets, truth
from warm_snorkel import WarmError
from warm_snorkel.files import load_rules

CONFIG = """<View><Text name="text" value="$text"/><Choices name="label" toName="text" choice="multiple">
<Choice value="Angry"/><Choice value="Refund"/><Choice value="Urgent"/></Choices></View>"""


def ticked(*choices):
    return [{"from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": [*choices]}}]


def test_a_config_that_allows_one_choice_is_refused():
    with pytest.raises(WarmError, match='Set choice="multiple"'):
        read_config(CONFIG.replace("multiple", "single"), load_rules(RULES))


def test_none_of_these_is_kept_and_a_slip_is_not(server, owner, serve, tmp_path):
    project = Project.create(owner, tickets(120), CONFIG)
    backend = serve(project, "--explain", "--preselect", 0.5, rules=RULES)
    assert project.settings()["label_config"].count(NONE_CHOICE) == 1
    model, slips = fitted(project.table), [[], ticked(NONE_CHOICE, "Angry")]
    for turn in range(15):
        task = owner.next_task(project)
        assert [task["id"]] == model.query(1) and "The model says" in str(task["predictions"])
        tags = truth(task["data"]) if turn else []
        owner.annotate(task["id"], ticked(*[tag.title() for tag in tags] or [NONE_CHOICE]))
        model.teach({task["id"]: tags}, by=EMAIL)
    for slip in slips:
        owner.annotate(owner.next_task(project)["id"], slip)

    page = httpx.get(backend.page, timeout=PATIENCE_SECONDS).text
    assert all(tag.title() in page for tag in TAGS)
    assert "The rules for" in httpx.get(backend.page + "report", timeout=PATIENCE_SECONDS).text
    out = tmp_path / "labels.csv"
    done = warm_studio(server, "export", "--project", project.id, "--rules", RULES, "--out", out)
    assert done.returncode == 0, done.stderr
    expected = model.labels()
    for file in (out, io.StringIO(httpx.get(backend.page + "labels.csv", timeout=PATIENCE_SECONDS).text)):
        labels = pd.read_csv(file)
        assert labels["source"].tolist() == expected["source"].tolist()
        assert labels.filter(like="p_").to_numpy() == pytest.approx(expected.filter(like="p_"), abs=1e-3)


def test_init_writes_a_config_with_every_tag_and_none(server, owner, tmp_path):
    tickets(40).to_csv(table := tmp_path / "table.csv", index=False)
    done = warm_studio(server, "init", table, "--rules", RULES, "--title", "Tickets")
    assert done.returncode == 0, done.stderr
    project = next(each for each in owner.call("GET", "projects/", title="Tickets")["results"])
    config = read_config(project["label_config"], load_rules(RULES))
    assert config.visible == TAGS and config.none.text == NONE_CHOICE
