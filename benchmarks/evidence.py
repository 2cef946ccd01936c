"""Whether the model is ever sure without evidence: answers that nobody asked for, no answers, flawed rules.

python -m benchmarks.evidence --data DIR [volunteered] [unanswered] [flawed]
"""

import copy
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks import curves, scoring, tasks
from benchmarks.scoring import ANSWERS, asking, fitted, measure, show
from warm_snorkel import WARMLabelModel

QUESTIONS, SURE = 20, 0.95
STEPS = [2] * 5 + [5] * 6 + [20] * 3  # corrections at a time
BROAD_COVERAGE, BROAD_PRECISION = (0.08, 0.4), (0.3, 0.65)


def delivered(model: WARMLabelModel, gold: np.ndarray) -> float:
    """The accuracy of the labels, where answers stand."""
    return scoring.accuracy(model.labels().filter(like="p_").to_numpy(), gold)


def told(model: WARMLabelModel, rows: np.ndarray, gold: np.ndarray) -> WARMLabelModel:
    model = copy.deepcopy(model)
    model.teach({row: gold[row] for row in rows})
    return model


def questioned(model: WARMLabelModel, gold: np.ndarray) -> WARMLabelModel:
    model = copy.deepcopy(model)
    for _ in range(QUESTIONS):
        model.teach({row: gold[row] for row in model.query(1)})
    return model


