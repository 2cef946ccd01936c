from pathlib import Path

import pandas as pd
import pytest

from ls_backend.api.labeling_config import read_config, write_config
from tests.ls_backend.support import choice
from warm_snorkel import WarmError
from warm_snorkel.files import RulesFile


def rules(*classes):
    return RulesFile(Path("rules.py"), [], list(classes) or None)


def tag(*choices, name="label", more=""):
    return (
        f'<Choices name="{name}" toName="text" {more}>{"".join(f"<Choice {c}/>" for c in choices)}</Choices>'
    )


def config(*tags):
    return f'<View><Text name="text" value="$text"/>{"".join(tags)}</View>'


YES_NO = ('value="Yes"', 'value="No"')


@pytest.mark.parametrize(
    ("choices", "classes", "stored"),
    [
        (YES_NO, ["no", "YES"], ["No", "Yes"]),
        (('value="Ill" alias="sick"', 'value="Well" alias="ok"'), ["ok", "sick"], ["ok", "sick"]),
        (('value="Sick" alias="0"', 'value="Healthy" alias="1"'), ["healthy", "sick"], ["1", "0"]),
        (('value="Sick" alias="1"', 'value="Healthy" alias="0"'), [], ["0", "1"]),
        (('value="2"', 'value="0"', 'value="1"'), [], ["0", "1", "2"]),
    ],
)
def test_choices_are_matched_by_name_not_by_order(choices, classes, stored):
    form = read_config(config(tag(*choices)), rules(*classes))
    assert form.stored == stored
    for class_id, value in enumerate(stored):
        assert form.result([class_id], ["no room for this"]) == choice(value)
        assert form.class_in(choice(value)) == form.class_in(choice(value.upper())) == class_id


@pytest.mark.parametrize(
    ("tags", "classes", "message"),
    [
        ([], ["no", "yes"], "no Choices tag"),
        ([tag(*YES_NO)], ["no", "yes", "maybe"], "Give them the same names"),
        ([tag(*YES_NO, 'value="Unsure"')], ["no", "yes"], "Give them the same names"),
        ([tag(*YES_NO)], [], "does not name its classes"),
        ([tag(*YES_NO, more='choice="multiple"')], ["no", "yes"], "allows several choices"),
        ([tag(more='value="$options"')], ["no", "yes"], "in the labeling config itself"),
        ([tag(*YES_NO), tag(*YES_NO, name="again")], ["no", "yes"], "Name one with --tag"),
    ],
)
def test_a_form_that_does_not_fit_is_refused(tags, classes, message):
    with pytest.raises(WarmError, match=message):
        read_config(config(*tags), rules(*classes))


def test_the_named_tag_alone_gives_the_class():
    form = read_config(config(tag(*YES_NO), tag(*YES_NO, name="again")), rules("no", "yes"), "again")
    assert form.class_in(choice("Yes") + choice("No", "again")) == 0
    assert form.class_in(choice("Yes")) is None
    assert form.class_in(choice("Yes", "again") + choice("No", "again")) is None


def test_names_with_markup_stay_text():
    classes = ['<b>"a" & b</b>', "{c}'s"]
    form = read_config(
        write_config(classes, pd.DataFrame({"seen <at>": pd.to_datetime([0])}), id_column='the "id"'),
        rules(*classes),
    )
    assert (form.visible, form.id_column, form.dates) == (classes, 'the "id"', ["seen <at>"])
