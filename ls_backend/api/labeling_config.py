"""A project's labeling config: which tag holds the class, and how its choices map to the rules' classes."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import pandas as pd
from label_studio_sdk.label_interface import LabelInterface

from ls_backend.api.task_data import MAX_SHORT_VALUE
from warm_snorkel import WarmError
from warm_snorkel.files import RulesFile
from warm_snorkel.files.parsing.label_studio import DISPLAY_KEY, IMAGE_KEY, WHY_TAG, leaf, picks
from warm_snorkel.files.tags import NONE_OF_THESE
from warm_snorkel.sitting.display import MAX_CLASSES_SHOWN
from warm_snorkel.utils.names import Label, fold, matching

NONE_CHOICE = "None of these"  # among tags, since an empty annotation may be a slip of the hand

CONFIG = """\
<View style="display: flex; flex-wrap: wrap; gap: 24px; align-items: flex-start">
  <Style>
    .warm-row * {{ font-size: 14px; line-height: 21px; tab-size: {name_width}ch; overflow-wrap: anywhere; }}
    .warm-row .lsf-richtext__container {{ white-space: pre-wrap; }}
  </Style>
  <View className="warm-row" style="flex: {row_share} 1 {row_width}px; min-width: 0">
{row}
  </View>
  <View style="flex: 2 1 300px; position: sticky; top: 0">
    <Header value="{question}"/>
{choices}
    {why}
  </View>
</View>
"""

TEXT = f'    <Text name="row" value="${DISPLAY_KEY}" selectionEnabled="false"\n          {{}}/>'
# Label Studio takes uploads only if one named tag shows data, so the cells are in a Header.
IMAGE = f"""\
    <Image name="row" value="${IMAGE_KEY}" maxHeight="70vh" zoomControl="true"
           {{}}/>
    <Header value="${DISPLAY_KEY}" style="white-space: pre-wrap; font-weight: normal"/>"""
CHOICES = """\
    <Choices name="label" toName="row" choice="{}" required="true">
{}
    </Choices>"""
SEARCHABLE = """\
    <Filter name="search" toName="label" hotkey="shift+f" minlength="1" placeholder="Search (shift+F)"/>
    <View style="max-height: 40vh; overflow-y: auto; margin: 8px 0">
{}
    </View>"""

# The second style hides a marker's score, which is tiny, and no confidence.
WHY_CONFIG = """\
<View className="warm-why">
      <Style>
        .warm-why form, .warm-why button {{ display: none; }}
        [title^="Prediction score"][title*="e-"] {{ display: none; }}
      </Style>
      <TextArea name="warm_why" toName={target} editable="false" maxSubmissions="1"/>
    </View>"""
# Projects of release 0.1.0 have this heading, which stands over nothing when there is no explanation.
WHY_HEADING = '<Header value="What the rules say" size="5"/>'
MAX_NAME_WIDTH = 40


class Choice(NamedTuple):
    text: str
    path: list[str]  # what annotations hold for it and for the choices around it, outermost first

    @property
    def stored(self) -> str:
        return self.path[-1]


@dataclass(frozen=True)
class LabelingConfig:
    """The lists are in the order of class ids; `stored` is what annotations hold, such as an alias."""

    tag: str
    target: str
    classes: list[str]  # as the rules file spells them
    stored: list[str]
    visible: list[str]
    kind: str  # of the tag, in lower case
    paths: list[list[str]] | None  # if choices are stored as such, as in [["ill", "flu"]]
    why_target: str | None
    display_tag: str | None  # the tag that shows the row, in a project that `init` made
    shown: list[str]  # the other keys of the data that annotators see
    image_column: str | None
    id_column: str | None
    dates: list[str]
    left_out: list[str]  # the gold columns that `init` did not upload
    has_tags: bool = False
    none: Choice | None = None  # the choice that says that a row has no tag
    merged: dict[str, int] = field(default_factory=dict)  # the class of each former name, which is folded

    def class_in(self, result: Sequence[dict[str, Any]] | None) -> Label | None:
        """The one class that an annotation's result picks, or its tags. None if that is not clear."""
        picked = {
            str(leaf(choice))
            for part in result or ()
            if part.get("from_name") == self.tag
            for choice in picks(part.get("value")) or ()
        }
        ids = [self._class_id(choice) for choice in picked]
        if not self.has_tags:
            return ids[0] if len(ids) == 1 else None
        if ids == [None] and (fold(*picked) in NONE_OF_THESE or (self.none and self.none.stored in picked)):
            return ()
        if not ids or None in ids:
            return None
        return tuple(name for at, name in enumerate(self.classes) if at in ids)

    def _class_id(self, choice: str) -> int | None:
        # Imported annotations may spell out a choice that has an alias, or use another letter case.
        for names in (self.stored, self.visible):
            if choice in names:
                return names.index(choice)
        for names in (self.stored, self.visible):
            if len(alike := matching(choice, names)) == 1:
                return names.index(alike[0])
        return self.merged.get(fold(choice))

    def result(self, ticked: Sequence[int], why: Sequence[str]) -> list[dict[str, Any]]:
        """A prediction's result: these classes `ticked` and, if the config has room, `why`."""
        parts = []
        if ticked:
            choices = [(self.paths or self.stored)[at] for at in ticked]
            parts.append(_part(self.tag, self.target, self.kind, {self.kind: choices}))
        if why and self.why_target:
            parts.append(_part(WHY_TAG, self.why_target, "textarea", {"text": list(why)}))
        return parts


