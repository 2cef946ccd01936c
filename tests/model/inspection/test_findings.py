"""What the model finds wrong with its rules."""

import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction

from benchmarks.scoring import fitted, interview
from warm_snorkel import SoftLabelingFunction, WarmError, WARMLabelModel

RANDOM = np.random.default_rng(0)
GOLD = (RANDOM.random(1_500) < 0.4).astype(int)
FRAME = pd.DataFrame({name: RANDOM.normal(2.0 * GOLD * (name != "noise"), 1) for name in [*"abcd", "noise"]})


def above(column, threshold, vote=1, otherwise=-1, name=None):
    def body(x, t):
        return vote if x[column] > t else otherwise

    return SoftLabelingFunction(name or column, body, params={"t": threshold})


def with_rule(*lfs, frame=FRAME, answers=30):
    sound = [above("a", 1.0, 1, 0), above("b", 1.8), above("c", 0.2, -1, 0)]
    model = fitted(WARMLabelModel(lfs=[*sound, *lfs]), frame)
    interview(model, frame, GOLD, answers)
    return model


def kinds(model):
    return list(model.findings()[["rule", "kind"]].itertuples(index=False, name=None))


def test_sound_rules_have_no_findings():
    found = with_rule().findings()
    assert list(found) == ["rule", "kind", "message"] and found.empty


def test_a_backwards_rule_is_found_and_left_as_written():
    model = with_rule(above("d", 2.0, vote=0))
    assert kinds(model) == [("d", "backwards")]
    assert model.lfs[-1].params["t"] == 2.0


def test_a_rule_on_noise_is_no_better_than_chance():
    model = with_rule(above("noise", 0.0, 1, 0), answers=0)
    model.teach(pd.Series(GOLD[:150]))
    assert kinds(model) == [("noise", "no better than chance")]


@pytest.mark.parametrize("otherwise", [-1, 0])
def test_a_threshold_in_the_wrong_units_is_flagged_though_it_is_repaired(otherwise):
    model = with_rule(above("d", 250.0, 1, otherwise))
    found = model.findings(classes=["well", "ill"]).set_index("kind").message
    assert kinds(model) == [("d", "never fires"), ("d", "moved far")]
    assert "250" in found["never fires"] and "d runs from -3" in found["never fires"]
    assert ("never votes ill" in found["never fires"]) == (otherwise == 0)
    assert model.lfs[-1].params["t"] < 4


def test_copies_missing_values_and_silent_rules_are_found_with_no_answers():
    frame = FRAME.assign(a=FRAME.a.mask(FRAME.index < 10))
    model = with_rule(
        above("b", 1.8, name="again"), LabelingFunction("never", lambda x: -1), frame=frame, answers=0
    )
    assert kinds(model) == [("never", "never fires"), ("a", "votes on missing"), ("again", "copy")]
    with pytest.raises(WarmError, match="one name for each"):
        model.findings(classes=["one"])


def test_the_summary_gives_each_rule_as_written_and_an_interval_for_its_weight():
    model = with_rule(above("d", -0.5))
    summary, votes = model.rule_summary(), model.votes()
    assert summary.coverage_before.iloc[-1] == (FRAME.d > -0.5).mean() > summary.coverage.iloc[-1]
    assert summary.weight_before.iloc[-1] < summary.weight.iloc[-1]
    truth = (votes == GOLD[:, None]).sum(axis=0) / (votes >= 0).sum(axis=0)
    assert ((summary.weight_low < summary.weight) & (summary.weight < summary.weight_high)).all()
    assert ((summary.weight_low < truth) & (truth < summary.weight_high)).sum() >= 3
