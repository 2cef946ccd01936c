"""An expert's session in the demo project, in headless Chromium."""

import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from ls_backend.create import create_project
from ls_backend.demo import TITLE
from ls_backend.local import EMAIL
from tests.ls_backend.support import PATIENCE_SECONDS, Project, fresh_model
from warm_snorkel.cli import demo_rules, demo_table
from warm_snorkel.files import load_rules

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PATIENCE = PATIENCE_SECONDS * 1000


@pytest.fixture
def page(server):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        opened = browser.new_page(viewport={"width": 1400, "height": 800})
        opened.set_default_timeout(PATIENCE)
        # Nothing leaves the machine; /heidi-tips would make the server itself call out.
        opened.route(lambda url: not url.startswith(server.url) or "heidi-tips" in url, lambda r: r.abort())
        yield opened
        browser.close()


@pytest.mark.skipif(CHROMIUM is None, reason="This test needs Chromium on PATH: apt-get install chromium.")
def test_label_all_tasks_serves_the_librarys_questions(server, owner, serve, page, tmp_path):
    table, rules = demo_table(), load_rules(demo_rules.__file__)
    project = Project(owner, create_project(server.connect(), table, rules, title=TITLE, gold="diagnosis"))
    table.index = [task["id"] for task in project.tasks()]
    gold = table.pop("diagnosis")
    model = fresh_model(table, lfs=rules.lfs)
    serve(project, rules=rules.path)

    page.goto(f"{server.url}/user/login/?next=/projects/{project.id}/data")
    page.fill("#email", EMAIL)
    page.fill("#password", server.password)
    page.get_by_role("button", name="Log in").click()

    def press(name):
        with page.expect_response(lambda response: "id=next_task" in response.url) as served:
            page.get_by_role("button", name=re.compile(name, re.IGNORECASE)).first.click()
        task = served.value.json()["id"]
        assert [task] == model.query(1)
        for column in ("mean_area", "worst_area"):
            shown = page.get_by_role("row", name=f"{column} {table.loc[task, column]:g}", exact=True)
            expect(shown).to_be_visible(timeout=PATIENCE)
        return task

    task = press("Label All Tasks")
    for _ in range(4):
        page.get_by_role("radio", name=gold[task]).check()
        model.teach({task: rules.class_id(gold[task])})
        task = press("^Submit")

    predicted = rules.classes[model.labels().loc[task, "label"]]
    expect(page.get_by_role("radio", name=predicted)).to_be_checked(timeout=PATIENCE)
    expect(page.get_by_text(f"The model says {predicted}")).to_be_visible(timeout=PATIENCE)
    expect(page.get_by_text(re.compile(r"large_nuclei votes \w+: worst_radius"))).to_be_visible(
        timeout=PATIENCE
    )
    expect(page.get_by_role("region", name="Notifications").get_by_role("button")).to_have_count(
        0, timeout=PATIENCE
    )
    page.screenshot(path=Path(os.environ.get("STUDIO_SCREENSHOT", tmp_path / "labeling.png")))

    model.skip([task])
    press("^Skip")
