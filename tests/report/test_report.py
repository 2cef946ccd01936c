import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from playwright.sync_api import sync_playwright

from warm_snorkel import ColumnarLFApplier, Param, SoftLabelingFunction, WarmError, WARMLabelModel
from warm_snorkel.report import compact_html

MARKUP = "</title></svg></pre><script>document.title='run'</script><img src=x>\"'&{{7*7}}"


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.set_default_timeout(20_000)
        yield page
        browser.close()


@pytest.fixture
def show(page, tmp_path):
    def show(model, **options):
        model.report(tmp_path / "report.html", **options)
        page.goto((tmp_path / "report.html").as_uri())
        return page

    return show


def patients(count=300):
    generator = np.random.default_rng(0)
    ill = pd.Series((generator.random(count) < 0.5).astype(int))
    table = pd.DataFrame({name: generator.normal(50 + 25 * ill, 8).round(1) for name in "abcd"})
    return table, ill


def above(name, column, limit, yes=1, no=0):
    return SoftLabelingFunction(
        name, lambda x, limit: yes if x[column] > limit else no, params={"limit": limit}
    )


def taught(lfs, table, answers):
    model = WARMLabelModel(lfs=lfs)
    model.fit(table)
    model.teach(answers)
    return model


def test_each_threshold_is_drawn_among_its_values_and_answers(show):
    table, ill = patients()
    model = taught([above(f"high_{c}", c, 45) for c in "abc"], table, ill.head(30))
    page = show(model, classes=["well", "ill"])
    change = model.changes().iloc[0]
    plot = page.locator("#rule-1 svg.distribution")

    def position(selector):
        return plot.locator(selector).evaluate("shape => shape.getBBox().x")

    assert f"moved from 45 to {change.after:.4g}" in page.inner_text("#rule-1")
    assert position(".old") < position(".new")
    assert position(".band") <= position(".new")
    for dot in plot.locator("circle").all():
        value = float(re.match(r"row \d+: ([\d.]+)", dot.text_content())[1])
        if abs(value - change.after) > 1:
            assert (float(dot.get_attribute("cx")) > position(".new")) == (value > change.after)
    assert plot.locator("circle").count() > 15
    assert "x[column] > limit" in page.text_content("#rule-1 pre")
    assert page.locator("svg.trail").count() == 3
    assert page.locator("h2").last.inner_text() == "Refined values"


def test_faulty_rules_and_doubtful_answers_are_flagged(show):
    table, ill = patients()
    table["gappy"] = table["d"].mask(table.index % 3 == 0)
    lfs = [
        *(above(f"high_{c}", c, 62) for c in "abc"),
        above("twin", "a", 62),
        above("gaps", "gappy", 62),
        SoftLabelingFunction("silent", lambda x: -1),
        SoftLabelingFunction("backwards", lambda x: int(x.d < 62)),
    ]
    slip = table["a"].add(table["b"]).add(table["c"]).idxmax()
    page = show(taught(lfs, table, ill.head(40).to_dict() | {slip: 0}))
    flagged = page.locator("body > .findings li").all_inner_texts()
    for start in ("backwards contradicts", "gaps votes on 100 rows", "silent never fires", "twin copies"):
        assert any(text.startswith(start) for text in flagged), start
    assert not any(text.startswith("high_") for text in flagged)
    assert page.locator("#doubtful td").first.inner_text() == str(slip)


def test_markup_in_names_and_data_stays_text(show):
    table, ill = patients()
    table.index = ill.index = [f"{MARKUP}{row}" for row in table.index]
    table = table.rename(columns={"a": MARKUP})
    model = taught([above(MARKUP, MARKUP, 50), above(f"{MARKUP}2", MARKUP, 50)], table, ill.head(10))
    page = show(model, classes=[MARKUP, "<b>"])
    assert page.locator("script, img").count() == 0
    assert page.locator("h3").first.inner_text() == MARKUP
    assert MARKUP in page.inner_text("#values")
    page.set_content(compact_html(model))
    assert page.locator("script, img").count() == 0
    assert page.locator("td").first.inner_text() == MARKUP


