"""The widget in a real JupyterLab, driven by Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import nbformat
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = 120_000  # ms; the first cell imports torch
CELLS = [
    """
import matplotlib.pyplot as plt, numpy as np, pandas as pd
from warm_snorkel import SoftLabelingFunction, WARMLabelModel

df = pd.DataFrame({"temperature": 36 + np.arange(60) / 12})
df["note"] = "<img src=x onerror='top.hacked = 1'><script>top.hacked = 1</script>"
df["pulse"] = [np.sin(np.arange(200) / (40 - each + 2)) for each in df.temperature]
feverish = SoftLabelingFunction("feverish", lambda x, t: int(x.temperature > t), params={"t": 39.5})

def fitted(cardinality=2):
    model = WARMLabelModel(cardinality, lfs=[feverish])
    model.fit(df)
    return model

fitted().annotate(classes=["well", "<i>ill</i>"], answers="answers.csv")
""",
    "fitted().annotate(lambda row: pd.Series(row.pulse).plot(figsize=(7, 2)))",
    "fitted(12).annotate(lambda row: f'<h2>Patient {row.name}</h2><p>{row.note}</p>', blind=True)",
    """
many = WARMLabelModel(classes=[*(f"topic {n}" for n in range(29)), "support"], lfs=[feverish])
many.fit(df)
is_hot = lambda x, t: 1 if x.temperature > t else -1
never = SoftLabelingFunction("a_fever_above_any_scale", is_hot, params={"t": 99.0})
display((faulty := fitted().with_rules([feverish, never])).findings(), faulty.rule_summary())
many.annotate()
""",
    """
