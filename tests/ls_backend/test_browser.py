"""Annotators and the owner, in headless Chromium."""

import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from ls_backend.create import create_project
from ls_backend.demo import TITLE
from ls_backend.local import EMAIL
from tests.ls_backend.support import (
    CLASSES,
    PATIENCE_SECONDS,
    ROOT,
    RULES,
    Project,
    environment,
    fresh_model,
    label,
    patients,
    truth,
    warm_studio,
)
from warm_snorkel.datasets import breast_cancer_rules as demo_rules
from warm_snorkel.datasets import demo_table
from warm_snorkel.files import load_rules
from warm_snorkel.report.formatting import audit_in_words

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PATIENCE = PATIENCE_SECONDS * 1000


pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Needs Chromium on PATH: apt-get install chromium.")
expect.set_options(timeout=PATIENCE)

# Label Studio's own Text Classification template, with our classes.
STOCK_CONFIG = """<View><Text name="text" value="$note"/><View><Header value="Choose text sentiment"/>
<Choices name="label" toName="text" choice="single" showInLine="true">
<Choice value="Healthy"/><Choice value="Sick"/></Choices></View></View>"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield (launched := playwright.chromium.launch(executable_path=CHROMIUM))
        launched.close()


@pytest.fixture
def page(browser):
    opened = browser.new_page(viewport={"width": 1400, "height": 800})
    opened.set_default_timeout(PATIENCE)
    # Nothing leaves the machine; /heidi-tips would make the server itself call out.
    opened.route(
        lambda url: not url.startswith("http://127.0.0.1:") or "heidi-tips" in url, lambda r: r.abort()
    )
    yield opened
    opened.close()


def log_in(page, server, project):
    page.goto(f"{server.url}/user/login/?next=/projects/{project.id}/data")
    page.fill("#email", EMAIL)
    page.fill("#password", server.password)
    page.get_by_role("button", name="Log in").click()


def next_task(page, action):
    """Do `action`, and return the task that it brings."""
    with page.expect_response(lambda response: "id=next_task" in response.url) as served:
        action()
    assert served.value.ok
    return served.value.json()


def button(page, name):
    return page.get_by_role("button", name=re.compile(name, re.IGNORECASE)).first


def answer_by_hotkeys(page, task, key):
    expect(page.get_by_text(task["data"]["note"], exact=True).last).to_be_visible()
    expect(button(page, "^Submit")).to_be_enabled()
    if key:
        page.keyboard.press(key)
    return next_task(page, lambda: page.keyboard.press("Control+Enter"))


def screenshot(page, name):
    if folder := os.environ.get("STUDIO_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def test_hotkeys_lose_no_answer_on_the_stock_template(server, owner, serve, page):
    project = Project.create(owner, patients(60), STOCK_CONFIG)
    backend = serve(project, "--explain")
    log_in(page, server, project)
    task, answers = next_task(page, button(page, "Label All Tasks").click), {}
    for _ in range(8):
        answers[task["id"]] = truth(task["data"])
        task = answer_by_hotkeys(page, task, str(1 + answers[task["id"]]))
    screenshot(page, "studio-stock")
    # A submit with nothing ticked brings the same task again.
    assert answer_by_hotkeys(page, task, None)["id"] == task["id"]
    expect(page.get_by_text(task["data"]["note"], exact=True).last).to_be_visible()
    page.get_by_role("checkbox", name="Sick").check()
    next_task(page, button(page, "^Submit").click)
    backend.reaches(fresh_model(project.table, answers | {task["id"]: 1}, origin="asked"))


def test_work_goes_on_while_a_task_is_held_and_the_backend_is_dead(server, owner, serve, page):
    project = Project.create(owner, patients(60), STOCK_CONFIG)
    backend = serve(project)
    (absent,) = project.team(server, 1)
    absent.next_task(project)
    log_in(page, server, project)
    task = next_task(page, button(page, "Label All Tasks").click)
    backend.kill()
    for _ in range(8):
        task = answer_by_hotkeys(page, task, "1")
    expect(page.get_by_text("No More Tasks")).to_have_count(0)


def test_the_owner_follows_the_answers_and_downloads_the_labels(server, owner, project, serve, page):
    owner.call("PATCH", f"projects/{project.id}/", {"title": "Clinic visits"})
    backend = serve(project)
    (helper,) = project.team(server, 1)
    page.goto(backend.page)
    expect(page.get_by_text("0 of 150 tasks answered")).to_be_visible()
    report = page.frame_locator("iframe").locator("body")
    expect(report).to_contain_text("high_pressure")
    before = report.text_content()
    for user in [owner, helper, helper] * 4:
        task = user.next_task(project)
        user.annotate(task["id"], label(truth(task["data"])))
    owner.annotate(task["id"], label(1 - truth(task["data"])))
    expect(page.get_by_role("row", name=re.compile(rf"^{helper.email} 8 "))).to_be_visible()
    expect(page.get_by_role("row", name=re.compile(rf"^{EMAIL} 5 "))).to_be_visible()
    expect(page.get_by_role("row", name=f"{helper.email} and {EMAIL} 1 1")).to_be_visible()
    expect(page.get_by_text("Ten more answers should add").first).to_be_visible()
    expect(report).not_to_have_text(before)
    screenshot(page, "studio-owner")
    page.emulate_media(color_scheme="dark")
    page.get_by_role("heading", name="Who disagrees").evaluate("heading => heading.scrollIntoView()")
    screenshot(page, "studio-owner-dark")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the labels").click()
    assert pd.read_csv(download.value.path())["source"].isin(["answer", "dispute"]).sum() == 12
    backend.kill()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_a_marked_task_opened_from_the_table_is_explained(server, owner, serve, page):
    project = Project.create(owner, patients(20), STOCK_CONFIG)
    serve(project, "--explain")
    log_in(page, server, project)
    page.get_by_text(project.table["note"].iloc[7], exact=True).click()
    expect(page.get_by_text("When this task was queued:")).to_be_visible(timeout=60_000)
    expect(page.get_by_text(re.compile(r"elderly votes \w+: age"))).to_be_visible()
    expect(page.get_by_role("checkbox", name=re.compile("Sick|Healthy"), checked=True)).to_have_count(0)
    expect(page.get_by_title("Prediction score").first).to_be_attached()
    expect(page.get_by_title("Prediction score").first).to_be_hidden()


def test_the_example_plots_time_series_held_as_urls(server, owner, serve, page):
    example = ROOT / "examples/signals_in_studio.py"
    command = [sys.executable, example, "--studio"]
    with subprocess.Popen(command, env=environment(server), stdout=subprocess.PIPE, text=True) as process:
        try:
            project = Project(
                owner, int(next(line for line in process.stdout if "--project" in line).split()[3])
            )
            backend = serve(project, "--explain", rules=example)
            log_in(page, server, project)
            next_task(page, button(page, "Label All Tasks").click)
            expect(page.locator(".htx-timeseries-channel svg").first).to_be_visible()
            expect(page.get_by_text(re.compile(r"loud votes \w+: "))).to_be_visible()
            screenshot(page, "studio-signal")
            page.get_by_role("radio", name="worn").check()
            next_task(page, button(page, "^Submit").click)
            page.goto(backend.page)
            expect(page.get_by_text("1 of 300 tasks answered")).to_be_visible()
        finally:
            process.kill()


def test_long_text_gets_the_wide_column_and_stays_text(server, owner, page):
    note = "<b>Seen today.</b> " + "The patient reports feeling well and sleeping through the night. " * 12
    table = patients(5).assign(note=note)
    project = Project(owner, create_project(server.connect(), table, load_rules(RULES), title="Long notes"))
    log_in(page, server, project)
    next_task(page, button(page, "Label All Tasks").click)
    expect(shown := page.locator(".warm-row").get_by_text("<b>Seen today.</b>")).to_be_visible()
    screenshot(page, "studio-long")
    assert shown.bounding_box()["width"] > 450


def test_label_all_tasks_serves_the_librarys_questions(server, owner, serve, page):
    table, rules = demo_table(), load_rules(demo_rules.__file__)
    project = Project(owner, create_project(server.connect(), table, rules, title=TITLE, gold="diagnosis"))
    table.index = [task["id"] for task in project.tasks()]
    gold = table.pop("diagnosis")
    model = fresh_model(table, lfs=rules.lfs)
    serve(project, rules=rules.path)

    log_in(page, server, project)
    expect(page.get_by_text("mean_area", exact=True).first).to_be_attached()
    expect(page.get_by_text("warm_row", exact=True)).to_have_count(0)
    screenshot(page, "studio-table")

    def press(name):
        task = next_task(page, button(page, name).click)["id"]
        assert [task] == model.query(1)
        for column in ("mean_area", "worst_area"):
            expect(page.locator(".warm-row")).to_contain_text(f"{column}: {table.loc[task, column]:g}")
        return task

    task = press("Label All Tasks")
    for _ in range(4):
        page.get_by_role("radio", name=gold[task]).check()
        model.teach({task: rules.class_id(gold[task])})
        task = press("^Submit")

    predicted = rules.classes[model.labels().loc[task, "label"]]
    expect(page.get_by_text(f"The model says {predicted}")).to_be_visible()
    expect(page.get_by_role("radio", checked=True)).to_have_count(0)
    expect(
        page.get_by_text(re.compile(r"large_nuclei votes \w+: worst_radius \([\d.]+\) is "))
    ).to_be_visible()
    expect(page.get_by_role("region", name="Notifications").get_by_role("button")).to_have_count(0)
    screenshot(page, "studio-labeling")

    model.skip([task])
    press("^Skip")


def test_an_audit_goes_from_the_flag_to_the_owners_phone(server, owner, serve, page):
    project = Project.create(owner, patients(60), STOCK_CONFIG)
    backend = serve(project, "--explain", "--audit", 15)
    log_in(page, server, project)
    task, answers = next_task(page, button(page, "Label All Tasks").click), {}
    for _ in range(15):
        expect(page.get_by_text(task["data"]["note"], exact=True).last).to_be_visible()
        assert "votes" not in page.inner_text("body")
        answers[task["id"]] = truth(task["data"])
        task = answer_by_hotkeys(page, task, str(1 + answers[task["id"]]))
    expect(page.get_by_text("The model says")).to_be_visible()
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(backend.page)
    figure = page.get_by_text(audit_in_words(fresh_model(project.table).audit(answers)))
    expect(figure).to_be_in_viewport(ratio=1)
    screenshot(page, "studio-phone")
    page.get_by_role("heading", name="Answers by annotator").evaluate("heading => heading.scrollIntoView()")
    top = page.evaluate("scrollY")
    owner.annotate(task["id"], label(0))
    expect(page.get_by_text("16 of 60 tasks answered")).to_be_attached()
    screenshot(page, "studio-phone-scrolled")
    expect(page.get_by_role("heading", name="Answers by annotator")).to_be_in_viewport()
    assert top > 0 and page.evaluate("scrollY") > top / 2
    edges = page.locator("td").evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().right)")
    assert max(*edges, page.evaluate("document.documentElement.scrollWidth")) <= 360


def test_many_classes_are_searched_and_images_stand_upright(server, owner, serve, page, tmp_path):
    names = [
        f"{animal} {age}"
        for animal in ("cat", "dog", "fox", "hare", "owl")
        for age in ("cub", "adult", "old")
    ]
    (tmp_path / "photos").mkdir()
    (turned := Image.Exif())[0x0112] = 6
    for at in range(54):
        Image.new("RGB", (300, 100), (4 * at, 90, 160)).save(tmp_path / f"photos/fox_{at}.jpg", exif=turned)
    deep = Image.fromarray(np.linspace(0, 4_000, 100 * 300).reshape(300, 100).astype(np.uint16))
    deep.save(tmp_path / "photos/deep.tif")
    photos = [f"photos/fox_{at}.jpg" for at in range(54)]
    table = pd.DataFrame({"photo": [*photos, "photos/deep.tif", None], "llm": np.resize(names, 56)})
    table.assign(weight=range(56))[:53].to_csv(tmp_path / "t.csv", index=False)
    done = warm_studio(server, "init", tmp_path / "t.csv", "--votes", "llm", "--image", "photo")
    project = Project(owner, int(done.stdout.split("--project ")[1]))
    table.assign(weight=range(56)).to_csv(tmp_path / "t.csv", index=False)
    assert "Rows added: 3." in warm_studio(server, "add", tmp_path / "t.csv", "--project", project.id).stdout
    *addresses, none = (task["data"]["warm_image"] for task in sorted(project.tasks(), key=lambda t: t["id"]))
    pixels = [np.array(Image.open(io.BytesIO(owner.http.get(each).content))) for each in addresses]
    assert none == "" and {each.shape for each in pixels} == {(300, 100, 3)}
    assert [int(each[0, 0, 0]) for each in pixels[:-1]] == pytest.approx(range(0, 216, 4), abs=2)
    assert pixels[-1].max() > 240 and np.median(pixels[-1]) == pytest.approx(124, abs=2)

    serve(project, rules=None)
    log_in(page, server, project)
    task = next_task(page, button(page, "Label All Tasks").click)
    expect(page.get_by_text(re.compile("The model says .* Next: "))).to_be_visible()
    expect(page.locator(".lsf-image-view img, .warm-row img").first).to_have_js_property("naturalHeight", 300)
    assert "fox_" not in page.inner_text("body")
    screenshot(page, "studio-image")
    page.get_by_placeholder("Search").press_sequentially("are o")
    expect(page.get_by_role("radio")).to_have_count(1)
    screenshot(page, "studio-search")
    page.get_by_role("radio", name="hare old").check()
    next_task(page, button(page, "^Submit").click)
    expect(page.get_by_role("radio")).to_have_count(15)
    (saved,) = owner.call("GET", f"tasks/{task['id']}/annotations/")
    assert {"choices": ["hare old"]} in [part["value"] for part in saved["result"]]


def test_a_taxonomy_is_preselected_and_answered(server, owner, serve, page):
    config = """<View><Text name="text" value="$note"/>
    <Taxonomy name="label" toName="text" maxUsages="1" leafsOnly="true"><Choice value="Healthy"/>
    <Choice value="Needs care" alias="care"><Choice value="Sick"/></Choice></Taxonomy></View>"""
    project = Project.create(owner, patients(60), config)
    backend, answers = serve(project, "--preselect", 0), {}
    log_in(page, server, project)
    task = next_task(page, button(page, "Label All Tasks").click)
    while len(set(answers.values())) < 2:
        model = fresh_model(project.table, answers, origin="asked")
        answers[task["id"]] = model.predict(project.table.loc[[task["id"]]], tie_break_policy="random")[0]
        if not task["predictions"][0]["result"]:
            break
        expect(page.get_by_text(CLASSES[answers[task["id"]]].title()).last).to_be_visible()
        screenshot(page, "studio-taxonomy")
        task = answer_by_hotkeys(page, task, None)
    assert len(answers) > 1
    backend.reaches(fresh_model(project.table, answers, origin="asked"))