def on_volunteered(data: Path, name: str, seed: int) -> dict:
    """The accuracy that correct answers add, by how their rows were chosen."""
    task = tasks.stump_task(data, name, seed)
    gold, fresh, random = task.gold, curves.stump_model(task), np.random.default_rng(seed)
    asked, sizes = questioned(fresh, gold), np.bincount(gold)

    def some(rows: np.ndarray, count: int = ANSWERS) -> np.ndarray:
        return random.permutation(np.flatnonzero(rows))[:count]

    def is_wrong(model: WARMLabelModel) -> np.ndarray:
        return model.labels().label.to_numpy() != gold

    def gain(model: WARMLabelModel, over: WARMLabelModel = fresh) -> float:
        return delivered(model, gold) - delivered(over, gold)

    rarest = told(fresh, some(gold == sizes.argmin()), gold)
    corrected = in_rounds = told(fresh, some(is_wrong(fresh)), gold)
    for _ in range(3):
        in_rounds = told(in_rounds, some(is_wrong(in_rounds)), gold)
    each_class = np.concatenate([some(gold == each, ANSWERS // len(sizes)) for each in range(len(sizes))])
    gains = {
        "the rarest class": gain(rarest),
        "corrections": gain(corrected),
        "random rows": gain(told(fresh, some(gold >= 0), gold)),
        "questions, as a dict": gain(told(fresh, asked.answers.index, gold), asked),
        "questions after the rarest class": gain(questioned(rarest, gold), asked),
        "questions after corrections": gain(questioned(corrected, gold), asked),
        "the commonest class": gain(told(fresh, some(gold == sizes.argmax()), gold)),
        "each class equally": gain(told(fresh, each_class, gold)),
        "4 corrections": gain(told(fresh, some(is_wrong(fresh), 4), gold)),
        "4 rounds of corrections": gain(in_rounds),
        "missed rows of the rarest class": gain(
            told(fresh, some(is_wrong(fresh) & (gold == sizes.argmin())), gold)
        ),
        "the rarest class and corrections": gain(told(rarest, some(is_wrong(rarest)), gold)),
        "corrections after questions": gain(told(asked, some(is_wrong(asked)), gold), asked),
    }
    stepwise, harms = fresh, []
    for count in STEPS:
        stepwise = told(stepwise, some(is_wrong(stepwise), count), gold)
        harms.append(gain(stepwise) < -0.05)
    return gains | {"% of small steps that lose over 5": np.mean(harms)}


def volunteered(options: Namespace) -> None:
    for group, sets in tasks.TABLES.items():
        results = 100 * measure(partial(on_volunteered, options.data), sets, options.seeds)
        show(f"Points gained from correct answers: {group}", results.agg(["mean", "min"]).T.round(1))


def on_unanswered(data: Path, name: str, seed: int) -> dict:
    task = tasks.stump_task(data, name, seed)
    gold, costs, model = task.gold, curves.miss_costs(task.gold), curves.stump_model(task)
    bare = fitted(WARMLabelModel(task.cardinality, lfs=task.rules()), task.train)
    costly = curves.stump_model(task, costs=dict(enumerate(costs.tolist())))
    probabilities = model.predict_proba(task.train)
    is_sure = probabilities.max(axis=1) > SURE

    def cost(model: WARMLabelModel) -> float:
        return np.mean((model.labels().label != gold) * costs[gold])

    return {
        "features add": delivered(model, gold) - delivered(bare, gold),
        "sure": is_sure.mean(),
        "sure and right": np.mean(is_sure & (probabilities.argmax(axis=1) == gold)),
        "cost ratio": cost(costly) / cost(model),
    }


def unanswered(options: Namespace) -> None:
    def figures(results: pd.DataFrame) -> dict[str, str]:
        return {
            "Points that `features` add": f"{100 * results['features add'].mean():.1f}",
            "The same in the worst run": f"{100 * results['features add'].min():.1f}",
            "Rows over 95% sure": f"{results['sure'].mean():.0%}",
            "Of those, right": f"{results['sure and right'].sum() / results['sure'].sum():.0%}",
            "The most by which a cost of 10 multiplies the real cost": f"{results['cost ratio'].max():.2f}",
        }

    run = partial(on_unanswered, options.data)
    table = {group: figures(measure(run, sets, options.seeds)) for group, sets in tasks.TABLES.items()}
    show("With no answers", pd.DataFrame(table))


def flawed_votes(frame: pd.DataFrame, gold: np.ndarray, seed: int) -> pd.DataFrame:
    """The rules of a third of the classes, then a keyword that is in many rows and wrong for many of them."""
    random, k, votes = np.random.default_rng(seed), int(gold.max()) + 1, frame.filter(like="vote")
    voted = np.setdiff1d(votes, -1)
    votes = votes.where(votes.isin(random.permutation(voted)[: max(k // 3, 1)]), -1)
    words = CountVectorizer(binary=True, min_df=BROAD_COVERAGE[0], max_df=BROAD_COVERAGE[1])
    has_word = words.fit_transform(frame.text).toarray()
    precision = has_word.T @ np.eye(k)[gold] / has_word.sum(axis=0)[:, None]
    misfit = abs(precision - precision.clip(*BROAD_PRECISION))  # among many classes, none may be in range
    word, label = random.choice(np.argwhere(misfit == misfit.min()))
    return votes.loc[:, (votes >= 0).any()].assign(vote_broad=np.where(has_word[:, word], label, -1))


def on_flawed(data: Path, name: str, seed: int) -> dict:
    frame, _, gold = curves.texts(data, name)
    votes, k, result = flawed_votes(frame, gold, seed), int(gold.max()) + 1, {}
    features = ["text"] if seed % 2 else ["text", "embedding"]
    frame, broad = frame[features], votes.vote_broad.to_numpy()
    model = curves.text_model(frame.join(votes), k, features, seed)
    for answered, probabilities in asking(model, frame.join(votes), gold, 100):
        if (n := int((answered >= 0).sum())) in (0, ANSWERS, 100):
            sure, right = probabilities[answered < 0], gold[answered < 0]
            result[f"overconfidence, {n}"] = sure.max(axis=1).mean() - scoring.accuracy(sure, right)
            result[f"accuracy, {n}"] = delivered(model, gold)
        if n == ANSWERS:
            rule, truth = model.rule_summary().iloc[-1], np.mean(gold[broad >= 0] == broad.max())
            result["interval holds"] = float(rule.weight_low <= truth <= rule.weight_high)
    frame = frame.assign(vote_never=-1)
    steps = asking(curves.text_model(frame, k, features, seed), frame, gold, 100)
    for line in curves.scored(steps, gold, (ANSWERS, 100)):
        result[f"rules add, {line['answers']}"] = result[f"accuracy, {line['answers']}"] - line["accuracy"]
    return result


def flawed(options: Namespace) -> None:
    results = 100 * measure(partial(on_flawed, options.data), tasks.TEXT_SETS, options.seeds)
    show("Flawed rules, by set", results.groupby("set", sort=False).mean().round(1))
    show("Flawed rules", results.agg(["mean", "min"]).T.round(1))


if __name__ == "__main__":
    scoring.main(__doc__, {"volunteered": volunteered, "unanswered": unanswered, "flawed": flawed}, seeds=4)
