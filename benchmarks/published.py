"""Each method on the work nearest to its publication's that our data allows. `benchmarks.methods` runs it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.tasks import SYNTHETIC_STUMPS, Stump, read_csv, stump_task, two_clusters, vote_matrix
from warm_snorkel import ColumnarLFApplier, SoftLabelingFunction
from warm_snorkel.methods import ASTRA, IWS, ActiveWeaSuL, Candidate, Nashaat, Snuba, WeaSEL
from warm_snorkel.simulation import accuracy, majority_vote, snorkel

RUNS = 10
TEXT_RUNS = 3
APPROVAL = 0.7
SPAM_WORDS = {"check": 1, "song": 0, "subscribe": 1, "love": 0, "http": 1, "my": 1, "please": 1, "views": 0}

Line = tuple[str, float]


def same_column(stumps: tuple[Stump, ...]) -> list[list[int]]:
    """The dependencies that a user would declare."""
    columns = pd.Series([stump.column for stump in stumps])
    return [group.index.tolist() for _, group in columns.groupby(columns)]


def judged(iws: IWS, frame: pd.DataFrame, gold: np.ndarray, count: int, batch: int) -> None:
    """Simulated verdicts: a rule is useful if it is right on over 70% of the rows that it votes on."""
    for _ in range(count // batch):
        votes = {candidate: candidate.votes(frame) for candidate in iws.query(batch)}
        iws.teach({each: (cast == gold)[cast >= 0].mean() > APPROVAL for each, cast in votes.items()})


def snuba_alone(frame: pd.DataFrame, gold: np.ndarray, count: int, seed: int) -> float:
    answers = pd.Series(gold).sample(count, random_state=seed)
    if answers.nunique() == 1:
        return float(np.mean(gold == answers.iloc[0]))
    (snuba := Snuba(int(gold.max()) + 1, features=list(frame), seed=seed)).fit(frame, answers)
    return accuracy(snuba.predict_proba(frame), gold)


def answered(model: Any, votes: np.ndarray, gold: np.ndarray, count: int) -> Iterator[int]:
    model.fit(votes, class_balance=np.bincount(gold))
    yield 0
    for done in range(count):
        model.teach({row: gold[row] for row in model.query(1)})
        yield done + 1


def end_model(columns: Any, probabilities: np.ndarray) -> LogisticRegression:
    """A logistic regression on soft labels of two classes."""
    n = len(probabilities)
    doubled = columns[np.tile(np.arange(n), 2)]
    return LogisticRegression(max_iter=500).fit(doubled, np.repeat([0, 1], n), probabilities.T.ravel())


def on_synthetic() -> Iterator[Line]:
    (frame, gold), (test, test_gold) = two_clusters(10_000, 932), two_clusters(3_000, 466)
    votes, test_votes = vote_matrix(SYNTHETIC_STUMPS, frame), vote_matrix(SYNTHETIC_STUMPS, test)
    for seed in range(RUNS):
        shared = {"dependencies": [(1, 2)], "seed": seed}
        models = {
            "Active WeaSuL": ActiveWeaSuL(**shared),
            "Active WeaSuL as published": ActiveWeaSuL(penalty=1, normalize=False, **shared),
            "Nashaat": Nashaat(**shared),
        }
        for name, model in models.items():
            for count in answered(model, votes, gold, 30):
                if count in (0, 4, 30):
                    yield (
                        f"{name}, synthetic, {count} answers",
                        accuracy(model.predict_proba(test_votes), test_gold),
                    )
            trained = end_model(frame.to_numpy(), model.labels()[["p_0", "p_1"]].to_numpy())
            yield f"{name}, synthetic, end model at 30", trained.score(test.to_numpy(), test_gold)


def on_tables(data: Path) -> Iterator[Line]:
    for seed in range(RUNS):
        for name in ("synthetic", "heart", "wdbc", "wisconsin", "diabetes"):
            task = stump_task(data, name, seed, balanced=False)
            yield f"Snuba, {name}, 30 random answers", snuba_alone(task.train, task.gold, 30, seed)
            for normalize in (False, True) if name == "heart" else ():
                votes = vote_matrix(task.stumps, task.train)
                (model := ActiveWeaSuL(normalize=normalize)).fit(votes, class_balance=np.bincount(task.gold))
                yield (
                    f"Active WeaSuL, heart, {normalize=}, F1",
                    f1_score(task.gold, model.predict(votes) == 1),
                )


def on_spam_votes(data: Path) -> Iterator[Line]:
    arrays = np.load(data / "votes" / "youtube.npz")
    for seed in range(TEXT_RUNS):
        model = ActiveWeaSuL(penalty=1e6, seed=seed)
        for count in answered(model, arrays["L_train"], arrays["y_train"], 100):
            if count in (0, 30, 100):
                labels = model.predict_proba(arrays["L_test"]).argmax(axis=1)
                yield f"Active WeaSuL, YouTube votes, F1 at {count}", f1_score(arrays["y_test"], labels)


def on_spam_text(data: Path, seed: int) -> Iterator[Line]:
    comments = read_csv(data / "text" / "youtube.csv.gz")
    train, test = train_test_split(comments, test_size=0.2, stratify=comments["label"], random_state=seed)
    gold, test_gold = train["label"].to_numpy(), test["label"].to_numpy()
    train, test = train[["text"]].reset_index(drop=True), test[["text"]]
    rules = [Candidate("word", "text", word, voted).lf() for word, voted in SPAM_WORDS.items()]
    words = CountVectorizer(binary=True).fit(train["text"])

    def trained_on(lfs: list[SoftLabelingFunction], label_model: Callable = snorkel) -> np.ndarray:
        votes = ColumnarLFApplier(lfs).apply(train, progress_bar=False)
        covered = (votes >= 0).any(axis=1)
        trained = end_model(words.transform(train["text"][covered]), label_model(votes, 2)[covered])
        return trained.predict_proba(words.transform(test["text"]))

    test_votes = ColumnarLFApplier(rules).apply(test, progress_bar=False)
    yield "Majority vote, YouTube", accuracy(majority_vote(test_votes, 2), test_gold)
    yield "Majority vote and an end model, YouTube", accuracy(trained_on(rules, majority_vote), test_gold)
    yield "Snorkel and an end model, YouTube", accuracy(trained_on(rules), test_gold)
    for name, model in {"WeaSEL": WeaSEL, "ASTRA": ASTRA}.items():
        (model := model(lfs=rules, features=["text"], seed=seed)).fit(train, progress_bar=False)
        if name == "ASTRA":
            model.teach(dict(enumerate(gold[:100])))
        yield f"{name}, YouTube", accuracy(model.predict_proba(test), test_gold)
    yield "IWS, YouTube, AUC at 0", roc_auc_score(test_gold, trained_on(rules[:4])[:, 1])
    for variant in ("as", "lse-a", "lse-ac"):
        (iws := IWS(lfs=rules[:4], features=["text"], variant=variant, seed=seed)).fit(train)
        for count in (20, 40, 80):
            judged(iws, train, gold, count - len(iws.answers), 10)
            area = roc_auc_score(test_gold, trained_on(iws.lfs)[:, 1])
            yield f"IWS {variant}, YouTube, AUC at {count}", area


def report(data: Path) -> None:
    lines = [*on_synthetic(), *on_spam_votes(data), *on_tables(data)]
    lines += [line for seed in range(TEXT_RUNS) for line in on_spam_text(data, seed)]
    runs = pd.DataFrame(lines, columns=["check", "figure"]).groupby("check", sort=False)["figure"]
    print(f"\nPublished behaviour\n{(100 * runs.agg(['mean', 'min', 'max'])).round(1).to_string()}")
