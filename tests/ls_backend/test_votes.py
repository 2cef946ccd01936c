"""A project that starts from a column of votes, with no rules file, and whose classes change halfway."""

import numpy as np
import pandas as pd
import pytest

from ls_backend.export import export_labels
from ls_backend.server.serve import serve as serve_here
from ls_backend.sync.job_settings import JobSettings
from tests.ls_backend.support import Project, choice, patients, warm_studio
from warm_snorkel import WarmError
from warm_snorkel.files import load_rules
from warm_snorkel.files.settings import Settings

NAMES = ["mild", "severe", "well"]


def job(**flags):
    return JobSettings(load_rules(None), Settings(**flags))


def test_a_project_needs_no_rules_file(server, owner, serve, tmp_path, caplog):
    table = patients(60, seed=301).assign(llm=NAMES * 20)
    table.loc[:1, "llm"] = ["MILD.", "n/a"]
    table.to_csv(tmp_path / "t.csv", index=False)
    done = warm_studio(server, "init", tmp_path / "t.csv", "--votes", "llm")
    project = Project(owner, int(done.stdout.split("--project ")[1]))
    assert all("llm" in task["data"] and "llm" not in task["data"]["warm_row"] for task in project.tasks())

    backend, given = serve(project, "--blind", rules=None), {}
    for name in NAMES:
        task = owner.next_task(project)
        owner.annotate(task["id"], choice(name, target="row"))
        given[task["id"]] = name
    backend.kill()

    studio, out = server.connect(), tmp_path / "labels.csv"

    def exported(**flags):
        export_labels(studio, project.id, job(**flags), out, None)
        labels = pd.read_csv(out, index_col="task_id")
        return [name[2:] for name in labels if name.startswith("p_")], labels["label"][[*given]].tolist()

    assert exported() == (NAMES, NAMES)
    assert exported(merge="severe=mild") == (["mild", "well"], ["mild", "mild", "well"])

    xml, severe = studio.project(project.id, ["label_config"])["label_config"], '<Choice value="severe"/>'
    studio.update(project.id, label_config=xml.replace(severe, ""))
    assert exported()[1][1] != "severe" and "give --merge" in caplog.text
    assert exported(merge="severe=well") == (["mild", "well"], ["mild", "well", "well"])
    edited = '<Choice value="other"/><Choice value="grave" alias="severe"/>'
    studio.update(project.id, label_config=xml.replace(severe, edited))
    assert exported(merge="severe=grave") == (["mild", "other", "grave", "well"], ["mild", "grave", "well"])


def test_votes_that_the_config_shows_cannot_be_blind(server, owner):
    project = Project.create(owner, patients(20).assign(note=np.resize(["sick", "healthy"], 20)))
    with pytest.raises(WarmError, match="Annotators see the votes in 'note'"):
        serve_here(server.connect(), project.id, job(votes="note", blind=True), port=0)