from warm_snorkel import WARMMultiLabelModel
tagged = WARMMultiLabelModel(["fever", "cough", "rash"], lfs={"fever": [feverish]}, features=["temperature"])
tagged.fit(df)
tagged.annotate(answers="tags.csv")
""",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell.strip()) for cell in CELLS])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, folder / "ask.ipynb")
    return folder


@pytest.fixture(scope="module")
def address(folder):
    own = {f"JUPYTER_{kind}_DIR": str(folder / f".{kind}") for kind in ("CONFIG", "DATA", "RUNTIME")}
    env = os.environ | own | {"IPYTHONDIR": str(folder / ".ipython"), "JUPYTER_TOKEN": secrets.token_hex()}
    options = [
        *("--ip=127.0.0.1", "--port=0", "--no-browser", "--allow-root", "--expose-app-in-browser"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
    ]
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=env) as server:
        try:
            deadline = time.monotonic() + PATIENCE / 1_000
            while not list((folder / ".RUNTIME").glob("jpserver-*.html")):  # written after the .json
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            running = json.loads(next((folder / ".RUNTIME").glob("jpserver-*.json")).read_text())
            yield f"http://127.0.0.1:{running['port']}/lab/tree/ask.ipynb?token={running['token']}"
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def page(address):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1300, "height": 1900})
        page.set_default_timeout(PATIENCE)
        page.route(
            lambda url: not url.startswith(("http://127.0.0.1:", "blob:")), lambda route: route.abort()
        )
        page.goto(address)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        expect(page.locator(".warm-annotate")).to_have_count(len(CELLS), timeout=PATIENCE)
        expect(page.locator(".warm-annotate[aria-busy=false]")).to_have_count(len(CELLS), timeout=PATIENCE)
        yield page
        browser.close()


def press(widget, *keys):
    for key in keys:
        widget.page.keyboard.press(key)
    expect(widget).to_have_attribute("aria-busy", "false", timeout=PATIENCE)


def row_on(widget):
    return int(widget.locator(".warm-top b").inner_text().removeprefix("Row "))


def test_keys_answer_skip_and_undo_and_the_threshold_moves(page, folder):
    widget = page.locator(".warm-annotate").nth(0)
    widget.get_by_text("Click here to use the keys").click()
    first = row_on(widget)
    press(widget, "s")
    assert row_on(widget) != first
    press(widget, "u")
    assert row_on(widget) == first
    for count in range(1, 11):
        press(widget, str(int(row_on(widget) > 24)))
        assert pd.read_csv(folder / "answers.csv")["label"].isin(["well", "<i>ill</i>"]).sum() == count
    expect(widget).to_contain_text("10 answers, saved in answers.csv")
    expect(widget.locator(".warm-figures")).to_contain_text("39.5 → 3", timeout=PATIENCE)
    assert page.locator(".jp-CodeCell").count() == len(CELLS)  # "1" makes a heading, if JupyterLab gets it


def test_findings_are_whole_and_the_rules_summary_fits_the_page(page):
    findings, summary = page.locator(".jp-OutputArea-output:has(table.dataframe)").all()
    expect(findings).to_contain_text("Check its units.")
    expect(summary).to_contain_text("_before")
    for output in (findings, summary):
        output.scroll_into_view_if_needed()
        assert output.evaluate("output => output.scrollWidth <= output.clientWidth")
    if folder := os.environ.get("NOTEBOOK_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/notebook-tables.png")


def test_users_text_stays_text(page):
    widget = page.locator(".warm-annotate").nth(0)
    expect(widget).to_contain_text("<script>top.hacked = 1</script>")
    expect(widget.get_by_role("button", name="<i>ill</i>")).to_be_visible()
    expect(page.frame_locator(".warm-frame").get_by_role("heading")).to_contain_text("Patient")
    assert page.evaluate("window.hacked") is None


def test_a_plot_is_shown_once_and_a_held_key_or_double_click_answers_once(page):
    widget = page.locator(".warm-annotate").nth(1)
    assert widget.locator("img").evaluate("image => image.naturalWidth") > 300
    widget.get_by_role("button", name="1", exact=True).dblclick()
    press(widget)
    for _ in range(3):
        page.keyboard.down("0")
        press(widget)
    page.keyboard.up("0")
    expect(widget).to_contain_text("2 answers, in memory only")
    assert page.locator(".jp-OutputArea img").count() == 1


def test_with_many_classes_a_key_is_typed_in_full(page):
    widget = page.locator(".warm-annotate").nth(2)
    widget.locator(".warm-top b").click()
    press(widget, "1", "1", "Enter")
    expect(widget).to_contain_text("was 11.")
    press(widget, "1", "0", "Enter", "1", "1")  # the last two come while it is busy
    press(widget, "Enter")
    expect(widget).to_contain_text("3 answers")
    expect(widget).to_contain_text("was 11.")


def test_a_press_just_after_a_question_appears_is_not_an_answer(page):
    widget = page.locator(".warm-annotate").nth(1)
    before = int(widget.locator(".warm-top .warm-note").inner_text().split()[0])
    widget.evaluate(
        """root => new Promise((done) => {
            const press = () => root.dispatchEvent(new KeyboardEvent("keydown", {key: "0"}));
            const observer = new MutationObserver(() => (observer.disconnect(), press(), done()));
            observer.observe(root.querySelector(".warm-top"), {childList: true});
            press();
        })"""
    )
    press(widget)
    expect(widget).to_contain_text(f"{before + 1} answer")


def test_among_many_classes_part_of_a_name_finds_one_and_an_old_answer_is_corrected(page):
    widget = page.locator(".warm-annotate").nth(3)
    widget.locator(".warm-top b").click()
    first = row_on(widget)
    expect(widget.locator(".warm-class")).to_have_count(8)
    press(widget, *"supp")
    expect(widget.locator(".warm-class")).to_have_text(["29 support"])
    press(widget, "Enter")
    press(widget, "3", "Enter")
    widget.get_by_label("Correct an answer").select_option(label=f"Row {first}: support")
    press(widget)
    press(widget, "7", "Enter")
    expect(widget).to_contain_text(f"Row {first} was topic 7.")
    expect(widget).to_contain_text("2 answers")


def test_tags_are_ticked_and_saved_and_none_is_not_a_slip(page, folder):
    widget = page.locator(".warm-annotate").nth(4)
    widget.locator(".warm-top b").click()
    first = row_on(widget)
    press(widget, "Enter", "0", "1", "2", "1", "n")
    assert row_on(widget) == first
    expect(widget.locator("[aria-pressed=true]")).to_have_text(["0 fever", "2 rash"])
    if shots := os.environ.get("NOTEBOOK_SCREENSHOTS"):
        widget.screenshot(path=f"{shots}/notebook-tags.png")
    press(widget, "Enter")
    press(widget, "n")
    expect(widget).to_contain_text("2 answers")
    assert pd.read_csv(folder / "tags.csv")["label"].tolist() == ["fever; rash", "(none)"]


def test_after_a_restart_it_says_that_the_kernel_is_gone(page):
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.restart()")
    widget = page.locator(".warm-annotate").nth(0)
    widget.locator(".warm-top b").click()
    page.keyboard.press("1")
    expect(widget).to_contain_text("run this cell again", timeout=PATIENCE)
