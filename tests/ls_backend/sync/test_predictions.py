import pytest

from ls_backend.sync.predictions import SHOWN_VERSION, Display
from warm_snorkel import WarmError
from warm_snorkel.sitting.display import in_words


@pytest.mark.parametrize(
    ("because", "worded"),
    [
        ("worst_radius = 13.74 <= radius = 15.145", "worst_radius (13.74) is at most 15.145"),
        ("a / b = -1e-05 > radius = -2 and c = 3 < 4", "a / b (-1e-05) is above -2 and c (3) is below 4"),
        ("radius = 5 >= size = 2", "radius (5) is at least size (2)"),
    ],
)
def test_a_vote_reads_as_a_sentence(because, worded):
    assert in_words(because, ["radius"]) == worded


@pytest.mark.parametrize("options", [{"preselect": 90}, {"preselect": 0.9, "blind": True}])
def test_a_display_that_makes_no_sense_is_refused(options):
    with pytest.raises(WarmError, match="--preselect"):
        Display(**options)


def test_our_versions_are_told_from_those_of_other_models():
    ours = [display.version for display in (Display(), Display(blind=True), Display(preselect=1e-5))]
    assert all(map(SHOWN_VERSION.fullmatch, ours))
    assert not any(map(SHOWN_VERSION.fullmatch, ["warm-snorkel", "warm-snorkel-old", "warm-start"]))
