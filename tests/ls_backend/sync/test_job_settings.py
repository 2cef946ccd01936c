"""Which of a flag, the rules file and the project's record decides an option."""

from dataclasses import replace

import pytest

from ls_backend.sync.job_settings import JobSettings
from tests.ls_backend.support import RULES
from warm_snorkel import WarmError
from warm_snorkel.files import load_rules
from warm_snorkel.files.settings import Settings


def job(written, **flags):
    return JobSettings(replace(load_rules(RULES), settings=Settings(**written)), Settings(**flags))


def test_a_flag_of_serve_overrides_the_rules_file_until_that_is_edited():
    written = {"costs": {"sick": 2}, "features": ["age"]}
    record = job(written, costs="sick=9").over({}).record()
    later = job(written).over(record)
    assert (later.options.costs, later.options.features) == ("sick=9", ["age"])
    assert later.record() == record
    assert job(written | {"costs": "balanced"}).over(record).options.costs == "balanced"
    assert job(written, costs="none").over(record).options.costs == "none"


def test_the_record_fills_in_what_is_not_given():
    later = job({}).over({"method": "paper", "id": "note", "tag": "label", "blind": True})
    assert (later.options.method, later.options.id, later.options.tag) == ("paper", "note", "label")
    assert not later.options.blind


def test_a_damaged_record_is_named():
    with pytest.raises(WarmError, match="In the project's description, the setting 'seed'"):
        job({}).over({"seed": "x"})


def test_a_setting_that_the_record_lacks_is_told_as_a_difference(caplog):
    caplog.set_level("INFO", "ls_backend")
    job({"costs": "balanced"}, seed=0).over({"method": "bayes"})
    assert caplog.messages == [
        "Using --costs balanced from the rules file, though the project was asked with --costs none."
    ]
