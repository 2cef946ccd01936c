"""The accuracy on held-out comments of a classifier trained on our labels and on Snorkel's.

The rules and the classifier are those of examples/spam_tutorial.py. Answers are simulated from gold labels.
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

from examples import spam_tutorial as spam


def scores(train, test, gold, seed):
    for sentiment, lfs in {"without sentiment": spam.lfs[:-1], "with sentiment": spam.lfs}.items():
        labelled = {"Snorkel": spam.by_snorkel(train, lfs, seed)}
        for name, features in {"rules alone": None, "words": ["text"]}.items():
            for answers in (0, 30):
                labelled[f"WARM, {name}, {answers} answers"] = spam.by_warm(
                    train, lfs, gold, answers, features
                )
        for method, (rows, labels) in labelled.items():
            yield method, sentiment, 100 * spam.trained(rows, labels).score(test.text, gold[test.index])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="A folder with text/youtube.csv.gz.")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    comments, gold = spam.read_comments(options.data / "text" / "youtube.csv.gz")
    lines = [
        line
        for seed in range(options.seeds)
        for line in scores(*train_test_split(comments, test_size=0.25, random_state=seed), gold, seed)
    ]
    table = pd.DataFrame(lines, columns=["labels", "rules", "accuracy"])
    print(table.pivot_table("accuracy", "labels", "rules", ["mean", "sem"], sort=False).round(1).to_string())


if __name__ == "__main__":
    main()
