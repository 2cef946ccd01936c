"""Rules as people write them, precise and one-sided: what refining does to them, and what the model says.

python -m benchmarks.rules --data DIR [uci] [keel]
"""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from benchmarks import scoring, tasks
from benchmarks.scoring import ANSWERS, fitted, show
from benchmarks.tasks import Stump
from warm_snorkel import WARMLabelModel

TUNED = ("heart", "wisconsin", "ctg", "adult", "spambase", "thyroid")
UNTUNED = ("wdbc", "diabetes", "banknote", "magic")
KEEL_TUNED = ("australian", "german", "phoneme", "pima", "segment", "vehicle", "page-blocks0", "yeast4")
KEEL_UNTUNED = (
    *("contraceptive", "ionosphere", "mammographic", "penbased", "ring", "saheart", "satimage", "sonar"),
    *("twonorm", "wine", "yeast5"),
)
COLUMNS_PER_CLASS = 3
CAUGHT = 0.15, 0.5  # of its class, by a rule
PRECISE, SOUND_LEAD = 0.7, 0.1


def written_rules(frame: pd.DataFrame, gold: np.ndarray, seed: int) -> tuple[Stump, ...]:
    """For each class, a one-sided rule on each of its best columns by AUC. One rule gets a wrong class."""
    random, ranks, k, stumps = np.random.default_rng(seed), frame.rank(), int(gold.max()) + 1, []
    for each in range(k):
        lead = ranks[gold == each].mean() - ranks[gold != each].mean()  # rises with the AUC
        for column in lead.abs().nlargest(COLUMNS_PER_CLASS).index:
            values, caught = frame[column][gold == each], random.uniform(*CAUGHT)
            if lead[column] > 0:  # rows at the cut are caught, or a column with few values would catch none
                cut = values.quantile(1 - caught, interpolation="higher")
                nearest = frame[column][frame[column] < cut].max()
                stumps.append(Stump(column, np.nanmean([cut, nearest]), -1, each))
            else:
                cut = values.quantile(caught, interpolation="lower")
                nearest = frame[column][frame[column] > cut].min()
                stumps.append(Stump(column, np.nanmean([cut, nearest]), each, -1))
    stump = stumps[at := random.integers(len(stumps))]
    wrong = int((max(stump.below, stump.above) + random.integers(1, k)) % k)
    stumps[at] = replace(stump, **{"above" if stump.above >= 0 else "below": wrong})
    return tuple(stumps)


def interviewed(data: Path, name: str, seed: int) -> tuple[WARMLabelModel, pd.DataFrame, np.ndarray, tuple]:
    """A model after its answers, with features on every second seed."""
    frame, gold = tasks.table(data, name)
    rows = np.random.default_rng(seed).permutation(len(frame))[: tasks.MAX_ROWS]
    frame, gold = frame.iloc[rows].reset_index(drop=True), gold[rows]
    stumps = written_rules(frame, gold, seed)
    lfs = [stump.rule(f"rule_{number}") for number, stump in enumerate(stumps)]
    model = WARMLabelModel(int(gold.max()) + 1, lfs=lfs, features=frame if seed % 2 else None, seed=seed)
    fitted(model, frame)
    for _ in range(ANSWERS):
        (row,) = model.query(1)
        model.teach({row: gold[row]})
    return model, frame, gold, stumps


def precision(votes: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """NaN for a rule that never votes."""
    counts = (votes >= 0).sum(axis=0)
    return (votes == gold[:, None]).sum(axis=0) / np.where(counts, counts, np.nan)


def alone(lfs: list, frame: pd.DataFrame, gold: np.ndarray) -> np.ndarray:
    """Accuracy and macro F1 of a fresh model that knows the class balance and has no answers."""
    balance = np.bincount(gold) / len(gold)
    model = fitted(WARMLabelModel(len(balance), lfs=lfs), frame, class_balance=list(balance))
    labels = model.predict(frame, tie_break_policy="random")
    return np.array([np.mean(labels == gold), f1_score(gold, labels, average="macro")])


def on_rules(data: Path, name: str, seed: int) -> dict:
    model, frame, gold, stumps = interviewed(data, name, seed)
    summary, found = model.rule_summary(), model.findings()
    written = [stump.rule(rule) for stump, rule in zip(stumps, summary.rule, strict=True)]
    gain = alone(model.lfs, frame, gold) - alone(written, frame, gold)
    rules = summary.assign(
        before=precision(tasks.vote_matrix(stumps, frame), gold),
        after=precision(model.votes(), gold),
        chance=[np.mean(gold == max(stump.below, stump.above)) for stump in stumps],
        called_backwards=summary.rule.isin(found.rule[found.kind == "backwards"]),
    )
    return {"rules": rules, "accuracy": gain[0], "F1": gain[1]}


def figures(results: pd.DataFrame) -> dict[str, str]:
    rules = pd.concat(results.rules.tolist(), ignore_index=True)
    precise, voting = rules[rules.before >= PRECISE], rules.dropna(subset="after")
    backwards = rules[rules.before < rules.chance / 2]
    sound = rules[rules.before > rules.chance + SOUND_LEAD]

    def share(cases: pd.Series) -> str:
        return f"{cases.mean():.1%} of {len(cases)}"

    return {
        "Precise rules that lose over 15 points": share(precise.after < precise.before - 0.15),
        "Runs in which the rules alone label over 2 points worse": share(results.accuracy < -0.02),
        "Macro F1 that the rules alone gain": f"{100 * results.F1.mean():.1f}",
        "Mean error of `weight`, points": f"{100 * (voting.weight - voting.after).abs().mean():.1f}",
        "Its intervals hold": share(voting.after.between(voting.weight_low, voting.weight_high)),
        "Backwards rules found": share(backwards.called_backwards),
        "Sound rules called backwards": share(sound.called_backwards),
    }


def table(tuned: tuple[str, ...], check: tuple[str, ...], options: Namespace) -> None:
    columns = {
        group: figures(scoring.measure(partial(on_rules, options.data), sets, options.seeds))
        for group, sets in {"tuned": tuned, "check": check}.items()
    }
    show(f"One-sided rules after {ANSWERS} answers", pd.DataFrame(columns))


if __name__ == "__main__":
    parts = {"uci": partial(table, TUNED, UNTUNED), "keel": partial(table, KEEL_TUNED, KEEL_UNTUNED)}
    scoring.main(__doc__, parts, seeds=6)
