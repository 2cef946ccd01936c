"""Every method beside the default one, on the same tasks and with the same number of simulated answers.

python -m benchmarks.methods --data DIR [stumps] [votes] [discovery] [published]
"""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import published, scoring
from benchmarks.published import judged, same_column
from benchmarks.scoring import ANSWERS, with_interval
from benchmarks.tasks import TABLES, VOTE_SETS, Task, published_votes, standard_task, vote_matrix
from warm_snorkel import WARMLabelModel
from warm_snorkel.methods import ASTRA, IWS, ActiveWeaSuL, Nashaat, Snuba, WeaSEL
from warm_snorkel.simulation import accuracy, majority_vote, snorkel

CHECKPOINTS = (0, 10, ANSWERS)
SLOW_BATCH = 5  # ASTRA and IWS retrain networks, so they ask this many at a time
DEFAULT, WITH_FEATURES = "default", "default, features"

Result = dict[Any, float]  # accuracy by number of answers, and "ms" for one refit and question


def asking(model: Any, pool: Any, gold: np.ndarray, batch: int = 1, balance: Any = None) -> Result:
    model.fit(pool, class_balance=balance, progress_bar=False)
    result, spent = {0: accuracy(model.predict_proba(pool), gold)}, 0.0
    for count in range(batch, ANSWERS + 1, batch):
        started = time.process_time()
        model.teach({row: gold[row] for row in model.query(batch)})
        spent += time.process_time() - started
        if count in CHECKPOINTS:
            result[count] = accuracy(model.predict_proba(pool), gold)
    return {**result, "ms": 1000 * spent * batch / ANSWERS}


def unanswered(probabilities: np.ndarray, gold: np.ndarray) -> Result:
    return dict.fromkeys(CHECKPOINTS, accuracy(probabilities, gold))


def on_stumps(task: Task) -> Iterator[tuple[str, Result]]:
    k, frame, gold, votes = task.cardinality, task.train, task.gold, vote_matrix(task.stumps, task.train)
    plain: dict[str, Any] = {"lfs": task.rules(), "seed": task.seed}
    rich, declared = {**plain, "features": list(frame)}, {**plain, "dependencies": same_column(task.stumps)}
    yield DEFAULT, asking(WARMLabelModel(k, **plain), frame, gold)
    yield "paper", asking(WARMLabelModel(k, method="paper", **plain), frame, gold)
    yield "Active WeaSuL", asking(ActiveWeaSuL(k, **declared), frame, gold)
    told = asking(ActiveWeaSuL(k, **declared), frame, gold, balance=np.bincount(gold))
    yield "Active WeaSuL, told the balance", told
    yield "Nashaat", asking(Nashaat(k, **declared), frame, gold)
    yield "majority vote", unanswered(majority_vote(votes, k), gold)
    yield "Snorkel", unanswered(snorkel(votes, k, seed=task.seed), gold)
    yield WITH_FEATURES, asking(WARMLabelModel(k, **rich), frame, gold)
    yield "ASTRA", asking(ASTRA(k, **rich), frame, gold, SLOW_BATCH)
    (weasel := WeaSEL(k, **rich)).fit(frame)
    yield "WeaSEL", unanswered(weasel.predict_proba(frame), gold)


def on_votes(data: Path, name: str, seed: int) -> Iterator[tuple[str, Result]]:
    votes, gold = published_votes(data, name, seed)
    k = int(gold.max()) + 1
    yield DEFAULT, asking(WARMLabelModel(k, seed=seed), votes, gold)
    yield "Active WeaSuL", asking(ActiveWeaSuL(k, seed=seed), votes, gold)
    yield "Nashaat", asking(Nashaat(k, seed=seed), votes, gold)
    yield "majority vote", unanswered(majority_vote(votes, k), gold)