def is_empty(annotation: dict[str, Any]) -> bool:
    """Whether an annotation was submitted with nothing in it but our own explanation."""
    return not annotation["was_cancelled"] and all(
        part.get("from_name") == WHY_TAG or picks(part.get("value")) == []
        for part in annotation["result"] or ()
    )


def with_explanations(xml: str, config: LabelingConfig) -> str:
    """The config with room for explanations at its end, and otherwise letter for letter as it was."""
    start, end, rest = xml.rpartition("</View>")
    return f"{start}  {WHY_CONFIG.format(target=quoteattr(config.target))}\n{end}{rest}"


def with_none_choice(xml: str, config: LabelingConfig) -> str:
    """The config with one more choice, at the end of the tags', and otherwise as it was."""
    kind = config.kind.title()
    opening = re.search(rf"<{kind}\s[^>]*\bname\s*=\s*[\"']{re.escape(config.tag)}[\"']", xml)
    end = xml.index(f"</{kind}", opening.end() if opening else 0)
    return f'{xml[:end]}<Choice value="{NONE_CHOICE}"/>{xml[end:]}'


def write_config(
    classes: Sequence[str],
    table: pd.DataFrame,
    *,
    id_column: str | None = None,
    has_tags: bool = False,
    image_column: str | None = None,
    left_out: Sequence[str] = (),
    digest: str = "",
) -> str:
    """The labeling config of a new project. It also records what the data of a task cannot."""
    for name in classes:
        if "$" in name:
            raise WarmError(f"Label Studio would read the $ in the class {name!r} as a column. Rename it.")
    dates = [name for name in table.columns if pd.api.types.is_datetime64_any_dtype(table[name])]
    texts = (value for row in table.head(1_000).to_numpy(object) for value in row if isinstance(value, str))
    wide = image_column or any(len(text) > MAX_SHORT_VALUE for text in texts)
    offered = [*classes, NONE_CHOICE] if has_tags else classes
    listed = "\n".join(f"      <Choice value={quoteattr(name)}/>" for name in offered)
    choices = CHOICES.format("multiple" if has_tags else "single-radio", listed)
    notes = {"tableDigest": digest, "idColumn": id_column or "", "dateColumns": json.dumps(dates)}
    notes["goldColumns"] = json.dumps(list(left_out))
    if image_column:
        notes["imageColumn"] = image_column
    attributes = " ".join(f"{name}={quoteattr(value)}" for name, value in notes.items())
    return CONFIG.format(
        name_width=min(max(map(len, table.columns), default=0), MAX_NAME_WIDTH) + 3,
        row_share=6 if wide else 1,
        row_width=480 if wide else 300,
        question="Which tags does this row have?" if has_tags else "Which class is this row?",
        row=(IMAGE if image_column else TEXT).format(attributes),
        why=WHY_CONFIG.format(target=quoteattr("row")),
        choices=SEARCHABLE.format(choices) if len(classes) > MAX_CLASSES_SHOWN else choices,
    )


def offered_classes(xml: str, tag: str | None) -> list[str]:
    """The choices of the only Choices tag, or of the one named `tag`."""
    control, *others = _choices_tags(LabelInterface(xml or "<View/>"), tag)
    if others:
        raise WarmError("The labeling config has several Choices tags. Name the classes' with --tag.")
    return [choice.text for choice in _choices(xml, control, False)]


def read_config(xml: str, rules: RulesFile, tag: str | None = None) -> LabelingConfig:
    """Find the Choices tag whose choices are the rules' classes, or raise and say what differs."""
    interface = LabelInterface(xml or "<View/>")
    controls = {control.name: control for control in interface.controls}
    matched, problems = {}, []
    for control in _choices_tags(interface, tag):
        try:
            offered = [each for each in _choices(xml, control, rules.has_tags) if not _is_none(rules, each)]
            matched[control.name] = _in_class_order(control, offered, rules)
        except WarmError as problem:
            problems.append(str(problem))
    if not matched:
        raise WarmError(" ".join(problems))
    if len(matched) > 1:
        raise WarmError(f"The Choices tags {list(matched)} all fit the classes. Name one with --tag.")
    ((name, (choices, merged)),) = matched.items()
    ours = (f"${DISPLAY_KEY}", f"${IMAGE_KEY}")
    display = next((o for o in interface.objects if o.attr.get("value") in ours), None)
    notes: dict[str, str] = display.attr if display else {}
    control = controls[name]
    has_paths = control.tag == "Taxonomy" or control.attr.get("allowNested", "").lower() == "true"
    keys = (key for o in interface.objects for key in re.findall(r"\$(\w+)", o.attr.get("value", "")))
    return LabelingConfig(
        tag=name,
        target=control.to_name[0],
        classes=rules.class_names(len(choices)),
        has_tags=rules.has_tags,
        none=next(filter(partial(_is_none, rules), _choices(xml, control, rules.has_tags)), None),
        stored=[choice.stored for choice in choices],
        visible=[choice.text for choice in choices],
        kind=control.tag.lower(),
        paths=[choice.path for choice in choices] if has_paths else None,
        display_tag=display.tag if display else None,
        shown=[key for key in dict.fromkeys(keys) if key not in (DISPLAY_KEY, IMAGE_KEY)],
        image_column=notes.get("imageColumn"),
        why_target=controls[WHY_TAG].to_name[0] if WHY_TAG in controls else None,
        id_column=notes.get("idColumn") or None,
        dates=json.loads(notes.get("dateColumns", "[]")),
        left_out=json.loads(notes.get("goldColumns", "[]")),
        merged=merged,
    )