@pytest.mark.parametrize("width", [375, 1280])
def test_a_hundred_rules_fit_one_self_contained_page(show, page, width):
    table, ill = patients()
    lfs = [above(f"rule_{n}_{'long_' * (n % 20)}", "abcd"[n % 4], 40 + n / 3) for n in range(100)]
    requests = []
    page.on("request", requests.append)
    page.set_viewport_size({"width": width, "height": 800})
    show(taught(lfs, table, ill.head(10)))
    assert page.locator("section.rule").count() == page.locator("#overview a").count() == 100
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert len(requests) == 1


def test_the_pasted_values_give_the_refined_votes(show):
    table, ill = patients()
    shared = Param(45, bounds=(0, None))
    score = SoftLabelingFunction(
        "score",
        lambda x, w, a: torch.sigmoid(w[0] * x.c + w[1] * x.d - a),
        params={"w": [0.1, 0.1], "a": 9.0},
        label=1,
    )
    model = taught([above("first", "a", shared), above("second", "b", shared), score], table, ill.head(30))
    definitions, *blocks = show(model).inner_text("#values").split("\n\n")
    pasted = {"Param": Param}
    exec(definitions, pasted)
    first, second, third = (eval(block.split("params=")[1], pasted) for block in blocks)

    assert first["limit"] is second["limit"]
    assert first["limit"].bounds == (0, None)
    score = SoftLabelingFunction("score", score._f, params=third, label=1)
    rules = [above("first", "a", first["limit"]), above("second", "b", second["limit"]), score]
    np.testing.assert_array_equal(
        ColumnarLFApplier(rules).apply(table, progress_bar=False), model.votes(table)
    )


@pytest.mark.parametrize("method", ["bayes", "paper"])
@pytest.mark.parametrize("answers", [0, 1, 8])
@pytest.mark.parametrize("pool", ["frame", "votes"])
def test_any_fitted_model_has_a_report(tmp_path, method, answers, pool):
    table, ill = patients(60)
    table = table.assign(same=3.0, empty=table["c"].head(1), huge=table["a"] * 1e17, tiny=table["b"] * 1e-12)
    lfs = [
        above("same", "same", 3),
        above("empty", "empty", 0, no=-1),
        above("huge", "huge", 6e18),
        above("tiny", "tiny", 6e-11),
    ]
    model = WARMLabelModel(lfs=lfs if pool == "frame" else None, method=method)
    model.fit(table if pool == "frame" else ColumnarLFApplier(lfs).apply(table, progress_bar=False))
    model.teach(ill.head(answers))
    model.report(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert html.count('<section class="rule"') == 4
    assert not re.search(r"\b(nan|inf|None)\b", html + model._repr_html_())


def test_a_modules_refined_weights_can_be_pasted(show):
    table, ill = patients()
    net = torch.nn.Linear(2, 1)
    net.load_state_dict({"weight": torch.tensor([[0.1, 0.1]]), "bias": torch.tensor([-9.0])})

    def score(x, net):
        return torch.sigmoid(net(torch.tensor([x.a, x.b], dtype=torch.float32)))

    lfs = [SoftLabelingFunction("net", score, params={"net": net}, label=1), above("high", "c", 62)]
    model = taught(lfs, table, ill.head(20))
    exec(
        re.search(r"net\.load_state_dict.*", show(model).inner_text("#values"))[0],
        {"net": net, "torch": torch},
    )
    torch.testing.assert_close(net.state_dict(), model.lfs[0].params["net"].state_dict())


def test_wrong_class_names_leave_the_earlier_report(tmp_path):
    table, ill = patients()
    (tmp_path / "report.html").write_text("earlier")
    with pytest.raises(WarmError, match="each of the 2 classes"):
        taught([above("high", "a", 50)], table, ill.head(3)).report(tmp_path / "report.html", classes=["one"])
    assert (tmp_path / "report.html").read_text() == "earlier"
