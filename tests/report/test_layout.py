"""How the page looks on a phone, on a laptop and on paper, in Chromium and Firefox."""

import io
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.image import imread

from tests.report.firefox import FIREFOX, firefox_tab
from tests.report.support import above, patients, taught
from warm_snorkel import SoftLabelingFunction

CLASSES = {
    "short": ["תקין", "異常あり", "unsure"],
    "long": [
        "胎児の状態に異常の疑いがあり再検査が必要",
        "Pathological trace, needing an immediate review (category II)",
        "Pathological trace, needing an immediate review (category III)",
    ],
}
RULES = 12
REFINED_COLOUR = (0xB2, 0x3F, 0x08)

# Lists text that is tiny, off the page, outside its card, or on top of other text in a plot.
FAULTS = """() => {
  const faults = [], placed = new Map(), width = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement, text = node.data.trim();
    if (!text || parent.closest("title") || !parent.checkVisibility()) continue;
    if (parseFloat(getComputedStyle(parent).fontSize) < 11.5) faults.push(`tiny: ${text}`);
    const range = document.createRange();
    range.selectNode(node);
    const frame = (parent.closest(".rule, #summary section") ?? document.body).getBoundingClientRect();
    const plot = parent.closest(".plots"), others = placed.get(plot) ?? [];
    const boxes = parent.closest("pre") ? [] : [...range.getClientRects()];
    for (const box of boxes) {
      if (box.left < frame.left || box.right > Math.min(frame.right, width)) faults.push(`spills: ${text}`);
      const overlaps = other => Math.min(box.right, other.right) - Math.max(box.left, other.left) > 1
        && Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top) > 4;
      if (plot && others.some(overlaps)) faults.push(`overlaps: ${text}`);
    }
    placed.set(plot, [...others, ...boxes]);
  }
  return faults;
}"""

# The lowest WCAG contrast of any text against what is behind it, and the page's own luminance.
CONTRAST = """() => {
  const luminance = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(part => part / 255)
    .map(part => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4)
    .reduce((sum, part, at) => sum + part * [0.2126, 0.7152, 0.0722][at], 0);
  const behind = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour.startsWith("rgba") ? behind(element.parentElement) : luminance(colour);
  };
  const ratios = [...document.querySelectorAll("body :not(svg, svg *)")]
    .filter(each => each.textContent.trim())
    .map(each => [luminance(getComputedStyle(each).color) + 0.05, behind(each) + 0.05])
    .map(pair => Math.max(...pair) / Math.min(...pair));
  return [Math.min(...ratios), behind(document.body)];
}"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    table, ill = patients()
    table = table.assign(דופק=table.a, 異常な長期変動の割合=table.b * 1e6, tiny=table.c / 1e4)
    lfs = [
        above("דופק", "דופק", 45),
        above("large", "異常な長期変動の割合", 45e6),
        above("small", "tiny", 0.0045),
        above("far_off", "d", 900, yes=2, no=-1),
        SoftLabelingFunction("reversed", lambda x: int(x.d < 62)),
        *(above(f"rule_{n}_{'long' * 4 * n}", "abcd"[n % 4], 50 + 3 * n) for n in range(RULES - 5)),
    ]
    model = taught(lfs, table, ill.head(30).to_dict() | {40: 2, 41: 2}, cardinality=3)
    model.audit(ill[model.audit_sample(30)])
    folder = tmp_path_factory.mktemp("reports")
    for name, classes in CLASSES.items():
        model.report(folder / f"{name}.html", classes=classes, simulated=True, table="נתונים.csv")
    return {name: folder / f"{name}.html" for name in CLASSES}


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if FIREFOX is None:
        pytest.skip("Needs Firefox on PATH: apt-get install firefox-esr.")
    with firefox_tab(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.mark.parametrize("names", CLASSES)
@pytest.mark.parametrize("width", [320, 390, 760, 1280])
def test_all_text_is_legible_and_in_place_in_chromium(page, reports, names, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(reports[names].as_uri())
    assert page.evaluate(FAULTS) == []


@pytest.mark.parametrize("names", CLASSES)
@pytest.mark.parametrize("width", [390, 1280])
def test_all_text_is_legible_and_in_place_in_firefox(firefox, reports, names, width):
    firefox.show(reports[names], width)
    assert firefox.evaluate("() => innerWidth") == width
    assert firefox.evaluate(FAULTS) == []


def test_the_page_loads_nothing(page, reports):
    requests = []
    page.on("request", requests.append)
    page.goto(reports["short"].as_uri())
    assert len(requests) == 1
    for target in page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href'))"):
        assert page.locator(target).count() == 1


def test_long_class_names_are_whole_under_each_plot(page, reports):
    page.goto(reports["long"].as_uri())
    assert page.locator("#rule-1 .lane-key bdi").all_inner_texts() == CLASSES["long"]


def test_right_to_left_names_leave_the_numbers_in_order(page, reports):
    page.goto(reports["short"].as_uri())
    parts = (".vote >> nth=0", ".column", ".value", ".was")
    lefts = [page.locator(f"#rule-1 .sentence {part}").bounding_box()["x"] for part in parts]
    assert lefts == sorted(lefts)


@pytest.mark.parametrize(
    ("scheme", "media", "is_dark"),
    [("light", "screen", False), ("dark", "screen", True), ("dark", "print", False)],
)
def test_text_stands_out_in_each_theme(page, reports, scheme, media, is_dark):
    page.emulate_media(color_scheme=scheme, media=media)
    page.goto(reports["short"].as_uri())
    contrast, luminance = page.evaluate(CONTRAST)
    assert contrast >= 4.5
    assert (luminance < 0.5) == is_dark


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="Needs pdftotext: apt-get install poppler-utils.")
@pytest.mark.parametrize("printer", ["page", "firefox"])
def test_in_print_each_card_is_on_one_sheet_with_its_source(request, reports, printer):
    tab = request.getfixturevalue(printer)
    if printer == "page":
        tab.goto(reports["short"].as_uri())
    else:
        tab.show(reports["short"], 1280)
    pdf = tab.pdf()
    text = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True).stdout
    sheets = [" ".join(sheet.split()) for sheet in text.decode().split("\f")]
    for number in (0, next(at for at, sheet in enumerate(sheets) if " now " in sheet)):
        draw = ["pdftoppm", "-png", "-f", str(number + 1), "-singlefile", "-"]
        pixels = imread(io.BytesIO(subprocess.run(draw, input=pdf, capture_output=True, check=True).stdout))
        is_threshold = np.abs(255 * pixels[..., :3] - REFINED_COLOUR).max(axis=-1) < 8
        assert (is_threshold.sum(axis=0).max() > 100) == (number > 0)  # its line is where its plot is
    assert sum(sheet.count("lambda x") for sheet in sheets) == RULES
    assert all(sheet.count(" when ") >= sheet.count("lambda x") for sheet in sheets)
    assert all(
        sheet.count("Matches the answers") - sheet.count("counts only") == sheet.count("lambda x")
        for sheet in sheets
    )