def _choices_tags(interface: LabelInterface, tag: str | None) -> list[Any]:
    if found := [c for c in interface.controls if c.tag in ("Choices", "Taxonomy") and tag in (None, c.name)]:
        return found
    named = f" named {tag!r}" if tag else ""
    raise WarmError(
        f"The project's labeling config has no Choices tag{named}, nor a Taxonomy. "
        "Add one, with a Choice per class, under Settings > Labeling Interface."
    )


def _is_none(rules: RulesFile, choice: Choice) -> bool:
    return rules.has_tags and fold(choice.text) in NONE_OF_THESE - rules.class_ids.keys()


def _choices(xml: str, control: Any, has_tags: bool) -> list[Choice]:
    """Of a Taxonomy, only the leaves. The SDK does not tell which choice holds which."""

    def within(element: ElementTree.Element, path: list[str]) -> Iterator[Choice]:
        for child in element:
            if child.tag != "Choice":
                yield from within(child, path)
                continue
            own = Choice(child.get("value", ""), [*path, child.get("alias") or child.get("value", "")])
            if control.tag == "Choices" or child.find("Choice") is None:
                yield own
            yield from within(child, own.path)

    subject = f"The {control.tag} tag {control.name!r}"
    is_multiple, most = control.attr.get("choice") == "multiple", control.attr.get("maxUsages")
    if has_tags and (most == "1" or (control.tag == "Choices" and not is_multiple)):
        raise WarmError(
            f'{subject} allows one choice, but a task may have several tags. Set choice="multiple".'
        )
    if not has_tags and (is_multiple or most not in (None, "1")):
        fix = 'choice="single"' if control.tag == "Choices" else 'maxUsages="1"'
        raise WarmError(f"{subject} allows several choices, but a task has one class. Set {fix}.")
    tags = ElementTree.fromstring(xml.strip()).iter(control.tag)
    choices = list(within(next(tag for tag in tags if tag.get("name") == control.name), []))
    if control.dynamic_value or len(choices) < 2:
        raise WarmError(f"{subject} must list two or more choices in the labeling config itself.")
    return choices


def _in_class_order(
    control: Any, choices: list[Choice], rules: RulesFile
) -> tuple[list[Choice], dict[str, int]]:
    """A choice for each class, and the class of each name that was merged into it."""
    subject = f"The {control.tag} tag {control.name!r}"
    count = len(rules.classes or choices)
    by_text = [_class_id(rules, choice.text, count) for choice in choices]
    by_alias = [_class_id(rules, choice.stored, count) for choice in choices]
    # The visible text comes first, since an alias such as "1" need not be the id of its class.
    ids = [text if text >= 0 else alias for text, alias in zip(by_text, by_alias, strict=True)]
    current = set(map(fold, rules.classes or ()))
    merged = {
        old: at for old, at in (rules.aliases or {}).items() if old not in current and not old.isdigit()
    }
    # The choice of a class that was merged or renamed may still be there.
    own = {at: choice for at, choice in zip(ids, choices, strict=True) if fold(choice.text) not in merged}
    former = [(at, choice) for at, choice in zip(ids, choices, strict=True) if fold(choice.text) in merged]
    by_class = dict(former) | own
    if len(own) + len(former) == len(choices) and sorted(by_class) == list(range(count)):
        merged |= {fold(choice.stored): at for at, choice in former}
        return [by_class[class_id] for class_id in range(count)], merged
    offered = [choice.text for choice in choices]
    if rules.classes:
        where = f" in {rules.path.name}" if rules.path else ""
        raise WarmError(
            f"{subject} offers {offered}, but the classes{where} are {rules.classes}. "
            "Give them the same names, or give each Choice its class as an alias. "
            "For a class that was renamed or merged, give --merge OLD=KEPT; for a new one, --classes ...,NEW."
        )
    raise WarmError(
        f"{subject} offers {offered}, but {rules.file_name} does not name its classes. "
        f"Add classes = {offered} to it, in the order of the rules' class ids."
    )


def _class_id(rules: RulesFile, spelling: str, count: int) -> int:
    try:
        return rules.class_id(spelling, count)
    except WarmError:
        return -1


def _part(tag: str, target: str, kind: str, value: dict[str, Any]) -> dict[str, Any]:
    return {"from_name": tag, "to_name": target, "type": kind, "value": value}