def on_few_rules(task: Task) -> Iterator[tuple[str, Result]]:
    """The user has one rule for each class, or two if there are two classes."""
    k, frame, gold, seed = task.cardinality, task.train, task.gold, task.seed
    rules, columns = task.rules()[:2] if k == 2 else task.rules()[::4], list(frame)

    def refined(lfs: list, answers: Any) -> float:
        (model := WARMLabelModel(k, lfs=lfs, seed=seed)).fit(frame)
        model.teach(answers)
        return accuracy(model.predict_proba(frame), gold)

    yield DEFAULT, asking(model := WARMLabelModel(k, lfs=rules, seed=seed), frame, gold)
    yield WITH_FEATURES, asking(WARMLabelModel(k, lfs=rules, features=columns, seed=seed), frame, gold)

    snuba, started = Snuba(k, lfs=rules, features=columns, seed=seed), time.process_time()
    snuba.fit(frame, model.answers)
    lfs = snuba.lfs if model.answers.nunique() > 1 else rules
    spent = time.process_time() - started
    yield "default, then Snuba's rules", {ANSWERS: refined(lfs, model.answers), "ms": 1000 * spent}
    yield "Snuba alone, random rows", {ANSWERS: published.snuba_alone(frame, gold, ANSWERS, seed)}

    (iws := IWS(k, lfs=rules, features=columns, seed=seed)).fit(frame)
    started = time.process_time()
    judged(iws, frame, gold, ANSWERS, SLOW_BATCH)
    spent = (time.process_time() - started) * SLOW_BATCH / ANSWERS
    yield "IWS verdicts, no rows answered", {ANSWERS: refined(iws.lfs, {}), "ms": 1000 * spent}


def compare(run: Callable[[str, int], Iterator[tuple[str, Result]]], sets: tuple, seeds: int) -> pd.DataFrame:
    """One line for each method, set and seed."""
    lines = [
        {"method": method, "set": name, "seed": seed, **result}
        for name in sets
        for seed in range(seeds)
        for method, result in run(name, seed)
    ]
    return pd.DataFrame(lines).set_index(["method", "set", "seed"])


def report(title: str, table: pd.DataFrame, rivals: dict[str, str]) -> None:
    """`rivals` names the methods that are set against another than the plain default."""
    by_set = table[ANSWERS].groupby(["method", "set"], sort=False).mean().unstack(sort=False)
    final = table[ANSWERS].sort_index()
    means, wins = table.groupby("method", sort=False).mean(), []
    summary = (100 * means[list(CHECKPOINTS)]).assign(ms=means["ms"])
    for method in summary.index.drop(DEFAULT):
        rival = rivals.get(method, DEFAULT)
        lead = by_set.loc[method] - by_set.loc[rival]
        summary.loc[method, ["against", "lead over sets"]] = rival, with_interval(lead)
        for name in lead.index[lead > 0] if method != WITH_FEATURES else ():
            by_seed = final[method, name] - final[rival, name]
            wins.append(f"  {method} over {rival} on {name}: {with_interval(by_seed)}")
    print(f"\n{title}\n{summary.round(1).to_string(na_rep='')}")
    print(f"\nAfter {ANSWERS} answers, by set\n{(100 * by_set).round(1).to_string()}")
    print("\nLeads on single sets, with intervals over the seeds", *wins or ["  none"], sep="\n", flush=True)


def on_tables(run: Callable[[Task], Iterator[tuple[str, Result]]], options: Namespace) -> pd.DataFrame:
    return compare(lambda *key: run(standard_task(options.data, *key)), TABLES["tuned"], options.seeds)


def stumps(options: Namespace) -> None:
    report("Stump tasks", on_tables(on_stumps, options), {"ASTRA": WITH_FEATURES, "WeaSEL": WITH_FEATURES})


def votes(options: Namespace) -> None:
    report("Vote matrices", compare(partial(on_votes, options.data), VOTE_SETS, options.seeds), {})


def discovery(options: Namespace) -> None:
    report("Too few rules", on_tables(on_few_rules, options), {})


if __name__ == "__main__":
    parts = {"stumps": stumps, "votes": votes, "discovery": discovery}
    scoring.main(__doc__, {**parts, "published": lambda options: published.report(options.data)}, seeds=4)
